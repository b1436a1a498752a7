"""The .weights format: a short header, then every layer's arrays as little-endian float32."""

import struct
from itertools import accumulate
from pathlib import Path

import numpy as np

from yolocli.errors import YoloError
from yolocli.files import reporting
from yolocli.network.graph import Network
from yolocli.network.tensor import Floats, Stored

_IMPOSTORS = {
    b"<": "an HTML page, probably saved in place of a download. Download it again",
    b"version https://git-lfs": "a Git LFS pointer. Run: git lfs pull",
    b"PK\x03\x04": "a zip archive or a PyTorch checkpoint, not Darknet weights",
    b"\x1f\x8b": "a gzip archive. Unpack it",
}


class Weights:
    """A weights file whose length fits a network. Arrays are read when they are asked for."""

    def __init__(self, path: Path, network: Network) -> None:
        self.path = path
        with reporting(path), path.open("rb") as stream:
            start = stream.read(256)
            size = path.stat().st_size
        major, minor = struct.unpack("<2i", start[:8].ljust(8, b"\0"))
        self._transposed = major > 1000 or minor > 1000
        # The count of images seen grew to 64 bits in version 0.2 (pjreddie's load_weights_upto).
        header = 20 if major * 10 + minor >= 2 and not self._transposed else 16

        arrays = network.stored
        fewer = [array for array in arrays if array.quirk != "optional"]
        for layout in (arrays, fewer):
            *offsets, end = accumulate((4 * array.size for array in layout), initial=header)
            if end == size:
                self._offsets = dict(zip(layout, offsets, strict=True))
                return
        if self._transposed or size < header:
            header = 20  # This is probably no header at all, so expect the usual one.
        expected = header + 4 * network.parameters
        raise YoloError(
            f"the file has {size:,} bytes, but {network.path.name} needs {expected:,}.\n"
            + _likely_cause(start, size - header, network),
            path,
        )

    def __getitem__(self, array: Stored) -> Floats:
        if array not in self._offsets:
            return np.zeros(array.shape, np.float32)
        with reporting(self.path):
            values = np.fromfile(self.path, "<f4", array.size, offset=self._offsets[array])
        if values.size != array.size:
            raise YoloError("the file changed while it was being read.", self.path)
        if array.quirk == "flipped" or (array.quirk == "matrix" and self._transposed):
            values = values.reshape(-1, array.shape[0]).T
        return np.ascontiguousarray(values, np.float32).reshape(array.shape)

    def check_values(self) -> None:
        for array in self._offsets:
            if np.isnan(self[array]).any():
                raise self.not_numbers(array)

    def not_numbers(self, array: Stored) -> YoloError:
        return YoloError(
            f"layer {array.layer} has weights that are not numbers.\n"
            "Either training diverged, or the file is damaged or belongs to another cfg.",
            self.path,
        )


def _likely_cause(start: bytes, payload: int, network: Network) -> str:
    """Explain why a file that begins with `start` has `payload` bytes after its header."""
    if not start:
        return "It is empty. Download or copy it again."
    for signature, what in _IMPOSTORS.items():
        if start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(signature):
            return f"It is {what}."
    surplus = payload - 4 * network.parameters
    if classes := _classes_that_fit(surplus, network):
        return (
            f"That fits the same network with classes={classes}. Use the cfg it was trained with."
        )
    if surplus > 0:
        return "It is too long, so it was probably trained with another cfg."
    ends = accumulate(4 * sum(array.size for array in node.stored) for node in network.nodes)
    if layers := [count for count, end in enumerate(ends, 1) if end == payload]:
        return (
            f"It holds only the first {layers[0]} layers, as a .conv.{layers[0]} backbone does. "
            "That can start training, but cannot detect."
        )
    return "Either the download was cut short, or it was trained with another cfg."


def _classes_that_fit(surplus: int, network: Network) -> int | None:
    """Return the class count that would lengthen the file by `surplus` bytes, if there is one."""
    per_class = 0
    for head, node in network.heads:
        if node.index and (before := network.nodes[node.index - 1]).stored:
            floats = sum(array.size for array in before.stored)
            per_class += 4 * floats // before.output.shape[0] * head.outputs_per_class
    if not per_class or surplus % per_class:
        return None
    classes = network.head.classes + surplus // per_class
    return classes if classes > 0 else None
