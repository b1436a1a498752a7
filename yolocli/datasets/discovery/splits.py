"""Which split each image belongs to."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from yolocli.core.errors import YoloError
from yolocli.datasets import paths
from yolocli.datasets.dataset import Dataset, LabeledImage
from yolocli.datasets.discovery.descriptions import read_image_list
from yolocli.datasets.discovery.layout import Layout
from yolocli.datasets.discovery.pairing import Index
from yolocli.datasets.findings import Finding
from yolocli.datasets.paths import Place

Located = list[tuple[Place, str, LabeledImage]]
Members = Iterator[tuple[str, LabeledImage]]


class _Entry(NamedTuple):
    """A line of a list, and the one image with its stem that it could mean."""

    split: str
    missing: Finding
    folder: str | None  # The last one that it names, roles aside.
    place: Place
    image: LabeledImage


def assign_splits(dataset: Dataset, layout: Layout, located: Located) -> None:
    """Ask lists, data.yaml, the devkit's sets, COCO's file names and folder names, in that order.

    Each adds only the kinds of split that those before it lack. So a test set outlives new train
    and valid lists, but an image that was left off a list is not put back.
    """
    own = [(split, image) for image in dataset.images for split in image.splits]
    for image in dataset.images:
        image.splits = ()
    tiers = [_from_sources(layout.splits, dataset, located, layout.selective)]
    if not layout.selective:
        tiers += [
            _from_sources(found.splits, dataset, located, False)
            for found in layout.descriptions[:1]
            if found.splits != layout.splits
        ]
        tiers.append(
            _from_sources(_image_sets(layout.image_sets), dataset, located, False, stems=True)
        )
        tiers += [iter(own), _from_folders(layout, located)]
    taken, earlier = set[str](), len(dataset.findings)
    for members in tiers:
        waiting = {id(image) for image in dataset.images if not image.splits}
        if not waiting:
            break
        kinds: dict[str, str] = {}
        for split, image in members:
            kind = kinds.get(split) or kinds.setdefault(split, paths.canonical_split(split))
            if kind not in taken and id(image) in waiting and split not in image.splits:
                image.splits += (split,)
        taken.update(kinds.values())
        taken.update(["trainval"] if "train" in taken else [])
    # A list is read twice if a .data file names it too.
    dataset.findings[earlier:] = dict.fromkeys(dataset.findings[earlier:])
    if taken and not layout.selective:
        dataset.findings += (
            Finding("unsplit", i.where) for i in dataset.images if i.source and not i.splits
        )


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
        raise YoloError(f"the dataset has no split {wanted!r}. {have}", dataset.source.path)
    for image in dataset.images:
        image.splits = tuple(split for split in image.splits if split in chosen)
    dataset.images = [image for image in dataset.images if image.splits]


def keep_training_images(dataset: Dataset) -> str | None:
    """Drop the held-out splits. If there were any, return the name of what is left."""
    kinds = {name: paths.canonical_split(name) for name in dataset.splits}
    training = {name for name, kind in kinds.items() if kind in ("train", "trainval")}
    held_out = {
        name for name, kind in kinds.items() if kind == "test" or (kind == "valid" and training)
    }
    kept = [
        image
        for image in dataset.images
        if held_out.isdisjoint(image.splits)
        and (not training or training.intersection(image.splits))
    ]
    if len(kept) in (0, len(dataset.images)):
        return None
    dataset.images = kept
    return ", ".join(dataset.splits) or None


def _from_folders(layout: Layout, located: Located) -> Members:
    depth = len(paths.place(layout.root))
    places = {place for place, _, _ in located}
    named = {place: next(filter(paths.split_word, place[depth:]), None) for place in places}
    # One folder called train, among others called cat and bus, is no split.
    if all(named.values()) or len(set(named.values()) - {None}) > 1:
        for place, _, image in located:
            if name := named[place]:
                yield re.sub("^obj_|_data$", "", name), image


def _image_sets(files: list[str]) -> dict[str, list[str]]:
    sets: dict[str, list[str]] = defaultdict(list)
    for file in files:
        name = os.path.splitext(os.path.basename(file))[0]
        # A per-class list, such as cat_train.txt, has a flag after each stem.
        start = read_image_list(file, 5) if "_" in name else []
        if not start or not all(re.search(r"\s-?[01]$", entry) for _, entry in start):
            sets[name].append(file)
    return sets


def _from_sources(
    sources: dict[str, list[str]],
    dataset: Dataset,
    located: Located,
    every: bool,
    stems: bool = False,
) -> Members:
    """Yield the members of folders and lists. The devkit's lists hold `stems`, not paths."""
    if not sources:
        return
    index = Index((place, stem, (place, image)) for place, stem, image in located)
    entries: list[_Entry] = []
    for split in sources if every else paths.without_trainval(list(sources)):
        for source in sources[split]:
            if os.path.isdir(source):
                start = paths.place(source)
                yield from (
                    (split, image) for place, _, image in located if place[: len(start)] == start
                )
            else:
                entries += _entries(split, source, index, dataset, stems, every)

    # An entry that names another folder than its image's is believed only if that folder has
    # plainly moved. Otherwise its image is missing, and this is a namesake.
    def agrees(entry: _Entry) -> bool:
        return entry.folder is None or paths.fold(entry.place[-1:]) == paths.fold((entry.folder,))

    claimed = {id(entry.image) for entry in entries if agrees(entry)}
    folders = {place[-1:] for place, _, _ in located}
    for entry in entries:
        if agrees(entry) or not (
            id(entry.image) in claimed
            or (entry.folder,) in folders
            or paths.other_split(entry.place, (str(entry.folder),))
        ):
            yield entry.split, entry.image
        else:
            dataset.findings.append(entry.missing)


def _entries(
    split: str,
    source: str,
    index: Index[tuple[Place, LabeledImage]],
    dataset: Dataset,
    stems: bool,
    every: bool,
) -> Iterator[_Entry]:
    dataset.inputs.append(source)
    home = paths.place(os.path.dirname(source))
    for where, text in read_image_list(source):
        if not every and paths.is_side_folder(text) and not paths.is_side_folder("/".join(home)):
            continue  # DarkMark's lists name its resized copies, which a folder's dataset lacks.
        # A backslash is Windows' separator, unless an image really has it in its name.
        for literal in (True, False) if "\\" in text else (False,):
            *folders, name = paths.safe_parts(text, literal) or ("",)
            below, stem = paths.without_roles(folders), paths.image_stem(name)
            found = index.closest((home[:-2] if stems else home) + below, stem)
            if found and (not literal or "\\" in found[0][1].where):
                break
        missing = Finding("listed", source, where.line, text)
        if len(found) == 1:
            yield _Entry(split, missing, below[-1] if below else None, *found[0])
        elif found:
            problem = f"{text} could mean {found[0][1].where} or {found[1][1].where}."
            problem += " Remove one of them, or list the image with its folder."
            dataset.findings.append(Finding("invalid", source, where.line, problem))
        else:
            dataset.findings.append(missing)
