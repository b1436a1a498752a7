"""How a Darknet detector is fed and read. Each other kind of model changes a few of these steps."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from yolocli.core.boxes import Array, Boxes, cxcywh_to_xyxy
from yolocli.core.sizes import Size
from yolocli.media.images import Pixels, size_of, with_channels
from yolocli.media.resize import Placement, Samples, opencv_stretch
from yolocli.network.tree import Tree


@dataclass(frozen=True)
class Description:
    """How a model is fed and read: all that it takes, besides the graph, to get named boxes."""

    width: int
    height: int
    channels: int
    letterbox: bool
    names: tuple[str, ...]
    nms_exponent: float | None
    parents: tuple[int, ...] | None = None  # Of each class, in YOLO9000's tree.
    precision: str = "fp32"
    interpolation: str = "darknet"
    suppressed: bool = False  # The graph leaves no overlaps for NMS to remove.
    # So many confident boxes show how well another precision agrees with fp32.
    enough_boxes: ClassVar[int] = 50

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def resize(self) -> str:
        return "letterbox" if self.letterbox else "stretch"

    @property
    def takes_bytes(self) -> bool:
        """Rounding the resized image to 8 bits moves boxes, so it is not done in fp32."""
        return self.precision != "fp32"

    def blank(self) -> Array:
        """Return the input for a black image."""
        if self.takes_bytes:
            return np.zeros((self.height, self.width, self.channels), np.uint8)
        return np.zeros((self.channels, self.height, self.width), np.float32)

    def feed(self, pixels: Pixels) -> Array:
        """Turn RGB or grey pixels into the network's input."""
        placement, pixels = self._placed(pixels)
        return placement.fill_bytes(pixels) if self.takes_bytes else placement.fill(pixels)

    def samples(self, pixels: Pixels) -> Samples:
        """Return what a GPU needs to compute `feed` by itself."""
        placement, pixels = self._placed(pixels)
        return placement.samples(pixels)

    def read(self, rows: Array, image: Size, threshold: float, hierarchy: float) -> Boxes:
        """Return the boxes that score above `threshold`, as fractions of an `image` of this size.

        They have not been through NMS. `rows` are an engine's candidates.
        """
        rows = rows[np.isfinite(rows[:, :4]).all(axis=1)]
        if self._tree:
            box = np.arange(len(rows))
            chosen = [self._tree.choose(row[5:], hierarchy) for row in rows]
            class_id, score = np.array(chosen, np.intp), rows[:, 4]
        else:
            # Every class over the threshold counts, so one box can be several detections.
            scores = rows[:, 4:5] * rows[:, 5:]
            box, class_id = np.nonzero(scores > threshold)
            score = scores[box, class_id]
        cxcywh = self._undo(rows[box, :4].astype(np.float64), image)
        return Boxes(cxcywh_to_xyxy(cxcywh), class_id, score)

    def placement(self, image: Size) -> Placement:
        return Placement.of(image, self.size, self.letterbox)

    def _undo(self, cxcywh: Array, image: Size) -> Array:
        return self.placement(image).undo(cxcywh)

    def _placed(self, pixels: Pixels) -> tuple[Placement, Pixels]:
        placement = self.placement(size_of(pixels))
        if self.interpolation == "opencv":
            pixels = opencv_stretch(pixels, *placement.inner)
        return placement, with_channels(pixels, self.channels)

    @cached_property
    def _tree(self) -> Tree | None:
        return Tree(self.parents) if self.parents else None
