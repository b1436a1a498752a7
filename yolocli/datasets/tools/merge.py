"""Joining datasets into one."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from yolocli.core.errors import YoloError, counted
from yolocli.core.observer import note
from yolocli.datasets.dataset import Dataset, Label, LabeledImage
from yolocli.datasets.editing import reorder
from yolocli.datasets.paths import canonical_split, fold_name, is_split_folder, place
from yolocli.storage.names import check_class_count


def merge(parts: Sequence[Dataset]) -> Dataset:
    """Move the images of datasets into one. Classes are matched by name, in order of meeting."""
    unnamed = [part for part in parts if any(each.kind == "numbered" for each in part.findings)]
    if 0 < len(unnamed) < len(parts):
        problem = "its classes have no names to merge by. Put a classes.txt in it, or give --names."
        raise YoloError(problem, unnamed[0].source.path)
    _unite_splits(parts)
    whole = replace(parts[0], names=[], images=[], findings=[], inputs=[], coco_ids={}, unpacked=())
    files: dict[str, LabeledImage] = {}
    stems: set[str] = set()
    for part in parts:
        known = {fold_name(name) for name in whole.names}
        reorder(
            part, [*whole.names, *(name for name in part.names if fold_name(name) not in known)]
        )
        check_class_count(len(part.names), part.source.path)
        fresh = list(_not_yet_in(files, part))
        _rename_apart(fresh, stems, part)
        whole.names = part.names
        whole.images += fresh
        whole.findings += part.findings
        whole.inputs += part.inputs
        whole.coco_ids |= part.coco_ids
        whole.unpacked += part.unpacked
    return whole


def _unite_splits(parts: Sequence[Dataset]) -> None:
    """Make val, valid and val2017 one split. A dataset with none joins the training images,
    unless its own folder is named for a split.
    """
    for part in parts:
        folder = "".join(place(os.path.abspath(part.source.path))[-1:])
        for image in part.images if not part.splits and is_split_folder(folder) else ():
            image.splits = (folder,)
    spellings: dict[str, str] = {}
    for name in (name for part in parts for name in part.splits):
        spellings.setdefault(canonical_split(name), name)
    if training := spellings.get("train") or spellings.get("trainval"):
        spellings["trainval"] = training
    for part in parts:
        if spellings and not part.splits:
            note(f"{part.source.path} has no splits, so its images go into {training or 'train'}.")
            new: dict[tuple[str, ...], tuple[str, ...]] = {(): (training or "train",)}
        else:
            new = {
                splits: tuple(dict.fromkeys(spellings[canonical_split(name)] for name in splits))
                for splits in {image.splits for image in part.images}
            }
        for image in part.images:
            image.splits = new[image.splits]


def _not_yet_in(files: dict[str, LabeledImage], part: Dataset) -> Iterator[LabeledImage]:
    """Yield a dataset's images. One whose very file an earlier dataset has gives that its boxes."""
    earlier, joined = dict(files), 0
    for image in part.images:
        file = os.path.abspath(image.path) if image.path else ""
        if file and (first := earlier.get(file)) and first.extent == image.extent:
            present = set(map(_essence, first.labels))
            first.labels += (box for box in image.labels if _essence(box) not in present)
            first.splits, joined = tuple(dict.fromkeys(first.splits + image.splits)), joined + 1
        else:
            files.setdefault(file, image)
            yield image
    if joined:
        note(f"{part.source.path} adds its boxes to {counted(joined, 'image')} of another dataset.")


def _essence(label: Label) -> tuple[float, ...]:
    return label.class_id, *(round(edge, 2 if label.x2 > 1 else 5) for edge in label[1:5])


def _rename_apart(images: list[LabeledImage], taken: set[str], part: Dataset) -> None:
    """If any name is `taken`, put the dataset's before them all, which keeps frames in order."""
    cut = [image.name.rpartition("/") for image in images]
    stems = {fold_name(stem) for _, _, stem in cut}
    title = re.sub(r"[^\w-]+", "_", Path(os.path.abspath(part.source.path)).stem)
    prefixes = (f"{title}{n if n > 1 else ''}_" if n else "" for n in count())
    prefix = next(p for p in prefixes if taken.isdisjoint(fold_name(p) + stem for stem in stems))
    if prefix:
        note(f"To keep their names apart, the images of {part.source.path} begin with {prefix}.")
        for image, (folder, slash, stem) in zip(images, cut, strict=True):
            image.name = folder + slash + prefix + stem
    taken.update(fold_name(prefix) + stem for stem in stems)
