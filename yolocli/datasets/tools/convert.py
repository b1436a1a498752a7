"""Writing a dataset in another format, with its classes edited, and saying what that loses."""

import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from io import Writer
from itertools import count
from pathlib import Path
from typing import Literal, cast

from yolocli.core.errors import StrPath, UsageError, YoloError, check_choice, warn
from yolocli.core.observer import note
from yolocli.core.report import Report
from yolocli.datasets import editing
from yolocli.datasets.dataset import Dataset, LabeledImage
from yolocli.datasets.findings import report
from yolocli.datasets.formats import FORMATS, PER_IMAGE, WRITABLE, label_format
from yolocli.datasets.formats.base import LabelFormat
from yolocli.datasets.formats.folder import REST, FolderWriter, ImageFiles, one_file
from yolocli.datasets.reading import DatasetLike, mend, open_dataset
from yolocli.datasets.staging import Stage
from yolocli.datasets.tools.leaks import warn_of_leaks
from yolocli.datasets.tools.losses import losses
from yolocli.datasets.tools.merge import merge
from yolocli.storage.files import reporting
from yolocli.storage.names import Classes
from yolocli.storage.outputs import check_outputs
from yolocli.storage.writer import claim_file, claim_folder


@dataclass(frozen=True)
class Totals(Report):
    images: int
    boxes: int
    classes: int

    @classmethod
    def of(cls, first: Dataset, *others: Dataset) -> Totals:
        images = [image for dataset in (first, *others) for image in dataset.images]
        more = {name for dataset in others for name in dataset.names}.difference(first.names)
        return cls(len(images), sum(len(i.labels) for i in images), len(first.names) + len(more))


@dataclass(frozen=True)
class ConvertReport(Report):
    from_: str
    to: str
    output: str | None  # None for a stream.
    read: Totals = field(repr=False)
    written: Totals
    names: list[str] = field(repr=False)
    splits: dict[str, int] = field(repr=False)
    image_files: ImageFiles = field(repr=False)
    lost: list[str] = field(repr=False)  # What the format cannot hold.


def write_dataset(
    dataset: DatasetLike | Sequence[DatasetLike],
    output: StrPath | Writer[bytes] | None = None,
    *,
    format: str,
    image_files: ImageFiles = "link",
    rename: Mapping[str, str] | None = None,
    drop: Classes | None = None,
    classes: Classes | None = None,
    drop_difficult: bool = False,
    drop_repeats: bool = False,
    drop_unreadable: bool = False,
    decimals: bool = False,
    convention: Literal["plain", "voc_label"] = "plain",
    force: bool = False,
) -> ConvertReport:
    """Write a dataset in a label format, as `yolocli convert` does. The dataset is not changed.

    A list of datasets is merged by class name. `output` is a folder, or else a file or binary
    stream if the result is one file. By default it is a new folder `converted-FORMAT`. `rename`,
    `drop` and `classes` take the old names.
    """
    target = _target(format, decimals)
    check_choice("image_files", image_files, ("link", "copy", "none"))
    check_choice("convention", convention, ("plain", "voc_label"))
    is_one = isinstance(dataset, str) or not isinstance(dataset, Sequence)
    sources = cast(Sequence[DatasetLike], [dataset] if is_one else dataset)
    parts = list(map(open_dataset, sources))
    if not parts:
        raise UsageError("give at least one dataset.")
    before, formats = Totals.of(*parts), list(dict.fromkeys(part.format for part in parts))
    inputs = [path for part in parts for path in (str(Path(part.source.path)), *part.files)]
    # One label file gives one, and not a folder.
    label_files = [image.source for part in parts for image in part.images]
    is_single = formats[0] in PER_IMAGE and label_files == inputs[:1]
    shifted = convention == "voc_label"
    for part in parts:
        _mend(part, target, shifted, drop_unreadable)
    dataset = merge(parts) if parts[1:] else parts[0]
    report(finding for finding in dataset.findings if finding.kind == "invalid")
    editing.edit_classes(dataset, list((rename or {}).items()), drop, classes)
    _report_findings(dataset, target)
    if drop_difficult:
        editing.drop_difficult(dataset)
    if drop_repeats:
        from yolocli.datasets.tools import cleaning

        cleaning.drop_repeats(dataset)
    if shifted and target.fractional:
        _shift(dataset.images, -1)

    lost, place = (
        losses(dataset, formats, target),
        _place(output, dataset, format, is_single, force),
    )
    fits_one_file = is_single or format not in PER_IMAGE
    images_done: ImageFiles = "none"
    if not isinstance(place, Path):
        if not fits_one_file:
            raise UsageError(
                "only one label file, or a format with all the images in one, can go to stdout."
            )
        place.write(_one_file(dataset, format, target))
        if lost:
            warn(f"{format} cannot hold {'; '.join(lost)}.")
    elif is_single or (fits_one_file and place.suffix.lower() == FORMATS[format].suffix):
        with claim_file(place) as claim:
            check_outputs([place], lambda: inputs, force)
            claim.write(place, _one_file(dataset, format, target))
        lost += ["the splits"] if len(dataset.splits) > 1 and "splits" not in target.holds else []
    else:
        images_done = _write_folder(dataset, place, format, target, image_files, inputs, force)
    splits = {name: len(images) for name, images in dataset.splits.items()}
    if splits and (rest := sum(not image.splits for image in dataset.images)):
        splits[REST] = rest
    shown, written = str(place) if isinstance(place, Path) else None, Totals.of(dataset)
    return ConvertReport(
        " and ".join(formats),
        format,
        shown,
        before,
        written,
        dataset.names,
        splits,
        images_done,
        lost,
    )


def _target(name: str, decimals: bool) -> LabelFormat:
    check_choice("format", name, WRITABLE)
    target = label_format(name)
    if not decimals:
        return target
    if not target.render_exactly:
        raise UsageError("--decimals is for --to voc. Every other format but bbox keeps them.")
    return replace(target, render=target.render_exactly, holds=target.holds | {"fractions"})


def _mend(dataset: Dataset, target: LabelFormat, shifted: bool, drop_unreadable: bool) -> None:
    fractional = label_format(dataset.format).fractional
    if shifted and fractional == target.fractional:
        raise UsageError("--convention applies between darknet and another format.")
    if drop_unreadable:
        from yolocli.datasets.tools import cleaning

        cleaning.drop_unreadable(dataset)
    if shifted and fractional:
        mend(dataset, clip=False)
        _shift((image for image in dataset.images if not image.fractional), 1)
    mend(dataset, sizes=not (target.fractional and fractional))


def _shift(images: Iterable[LabeledImage], pixels: int) -> None:
    for image in images:
        image.labels = [box.moved(*(edge + pixels for edge in box[1:5])) for box in image.labels]


def _report_findings(dataset: Dataset, target: LabelFormat) -> None:
    if not any(finding.severity == "error" for finding in dataset.findings):
        _require_sizes(dataset, target)
    # Only Darknet's labels depend on the order of the classes.
    findings = (each for each in dataset.findings if each.kind != "sorted" or target.fractional)
    report(findings, told=dataset.told)
    if not dataset.images:
        raise YoloError("there are no labelled images here.", dataset.source.path)


def _require_sizes(dataset: Dataset, target: LabelFormat) -> None:
    """Refuse a conversion that needs a size that neither the labels nor an image gave."""
    lacking = [
        image
        for image in dataset.images
        if not image.size
        and ("sizes" in target.holds or (image.labels and image.fractional != target.fractional))
    ]
    if lacking:
        first, others = lacking[0], len(lacking) - 1
        cause = f"{first.path} cannot be read" if first.path else "was not found"
        more = f" (nor for {others:,} more of the {len(dataset.images):,})" if others else ""
        raise YoloError(
            f"the labels give no image size{more}, and its image {cause}.\n"
            "This conversion needs the sizes. Say where the images are with --images.",
            first.where,
        )


def _place(
    output: StrPath | Writer[bytes] | None,
    dataset: Dataset,
    name: str,
    is_single: bool,
    force: bool,
) -> Path | Writer[bytes]:
    """Return the file, folder or stream to write."""
    if output is None:
        base = f"converted-{name}"
        folders = (f"{base}-{number}" if number > 1 else base for number in count(1))
        output = next(folder for folder in folders if force or not os.path.lexists(folder)) + os.sep
    if not isinstance(output, str | os.PathLike):
        return output
    if is_single and (os.path.isdir(output) or os.fspath(output).endswith(("/", os.sep))):
        return Path(output, dataset.images[0].name + FORMATS[name].suffix)
    return Path(output)


def _one_file(dataset: Dataset, name: str, target: LabelFormat) -> bytes:
    if name in PER_IMAGE:
        return target.render(dataset.images[0], dataset.names).encode()
    return one_file(target.writer, dataset.images, dataset.names)


def _write_folder(
    dataset: Dataset,
    folder: Path,
    name: str,
    target: LabelFormat,
    image_files: ImageFiles,
    inputs: list[str],
    force: bool,
) -> ImageFiles:
    """Write the folder, and return what was done with the images."""
    with claim_folder(folder) as claim, reporting(folder):
        stage = Stage(claim)
        if not any(image.path for image in dataset.images):
            image_files = "none"
        elif image_files == "link" and (dataset.unpacked or not stage.allows_links()):
            image_files = "copy"
        target.write(FolderWriter(dataset, stage, image_files, target.render, FORMATS[name].suffix))
        stage.finish(lambda: inputs, force)
    if target.fractional:  # Its lists already name no image on both sides.
        warn_of_leaks(dataset, only_copies=True)
    if "valid.txt" in stage.absent:
        note(
            "There is no validation split yet. For the valid.txt that it needs, run: "
            f"yolocli split {shlex.quote(str(folder))} --force"
        )
    return image_files
