"""Training pictures: zoomed, moved, mirrored, recoloured, and joined into mosaics."""

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import chain

import cv2
import numpy as np

from yolocli.core.boxes import Array
from yolocli.media.images import Pixels
from yolocli.network.cfg import training_value
from yolocli.network.graph import Network
from yolocli.training.losses.targets import NEUTRAL

# Pixels, and rows of class, x1, y1, x2, y2 in fractions of them.
Example = tuple[Pixels, Array]
# A training picture is made of one example, or of four as a mosaic.
Scene = Sequence[Example]

_ZOOM, _MOSAIC_ZOOM = (0.7, 1.35), (0.5, 1.1)
# An object with less of it in view is too little to learn from, but is no background either.
_LEAST_VISIBLE = 0.3
_GREY = 128, 128, 128
_QUARTERS = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])
_LUMA = np.array([[0.299, 0.587, 0.114]] * 3)
_AROUND_GREY = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)


@dataclass(frozen=True)
class Augmenter:
    """A whole batch is planned in a few array operations. That leaves the threads only OpenCV's
    work on pixels, which needs no GIL, so that they can keep up with a GPU.
    """

    size: tuple[int, int]
    channels: int
    letterbox: bool
    flip: bool
    mosaic: bool
    jitter: float
    hue: float
    saturation: float
    exposure: float
    zoom: float = 1  # The power to which each zoom is raised.

    @classmethod
    def of(cls, network: Network) -> Augmenter:
        net, head = network.net_section, network.heads[-1][1].section
        return cls(
            network.size,
            network.net.channels,
            network.letterbox,
            flip=bool(training_value(net, "flip", 1)),
            mosaic=bool(training_value(net, "mosaic", 1)),
            jitter=min(abs(training_value(head, "jitter", 0.2)), 0.9),
            hue=training_value(net, "hue", 0.05),
            saturation=max(training_value(net, "saturation", 1.5), 0.01),
            exposure=max(training_value(net, "exposure", 1.5), 0.01),
        )

    def paint(
        self, scenes: Sequence[Scene], dice: np.random.Generator, pool: Executor
    ) -> tuple[Pixels, list[Array]]:
        """Return a picture of each scene, and its labels in fractions of it."""
        pictures, labels = zip(*chain.from_iterable(scenes), strict=True)
        counts = np.array([len(scene) for scene in scenes])
        scene = np.repeat(np.arange(len(scenes)), counts)
        corner, room = self._areas(counts, dice)
        sources = np.array([pixels.shape[1::-1] for pixels in pictures])
        starts, spans = self._places(sources, room, counts[scene] > 1, dice)

        matrices, scales = np.zeros((len(scene), 2, 3)), spans / sources
        matrices[:, (0, 1), (0, 1)] = scales
        # OpenCV's coordinates are pixel centres, and the labels' are edges.
        matrices[:, :, 2] = starts + (scales - 1) / 2
        colours, areas = self._colours(len(scene), dice), np.hstack([corner, room]).tolist()
        canvases = np.empty((len(scenes), *self.size[::-1], self.channels), np.uint8)

        def paint_scene(number: int, first: int) -> None:
            for part in range(first, first + counts[number]):
                x, y, w, h = areas[part]
                if w and h:
                    warped = cv2.warpAffine(
                        pictures[part], matrices[part], (w, h), borderValue=_GREY
                    )
                    coloured = cv2.transform(warped, colours[part])
                    canvases[number, y : y + h, x : x + w] = coloured.reshape(h, w, -1)

        painting = pool.map(paint_scene, range(len(scenes)), np.cumsum(counts) - counts)
        part, rows = _moved(labels, starts, spans, room)
        rows[:, 1:] = (rows[:, 1:] + np.tile(corner[part], 2)) / np.tile(self.size, 2)
        list(painting)
        return canvases, np.split(rows, np.searchsorted(scene[part], range(1, len(scenes))))

    def _areas(self, counts: Array, dice: np.random.Generator) -> tuple[Array, Array]:
        """Return the top left corner and the size of the area that each example fills."""
        joints = (dice.uniform(0.25, 0.75, (len(counts), 1, 2)) * self.size).round().astype(int)
        joints[counts == 1] = self.size
        used = np.arange(4) < counts[:, None]
        corners, rooms = _QUARTERS * joints, np.where(_QUARTERS, self.size - joints, joints)
        return corners[used], rooms[used]

    def _places(
        self, sources: Array, room: Array, in_mosaic: Array, dice: np.random.Generator
    ) -> tuple[Array, Array]:
        """Return where each example starts in its area, and its size, negative if mirrored."""
        fitted = self.size / sources
        if self.letterbox:
            fitted = fitted.min(axis=1, keepdims=True)
        limits = np.log(np.where(in_mosaic[:, None], _MOSAIC_ZOOM, _ZOOM)) * self.zoom
        zoom = np.exp(dice.uniform(*limits.T))[:, None]
        spans = sources * fitted * zoom * dice.uniform(1 - self.jitter, 1 + self.jitter, room.shape)
        # A larger picture covers the area, and a smaller one lies in it.
        starts = dice.random(room.shape) * (room - spans)
        mirrored = dice.random(len(room)) < self.flip / 2
        starts[mirrored, 0] += spans[mirrored, 0]
        spans[mirrored, 0] *= -1
        return starts, spans

    def _colours(self, count: int, dice: np.random.Generator) -> Array:
        """Return matrices that turn the hue, and scale saturation and exposure."""
        draws = dice.uniform(-1, 1, (3, count, 1, 1))
        saturation, exposure = self.saturation ** draws[0], self.exposure ** draws[1]
        angle = 2 * math.pi * self.hue * draws[2]
        turn = np.cos(angle) * np.eye(3) + np.sin(angle) * _AROUND_GREY + (1 - np.cos(angle)) / 3
        matrices: Array = exposure * (saturation * turn + (1 - saturation) * _LUMA)
        return matrices if self.channels == 3 else _LUMA[:1] @ matrices


def _moved(
    labels: Sequence[Array], starts: Array, spans: Array, room: Array
) -> tuple[Array, Array]:
    """Return the example of each label that is still in view, and its row in its area's pixels."""
    part = np.repeat(np.arange(len(labels)), [len(rows) for rows in labels])
    rows = np.concatenate(labels)
    corners = np.sort(rows[:, 1:].reshape(-1, 2, 2) * spans[part, None] + starts[part, None], 1)
    inside = corners.clip(0, room[part, None])
    whole, seen = corners[:, 1] - corners[:, 0], inside[:, 1] - inside[:, 0]
    enough = (seen.prod(axis=1) >= _LEAST_VISIBLE * whole.prod(axis=1)) & (seen.min(axis=1) >= 1)
    rows = np.column_stack([np.where(enough, rows[:, 0], NEUTRAL), inside.reshape(-1, 4)])
    in_view = seen.min(axis=1) > 0
    return part[in_view], rows[in_view]
