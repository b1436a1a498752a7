"""Opening an ONNX file as a model. What it takes the onnx library to find out is cached."""

import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from yolocli.compiler.compiled import ExportedGraph, code_digest, runtime_errors
from yolocli.compiler.ort import open_session, session_options
from yolocli.core.errors import YoloError
from yolocli.core.sizes import Size
from yolocli.models import exported, ultralytics
from yolocli.models.model import Model
from yolocli.network.graph import MAX_SIDE
from yolocli.storage.cache import Entry
from yolocli.storage.files import digest, reporting

if TYPE_CHECKING:
    from onnx import ModelProto

MAX_BYTES = 2**31 - 1  # Protobuf's limit.
_SUMMARY = "summary.json"
_OLDEST_OPSET = 11


def onnx_model(path: Path, size: Size | None = None, passing: bool = False) -> Model:
    """Open a file from `export` or from Ultralytics. A `passing` one is kept out of the cache."""
    with reporting(path):
        if path.stat().st_size > MAX_BYTES:
            raise YoloError(f"the file is over ONNX's limit of {MAX_BYTES:,} bytes.", path)
        content = None if passing else digest([path], f"{code_digest()} {size}")

    def summarise(folder: Path) -> None:
        (folder / _SUMMARY).write_text(json.dumps(_summary(path, size)))

    entry = Entry(ExportedGraph(path, content).key("summary"), summarise)
    facts = json.loads((entry.folder / _SUMMARY).read_text())
    if values := facts.get("metadata"):
        description = exported.described(values)
        adapt = exported.unwrap if values["yolocli_format"] == str(exported.END_TO_END) else None
    else:
        channels, height, width = facts["shape"]
        description = ultralytics.Ultralytics(
            *(width, height, channels, True, tuple(facts["names"]), None),
            precision=facts["precision"],
            suppressed=facts["layout"] == "final",
        )
        adapt = partial(_adapt, facts)
    if size not in (None, description.size):
        fixed = f"{description.width}x{description.height}"
        raise YoloError(f"its size is fixed at {fixed}. Export it again at that other size.", path)
    return Model((path,), description, ExportedGraph(path, content, adapt), facts["batches"])


def _summary(path: Path, size: Size | None) -> dict[str, Any]:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        with reporting(path):
            model = onnx.ModelProto.FromString(path.read_bytes())
    except DecodeError:
        model = onnx.ModelProto()
    if not model.graph.node:
        raise YoloError("this is not an ONNX file, or it is cut short or damaged.", path)
    values = {entry.key: entry.value for entry in model.metadata_props}
    if "yolocli_format" in values:
        return {"metadata": values, "batches": exported.check(model, values, path)}
    if not ultralytics.claims_to_be(values):
        raise YoloError(
            "this ONNX file was not written by 'yolocli export' or by Ultralytics, or has lost its "
            "metadata.\nIt does not say how it is fed and read, and a guess gives wrong boxes.",
            path,
        )
    try:
        return _examine(model, ultralytics.Stated.of(values), size, path)
    except ValueError as reason:
        raise YoloError(f"{reason}.", path) from None


def _examine(
    model: ModelProto, stated: ultralytics.Stated, size: Size | None, path: Path
) -> dict[str, Any]:
    """Run the model once, since a dynamic one does not declare the shape of its output."""
    if any(tensor.external_data for tensor in model.graph.initializer):
        raise ValueError("its weights are in another file. Save it as one")
    if any(each.version < _OLDEST_OPSET for each in model.opset_import if not each.domain):
        raise ValueError(f"its opset is older than {_OLDEST_OPSET}. Export it again")
    with runtime_errors(path):
        session = open_session(path, session_options(0))
    given, *others = session.get_inputs()
    kind = {"tensor(float)": np.float32, "tensor(float16)": np.float16}.get(given.type)
    if others or not kind or len(given.shape) != 4:
        raise ValueError("its input is not one image of floats")
    width, height = size or stated.size
    wanted = zip(given.shape, (1, 3, height, width), strict=True)
    batch, *shape = (own if isinstance(own, int) else usual for own, usual in wanted)
    if batch != 1:
        raise ValueError(f"it takes {batch} images at once. Export it with batch=1 or dynamic=True")
    if shape[0] not in (1, 3) or not all(
        0 < n <= MAX_SIDE and n % stated.stride == 0 for n in shape[1:]
    ):
        sides = "x".join(map(str, shape[::-1]))
        raise ValueError(
            f"an input of {sides} is no image with sides in multiples of {stated.stride}"
        )
    with runtime_errors(path):
        outputs = session.run(None, {given.name: np.zeros((1, *shape), kind)})
    stated.check_output([np.shape(each) for each in outputs], (shape[2], shape[1]))
    is_int8 = any(node.op_type.endswith("uantizeLinear") for node in model.graph.node)
    return {
        "names": stated.names,
        "layout": stated.layout,
        "shape": shape,
        "precision": "int8" if is_int8 else "fp16" if kind is np.float16 else "fp32",
        "batches": not isinstance(given.shape[0], int),
    }


def _adapt(facts: dict[str, Any], model: ModelProto) -> None:
    from yolocli.compiler.foreign import adapt

    adapt(model, facts["layout"], len(facts["names"]), facts["shape"], facts["batches"])
