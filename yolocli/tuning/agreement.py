"""Comparing two ways to run a model: the boxes, and the speed."""

import math
import statistics
import time
from collections.abc import Generator, Iterable
from typing import NamedTuple

import numpy as np

from yolocli.core.boxes import Array, cxcywh_to_xyxy, paired_iou
from yolocli.core.observer import counted_through
from yolocli.core.parallel import ordered_map
from yolocli.engines.protocol import Engine
from yolocli.media.images import Pixels
from yolocli.models.description import Description
from yolocli.tuning.sample import Picture

# The least agreement with fp32. That for int8 was chosen to cost under a point of mAP.
NEEDED = {"fp32": 0.999, "fp16": 0.9, "bf16": 0.85, "int8": 0.85}
ENOUGH_IMAGES = 20
WORTHWHILE = 1.1  # A smaller gain in speed may be chance.

_NEEDED_OF_GUESSES = 0.5  # With fewer bits, if neither way is confident of any box.
# Boxes are compared if either way scores them above this, or else the best few of each image.
_CONFIDENT = 0.1
_FEW = 20
_ROUND_SECONDS, _TIMING_SECONDS = 0.05, 0.8


class Agreement(NamedTuple):
    """`share` is 1 for the same boxes and scores. See docs/reference/precision.md."""

    share: float
    boxes: int  # How many confident ones it rests on.

    def is_enough(self, precision: str) -> bool:
        is_guess = precision != "fp32" and not self.boxes
        return self.share >= (_NEEDED_OF_GUESSES if is_guess else NEEDED[precision])


class Answer(NamedTuple):
    """What fp32 makes of a picture, before any threshold or NMS."""

    picture: Picture
    classes: Array
    scored: Array

    @property
    def boxes(self) -> int:
        return int((self.scored[5] > _CONFIDENT).sum())


class Reference:
    """A model in fp32, which other ways to run it are held against."""

    def __init__(self, engine: Engine, description: Description) -> None:
        self._engine, self._has_tree = engine, bool(description.parents)

    def answers(self, pictures: Iterable[Picture]) -> Generator[Answer]:
        run = self._engine.runner(many=True)

        def answer(picture: Picture) -> Answer:
            predictions = run(picture(), -math.inf).T
            classes = predictions[5:].argmax(axis=0)
            return Answer(picture, classes, self._scored(predictions, classes))

        return ordered_map(answer, pictures, self._engine.workers)

    def agreement(self, other: Engine, answers: list[Answer]) -> Agreement:
        run, confident, best = other.runner(many=True), [], []
        found = ordered_map(lambda own: run(own.picture(), -math.inf).T, answers, other.workers)
        for (_, classes, ours), predictions in zip(
            answers, counted_through(found, len(answers)), strict=True
        ):
            if predictions.shape[1] != len(classes):  # An objectness was not a number.
                return Agreement(0, 0)
            pair = np.stack([ours, self._scored(predictions, classes)])
            confident.append(pair[:, :, (pair[:, 5] > _CONFIDENT).any(axis=0)])
            best.append(pair[:, :, np.argsort(-ours[4])[:_FEW]])
        pairs = np.concatenate(confident, axis=2)
        count = pairs.shape[2]
        return Agreement(_share(pairs if count else np.concatenate(best, axis=2)), count)

    def seconds(self, pixels: Pixels) -> float:
        """Time an image, among many."""
        return _seconds(self._engine, pixels, 1)

    def speed_up(self, other: Engine, pixels: Pixels) -> float:
        """Time both in turn, so that a drift in the machine's speed hits them alike."""
        rounds = math.ceil(_ROUND_SECONDS / self.seconds(pixels) / self._engine.workers)
        _seconds(other, pixels, 1)
        end, ratios = time.perf_counter() + _TIMING_SECONDS, list[float]()
        while not ratios or (len(ratios) < 9 and time.perf_counter() < end):
            ratios.append(_seconds(self._engine, pixels, rounds) / _seconds(other, pixels, rounds))
        return statistics.median(ratios)

    def _scored(self, predictions: Array, classes: Array) -> Array:
        """Return (6, boxes): each box, its score for the given class, and its highest score."""
        rows = predictions[5:]
        chances = np.stack([rows[classes, np.arange(len(classes))], rows.max(axis=0)])
        if self._has_tree:  # Its classes are logits.
            chances = (1 + np.tanh(chances / 2)) / 2
        return np.concatenate([predictions[:4], chances * predictions[4]])


def _seconds(engine: Engine, pixels: Pixels, rounds: int) -> float:
    run, count, start = engine.runner(many=True), rounds * engine.workers, time.perf_counter()
    list(ordered_map(lambda _: run(pixels, 1), range(count), engine.workers))
    return (time.perf_counter() - start) / count


def _share(pairs: Array) -> float:
    """Sum IoU x the lower score, over the sum of the higher, for (2, 6, n) pairs of boxes."""
    pairs = pairs[:, :, np.isfinite(pairs[0]).all(axis=0)].astype(np.float64)
    # The small additions keep empty boxes, and scores of nearly nothing, from disagreeing.
    sized = np.concatenate([pairs[:, :2], np.abs(pairs[:, 2:4]) + 1e-3], axis=1)
    scores = np.abs(pairs[:, 4:]) + 1e-3
    with np.errstate(all="ignore"):
        overlap = paired_iou(cxcywh_to_xyxy(sized[0].T), cxcywh_to_xyxy(sized[1].T))
        agreed = (overlap * scores.min(axis=(0, 1))).sum()
        return float(np.nan_to_num(agreed / scores.max(axis=(0, 1)).sum()))
