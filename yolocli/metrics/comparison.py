"""Whether one model is better than another by more than the choice of images explains.

The images are drawn again many times, with replacement, and both models are scored on each draw.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from yolocli.core.boxes import Array
from yolocli.core.report import Report
from yolocli.metrics.matching import match
from yolocli.metrics.report import EvalReport
from yolocli.metrics.scoring import Evaluation

_DRAWS = 1000
_DRAWS_AT_ONCE = 100
_FEWEST_IMAGES = 5  # With fewer that show a class, the draws say too little about chance.


@dataclass(frozen=True)
class Gap(Report):
    """A difference in AP, and its 95% interval if there are enough images for one."""

    difference: float
    low: float | None
    high: float | None
    significant: bool  # The interval does not hold 0.

    def __str__(self) -> str:
        interval = "too few images" if self.low is None else f"{self.low:+.4f} to {self.high:+.4f}"
        return f"{self.difference:+.4f} ({interval}){' *' * self.significant}"


@dataclass(frozen=True)
class Difference(Report):
    model: str
    against: str
    map: Gap
    classes: dict[str, Gap] = field(repr=False)


@dataclass(frozen=True)
class Comparison(Report):
    models: dict[str, EvalReport]
    differences: list[Difference]  # Of each model after the first, from the first.

    def rows(self) -> Iterator[tuple[str, ...]]:
        """Yield a table for people to read, with its heading."""
        reports, others = self.models.values(), self.differences
        yield (
            "class",
            *self.models,
            *(f"{each.model} - {each.against}" if others[1:] else "difference" for each in others),
        )
        # Where the labels are only numbers, each model has its own names for them.
        labelled = ([each.ap for each in report.classes if each.labels] for report in reports)
        for name, *aps in zip(others[0].classes, *labelled, strict=False):
            yield name, *(f"{ap:.4f}" for ap in aps), *(str(each.classes[name]) for each in others)
        yield "(all)", *(f"{each.map:.4f}" for each in reports), *(str(each.map) for each in others)


class _Class(NamedTuple):
    """What decides one class's AP at one overlap. The arrays hold images' numbers."""

    labels: Array
    hits: Array  # By falling score.
    alarms: Array  # The same.
    ahead: Array  # For each hit, how many of the alarms come before it.


def differences(evaluations: dict[str, Evaluation]) -> list[Difference]:
    (against, base), *others = evaluations.items()
    names = sorted({i.name for each in evaluations.values() for i in each.dataset.images})
    numbers = {name: number for number, name in enumerate(names)}
    drawn = {model: _drawn_aps(each, numbers) for model, each in evaluations.items()}
    table = base.truth.table[base.matches.wanted]
    images = np.bincount(np.unique([table.boxes.class_id, table.image], axis=1)[0]).tolist()
    result = []
    for model, other in others:
        gaps = {
            name: _gap((own or 0) - (theirs or 0), drawn[model][n] - drawn[against][n], images[n])
            for n, (name, own, theirs) in enumerate(
                zip(base.dataset.names, other.aps, base.aps, strict=False)
            )
            if base.classes[n].labels
        }
        mean = _mean(drawn[model], other) - _mean(drawn[against], base)
        result.append(
            Difference(model, against, _gap(other.map - base.map, mean, len(names)), gaps)
        )
    return result


def _gap(difference: float, drawn: Array, images: int) -> Gap:
    """The first of `drawn` is for the images as they are. The interval is laid around the exact
    difference, from which that can be slightly off under COCO's protocol.
    """
    if images < _FEWEST_IMAGES:
        return Gap(difference, None, None, False)
    low, high = (difference + np.nanpercentile(drawn[1:] - drawn[0], [2.5, 97.5])).tolist()
    return Gap(difference, low, high, low > 1e-9 or high < -1e-9)


def _mean(aps: Array, evaluation: Evaluation) -> Array:
    """A class that a draw lacks is left out of that draw's mean, unless the protocol counts it."""
    counted = len(aps) if evaluation.protocol.is_darknet else np.isfinite(aps).sum(axis=0).clip(1)
    return np.asarray(np.nansum(aps, axis=0) / counted)


def _drawn_aps(evaluation: Evaluation, numbers: dict[str, int]) -> Array:
    """Return the AP of each class in each draw, or NaN where the draw has none of its labels."""
    is_coco = evaluation.protocol.name == "coco"
    overlaps = np.linspace(0.5, 0.95, 10).tolist() if is_coco else [evaluation.overlap]
    points = 101 if is_coco else evaluation.protocol.points
    images = np.array([numbers[image.name] for image in evaluation.dataset.images])
    levels = [list(_classes(evaluation, overlap, images)) for overlap in overlaps]
    parts = [
        np.mean([[_ap(each, weights, points) for each in level] for level in levels], axis=0)
        for weights in _draws(len(numbers))
    ]
    return np.hstack(parts)


def _draws(images: int) -> Iterator[Array]:
    """Yield how often each image (row) is in each draw (column). Every call yields the same."""
    yield np.ones((images, 1), np.int16)
    random = np.random.default_rng(0)
    for _ in range(_DRAWS // _DRAWS_AT_ONCE):
        picks = random.integers(images, size=(_DRAWS_AT_ONCE, images))
        yield np.stack([np.bincount(row, minlength=images) for row in picks], 1).astype(np.int16)


def _classes(evaluation: Evaluation, overlap: float, images: Array) -> Iterator[_Class]:
    matches = match(evaluation.truth, evaluation.found, evaluation.protocol, overlap)
    labels = evaluation.truth.table[matches.wanted]
    for class_id, rows in enumerate(matches.by_class(len(evaluation.classes))):
        is_hit, found = matches.label[rows] >= 0, images[matches.found.image[rows]]
        ahead = np.cumsum(~is_hit)[is_hit]
        own = images[labels.image[labels.boxes.class_id == class_id]]
        yield _Class(own, found[is_hit], found[~is_hit][: ahead.max(initial=0)], ahead)


def _ap(own: _Class, weights: Array, points: int) -> Array:
    """Return the AP in each draw, as `average_precision` would on the repeated images."""
    labels, gained = weights[own.labels].sum(axis=0), weights[own.hits]
    alarms = np.zeros((len(own.alarms) + 1, weights.shape[1]), np.int32)
    np.cumsum(weights[own.alarms], axis=0, dtype=np.int32, out=alarms[1:])
    hits = gained.cumsum(axis=0)
    best = np.maximum.accumulate((hits / (hits + alarms[own.ahead]).clip(1))[::-1])[::-1]
    if not points:
        return np.asarray(np.where(labels, (best * gained).sum(axis=0) / labels.clip(1), np.nan))
    reached = np.where(hits, hits * (points - 1) // labels.clip(1) + 1, 0)
    total = (best * np.diff(reached, axis=0, prepend=0)).sum(0)
    return np.asarray(np.where(labels, total / points, np.nan))
