"""Precision and recall as they depend on the threshold, and the thresholds worth choosing."""

from dataclasses import dataclass

import numpy as np

from yolocli.core.boxes import Array


@dataclass(frozen=True, eq=False)
class Ranking:
    """The detections of one class or of all, by falling score."""

    scores: Array
    hits: Array  # Whether each is one.
    labels: int  # How many objects there are to find.
    floor: float  # The threshold that they have passed. Nothing is known of lower ones.

    def counts(self, threshold: float) -> tuple[int, int]:
        """Return the hits and the false alarms among the detections above a threshold."""
        kept = int(np.count_nonzero(self.scores > threshold))
        hits = int(np.count_nonzero(self.hits[:kept]))
        return hits, kept - hits

    def best_f1(self) -> float:
        """Return the threshold that gives the best F1."""
        kept, hits = self._cuts()
        return (
            self._keeping(kept[(hits / (kept + self.labels)).argmax()]) if len(kept) else self.floor
        )

    def reaching(self, precision: float) -> float | None:
        """Return the threshold that finds most at this precision or better, if any does."""
        kept, hits = self._cuts()
        hits = np.where(hits / kept >= precision, hits, 0)
        return self._keeping(kept[hits.argmax()]) if hits.any() else None

    def _cuts(self) -> tuple[Array, Array]:
        """Return each number of detections that a threshold can keep, and the hits among them."""
        last = np.flatnonzero(np.diff(self.scores, append=-1))  # Equal scores cannot be parted.
        return last + 1, self.hits.cumsum()[last]

    def _keeping(self, count: int) -> float:
        """Return the shortest number that keeps just this many."""
        if count == len(self.scores):
            return self.floor
        kept, dropped = self.scores[count - 1 : count + 1].tolist()
        rounded = (round((kept + dropped) / 2, decimals) for decimals in range(2, 12))
        return float(next((value for value in rounded if dropped < value < kept), dropped))

    def steps(self, count: int) -> Array:
        """Return the thresholds that cut 0 to 1 into so many steps, from the floor on."""
        steps = np.arange(1, count) / count
        return np.append(self.floor, steps[steps > self.floor])
