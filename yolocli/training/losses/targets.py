"""Darknet's rule for which predictions should find which labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from yolocli.core.boxes import Array
from yolocli.datasets.tools.anchor_search import shape_iou
from yolocli.network.cfg import training_value
from yolocli.network.graph import Network
from yolocli.network.layers.region import Region
from yolocli.network.layers.yolo import Anchored, GaussianYolo

# The class of a difficult object or a crowd: finding it is neither asked for nor punished.
NEUTRAL = -1
# From a label's cell to itself, across, and up or down.
_STEPS = np.array([[[0, 0]], [[1, 0]], [[0, 1]]])


class Targets(NamedTuple):
    """The first five have an entry for each prediction that should find a label."""

    image: Array
    prediction: Array
    slot: Array  # Its anchor, among those of all the heads.
    class_id: Array
    xyxy: Array
    labels: Array  # (images, most labels, 4): every box, padded with empty ones.


class Assigner:
    """A label goes to its cell, in the slot of its best anchor and of others that fit well.

    With scale_x_y=2, the nearer cell beside it and the nearer one above or below reach its centre
    too, and so get it as well.
    """

    def __init__(self, network: Network) -> None:
        rows, start, ignore = [], 0, []
        for head, node in network.heads:
            assert isinstance(head, Anchored | Region)
            _, height, width = node.input.shape
            anchors = np.reshape(head.anchors[: len(head.anchors) // 2 * 2], (-1, 2))
            if isinstance(head, Anchored):
                anchors = anchors[list(head.slots)] / network.size
                also = training_value(node.section, "iou_thresh", 0.3)
            else:
                anchors, also = anchors[: head.num] / (width, height), 1
            reaches = isinstance(head, Anchored) and head.scale_x_y >= 2
            point = head.point if isinstance(head, GaussianYolo) else 0.5
            for anchor in anchors:
                rows.append((*anchor, width, height, start, also, reaches, point))
                start += width * height
            key = "ignore_thresh" if isinstance(head, Anchored) else "thresh"
            ignore += [training_value(node.section, key, 0.6)] * (len(anchors) * width * height)
        table = np.array(rows)
        self._anchors, self._also = table[:, :2], table[:, 5:6]
        self._reaches, self.points = table[:, 6] > 0, table[:, 7]
        self.grids, self._starts = table[:, 2:4].astype(np.intp), table[:, 4].astype(np.intp)
        # For each prediction, the IoU with a label above which it is not taught to be background.
        self.ignore_above = np.array(ignore, np.float32)

    def __call__(self, labels: Sequence[Array]) -> Targets:
        """Take each image's rows of class, x1, y1, x2, y2, in fractions of the input."""
        padded = np.zeros((len(labels), max(1, *map(len, labels)), 4), np.float32)
        for own, rows in zip(padded, labels, strict=True):
            own[: len(rows)] = rows[:, 1:]
        image = np.repeat(np.arange(len(labels)), [len(rows) for rows in labels])
        rows = np.concatenate(labels)
        image, rows = image[rows[:, 0] != NEUTRAL], rows[rows[:, 0] != NEUTRAL]

        fits = shape_iou(self._anchors, rows[:, 3:] - rows[:, 1:3])
        slot, label = np.nonzero((fits > self._also) | (fits == fits.max(axis=0)))
        grid = self.grids[slot]
        point = self.points[slot, None]
        centre = (rows[label, 1:3] * (1 - point) + rows[label, 3:] * point) * grid
        own = np.minimum(centre.astype(np.intp), grid - 1)
        cells = own + _STEPS * np.where(centre - own < 0.5, -1, 1)
        taken = ((cells >= 0) & (cells < grid)).all(axis=2)
        taken[1:] &= self._reaches[slot]
        predictions = self._starts[slot] + cells[..., 1] * grid[:, 0] + cells[..., 0]
        slot, label = (np.broadcast_to(each, taken.shape)[taken] for each in (slot, label))
        return Targets(
            image[label],
            predictions[taken],
            slot,
            rows[label, 0].astype(np.int64),
            rows[label, 1:].astype(np.float32),
            padded,
        )
