"""The metadata of the ONNX files that `export` writes."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from yolocli.compiler.ort import INPUT, OUTPUT
from yolocli.core.boxes import Array
from yolocli.core.errors import YoloError
from yolocli.media.images import Pixels
from yolocli.models.description import Description
from yolocli.network.graph import MAX_SIDE

if TYPE_CHECKING:
    from onnx import ModelProto

PLAIN, END_TO_END = 1, 2  # The formats.

_FLOATS = "float32 (batch, channels, height, width), RGB or grey, from 0 to 1"
_BYTES = "uint8 (batch, height, width, channels), RGB or grey"


class _EndToEnd(Description):
    """It is fed the very bytes that the file's own resize makes."""

    def feed(self, pixels: Pixels) -> Array:
        if not self.takes_bytes:
            return super().feed(pixels)
        placement, pixels = self._placed(pixels)
        return placement.fill_bytes(pixels, exactly=True)


def metadata(description: Description, built_in: dict[str, object] | None = None) -> dict[str, str]:
    """Describe a model in JSON values. A change to what `described` reads needs a new format.

    An end-to-end file has the settings that are `built_in`.
    """
    classes = "logits of a softmax tree" if description.parents else "probabilities"
    values: dict[str, object] = {
        "yolocli_format": PLAIN,
        "names": description.names,
        "width": description.width,
        "height": description.height,
        "channels": description.channels,
        "resize": description.resize,
        "precision": description.precision,
        "nms_exponent": description.nms_exponent,
        "parents": description.parents,
        "input": f"{_BYTES if description.takes_bytes else _FLOATS}. Resize bilinearly, with "
        "corners aligned and no antialiasing. A letterbox is centred on mid-grey.",
        "output": "float32 (batch, 5 + classes, boxes): centre x, centre y, width and height as "
        f"fractions of the input, objectness, and the classes' {classes}. There is no NMS.",
    }
    if built_in:
        values |= built_in | {
            "yolocli_format": END_TO_END,
            "input": "image: uint8 (height, width, 3), RGB, of any size.",
            "output": "boxes: float32 (n, 4), x1, y1, x2, y2 in the image's pixels. scores: "
            "float32 (n), falling. class_ids: int64 (n).",
        }
    return {key: json.dumps(value) for key, value in values.items()}


def check(model: ModelProto, values: dict[str, str], path: Path) -> bool:
    """Check a file that says that it is ours. Tell whether it takes batches."""
    if values["yolocli_format"] not in (str(PLAIN), str(END_TO_END)):
        raise YoloError("a later yolocli wrote this file. Upgrade, or export it again.", path)
    try:
        description = described(values)
        if values["yolocli_format"] == str(END_TO_END):
            unwrap(model)
        (given,), (made,) = model.graph.input, model.graph.output
        (batch, *shape), (_, rows, _) = (
            [axis.dim_value for axis in value.type.tensor_type.shape.dim] for value in (given, made)
        )
        found = (given.name, tuple(shape), made.name, rows)
        if found == (INPUT, description.blank().shape, OUTPUT, 5 + len(description.names)):
            return bool(batch != 1)
    except KeyError, TypeError, ValueError:
        pass
    raise YoloError("its metadata does not fit its graph. Export it again.", path)


def unwrap(model: ModelProto) -> None:
    """yolocli runs the middle of an end-to-end file, so that the usual options apply."""
    from yolocli.compiler import end_to_end

    end_to_end.unwrap(model)


def described(texts: dict[str, str]) -> Description:
    def read(key: str) -> Any:
        return json.loads(texts[key])

    names, parents, exponent = read("names"), read("parents"), read("nms_exponent")
    description = (_EndToEnd if read("yolocli_format") == END_TO_END else Description)(
        *(read("width"), read("height"), read("channels"), read("resize") == "letterbox"),
        tuple(names),
        exponent,
        parents and tuple(parents),
        read("precision"),
    )
    if not (
        all(isinstance(name, str) for name in names)
        and max(description.width, description.height) <= MAX_SIDE
        and description.channels in (1, 3)
        and math.isfinite(exponent or 0)
        and (not parents or len(parents) == len(names))
        and all(-1 <= parent < index for index, parent in enumerate(parents or ()))
    ):
        raise ValueError
    return description
