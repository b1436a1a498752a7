"""Which part of a network is computed with fewer than 32 bits."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import xxhash

from yolocli.network.graph import Network
from yolocli.network.tensor import Floats, Tensor, walk

_LARGEST_HALF = 8000  # fp16 ends at 65,504, and other images may go higher.
# Early layers suffer most in int8, so these shares of them are left in float, until it agrees.
_FLOAT_SHARES = (0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8)


class Values(NamedTuple):
    """Of each channel. The extremes are each image's own: (images, channels)."""

    low: Floats
    high: Floats
    mean: Floats


@dataclass(frozen=True)
class Reduction:
    precision: str = "fp32"
    # What `calibrate` has measured, which int8 and fp16 need.
    ranges: Floats | None = field(default=None, compare=False, repr=False)
    float_layers: int = 0  # How many of the first convolutions stay in float.

    def __str__(self) -> str:
        ranges = "" if self.ranges is None else xxhash.xxh3_128_hexdigest(self.ranges.tobytes())
        return f"{self.precision} {self.float_layers} {ranges}"

    def values(self, network: Network) -> dict[Tensor, Values]:
        return {} if self.ranges is None else by_tensor(network.input, trunk(network), self.ranges)

    def tensors(self, network: Network) -> list[Tensor]:
        """List the tensors that have fewer bits."""
        tensors = trunk(network) if self.precision != "fp32" else []
        if self.precision == "fp16":
            values = self.values(network)
            large = {x for x, v in values.items() if np.abs(v[:2]).max() > _LARGEST_HALF}
            return [x for x in tensors if large.isdisjoint((x, *x.inputs))]
        starts = [index for index, tensor in enumerate(tensors) if tensor.op == "conv"]
        return tensors[[*starts, len(tensors)][self.float_layers] :]


FULL = Reduction()


def reductions(network: Network, precision: str, ranges: Floats | None) -> Iterator[Reduction]:
    """Yield ever more careful ways to use a precision. In int8, each has a layer in it."""
    if precision != "int8":
        yield Reduction(precision, ranges if precision == "fp16" else None)
        return
    layers = convolutions(trunk(network))
    for kept in sorted({round(share * layers) for share in _FLOAT_SHARES} - {layers}):
        yield Reduction(precision, ranges, kept)


def trunk(network: Network) -> list[Tensor]:
    """List, in order, what may lose precision: all before the heads' own convolutions."""
    ends: list[Tensor] = []
    for last in [node.input for _, node in network.heads] or [network.last.output]:
        while last.op != "conv" and last.inputs:
            last = last.inputs[0]
        ends += last.inputs
    return walk(ends, {network.input})


def convolutions(tensors: list[Tensor]) -> int:
    return sum(tensor.op == "conv" for tensor in tensors)


def feature_maps(image: Tensor, tensors: list[Tensor]) -> list[Tensor]:
    return [image, *(x for x in tensors if len(x.shape) == 3 and x.op != "array")]


def by_tensor(image: Tensor, tensors: list[Tensor], ranges: Floats) -> dict[Tensor, Values]:
    maps = feature_maps(image, tensors)
    parts = np.split(ranges, np.cumsum([x.shape[0] for x in maps[:-1]]), axis=1)
    return {
        x: Values(-part[:-1:2], part[1::2], part[-1]) for x, part in zip(maps, parts, strict=True)
    }
