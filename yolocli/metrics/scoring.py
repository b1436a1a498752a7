"""From hits and false alarms to AP, precision and recall."""

from dataclasses import dataclass

import numpy as np

from yolocli.core.boxes import Array
from yolocli.core.errors import YoloError
from yolocli.core.observer import failure
from yolocli.datasets.dataset import Dataset
from yolocli.inference.survey import FileDetector, boxes_in
from yolocli.metrics.coco import coco_figures
from yolocli.metrics.matching import Matches, match
from yolocli.metrics.protocols import Protocol
from yolocli.metrics.table import Table, Truth
from yolocli.metrics.thresholds import Ranking


@dataclass(frozen=True, eq=False)
class Evaluation:
    dataset: Dataset
    protocol: Protocol
    overlap: float
    truth: Truth
    found: Table
    matches: Matches
    overall: Ranking
    classes: list[Ranking]
    aps: list[float | None]  # None for a class that does not count.
    figures: dict[str, float | None]
    best_threshold: float

    @property
    def map(self) -> float:
        return float(np.mean([ap for ap in self.aps if ap is not None]))

    @property
    def labels(self) -> Array:
        """For each class, how many objects there are to find."""
        return np.array([each.labels for each in self.classes])


def detect_in(
    dataset: Dataset, detector: FileDetector, protocol: Protocol
) -> tuple[Table, list[str]]:
    """Return what the detector finds in a dataset's images, in its labels' units.

    An image that cannot be read is reported, dropped from the dataset, and listed in the result.
    """
    found = boxes_in(detector, [str(image.path) for image in dataset.images])
    parts, kept, lost = [], [], []
    for image, outcome in zip(dataset.images, found, strict=True):
        if isinstance(outcome, YoloError):
            failure(YoloError(f"{outcome.problem} It is left out of the score.", outcome.where))
            lost.append(str(image.path))
            continue
        (width, height), boxes = outcome
        boxes = boxes if protocol.is_darknet else boxes.clipped(width, height)
        parts.append(boxes.scaled(1 / width, 1 / height) if image.fractional else boxes)
        kept.append(image)
    if not kept:
        raise YoloError("none of the images can be read, so there is nothing to score.")
    dataset.images = kept
    return Table.of(parts), lost


def score(
    dataset: Dataset, found: Table, protocol: Protocol, overlap: float = 0.5, floor: float = 0
) -> Evaluation:
    """Score detections whose classes and units are the dataset's.

    `floor` is the threshold that they have passed. Nothing is known of lower ones.
    """
    truth, count = Truth.of(dataset.images), len(dataset.names)
    if any(image.fractional and image.labels for image in dataset.images):
        protocol = protocol._replace(pixel=0)  # With no image, the size of a pixel is not known.
    matches = match(truth, found, protocol, overlap)
    labels = np.bincount(truth.table.boxes.class_id[matches.wanted], minlength=count)
    if not labels.any():
        raise YoloError("the dataset has no labelled objects to find.")
    scores, is_hit = matches.found.boxes.score, matches.label >= 0
    overall = Ranking(scores, is_hit, int(labels.sum()), floor)
    classes = [
        Ranking(scores[rows], is_hit[rows], wanted, floor)
        for rows, wanted in zip(matches.by_class(count), labels.tolist(), strict=True)
    ]
    figures: dict[str, float | None] = {}
    if protocol.name == "coco":
        figures, aps = coco_figures(truth, found, count, _ranks(dataset))
    else:
        empty = 0.0 if protocol.is_darknet else None
        aps = [
            average_precision(own.hits, own.labels, protocol.points) if own.labels else empty
            for own in classes
        ]
    return Evaluation(
        dataset,
        protocol,
        overlap,
        truth,
        found,
        matches,
        overall,
        classes,
        aps,
        figures,
        overall.best_f1(),
    )


def envelope(hits: Array) -> Array:
    """Return, for each hit, the best precision at its recall or beyond."""
    precision = np.arange(1, hits.sum() + 1) / (np.flatnonzero(hits) + 1)
    best: Array = np.maximum.accumulate(precision[::-1])[::-1]
    return best


def average_precision(hits: Array, labels: int, points: int) -> float:
    best = envelope(hits)
    if not points:
        return float(best.sum() / labels)
    # In whole numbers, because 3 hits of 10 must reach a recall of 0.3.
    needed = np.maximum(-(-np.arange(points) * labels // (points - 1)), 1)
    return float(best[needed[needed <= len(best)] - 1].sum() / points)


def _ranks(dataset: Dataset) -> list[int]:
    ids = [(isinstance(image.coco_id, str), image.coco_id or 0) for image in dataset.images]
    ranks: list[int] = np.argsort(sorted(range(len(ids)), key=ids.__getitem__)).tolist()
    return ranks
