"""The labels that a model has most reason to doubt.

Each kind of doubt is a logistic function of a few signs. The weights were fitted to mistakes that
were planted in VOC2007, as `benchmarks/suspects.py --fit` does. Wrong classes, which do the most
harm, were then moved a little up the list, and loose boxes a little down.
"""

import math
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from yolocli.core.boxes import Array, Boxes, area, iou, neighbourhoods
from yolocli.core.report import Report
from yolocli.datasets.dataset import Dataset, LabeledImage
from yolocli.media.images import Pixels, size_of

type Kind = Literal["wrong_class", "missing", "loose", "spurious"]
type Corners = tuple[float, float, float, float]

THRESHOLD = 0.002  # That a model gives a class no score at all is a sign too.
WEIGHTS: dict[Kind, dict[str, float]] = {
    "wrong_class": {"always": -5.0, "own": -1.4, "other": 1.1, "company": -2.5},
    "missing": {"always": -5.0, "sure": 5.6, "overlap": -4.5, "part": -3.0},
    "loose": {"always": -7.5, "tight": -0.9, "sure": 3.0, "size": 0.3, "company": -1.1},
    "spurious": {"always": -7.9, "own": -1.3, "other": -0.6, "size": 0.7, "company": -1.8},
}
_LEAST = 0.1  # Doubts below this are not listed.
_LOOKS_LIKE = 0.1  # The least score of a detection that might be a missing label.
_MOST_MISSING = 300  # In one image.
_SURE = 0.5  # A label with this much support needs no closer look.
_CLOSER_LOOKS = 30  # In one image, at most.
_SURROUNDINGS = 2.5  # The side of a closer look, as a multiple of the box's longer side.


@dataclass(frozen=True)
class Suspect(Report):
    path: str
    kind: Kind
    box: Corners  # The label, or where one is missing.
    name: str | None  # The label's class. A missing label has none.
    suggested: str | None  # The class that the model sees there.
    score: float
    suggested_box: Corners | None  # For a loose label, where the model would put it.


class Doubt(NamedTuple):
    kind: Kind
    signs: dict[str, float]
    label: int | None  # Its place among the image's labels.
    seen: Boxes | None  # The one detection that speaks against it.

    @property
    def score(self) -> float:
        logit = sum(weight * self.signs[sign] for sign, weight in WEIGHTS[self.kind].items())
        return 1 / (1 + math.exp(-logit))


class _Claims(NamedTuple):
    """For each detection, the label of its own class that it overlaps most, and by how much."""

    label: Array
    overlap: Array

    def leaves_to(self, number: int) -> Array:
        """Flag the detections that no label but this one accounts for."""
        return np.asarray((self.overlap < 0.5) | (self.label == number))


def ranked(dataset: Dataset, found: Iterable[tuple[LabeledImage, list[Doubt]]]) -> list[Suspect]:
    """Keep the strongest doubt about each label, and put the strongest of all first."""
    names, kept = dataset.names, []
    judged, seen = Counter[int](), Counter[int]()
    for image, own in found:
        best = {}
        for doubt in sorted(own, key=lambda doubt: doubt.score):
            best[id(doubt) if doubt.label is None else doubt.label] = doubt
            if doubt.kind == "spurious" and doubt.label is not None:
                judged[class_id := image.labels[doubt.label].class_id] += 1
                seen[class_id] += doubt.signs["own"] > _log(_LOOKS_LIKE)
        kept += [(image, doubt) for doubt in best.values() if doubt.score >= _LEAST]
    suspects = []
    for image, doubt in kept:
        label = None if doubt.label is None else image.labels[doubt.label]
        score, other = doubt.score, doubt.seen and _corners(doubt.seen.xyxy[0].tolist())
        if label and doubt.kind == "spurious":  # A model that rarely sees a class is no witness.
            score *= min(1.5 * (seen[label.class_id] + 1) / (judged[label.class_id] + 1), 1)
        if score >= _LEAST and (box := _corners(label[1:5]) if label else other):
            suspects.append(
                Suspect(
                    *(str(image.path), doubt.kind, box),
                    name=names[label.class_id] if label else None,
                    suggested=names[doubt.seen.class_id[0]] if doubt.seen else None,
                    score=round(score, 4),
                    suggested_box=other or None if doubt.kind == "loose" else None,
                )
            )
    return sorted(suspects, key=lambda suspect: -suspect.score)


def doubts(
    image: LabeledImage, pixels: Pixels, find: Callable[[Pixels], Boxes], known: Container[int]
) -> list[Doubt]:
    """Weigh an image's labels against a model that knows these of the dataset's classes.

    `find` returns boxes in the dataset's classes. It gets the image, and then the surroundings of
    each label that it did not confirm, because a small object is much plainer there.
    """
    labels, size = image.boxes, size_of(pixels)
    found = find(pixels).clipped(*size)
    claims, counts = _claims(found, labels), Counter(labels.class_id.tolist())
    result, looks = list(_missing(found, labels)), 0
    for number, label in enumerate(image.labels):
        if label.crowd or label.class_id not in known:
            continue
        box = labels.xyxy[number, None]
        near = found[(iou(found.xyxy, box)[:, 0] > 0) & claims.leaves_to(number)]
        support = _support(near, box)[near.class_id == label.class_id].max(initial=0)
        if support < _SURE and (looks := looks + 1) <= _CLOSER_LOOKS:
            closer = _closer_look(pixels, box[0], find)
            near = Boxes.joined([near, closer[_claims(closer, labels).leaves_to(number)]])
        signs = {
            "always": 1.0,
            "company": float(counts[label.class_id] > 1),  # Its class has other labels here.
            "size": math.log(area(box)[0] / (size[0] * size[1])),
        }
        result += (
            doubt._replace(label=number)
            for doubt in _about_label(near, box, label.class_id, signs)
            if doubt.kind == "wrong_class" or not label.difficult
        )
    return result


def _about_label(
    near: Boxes, box: Array, class_id: int, signs: dict[str, float]
) -> Iterator[Doubt]:
    support, is_own = _support(near, box), near.class_id == class_id
    own, others = support * is_own, support * ~is_own
    signs = signs | {"own": _log(own.max(initial=0)), "other": _log(others.max(initial=0))}
    yield Doubt("spurious", signs, None, None)
    if others.any():
        yield Doubt("wrong_class", signs, None, near[others.argmax()[None]])
    overlap = iou(near.xyxy, box)[:, 0]
    if (touching := near.score * is_own * (overlap * 4).clip(0, 1)).any():
        tight = near.score * is_own * (overlap * 4 - 2.2).clip(0, 1)  # From 0.55 to 0.8.
        fit = {"tight": _log(tight.max()), "sure": touching.max()}
        yield Doubt("loose", signs | fit, None, near[touching.argmax()[None]])


def _missing(found: Boxes, labels: Boxes) -> Iterator[Doubt]:
    """A detection is no new object if it lies on a label, or is a part of one of its class."""
    for number in np.flatnonzero(found.score > _LOOKS_LIKE)[:_MOST_MISSING].tolist():
        box, is_own = found.xyxy[number, None], labels.class_id == found.class_id[number]
        overlap, inside = (iou(box, labels.xyxy, part)[0] for part in (False, True))
        if overlap[is_own].max(initial=0) <= 0.5:
            signs = {
                "always": 1.0,
                "sure": found.score[number],
                "overlap": overlap.max(initial=0),
                "part": inside[is_own].max(initial=0),
            }
            yield Doubt("missing", signs, None, found[number : number + 1])


def _claims(found: Boxes, labels: Boxes) -> _Claims:
    claims = _Claims(np.full(len(found), -1), np.zeros(len(found)))
    for rows, near in neighbourhoods(found.xyxy, labels.xyxy) if len(found) else ():
        if len(near):
            same = found.class_id[rows, None] == labels.class_id[near]
            overlaps = iou(found.xyxy[rows], labels.xyxy[near]) * same
            claims.label[rows], claims.overlap[rows] = near[overlaps.argmax(1)], overlaps.max(1)
    return claims


def _closer_look(pixels: Pixels, box: Array, find: Callable[[Pixels], Boxes]) -> Boxes:
    size = np.array(size_of(pixels))
    sides = np.minimum(max(_SURROUNDINGS * (box[2:] - box[:2]).max(), 48), size).astype(int)
    x, y = np.clip((box[:2] + box[2:] - sides) / 2, 0, size - sides).astype(int).tolist()
    # The mirror image is a second opinion, even where the box is too large to come closer to.
    part = np.ascontiguousarray(pixels[y : y + sides[1], x : x + sides[0]][:, ::-1])
    seen = find(part).clipped(*sides)
    xyxy = seen.xyxy[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (x + sides[0], y) * 2
    return Boxes(xyxy, seen.class_id, seen.score)


def _support(found: Boxes, box: Array) -> Array:
    """Return each score, faded out as its overlap with the box falls from 0.6 to 0.2."""
    return np.asarray(found.score * (iou(found.xyxy, box)[:, 0] * 2.5 - 0.5).clip(0, 1))


def _corners(edges: Sequence[float]) -> Corners:
    x1, y1, x2, y2 = (round(edge, 2) for edge in edges)
    return x1, y1, x2, y2


def _log(score: float) -> float:
    return math.log(score + THRESHOLD)
