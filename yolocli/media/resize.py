"""Darknet's resize and letterbox, and the way back from them."""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from yolocli.core.boxes import Array

# Warping converts every source pixel to float, so it only pays on images near the target's size.
_WARP_UP_TO = 12
_LONGEST_WARP = 2**15 - 1  # OpenCV's limit.


class Samples(NamedTuple):
    """A resize as sums: each new pixel is four of `pixels`, each times a weight along both axes."""

    pixels: NDArray[np.uint8]  # (rows x columns, channels)
    # For each new row: where its upper and lower neighbours begin in `pixels`.
    rows: NDArray[np.int32]
    row_weights: NDArray[np.float32]  # Those two rows' weights, and the grey of a margin.
    columns: NDArray[np.int32]
    column_weights: NDArray[np.float32]


class _Axis(NamedTuple):
    """A side of `limit` pixels is resized to `full`, of which `taken` are wanted from `first` on.

    Any beyond the ends repeat the end.
    """

    limit: int
    full: int
    first: int
    taken: int

    @property
    def step(self) -> float:
        return (self.limit - 1) / max(self.full - 1, 1)

    def taps(self) -> tuple[Array, Array]:
        """Return each new pixel's (2, taken) neighbours, and the second one's share."""
        position = (np.arange(self.taken) + self.first).clip(0, self.full - 1) * self.step
        low = position.astype(np.intp)
        return np.minimum([low, low + 1], self.limit - 1), (position - low).astype(np.float32)

    @property
    def black(self) -> slice:
        """The new rows that resize_image loses, if this is the vertical axis.

        Darknet takes the last row from its upper neighbour alone. For some pairs of heights,
        float32 puts it a hair above the image's last row, where that neighbour has almost no
        weight, so it is black.
        """
        steps = np.float32(self.full - 1)
        is_lost = steps and steps * (np.float32(self.limit - 1) / steps) < self.limit - 1
        return slice(self.full - 1 - self.first if is_lost else self.taken, self.taken)


class Placement(NamedTuple):
    """Where an image lies in the network's input. All sizes are (width, height)."""

    canvas: tuple[int, int]
    inner: tuple[int, int]  # What the image is resized to.
    cropped: bool = False  # Its middle fills the canvas.

    @classmethod
    def of(cls, image: tuple[int, int], canvas: tuple[int, int], letterbox: bool) -> Placement:
        (w, h), (width, height) = image, canvas
        if not letterbox:
            return cls(canvas, canvas)
        if width * h < height * w:
            return cls(canvas, (width, max(h * width // w, 1)))
        return cls(canvas, (max(w * height // h, 1), height))

    def fill(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Turn (height, width, channels) pixels into the network's planar input, from 0 to 1."""
        planes = np.empty((pixels.shape[2], *self.canvas[::-1]), np.float32)
        if self.inner != self.canvas and not self.cropped:
            planes.fill(0.5)
        resized = _resized(pixels, *self._axes(pixels))
        np.multiply(resized, np.float32(1 / 255), out=planes[:, *self._place])
        return planes

    def fill_bytes(self, pixels: NDArray[np.uint8], exactly: bool = False) -> NDArray[np.uint8]:
        """The same, but rounded to bytes and left as (height, width, channels).

        Unless it is done `exactly`, which is slower, about one value in 400 rounds the other way.
        """
        canvas = np.full((*self.canvas[::-1], pixels.shape[2]), 128, np.uint8)
        if max(pixels.shape) < _LONGEST_WARP and not exactly:
            canvas[self._place] = _warp(pixels, *self._axes(pixels))
        else:
            canvas[self._place] = np.rint(_gather(pixels, *self._axes(pixels)).transpose(1, 2, 0))
        return canvas

    def samples(self, pixels: NDArray[np.uint8]) -> Samples:
        """Plan `fill`, for another device. The plan holds at most four pixels for each new one."""
        (width, height), (x, y) = self.canvas, self._axes(pixels)
        rows, row_weights = _plan(y, height, is_vertical=True)
        columns, column_weights = _plan(x, width, is_vertical=False)
        if len(pixels) > rows.size:
            pixels, rows = pixels[rows.ravel()], _counting(rows)
        if pixels.shape[1] > columns.size:
            pixels, columns = pixels.take(columns.ravel(), axis=1), _counting(columns)
        _, stride, channels = pixels.shape
        flat = pixels.reshape(-1, channels)
        return Samples(flat, rows * np.int32(stride), row_weights, columns, column_weights)

    def _axes(self, pixels: NDArray[np.uint8]) -> tuple[_Axis, _Axis]:
        """As in C, half of a negative excess is rounded towards 0."""
        x, y = (
            _Axis(limit, full, int((full - shown) / 2), shown)
            for limit, full, shown in zip(pixels.shape[1::-1], self.inner, self._shown, strict=True)
        )
        return x, y

    @property
    def _shown(self) -> tuple[int, int]:
        return self.canvas if self.cropped else self.inner

    @property
    def _place(self) -> tuple[slice, slice]:
        (width, height), (w, h) = self.canvas, self._shown
        left, top = (width - w) // 2, (height - h) // 2
        return slice(top, top + h), slice(left, left + w)

    def undo(self, cxcywh: Array) -> Array:
        """Turn (n, 4) fractions of the canvas into fractions of the image (correct_yolo_boxes).

        Like Darknet, this takes the margin as exactly half, though `fill` rounds an odd one down.
        """
        if self.inner == self.canvas:
            return cxcywh
        zoom = np.divide(self.canvas, self.inner)
        return np.concatenate([(cxcywh[:, :2] - 0.5) * zoom + 0.5, cxcywh[:, 2:] * zoom], axis=1)


def _resized(pixels: NDArray[np.uint8], x: _Axis, y: _Axis) -> Array:
    """Resize as resize_image does: bilinear, corners aligned, in float, with no antialiasing.

    Takes (rows, columns, channels) and returns (channels, height, width).
    """
    rows, columns, _ = pixels.shape
    if columns == x.full == x.taken and rows == y.full == y.taken:
        return pixels.transpose(2, 0, 1)
    if rows * columns <= _WARP_UP_TO * x.taken * y.taken and max(rows, columns) < _LONGEST_WARP:
        return _warp(pixels.astype(np.float32), x, y).transpose(2, 0, 1)
    return _gather(pixels, x, y)


def opencv_stretch(pixels: NDArray[np.uint8], width: int, height: int) -> NDArray[np.uint8]:
    """Resize as load_image does in hank-ai's fork: in bytes, with pixel centres aligned."""
    resized = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR_EXACT)
    return np.asarray(resized, np.uint8).reshape(height, width, pixels.shape[2])


def _gather(pixels: NDArray[np.uint8], x: _Axis, y: _Axis) -> Array:
    """Resize by reading only the four neighbours of each new pixel."""
    channels, (x_taps, x_share), (y_taps, y_share) = pixels.shape[2], x.taps(), y.taps()
    samples = x_taps[:, None] * channels + np.arange(channels)[:, None]
    # The axes are: upper or lower, row, left or right, channel, column.
    corners = pixels[y_taps].reshape(2, y.taken, -1).take(samples, axis=2).astype(np.float32)
    between_rows = _blend(corners[0], corners[1], y_share[:, None, None, None])
    resized = _blend(between_rows[:, 0], between_rows[:, 1], x_share)
    resized[y.black] = 0
    return resized.transpose(1, 0, 2)


def _warp(pixels: Array, x: _Axis, y: _Axis) -> Array:
    warped = cv2.warpAffine(
        pixels,
        np.array([[x.step, 0, x.first * x.step], [0, y.step, y.first * y.step]]),
        (x.taken, y.taken),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    warped[y.black] = 0
    return warped.reshape(y.taken, x.taken, pixels.shape[2])


@lru_cache(1024)
def _plan(axis: _Axis, canvas: int, is_vertical: bool) -> tuple[Array, Array]:
    """Return the neighbours and weights of `Samples`, for an axis centred on `canvas`."""
    taps, weights = np.zeros((2, canvas), np.int32), np.zeros((3, canvas), np.float32)
    inner = slice(start := (canvas - axis.taken) // 2, start + axis.taken)
    taps[:, inner], share = axis.taps()
    weights[2] = 127.5
    weights[:, inner] = 1 - share, share, np.zeros(axis.taken)
    if is_vertical:
        weights[:, inner][:, axis.black] = 0
    return taps, weights


def _counting(like: Array) -> Array:
    return np.arange(like.size, dtype=np.int32).reshape(like.shape)


def _blend(first: Array, second: Array, share: Array) -> Array:
    """Interpolate in place, overwriting `second`."""
    second -= first
    second *= share
    second += first
    return second
