"""Which split each image belongs to."""

import os
import re
from collections import defaultdict

from yolocli.data import paths
from yolocli.data.dataset import Dataset, LabeledImage
from yolocli.data.descriptions import read_image_list
from yolocli.data.findings import Finding
from yolocli.data.layout import Layout
from yolocli.data.pairing import Index
from yolocli.data.paths import Place
from yolocli.errors import YoloError

Located = list[tuple[Place, str, LabeledImage]]


def assign_splits(dataset: Dataset, layout: Layout, located: Located) -> None:
    """Take splits from lists or data.yaml, else from the devkit's sets, else from folder names."""
    sources = layout.splits or _image_sets(layout.image_sets)
    if sources:
        index = Index(located)
        for image in dataset.images:
            image.splits = ()
        for split in without_trainval(list(sources)) if not layout.selective else sources:
            for source in sources[split]:
                for image in _members(source, dataset, located, index, bool(layout.splits)):
                    if split not in image.splits:
                        image.splits += (split,)
        return
    depth = len(paths.place(layout.root))
    named = {
        place: [part for part in place[depth:] if paths.split_word(part)] for place, _, _ in located
    }
    # One folder called train, among others called cat and bus, is no split.
    if all(named.values()) or len({found[0] for found in named.values() if found}) > 1:
        for place, _, image in located:
            image.splits = image.splits or tuple(
                re.sub("^obj_|_data$", "", n) for n in named[place][:1]
            )


def without_trainval(names: list[str]) -> list[str]:
    """Leave out trainval where its two halves are there."""
    both = {"train", "valid"} <= set(map(paths.canonical_split, names))
    return [name for name in names if not (both and paths.canonical_split(name) == "trainval")]


def select_split(dataset: Dataset, wanted: str) -> None:
    """Keep only one split. `val`, `valid` and `val2017` are the same, if that is unambiguous."""
    names = list(dataset.splits)
    kinds = {"train", "valid"} if wanted.lower() == "trainval" else set()
    if paths.split_word(wanted) == wanted.lower():
        kinds.add(paths.canonical_split(wanted))
    chosen = [name for name in names if name.lower() == wanted.lower()] or [
        name for name in names if paths.canonical_split(name) in kinds
    ]
    if not chosen:
        have = f"Its splits are: {', '.join(names)}." if names else "It has no splits."
        raise YoloError(f"the dataset has no split {wanted!r}. {have}")
    for image in dataset.images:
        image.splits = tuple(split for split in image.splits if split in chosen)
    dataset.images = [image for image in dataset.images if image.splits]


def _image_sets(files: list[str]) -> dict[str, list[str]]:
    sets: dict[str, list[str]] = defaultdict(list)
    for file in files:
        name = os.path.splitext(os.path.basename(file))[0]
        # A per-class list, such as cat_train.txt, has a flag after each stem.
        flagged = "_" in name and all(
            re.search(r"\s-?[01]$", entry) for _, entry in read_image_list(file)[:5]
        )
        if not flagged:
            sets[name].append(file)
    return sets


def _members(
    source: str, dataset: Dataset, located: Located, index: Index[LabeledImage], has_paths: bool
) -> list[LabeledImage]:
    if os.path.isdir(source):
        start = paths.place(source)
        return [image for place, _, image in located if place[: len(start)] == start]
    dataset.inputs.append(source)
    home = paths.place(os.path.dirname(source))
    members = []
    for where, entry in read_image_list(source):
        *folders, name = paths.safe_parts(entry) or ("",)
        place = (
            *(home if has_paths else home[:-2]),
            *(part for part in folders if not paths.is_role(part)),
        )
        found = index.closest(place, paths.image_stem(name))
        if len(found) > 1:  # The entry may be absolute, or start further up than the list.
            found = (
                index.closest(place[len(home) :], paths.image_stem(name)) if has_paths else found
            )
        if len(found) == 1:
            members += found
        elif found:
            problem = f"{entry} could mean {found[0].where} or {found[1].where}."
            dataset.findings.append(Finding("invalid", source, where.line, problem))
        else:
            dataset.findings.append(Finding("listed", source, where.line, entry))
    return members
