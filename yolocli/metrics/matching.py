"""Which detections are hits, for all images and classes at once."""

from typing import NamedTuple

import numpy as np

from yolocli.core.boxes import Array, iou, neighbourhoods, paired_iou
from yolocli.metrics.protocols import Protocol
from yolocli.metrics.table import Table, Truth

_PAIRS_AT_ONCE = 2**19
_CROWDED = 200  # Labels of one class in one image.


class Matches(NamedTuple):
    found: Table  # The detections that count, by falling score.
    label: Array  # For each, the index of the label that it hits, or -1 for a false alarm.
    wanted: Array  # For each label, whether it is one that should be found.

    def by_class(self, count: int) -> list[Array]:
        """Return the places of each class's detections, by falling score."""
        class_id = self.found.boxes.class_id
        ends = np.cumsum(np.bincount(class_id, minlength=count))[:-1]
        return np.split(np.argsort(class_id, kind="stable"), ends)


def match(truth: Truth, found: Table, protocol: Protocol, overlap: float) -> Matches:
    """Apply VOC's rule: a detection gets its best label or none, with no second choice."""
    hard = truth.crowd if protocol.hard_cases == "coco" else truth.difficult | truth.crowd
    found = found[np.argsort(-found.boxes.score, kind="stable")]
    among = np.flatnonzero(~hard) if protocol.hard_cases != "ignored" else np.arange(len(hard))
    best, value = best_overlaps(found, truth.table[among], protocol.pixel)
    close = value > overlap if protocol.is_darknet else value >= overlap
    label = np.where(close & (best >= 0), np.append(among, -1)[best], -1)

    counts = ~np.append(hard, False)[label]
    first = np.zeros(len(label), bool)
    first[np.unique(label, return_index=True)[1]] = True
    label[~first] = -1
    if protocol.hard_cases == "coco":
        counts = (label >= 0) | (best_overlaps(found, truth.table[hard], inside=True)[1] < overlap)
    return Matches(found[counts], label[counts], ~hard)


def best_overlaps(
    found: Table, labels: Table, pixel: int = 0, any_class: bool = False, inside: bool = False
) -> tuple[Array, Array]:
    """For each detection, return its best label of the same image and class, and their IoU.

    The first of equals wins, and with no such label the answer is -1 and 0. With `inside`, the
    measure is the share of the detection that the label covers.
    """
    keys, wanted = (table.image if any_class else table.keys for table in (labels, found))
    order = np.argsort(keys, kind="stable")
    starts, ends = (np.searchsorted(keys[order], wanted, side) for side in ("left", "right"))
    best, value = np.full(len(found), -1), np.zeros(len(found))
    mine, theirs = (np.add(table.boxes.xyxy, (0, 0, pixel, pixel)) for table in (found, labels))
    dense = np.flatnonzero(ends - starts > _CROWDED)
    dense = dense[np.argsort(starts[dense], kind="stable")]
    for rows in np.split(dense, np.flatnonzero(np.diff(starts[dense])) + 1) if len(dense) else ():
        group = order[starts[rows[0]] : ends[rows[0]]]
        best[rows], value[rows] = _among_neighbours(mine[rows], theirs[group], inside)
        best[rows] = group[best[rows]]
    candidates = np.flatnonzero((ends > starts) & (ends - starts <= _CROWDED))
    batch = np.cumsum((ends - starts)[candidates]) // _PAIRS_AT_ONCE
    for rows in np.split(candidates, np.flatnonzero(np.diff(batch)) + 1) if len(candidates) else ():
        counts = (ends - starts)[rows]
        firsts = np.cumsum(counts) - counts
        others = order[np.arange(counts.sum()) + np.repeat(starts[rows] - firsts, counts)]
        overlaps = paired_iou(np.repeat(mine[rows], counts, axis=0), theirs[others], inside)
        value[rows] = np.maximum.reduceat(overlaps, firsts)
        is_best = overlaps == np.repeat(value[rows], counts)
        best[rows] = np.minimum.reduceat(np.where(is_best, others, len(labels)), firsts)
    return best, value


def _among_neighbours(found: Array, labels: Array, inside: bool) -> tuple[Array, Array]:
    """The same for one crowded image, where comparing all with all would take too long."""
    best, value = np.zeros(len(found), np.intp), np.zeros(len(found))
    for rows, near in neighbourhoods(found, labels):
        if len(near):
            overlaps = iou(found[rows], labels[near], inside)
            value[rows] = overlaps.max(axis=1)
            best[rows] = np.where(value[rows] > 0, near[overlaps.argmax(axis=1)], 0)
    return best, value
