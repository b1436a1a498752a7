"""The head of YOLOv1."""

from yolocli.core.boxes import Array
from yolocli.network.layers.base import Node, keys
from yolocli.network.layers.head import Head, centres, require_inputs
from yolocli.network.tensor import Tensor, concat


class Detection(Head):
    sections = ("detection",)
    ignored = keys(
        "rescore max coord_scale forced object_scale noobject_scale class_scale jitter resize "
        "random reorg"
    )

    classes: int = 1
    coords: int = 1
    side: int = 7
    sqrt: bool = False
    softmax: bool = False

    @property
    def outputs_per_class(self) -> int:
        return self.side**2

    def check(self, x: Tensor, at: Node) -> None:
        at.require_positive("side")
        if self.coords != 4:
            raise at.error("needs coords=4.", "coords")
        reason = f"{self.side}x{self.side} cells x ({self.classes} classes + 5 x {self.num} boxes)"
        require_inputs(at, x.size, self.side**2 * (self.classes + 5 * self.num), "output", reason)

    def parts[T: (Tensor, Array)](self, x: T) -> tuple[T, T, T]:
        """Return each cell's classes, each box's confidence, and each box's four values.

        The length of `x` says how many classes there are.
        """
        cells, flat = self.side**2, x.reshape(x.size)
        first, second = x.size - 5 * cells * self.num, x.size - 4 * cells * self.num
        return (
            flat[:first].reshape(cells, first // cells),
            flat[first:second].reshape(cells, self.num),
            flat[second:].reshape(cells, self.num, 4),
        )

    def decode(self, x: Tensor, size: tuple[int, int]) -> Tensor:
        cells = self.side**2
        boxes = cells * self.num
        classes, confidence, raw = self.parts(x)
        classes = classes.reshape(cells, 1, self.classes).transpose(2, 1, 0)
        confidence = confidence.reshape(cells, self.num, 1).transpose(2, 1, 0)
        raw = raw.transpose(2, 1, 0).reshape(4, boxes)

        wh = raw[2:]
        scores = (classes.softmax(0) if self.softmax else classes) * confidence
        scores = scores.reshape(self.classes, boxes)
        # Nothing here is bounded, so a low confidence does not rule a box out. The finished
        # scores therefore go in the class rows, under an objectness of 1.
        objectness = raw[:1] * 0 + 1
        xy = centres(raw[:2], self.side, self.side)
        return concat([xy, wh * wh if self.sqrt else wh, objectness, scores])
