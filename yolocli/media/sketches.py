"""Tiny grey versions of images, and finding those that show the same picture."""

from collections.abc import Iterator

import cv2
import numpy as np

from yolocli.core.boxes import Array
from yolocli.core.errors import StrPath
from yolocli.core.grouping import Groups
from yolocli.media.images import Pixels, read_image

SIDE = 32
_DECODED = 80  # From fewer pixels, a copy of another size would give too different a sketch.
_WAVES = 12  # Of the cosine transform, each way.
# Unrelated photographs reach 0.91 among VOC2007's 50 million pairs, and copies stay above 0.94.
_ALIKE = 0.92
_LOCAL_CHANGE = 0.9  # In standard deviations. An object that has come or moved makes more.
_BRIGHTER, _CONTRAST = 64, 1.6
_BLANK = 1.5  # The standard deviation, in grey levels, below which there is nothing to compare.
_TREES, _LEAF, _PARTNERS = 12, 400, 3
_AT_ONCE = 4096

_STEPS = np.arange(SIDE)
_COSINES = np.cos(np.pi * (_STEPS + 0.5) * np.arange(_WAVES)[:, None] / SIDE).astype(np.float32)
_COSINES[0] /= 2**0.5
# Photographs have less of each finer wave. Weighting by frequency gives them all an equal say.
_WEIGHTS = np.hypot(*np.mgrid[:_WAVES, :_WAVES]).astype(np.float32)
_BLUR = (abs(_STEPS - _STEPS[:, None]) <= 1).astype(np.float32) / 3


def sketch(path: StrPath) -> Pixels:
    """Decode an image, and return it in grey at SIDE x SIDE, without a letterbox's bars."""
    grey = np.asarray(cv2.cvtColor(read_image(path, least=_DECODED), cv2.COLOR_RGB2GRAY))
    if abs(int(grey[0, 0]) - int(grey[-1, -1])) <= 3:
        busy = abs(grey.astype(np.int16) - grey[0, 0]) > 10
        y, x = (min(line.argmax(), line[::-1].argmax()) for line in map(busy.any, (1, 0)))
        if min(x, y) == 0 and max(x, y) > 1:
            grey = grey[y : grey.shape[0] - y, x : grey.shape[1] - x]
    return np.asarray(cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA), np.uint8)


class Sketches:
    """The sketches of many images, as an array of (n, SIDE, SIDE). Blank ones are like no other."""

    def __init__(self, pixels: Pixels) -> None:
        self._pixels = pixels
        # Unit vectors, in two halves. A mirror image has the same first and the opposite second.
        self._waves = np.zeros((len(pixels), 2, _WAVES**2 // 2), np.float32)
        for part in _parts(len(pixels)):
            grey = pixels[part].astype(np.float32)
            waves = _COSINES @ grey @ _COSINES.T * _WEIGHTS
            waves /= np.linalg.norm(waves, axis=(1, 2), keepdims=True) + 1e-9
            waves[grey.std(axis=(1, 2)) < _BLANK] = 0
            self._waves[part] = waves.reshape(len(grey), -1, 2).transpose(0, 2, 1)

    def likeness(self, first: Array, second: Array) -> Array:
        """Return the correlation of each pair. It is near 0 for unrelated pictures."""
        result = np.zeros(len(first))
        for part in _parts(len(first)):
            result[part] = (self._waves[first[part]] * self._waves[second[part]]).sum(axis=(1, 2))
        return result

    def copies(self) -> Iterator[tuple[int, int, bool]]:
        """Yield pairs that show one picture, and whether one of the two is mirrored.

        There are enough pairs to connect each picture's copies. Each round halves the images along
        random directions until few are left together, and compares only those.
        """
        count, random = len(self._pixels), np.random.default_rng(0)
        groups, tried = Groups(count), set[tuple[int, int]]()
        shown = np.flatnonzero(self._waves.any(axis=(1, 2)))
        for _ in range(_TREES if len(shown) > 1 else 0):
            labels = np.array(list(map(groups.of, range(count))))
            found = (self._partners(leaf, labels[leaf]) for leaf in self._leaves(shown, random))
            fresh = sorted({pair for pairs in found for pair in pairs} - tried)
            tried.update(fresh)
            for part in _parts(len(fresh)):
                for first, second, mirrored in self._confirmed(*np.array(fresh[part]).T):
                    groups.join(first, second)
                    yield first, second, mirrored

    def _leaves(self, members: Array, random: np.random.Generator) -> list[Array]:
        leaves = [members]
        while len(leaves[0]) > _LEAF:
            place = self._waves[:, 0] @ random.standard_normal(self._waves.shape[2], np.float32)
            ordered = (leaf[np.argsort(place[leaf], kind="stable")] for leaf in leaves)
            leaves = [half for leaf in ordered for half in np.array_split(leaf, 2)]
        return leaves

    def _partners(self, leaf: Array, labels: Array) -> Iterator[tuple[int, int]]:
        """Yield each image's likeliest few copies that are not yet in its group."""
        even, odd = self._waves[leaf].transpose(1, 0, 2)
        alike = even @ even.T + abs(odd @ odd.T)
        alike[labels[:, None] == labels] = 0
        rows = np.flatnonzero(alike.max(axis=1) > _ALIKE)
        best = np.argsort(-alike[rows], axis=1)[:, :_PARTNERS]
        row, rank = np.nonzero(alike[rows[:, None], best] > _ALIKE)
        low, high = np.sort([leaf[rows[row]], leaf[best[row, rank]]], axis=0).tolist()
        return zip(low, high, strict=True)

    def _confirmed(self, first: Array, second: Array) -> Iterator[tuple[int, int, bool]]:
        """Keep the pairs that differ in no one place, and not too much in their lighting."""
        mirrored = (self._waves[first, 1] * self._waves[second, 1]).sum(axis=1) < 0
        both = self._pixels[np.array([first, second])].astype(np.float32)
        both[1, mirrored] = both[1, mirrored, :, ::-1]
        mean, spread = both.mean(axis=(2, 3)), both.std(axis=(2, 3))
        both = (both - mean[..., None, None]) / spread[..., None, None]
        same = abs(_BLUR @ (both[0] - both[1]) @ _BLUR).max(axis=(1, 2)) < _LOCAL_CHANGE
        same &= (np.ptp(mean, axis=0) < _BRIGHTER) & (spread.max(0) < _CONTRAST * spread.min(0))
        return zip(*(each[same].tolist() for each in (first, second, mirrored)), strict=True)


def _parts(count: int) -> Iterator[slice]:
    return (slice(start, start + _AT_ONCE) for start in range(0, count, _AT_ONCE))
