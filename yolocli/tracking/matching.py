"""Giving each frame's detections to the tracks that they continue."""

import math
from itertools import compress
from typing import NamedTuple

import lap
import numpy as np

from yolocli.core.boxes import Array, Boxes, iou, suppress
from yolocli.tracking.track import PLACE_NOISE, SIZE_NOISE, Place, Track, corners_of, place_of

MOST_BOXES = 2000  # In a frame. All are compared with all.

_SAME_OBJECT = 0.65  # The IoU above which boxes of two classes show one thing.
_INSIDE, _WEAKER = 0.9, 0.8  # Such a box is a part of another, as a roof is of a car.
# A detection is evidence of its strength to this power, and a track with enough is confirmed.
EVIDENCE_POWER, _ENOUGH_EVIDENCE = 4, 1.7
_TRIAL_SECONDS = 0.2  # How long an unconfirmed track may go unseen.
_BREAK_STEPS = 3  # A pause this much longer than the last one is a break in the stream.
_MEMORY = 50  # The frames over which the usual score is averaged.

# A pair's cost is about -2 log of its likelihood, with long tails, since detectors often slip.
_HIGHEST_COST = 8
_PLACE_TAIL, _SIZE_TAIL = 6, 1.3
_WIDTH_WEIGHT = 0.25  # Widths waver more than heights.
_WEAK_COST, _OTHER_CLASS_COST = 4.5, 1.5
_UNCONFIRMED_COST = 3  # It only gives confirmed tracks the first choice.
_OVERLAP = 0.3  # The IoU that makes a pair of two that are otherwise left over.
NEVER = 1e3


def weakest(threshold: float) -> float:
    """Return the score above which a detection may continue a track, though it cannot begin one."""
    return min(0.1, 0.4 * threshold)


class Match(NamedTuple):
    """A detection's part in a frame."""

    track: Track | None
    place: Place
    strength: float


class Matcher:
    def __init__(
        self, threshold: float, lost: float, by_class: bool, class_thresholds: dict[int, float]
    ) -> None:
        self.tracks: list[Track] = []
        self.confirmed: list[Track] = []  # In the latest frame.
        self.ended: list[Track] = []  # The same, of those that had been confirmed.
        self._threshold, self._lost, self._by_class = threshold, lost, by_class
        self._own, self._floor = (
            class_thresholds,
            weakest(min([threshold, *class_thresholds.values()])),
        )
        self._time, self._step, self._ids = -math.inf, math.inf, 0
        # Scores count in relation to the model's usual one. This guess at it soon fades.
        self._usual, self._frames = min(max(3 * threshold, 0.05), 0.8), 3

    def match(self, boxes: Boxes, time: float) -> tuple[Boxes, list[Match]]:
        """Return the next frame's boxes, less doubles and unused weak ones, and their matches."""
        self.confirmed, self.ended = [], []
        if time - self._time > max(self._lost, _BREAK_STEPS * self._step):
            self._forget(time)
        for each in self.tracks:
            each.advance(self._time, time)
        before, self._time, self._step = self._time, time, time - self._time
        boxes = self._worth_matching(boxes)
        scores, classes = boxes.score.tolist(), boxes.class_id.tolist()
        places = [place_of(*corners) for corners in boxes.xyxy.tolist()]
        strong = self._strong(boxes)
        strengths = self._strengths(scores, strong)
        owners = self._owners(places, strengths, classes)
        if None in owners:
            self._rescue(owners, boxes, before)
        parts: list[int] = []
        if not all(owner and owner.id for owner in owners) and min(scores) < max(scores) * _WEAKER:
            parts = np.flatnonzero(_nested(boxes, both_ways=False)).tolist()

        matches, unused = [], []
        for index, (track, place, strength) in enumerate(
            zip(owners, places, strengths, strict=True)
        ):
            if track:
                track.correct(place, strength, time)
            elif not strong[index]:
                unused.append(index)
                continue
            elif index not in parts:
                self.tracks.append(track := Track(place, time))
            if track:
                track.vote(classes[index], scores[index])
                track.evidence += 0 if index in parts else strength**EVIDENCE_POWER
                if not track.id and track.evidence >= _ENOUGH_EVIDENCE:
                    track.id = self._ids = self._ids + 1
                    self.confirmed.append(track)
            matches.append(Match(track, place, strength))
        self._forget(time)
        return boxes[np.delete(np.arange(len(boxes)), unused)] if unused else boxes, matches

    def _worth_matching(self, boxes: Boxes) -> Boxes:
        if min(boxes.score.tolist(), default=1) <= self._floor:
            boxes = boxes[boxes.score > self._floor]
        if len(boxes) > MOST_BOXES:
            boxes = boxes[np.argsort(-boxes.score, kind="stable")[:MOST_BOXES]]
        if not self._by_class and len(set(boxes.class_id.tolist())) > 1:
            boxes = suppress(boxes, _SAME_OBJECT, agnostic=True)
        if not all(strong := self._strong(boxes)):
            # A weak box within or around a stronger one would draw its track away from that one.
            is_nested = _nested(boxes, both_ways=True)
            boxes = boxes[~is_nested | np.array(strong)]
        return boxes

    def _strong(self, boxes: Boxes) -> list[bool]:
        """Flag the boxes that may begin a track."""
        scored = zip(boxes.class_id.tolist(), boxes.score.tolist(), strict=True)
        return [score > self._own.get(class_id, self._threshold) for class_id, score in scored]

    def _strengths(self, scores: list[float], flags: list[bool]) -> list[float]:
        if strong := sorted(compress(scores, flags)):
            self._frames = min(self._frames + 1, _MEMORY)
            self._usual += (strong[len(strong) // 2] - self._usual) / self._frames
        usual = self._usual
        return [score / usual if score < usual else 1.0 for score in scores]

    def _owners(
        self, places: list[Place], strengths: list[float], classes: list[int]
    ) -> list[Track | None]:
        tracks = self.tracks
        if not tracks or not places:
            return [None] * len(places)
        known = np.array(
            [
                (t.x, t.y, t.log_width, t.log_height, t.place_doubt, t.size_doubt, not t.id)
                for t in tracks
            ]
        ).T[:, :, None]
        place_doubt, size_doubt = known[4] + PLACE_NOISE, known[5] + SIZE_NOISE
        found = np.array(places).T[:, None]
        apart = (known[:4] - found) ** 2
        area = np.exp((known[2] + known[3] + found[2] + found[3]) / 2)
        away = (apart[0] + apart[1]) / (area * (place_doubt * _PLACE_TAIL))
        unlike = (apart[2] * _WIDTH_WEIGHT + apart[3]) / (size_doubt * _SIZE_TAIL)
        costs = _PLACE_TAIL * np.log1p(away) + _SIZE_TAIL * np.log1p(unlike)
        costs += np.log(place_doubt * size_doubt / (PLACE_NOISE * SIZE_NOISE))
        costs += np.array([_WEAK_COST * (1 - strength) for strength in strengths])
        own = [track.class_id for track in tracks]
        if len({*own, *classes}) > 1:
            differ = np.not_equal.outer(own, classes)
            costs += differ * (NEVER if self._by_class else _OTHER_CLASS_COST)
        costs = np.where(costs > _HIGHEST_COST, NEVER, costs + known[6] * _UNCONFIRMED_COST)
        chosen = assign(costs, _HIGHEST_COST + 0.6 * _UNCONFIRMED_COST)
        return [tracks[row] if row >= 0 else None for row in chosen]

    def _rescue(self, owners: list[Track | None], boxes: Boxes, before: float) -> None:
        """Pair up what is left if it overlaps from one frame to the next, however it has moved."""
        left = [n for n, strong in enumerate(self._strong(boxes)) if strong and not owners[n]]
        free = [track for track in self.tracks if track.seen == before and track not in owners]
        if left and free:
            costs = 1 - iou(np.array([corners_of(*track.last) for track in free]), boxes.xyxy[left])
            if self._by_class:
                costs += np.not_equal.outer([t.class_id for t in free], boxes.class_id[left])
            for index, row in zip(left, assign(costs, 1 - _OVERLAP), strict=True):
                owners[index] = free[row] if row >= 0 else None

    def _forget(self, time: float) -> None:
        lost = self._lost
        kept = [t for t in self.tracks if time - t.seen <= (lost if t.id else _TRIAL_SECONDS)]
        if len(kept) < len(self.tracks):
            self.ended += [t for t in self.tracks if t.id and time - t.seen > lost]
            self.tracks = kept


def assign(costs: Array, limit: float) -> list[int]:
    """Return each column's row, or -1, so that the pairs together undercut `limit` the most."""
    rows: list[int] = lap.lapjv(costs, extend_cost=True, cost_limit=limit, return_cost=False)[
        1
    ].tolist()
    return rows


def _nested(boxes: Boxes, both_ways: bool) -> Array:
    """Flag the boxes that lie inside a clearly stronger one of their class, or else around one."""
    pairs = iou(boxes.xyxy, boxes.xyxy, inside=True) > _INSIDE
    pairs = pairs | pairs.T if both_ways else pairs
    pairs &= boxes.score[:, None] < boxes.score * _WEAKER
    pairs &= boxes.class_id[:, None] == boxes.class_id
    return np.asarray(pairs.any(axis=1))
