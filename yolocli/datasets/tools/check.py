"""Every problem of a dataset, and its statistics."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from yolocli.core.boxes import iou, neighbourhoods
from yolocli.core.report import Report
from yolocli.datasets.dataset import Dataset, LabeledImage
from yolocli.datasets.findings import KINDS, Finding, Severity, by_kind
from yolocli.datasets.reading import mend
from yolocli.datasets.tools.duplicates import Duplicates, review
from yolocli.datasets.tools.kinship import find_kinship

_SAME_BOX = 0.95  # IoU.
_TINY = 2 / 416  # Of the image's side.


@dataclass(frozen=True)
class ClassCounts(Report):
    class_id: int
    name: str
    images: int
    boxes: int
    splits: dict[str, int]  # Its boxes in each.


@dataclass(frozen=True)
class Problem(Report):
    kind: str
    file: str
    line: int | None
    detail: str
    severity: Severity
    message: str

    @property
    def text(self) -> str:
        """The place and the detail, on one line."""
        place = f"{self.file}:{self.line}" if self.line else self.file
        return place + (f": {' '.join(self.detail.split())}" if self.detail else "")


def examine(dataset: Dataset) -> tuple[list[Problem], list[Duplicates]]:
    """Mend a dataset and decode every image, since a good header proves little."""
    mend(dataset)
    if not any(image.path for image in dataset.images):
        dataset.findings = [finding for finding in dataset.findings if finding.kind != "no-image"]
        dataset.findings += (Finding("no-image", image.where) for image in dataset.images)
    dataset.findings += (finding for image in dataset.images for finding in _check_boxes(image))
    kin = find_kinship(dataset.images)
    known = {finding.file for finding in dataset.findings if finding.kind == "unreadable"}
    damaged = (Finding.of("unreadable", error) for error in kin.unreadable)
    duplicates, repeats = review(kin)
    dataset.findings += [*(each for each in damaged if each.file not in known), *repeats]
    problems = [
        Problem(kind, file, line or None, detail, *KINDS[kind])
        for group in by_kind(dataset.findings).values()
        for kind, file, line, detail in group
    ]
    return problems, duplicates


def _check_boxes(image: LabeledImage) -> Iterator[Finding]:
    yield from (Finding("duplicate", image.where, image.labels[n].line) for n in repeated(image))
    if image.extent:
        width, height = (side * _TINY for side in image.extent)
        for label in image.labels:
            if label.x2 - label.x1 < width or label.y2 - label.y1 < height:
                yield Finding("tiny", image.where, label.line)


def repeated(image: LabeledImage) -> list[int]:
    """Return the places of the boxes that repeat an earlier one of their class."""
    repeats: list[int] = []
    if len(image.labels) > 1:
        boxes = image.boxes
        for rows, near in neighbourhoods(boxes.xyxy, boxes.xyxy):
            same = iou(boxes.xyxy[rows], boxes.xyxy[near]) > _SAME_BOX
            same &= (boxes.class_id[rows, None] == boxes.class_id[near]) & (rows[:, None] > near)
            repeats += rows[same.any(axis=1)].tolist()
    return sorted(repeats)


def count_classes(dataset: Dataset) -> list[ClassCounts]:
    images = Counter(n for image in dataset.images for n in {box.class_id for box in image.labels})
    in_splits = {
        name: Counter(label.class_id for image in members for label in image.labels)
        for name, members in dataset.splits.items()
    }
    return [
        ClassCounts(n, name, images[n], boxes, {split: own[n] for split, own in in_splits.items()})
        for n, (name, boxes) in enumerate(zip(dataset.names, dataset.box_counts(), strict=True))
    ]
