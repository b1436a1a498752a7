"""How Ultralytics' ONNX detectors are recognised, fed and read."""

import ast
import re
from typing import Any, Literal, NamedTuple

import cv2
import numpy as np

from yolocli.core.boxes import Array
from yolocli.core.sizes import Size
from yolocli.media.images import Pixels, size_of, with_channels
from yolocli.media.resize import Placement
from yolocli.models.description import Description
from yolocli.storage.names import MAX_CLASSES

# YOLOv5's rows with an objectness; the columns of v8 and 11; rows of final boxes, as YOLO26 gives.
type Layout = Literal["rows", "columns", "final"]

_GREY = 114
_LONGEST_LITERAL = 2**22


class Ultralytics(Description):
    @property
    def takes_bytes(self) -> bool:
        return False

    def _fit(self, image: Size) -> tuple[Array, Array]:
        """Return the image's size in the input, and its top left corner there."""
        zoom = np.divide(self.size, image)
        inner = (
            np.multiply(image, zoom.min() if self.letterbox else zoom).round().clip(1).astype(int)
        )
        return inner, (self.size - inner) // 2

    def _placed(self, pixels: Pixels) -> tuple[Placement, Pixels]:
        (width, height), (x, y) = (each.tolist() for each in self._fit(size_of(pixels)))
        canvas = np.full((self.height, self.width, self.channels), _GREY, np.uint8)
        resized = cv2.resize(with_channels(pixels, self.channels), (width, height))
        canvas[y : y + height, x : x + width] = resized.reshape(height, width, -1)
        return Placement(self.size, self.size), canvas

    def _undo(self, cxcywh: Array, image: Size) -> Array:
        inner, corner = self._fit(image)
        return np.asarray((cxcywh * np.tile(self.size, 2) - (*corner, 0, 0)) / np.tile(inner, 2))


class Stated(NamedTuple):
    """What a file's metadata says. Reading it raises ValueError, with the reason for the user."""

    names: list[str]
    size: Size  # It matters only if the input has no fixed one.
    stride: int
    layout: Layout

    @classmethod
    def of(cls, metadata: dict[str, str]) -> Stated:
        if (task := metadata.get("task", "detect")) != "detect":
            raise ValueError(f"its task is {task[:20]}, and only detection models can be run")
        if re.search("rt-?detr", metadata.get("description", ""), re.IGNORECASE):
            raise ValueError("it is an RT-DETR, which is fed and read in another way than YOLO")
        names, stride = _literal(metadata, "names"), _literal(metadata, "stride")
        if isinstance(names, dict):
            names = [names.get(number) for number in range(len(names))]
        if not isinstance(names, list) or not 0 < len(names) <= MAX_CLASSES or None in names:
            raise ValueError("its names are not those of classes numbered from 0")
        sides, options = _literal(metadata, "imgsz") or [640, 640], _literal(metadata, "args")
        if (
            not isinstance(sides, list | tuple)
            or [*map(type, (*sides, stride))] != [int] * 3
            or min(*sides, stride) < 1
        ):
            raise ValueError("its imgsz or stride is not a size")
        is_final = _literal(metadata, "end2end") or (
            isinstance(options, dict) and options.get("nms")
        )
        layout: Layout = "final" if is_final else "columns" if "task" in metadata else "rows"
        return cls(
            [" ".join(str(name).split()) for name in names], (sides[1], sides[0]), stride, layout
        )

    def check_output(self, shapes: list[tuple[int, ...]], size: Size) -> None:
        """YOLOv5 says little about itself, so the shape must be just that of its detectors."""
        classes, cells = len(self.names), {0}
        for step in (n for n in (4, 8, 16, 32, 64, 128) if n <= self.stride):
            grid = (size[0] // step) * (size[1] // step)
            cells = {grid, *(count + grid for count in cells)}
        match self.layout, shapes:
            case "final", [(1, _, 6)]:
                return
            case "columns", [(1, rows, boxes)] if rows == 4 + classes and boxes in cells:
                return
            case "rows", [(1, boxes, values)] if values == 5 + classes and boxes / 3 in cells:
                return
        found = " and ".join("x".join(map(str, shape)) for shape in shapes)
        raise ValueError(
            f"its output, {found}, is not that of a YOLO detector with {classes} classes"
        )


def claims_to_be(metadata: dict[str, str]) -> bool:
    return {"names", "stride"} <= metadata.keys()


def _literal(metadata: dict[str, str], key: str) -> Any:
    """The values are Python literals. They are parsed, and never run."""
    text = metadata.get(key, "None")
    try:
        if len(text) <= _LONGEST_LITERAL:
            return ast.literal_eval(text)
    except ValueError, TypeError, SyntaxError, MemoryError, RecursionError:
        pass
    raise ValueError(f"its {key} is not a plain Python literal")
