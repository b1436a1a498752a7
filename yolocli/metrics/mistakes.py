"""What became of each label and each detection, at the threshold with the best F1."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from yolocli.core.boxes import Array, area
from yolocli.metrics.matching import best_overlaps
from yolocli.metrics.scoring import Evaluation
from yolocli.metrics.table import Table

type Kind = Literal["hit", "wrong_class", "loose", "repeat", "false_alarm", "missed"]

NOTHING = -1
_LOOSE = 0.1  # The least overlap of a detection that was meant for a label.
_MOST_CLASSES = 80


class Outcome(NamedTuple):
    kind: Kind
    image: int
    labelled: int  # The class of the label that it concerns, or NOTHING.
    detected: int
    label_box: list[float] | None
    box: list[float] | None
    score: float | None
    iou: float | None
    gravity: float  # From 0 to 1. It is worse to be sure and wrong, or to miss something large.

    @property
    def cell(self) -> tuple[int, int]:
        """Its place in the confusion matrix: what was detected, and what was there to find."""
        return self.detected, NOTHING if self.kind in ("loose", "repeat") else self.labelled


def outcomes(evaluation: Evaluation) -> list[Outcome]:
    """List every detection, and every label that none accounts for, image by image."""
    matches, labels, pixel = evaluation.matches, evaluation.truth.table, evaluation.protocol.pixel
    confident = matches.found.boxes.score > evaluation.best_threshold
    found, hit = matches.found[confident], matches.label[confident]
    is_missed = matches.wanted.copy()
    is_missed[hit[hit >= 0]] = False

    label, overlap = best_overlaps(found, labels, pixel)
    limits = [hit >= 0, overlap > evaluation.overlap, overlap >= _LOOSE]
    kinds = np.select(limits, ["hit", "repeat", "loose"], "false_alarm")
    label = np.select([hit >= 0, overlap >= _LOOSE], [hit, label], NOTHING)
    alarms, misses = np.flatnonzero(hit < 0), np.flatnonzero(is_missed)
    other, closeness = best_overlaps(found[alarms], labels[misses], pixel, any_class=True)
    close = np.flatnonzero((closeness >= evaluation.overlap) & (other >= 0))
    close = close[
        found.boxes.class_id[alarms[close]] != labels.boxes.class_id[misses[other[close]]]
    ]
    close = close[np.unique(other[close], return_index=True)[1]]  # An object is mistaken only once.
    kinds[rows := alarms[close]] = "wrong_class"
    label[rows], overlap[rows] = misses[other[close]], closeness[close]
    is_missed[label[rows]] = False

    classes, corners = labels.boxes.class_id.tolist(), labels.boxes.xyxy.tolist()
    columns = kinds, found.image, found.boxes.class_id, found.boxes.xyxy, found.boxes.score
    result = [
        Outcome(kind, image, NOTHING, said, None, box, score, None, score)
        if at < 0
        else Outcome(
            kind, image, classes[at], said, corners[at], box, score, iou, _gravity(kind, score)
        )
        for kind, image, said, box, score, at, iou in zip(
            *(column.tolist() for column in (*columns, label, overlap)), strict=True
        )
    ]
    result += _misses(evaluation, labels[is_missed])
    return sorted(result, key=lambda each: each.image)


def _gravity(kind: Kind, score: float) -> float:
    return {"hit": 0, "wrong_class": (1 + score) / 2}.get(kind, score / 2)


def _misses(evaluation: Evaluation, labels: Table) -> Iterator[Outcome]:
    boxes, images = labels.boxes, evaluation.dataset.images
    columns = (
        each.tolist() for each in (labels.image, boxes.class_id, boxes.xyxy, area(boxes.xyxy))
    )
    for image, class_id, box, size in zip(*columns, strict=True):
        width, height = images[image].extent or (1, 1)
        gravity = 0.3 + 0.7 * min(size / (width * height), 1) ** 0.5
        yield Outcome("missed", image, class_id, NOTHING, box, None, None, None, gravity)


def worst_images(everything: Iterable[Outcome]) -> list[list[Outcome]]:
    """Return the outcomes of each image that has a mistake, by their falling mean gravity.

    A sum would put every crowd first.
    """
    images = defaultdict(list)
    for outcome in everything:
        images[outcome.image].append(outcome)
    faulty = (own for own in images.values() if any(each.kind != "hit" for each in own))
    return sorted(faulty, key=lambda own: -sum(each.gravity for each in own) / (len(own) + 0.2))


def confusion(everything: Sequence[Outcome], classes: int) -> tuple[list[int], Array]:
    """Return the classes shown, ending in NOTHING, and the count of each `Outcome.cell`."""
    cells = np.array([each.cell for each in everything], np.intp).reshape(-1, 2)
    shown = [*commonest(np.bincount(cells[cells >= 0], minlength=classes)), NOTHING]
    place = np.full(classes + 1, -1)
    place[shown] = range(len(shown))
    cells, counts = place[cells], np.zeros((len(shown),) * 2, int)
    np.add.at(counts, tuple(cells[(cells >= 0).all(axis=1)].T), 1)
    return shown, counts


def commonest(counts: Array) -> list[int]:
    """Return the classes that occur, in order, but no more than a picture can hold."""
    order = np.argsort(-counts, kind="stable")[:_MOST_CLASSES].tolist()
    return sorted(n for n in order if counts[n])


def caption(outcome: Outcome, names: Sequence[str]) -> str:
    if outcome.kind == "missed":
        return f"{names[outcome.labelled]} missed"
    words = {
        "hit": "",
        "false_alarm": " false",
        "wrong_class": f", labelled {names[outcome.labelled]}",
    }
    ending = words.get(outcome.kind, f" {outcome.kind}")
    return f"{names[outcome.detected]} {outcome.score:.2f}{ending}"
