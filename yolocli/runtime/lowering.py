"""Tensor operations as ONNX nodes. Importing onnx is slow, so only a cache miss comes here."""

from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

from yolocli.errors import YoloError
from yolocli.network.tensor import Floats, Norm, Stored, Tensor, Window, walk
from yolocli.network.weights import Weights

# Later opsets lack CUDA kernels for Resize, Pad and MaxPool in some releases of ONNX Runtime.
OPSET = 17
IR_VERSION = 8
INPUT, OUTPUT = "images", "predictions"

_INLINE_BYTES = 1024


def lower(image: Tensor, output: Tensor, weights: Weights, path: Path, batch: int | str) -> None:
    """Write the graph from `image` to `output` as an ONNX model. A named `batch` is dynamic.

    Large arrays go one at a time into a `.data` file beside it, so they are never all in memory.
    """
    with path.with_suffix(".data").open("wb") as data:
        graph = _Graph(weights, data)
        names = {image: INPUT}
        for tensor in walk([output], {image}):
            sources = [names[source] for source in tensor.inputs]
            names[tensor] = getattr(graph, tensor.op)(tensor, *sources, **tensor.attrs)
    nodes = [*graph.nodes, helper.make_node("Identity", [names[output]], [OUTPUT])]
    inputs, outputs = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, (batch, *tensor.shape))]
        for name, tensor in ((INPUT, image), (OUTPUT, output))
    )
    model = helper.make_model(
        helper.make_graph(nodes, "darknet", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="yolocli",
    )
    path.write_bytes(model.SerializeToString())


class _Graph:
    """One method for each operation of `Tensor`. It gets the result, and its inputs' names."""

    def __init__(self, weights: Weights, data: IO[bytes]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._weights = weights
        self._data = data

    def array(self, y: Tensor, values: Stored | Floats) -> str:
        return self._floats(self._finite(self._read(values), values)[None])

    def conv(
        self,
        y: Tensor,
        x: str,
        kernel: Stored | Floats,
        window: Window,
        bias: Stored | None,
        norm: Norm | None,
    ) -> str:
        matrix = self._read(kernel)
        offset = self._read(bias) if bias else np.zeros(len(matrix), np.float32)
        if norm:
            scale, mean, variance = (self._read(array).astype(np.float64) for array in norm)
            with np.errstate(all="ignore"):
                # The divisor of AlexeyAB's fork and of all GPU builds (fuse_conv_batchnorm).
                factor = scale / np.sqrt(variance + 1e-5)
                offset = (offset - factor * mean).astype(np.float32)
                matrix = matrix * factor.astype(np.float32).reshape(-1, 1, 1, 1)
        return self._node(
            "Conv",
            x,
            self._floats(self._finite(matrix, bias)),
            self._floats(self._finite(offset, bias)),
            group=y.inputs[0].shape[0] // matrix.shape[1],
            dilations=[window.dilation] * 2,
            **_geometry(window),
        )

    def pool(self, y: Tensor, x: str, kind: str, window: Window) -> str:
        return self._node("MaxPool" if kind == "max" else "AveragePool", x, **_geometry(window))

    def upsample(self, y: Tensor, x: str, factor: int) -> str:
        return self._node(
            "Resize",
            *(x, "", self._floats([1, 1, factor, factor])),
            mode="nearest",
            nearest_mode="floor",
            coordinate_transformation_mode="asymmetric",
        )

    def pad(self, y: Tensor, x: str, before: tuple[int, ...], after: tuple[int, ...]) -> str:
        return self._node("Pad", x, self._ints([0, *before, 0, *after]))

    def slice(self, y: Tensor, x: str, ranges: tuple[range, ...]) -> str:
        rows = [(part.start, part.stop, axis, part.step) for axis, part in enumerate(ranges, 1)]
        return self._node("Slice", x, *map(self._ints, zip(*rows, strict=True)))

    def reshape(self, y: Tensor, x: str) -> str:
        return self._node("Reshape", x, self._ints([-1, *y.shape]))

    def transpose(self, y: Tensor, x: str, axes: tuple[int, ...]) -> str:
        return self._node("Transpose", x, perm=[0, *(axis + 1 for axis in axes)])

    def reduce(self, y: Tensor, x: str, kind: str, axes: tuple[int, ...]) -> str:
        shifted = [axis + 1 for axis in axes]
        if kind == "sum":
            return self._node("ReduceSum", x, self._ints(shifted))
        if kind == "mean" and axes == (1, 2) and len(y.shape) == 3:
            return self._node("GlobalAveragePool", x)
        return self._node(f"Reduce{kind.title()}", x, axes=shifted)

    def softmax(self, y: Tensor, x: str, axis: int) -> str:
        return self._node("Softmax", x, axis=axis + 1)

    def apply(self, y: Tensor, x: str, function: str) -> str:
        if function != "mish":
            return self._node(function.title(), x)
        # Softplus is slow on the CPU. With s = sigmoid(-x), tanh(softplus(x)) is 2/(1 + s*s) - 1.
        s = self._node("Sigmoid", self._node("Neg", x))
        divisor = self._node("Add", self._node("Mul", s, s), self._floats(1))
        quotient = self._node("Div", x, divisor)
        return self._node("Sub", self._node("Add", quotient, quotient), x)

    def leaky(self, y: Tensor, x: str, slope: float) -> str:
        return self._node("LeakyRelu", x, alpha=slope)

    def clip(self, y: Tensor, x: str, low: float, high: float) -> str:
        return self._node("Clip", x, self._floats(low), self._floats(high))

    def matmul(self, y: Tensor, a: str, b: str) -> str:
        return self._node("MatMul", a, b)

    def arithmetic(self, y: Tensor, a: str, b: str, kind: str) -> str:
        return self._node(kind.title(), a, b)

    def concat(self, y: Tensor, *parts: str, axis: int) -> str:
        return self._node("Concat", *parts, axis=axis + 1)

    def opaque(self, y: Tensor, x: str, reason: str) -> str:
        raise YoloError(reason)

    def _node(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"{op.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def _read(self, array: Stored | Floats) -> Floats:
        return self._weights[array] if isinstance(array, Stored) else array

    def _finite(self, values: Floats, origin: object) -> Floats:
        if isinstance(origin, Stored) and not np.isfinite(values).all():
            raise YoloError(
                f"layer {origin.layer} has weights that are not numbers.\n"
                "Either training diverged, or the file is damaged or belongs to another cfg.",
                self._weights.path,
            )
        return values

    def _ints(self, values: ArrayLike) -> str:
        self.constants.append(numpy_helper.from_array(np.array(values, np.int64), self._name()))
        return self.constants[-1].name

    def _floats(self, values: ArrayLike) -> str:
        floats = np.asarray(values, np.float32, order="C")
        if floats.nbytes <= _INLINE_BYTES:
            tensor = numpy_helper.from_array(floats, self._name())
        else:
            tensor = TensorProto(name=self._name(), data_type=TensorProto.FLOAT, dims=floats.shape)
            tensor.data_location = TensorProto.EXTERNAL
            self._data.write(bytes(-self._data.tell() % 64))  # Aligned for vector loads.
            file, offset = Path(self._data.name).name, self._data.tell()
            for key, value in ("location", file), ("offset", offset), ("length", floats.nbytes):
                tensor.external_data.add(key=key, value=str(value))
            self._data.write(floats.data)
        self.constants.append(tensor)
        return tensor.name

    def _name(self) -> str:
        return f"constant{len(self.constants)}"


def _geometry(window: Window) -> dict[str, Any]:
    before, after = window.padding
    return {
        "kernel_shape": [window.size] * 2,
        "strides": window.stride,
        "pads": [before, before, after, after],
    }
