"""Checking a dataset, with a model's opinion of its labels if there is a model."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from yolocli.core.boxes import Boxes
from yolocli.core.cores import usable_cores
from yolocli.core.errors import StrPath, YoloError, some, warn
from yolocli.core.observer import counted_through
from yolocli.core.parallel import ordered_map
from yolocli.core.report import OPTIONAL, Report
from yolocli.datasets.dataset import Dataset, Label, LabeledImage
from yolocli.datasets.reading import DatasetLike, open_dataset
from yolocli.datasets.tools.check import ClassCounts, Problem, count_classes, examine
from yolocli.datasets.tools.duplicates import Duplicates
from yolocli.inference.survey import Openable, opened
from yolocli.media.draw import draw_boxes
from yolocli.media.images import Pixels, read_image, write_image
from yolocli.metrics import suspects
from yolocli.metrics.classes import match_classes
from yolocli.metrics.suspects import Doubt, Suspect
from yolocli.storage.outputs import check_outputs, picture_name
from yolocli.storage.writer import Claim, claim_files, claim_folders

if TYPE_CHECKING:
    from yolocli.inference.detector import Detector

# An alias is evaluated late, so a check with no model loads no runtime.
type Judge = Openable[Detector]


@dataclass(frozen=True)
class CheckReport(Report):
    format: str
    images: int
    boxes: int
    background_images: int = field(repr=False)
    difficult_boxes: int = field(repr=False)
    splits: dict[str, int] = field(repr=False)
    classes: list[ClassCounts] = field(repr=False)
    faults: int
    problems: list[Problem] = field(repr=False)
    duplicates: list[Duplicates] = field(repr=False)
    suspects: list[Suspect] | None = field(repr=False, metadata=OPTIONAL)  # Most doubtful first.


def check_dataset(
    dataset: DatasetLike,
    model: Judge | None = None,
    *,
    draw: StrPath | None = None,
    report: StrPath | None = None,
    force: bool = False,
) -> CheckReport:
    """Decode every image, and list every problem, as `yolocli check` does.

    With a `model` or a detector, the labels that it doubts are listed too. With `draw`, each image
    is saved in that folder with its labels. `report` is an HTML file.
    """
    with ExitStack() as stack:
        (folder,), (page,) = claim_folders(stack, draw), claim_files(stack, report)
        dataset = open_dataset(dataset)
        present = [image for image in dataset.images if image.path]
        outputs = [_picture(folder, image) for image in present] if folder else []
        check_outputs([*outputs, *([page.path] if page else [])], lambda: dataset.files, force)
        detector = opened(model) if model else None
        new_ids = match_classes(detector.names, dataset) if detector else []

        problems, duplicates = examine(dataset)
        unusable = {each.file for each in problems if each.kind == "unreadable"}
        readable = [image for image in present if image.path not in unusable]
        if folder:
            _draw(readable, dataset.names, folder)
        labels = [label for image in dataset.images for label in image.labels]
        result = CheckReport(
            format=dataset.format,
            images=len(dataset.images),
            boxes=len(labels),
            background_images=sum(not image.labels for image in dataset.images),
            difficult_boxes=sum(label.difficult or label.crowd for label in labels),
            splits={name: len(images) for name, images in dataset.splits.items()},
            classes=count_classes(dataset),
            faults=sum(each.severity != "note" for each in problems),
            problems=problems,
            duplicates=duplicates,
            suspects=_suspects(dataset, readable, detector, new_ids) if detector else None,
        )
        if page:
            from yolocli.jobs.pages.check import check_page

            page.write(page.path, check_page(result, dataset))
    return result


def _suspects(
    dataset: Dataset, images: list[LabeledImage], detector: Detector, new_ids: list[int]
) -> list[Suspect]:
    """`new_ids` has the dataset's number for each of the detector's classes, or -1."""
    from yolocli.tuning.sample import sample_of_files

    if not images:
        raise YoloError("--model needs the images. Say where they are with --images.")
    known, numbers = set(new_ids), np.array(new_ids)
    counts = enumerate(dataset.box_counts())
    if unknown := [dataset.names[n] for n, count in counts if count and n not in known]:
        warn(
            f"these classes are not judged, because the model lacks them "
            f"({len(unknown)}): {some(unknown, 10)}."
        )
    # An image whose label file cannot be read would seem to lack all its labels.
    broken = {each.file for each in dataset.findings if each.kind == "invalid"}
    images = [image for image in images if image.where not in broken]
    detector = detector.for_scoring(suspects.THRESHOLD)
    detector.classes, detector.agnostic = np.flatnonzero(numbers >= 0).tolist(), False
    detector = detector.for_job(lambda: sample_of_files(str(image.path) for image in images))

    def judge(
        image: LabeledImage, find: Callable[[Pixels], Boxes]
    ) -> tuple[LabeledImage, list[Doubt]]:
        def renumbered(pixels: Pixels) -> Boxes:
            found = find(pixels)
            return Boxes(found.xyxy, numbers[found.class_id], found.score)

        return image, suspects.doubts(image, read_image(str(image.path)), renumbered, known)

    with closing(detector.map(judge, images)) as found:
        return suspects.ranked(dataset, counted_through(found, len(images)))


def _picture(claim: Claim, image: LabeledImage) -> Path:
    return claim.path / picture_name(image.name + image.suffix)


def _draw(images: list[LabeledImage], names: list[str], claim: Claim) -> None:
    def draw(image: LabeledImage) -> None:
        pixels, notes = read_image(str(image.path)), list(map(_note, image.labels))
        write_image(claim, _picture(claim, image), draw_boxes(pixels, image.boxes, names, notes))

    with closing(ordered_map(draw, images, usable_cores())) as done:
        list(counted_through(done, len(images)))


def _note(label: Label) -> str:
    return " (crowd)" if label.crowd else " (difficult)" if label.difficult else ""
