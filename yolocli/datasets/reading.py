"""The one way in for datasets, whatever their format and layout."""

import os
from collections.abc import Collection, Iterable
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Literal

from yolocli.core.errors import StrPath, UsageError, YoloError, check_choice
from yolocli.datasets.dataset import AsRead, Dataset, Label, LabeledImage
from yolocli.datasets.discovery.images import find_images, name_images, settle_unlabelled
from yolocli.datasets.discovery.inventory import kind_of_file
from yolocli.datasets.discovery.layout import Layout, find_layout
from yolocli.datasets.discovery.splits import assign_splits, select_split
from yolocli.datasets.findings import report
from yolocli.datasets.formats import PER_IMAGE, READABLE
from yolocli.datasets.numbering import read_labels
from yolocli.datasets.repairs import repair_boxes, settle_sizes, swap_reversed
from yolocli.datasets.source import DatasetSource
from yolocli.storage.archives import Unpacked, is_zip
from yolocli.storage.sources import is_list
from yolocli.storage.writer import settle

# What every function on a dataset takes.
type DatasetLike = StrPath | DatasetSource | Dataset


def read_dataset(
    path: StrPath,
    *,
    format: str | None = None,
    split: str | None = None,
    images: StrPath | None = None,
    names: StrPath | None = None,
    score_column: Literal["last", "second"] | None = None,
) -> Dataset:
    """Read labels in any supported layout. Repairs are reported as warnings."""
    source = DatasetSource(
        path, format=format, split=split, images=images, names=names, score_column=score_column
    )
    dataset = open_dataset(source)
    mend(dataset, clip=False)
    written = [image.labels for image in dataset.images]
    prepare(dataset)
    unclipped: dict[tuple[object, ...], list[Label]] = {
        (image.name, *image.labels): labels
        for image, labels in zip(dataset.images, written, strict=True)
        if image.labels != labels
    }
    dataset.as_read = AsRead(os.getcwd(), [*dataset.images], frozenset(dataset.findings), unclipped)
    return dataset


def open_dataset(dataset: DatasetLike) -> Dataset:
    """Return a dataset that the caller may change, with its labels as they are written.

    No image is opened, and every problem waits in `findings`.
    """
    if isinstance(dataset, Dataset):
        return _reopen(dataset)
    return _load(dataset if isinstance(dataset, DatasetSource) else DatasetSource(dataset))


def labels_alone(source: DatasetSource) -> Dataset:
    """Read one file that holds many images without looking for them, or else as usual."""
    file = os.fspath(source.path)
    if (kind := kind_of_file(file)) not in READABLE or kind in PER_IMAGE:
        return _load(source)
    return read_labels(Layout(os.path.dirname(file) or os.curdir, kind, [file]), source)


def mend(dataset: Dataset, sizes: bool = True, clip: bool = True) -> None:
    """Put reversed corners right, take the `sizes` from the images' headers, and `clip` to them."""
    if sizes and not dataset.measured:
        settle_sizes([image for image in dataset.images if image.path], dataset.findings)
        dataset.measured = True
    for image in dataset.images:
        (repair_boxes if clip else swap_reversed)(image, dataset.findings)


def prepare(
    dataset: Dataset,
    *,
    sizes: bool = True,
    clip: bool = True,
    ignore: Collection[str] = (),
    fatal: Collection[str] = (),
) -> None:
    """Mend a dataset, and then warn of its findings or raise the worst.

    The caller names the kinds of finding that it can `ignore`, and those that are `fatal` to it.
    """
    mend(dataset, sizes, clip)
    findings = (each for each in dataset.findings if each.kind not in ignore)
    report(findings, fatal, told=dataset.told)


def keep_split(dataset: Dataset, split: str) -> None:
    """Drop the images of the other splits, and the findings that concern them."""
    everything = dataset.images
    select_split(dataset, split)
    forget_others(dataset, everything)


def _load(source: DatasetSource) -> Dataset:
    check_choice("the format", source.format, (None, *READABLE))
    if not isinstance(source.names or "", str | os.PathLike):
        raise UsageError("a dataset's names must be given as a file.")
    images, split = str(Path(source.images)) if source.images else None, source.split
    settle(Path(source.path) if os.path.isdir(source.path) else Path(source.path).parent)
    unpacked = Unpacked(source.path) if is_zip(source.path) else None
    layout = find_layout(
        str(unpacked.folder if unpacked else Path(source.path)), source.format, images
    )
    if split and os.path.isfile(split) and is_list(split):
        layout.splits, layout.selective, split = {"listed": [split]}, True, None
    dataset = read_labels(layout, source)
    if unpacked:
        dataset.unpacked, dataset.inputs = (unpacked,), [os.fspath(source.path), *dataset.inputs]
    located = find_images(dataset, layout)
    assign_splits(dataset, layout, located)
    if layout.selective:
        dataset.images = [image for image in dataset.images if image.splits]
    if split and (split != "all" or split in dataset.splits):
        select_split(dataset, split)
    if len(dataset.images) < len(located):
        forget_others(dataset, (image for _, _, image in located))
    name_images(dataset, located, layout.root)
    settle_unlabelled(dataset, bool(layout.images))
    return dataset


def _reopen(held: Dataset) -> Dataset:
    """Copy a dataset that the user has held, and check the edits that it may have had."""
    if not held.images:
        raise YoloError("the dataset has no images.")
    dataset = replace(held, names=list(held.names), images=list(map(copy, held.images)))
    # Clipping will be done again, and will find the same.
    dataset.findings = [each for each in held.findings if each.kind not in ("clipped", "empty")]
    unclipped = held.as_read.unclipped if held.as_read else {}
    for image in dataset.images:
        image.labels = list(unclipped.get((image.name, *image.labels), image.labels))
        if stray := [b.class_id for b in image.labels if not 0 <= b.class_id < len(held.names)]:
            raise YoloError(f"class {stray[0]} is not one of the dataset's names.", image.where)
    if held.as_read:
        forget_others(dataset, held.as_read.images)
        if held.as_read.directory != os.getcwd():
            _anchor_paths(dataset, held.as_read.directory)
    return dataset


def _anchor_paths(dataset: Dataset, directory: str) -> None:
    dataset.source = replace(dataset.source, path=Path(directory, dataset.source.path))
    dataset.inputs = [os.path.join(directory, path) for path in dataset.inputs]
    for image in dataset.images:
        image.path = image.path and os.path.join(directory, image.path)
        image.source = image.source and os.path.join(directory, image.source)


def forget_others(dataset: Dataset, everything: Iterable[LabeledImage]) -> None:
    def places(images: Iterable[LabeledImage]) -> set[str | None]:
        return {place for image in images for place in (image.where, image.path)}

    gone = places(everything) - places(dataset.images)
    dataset.findings = [finding for finding in dataset.findings if finding.file not in gone]
