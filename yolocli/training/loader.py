"""Batches of augmented pictures. A batch depends only on the seed and its number."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from yolocli.core.boxes import Array
from yolocli.core.errors import YoloError
from yolocli.core.observer import counted_through
from yolocli.core.parallel import ordered_map
from yolocli.datasets.dataset import LabeledImage
from yolocli.media.images import Pixels, read_image
from yolocli.training.augment import Augmenter, Example
from yolocli.training.losses.targets import NEUTRAL

Batch = tuple[Pixels, list[Array]]

# Decoded pictures are kept, reduced, up to this many bytes. The rest are decoded at each use.
CACHE_BYTES = 3 * 2**30
_KEPT_SCALE = 1.25  # Of the network's input.
# Pictures that were seen often are learnt by heart unless they get harder. So each of these goes
# from its first value to its second over the first epochs, and a short run stays gentle.
_HARDEST_EPOCH = 50
_MOSAIC_SHARE, _BLEND_SHARE, _ZOOM = (0.5, 0.7), (0, 0.4), (1, 1.4)


class Request(NamedTuple):
    step: int
    images: int
    size: tuple[int, int]
    joined: bool  # Whether pictures may be mosaics and blends.


class Loader:
    def __init__(
        self, images: list[LabeledImage], augmenter: Augmenter, seed: int, threads: int
    ) -> None:
        self._images, self._augmenter = images, augmenter
        self._seed, self.threads = seed, threads
        self._kept: list[Pixels] = []
        self._labels = [_rows(image) for image in images]
        self._pool = ThreadPoolExecutor(threads)
        self._order = lru_cache(2)(
            lambda epoch: np.random.default_rng([seed, epoch]).permutation(len(images))
        )

    def read_all(self) -> None:
        size = 0
        with closing(ordered_map(self._read, range(len(self._images)), self.threads)) as pictures:
            for pixels in counted_through(pictures, len(self._images)):
                if (size := size + pixels.nbytes) <= CACHE_BYTES:
                    self._kept.append(pixels)

    def batch(self, request: Request) -> Batch:
        """Return (images, height, width, channels) pixels, and each picture's labels."""
        step, count, size, joined = request
        total, dice = len(self._images), np.random.default_rng([self._seed, step, 1])
        mosaic_share, blend_share, zoom = (
            float(np.interp(step * count / total, (0, _HARDEST_EPOCH), values))
            for values in (_MOSAIC_SHARE, _BLEND_SHARE, _ZOOM)
        )
        joined &= self._augmenter.mosaic
        blends = dice.binomial(count, blend_share * joined)
        epochs, places = np.divmod(range(step * count, (step + 1) * count), total)
        chosen = dice.integers(total, size=(count + blends, 4))
        chosen[:count, 0] = [self._order(e)[place] for e, place in zip(epochs, places, strict=True)]
        in_mosaic = dice.random(len(chosen)) < mosaic_share * joined
        chosen[in_mosaic] = dice.permuted(chosen[in_mosaic], axis=1)
        scenes = [
            row if four else row[:1] for row, four in zip(chosen.tolist(), in_mosaic, strict=True)
        ]

        examples = self._examples({index for scene in scenes for index in scene})
        pictures, labels = replace(self._augmenter, size=size, zoom=zoom).paint(
            [[examples[index] for index in scene] for scene in scenes], dice, self._pool
        )

        def blend(slot: int) -> None:
            cv2.addWeighted(pictures[slot], 0.5, pictures[count + slot], 0.5, 0, pictures[slot])
            labels[slot] = np.concatenate([labels[slot], labels[count + slot]])

        list(self._pool.map(blend, range(blends)))
        return pictures[:count], labels[:count]

    def _examples(self, indices: set[int]) -> dict[int, Example]:
        reading = {n: self._pool.submit(self._read, n) for n in indices if n >= len(self._kept)}
        return {
            n: (reading[n].result() if n in reading else self._kept[n], self._labels[n])
            for n in indices
        }

    def _read(self, index: int) -> Pixels:
        pixels = whole_image(self._images[index])
        own = pixels.shape[1::-1]
        wanted = [
            min(side, round(_KEPT_SCALE * limit))
            for side, limit in zip(own, self._augmenter.size, strict=True)
        ]
        if self._augmenter.letterbox:  # Then the proportions matter.
            wanted = [max(round(side * min(np.divide(wanted, own))), 1) for side in own]
        return np.asarray(cv2.resize(pixels, wanted), np.uint8)


def whole_image(image: LabeledImage) -> Pixels:
    """Decode an image that training cannot do without."""
    try:
        return read_image(str(image.path))
    except YoloError as error:
        way_out = "Remove it, or copy the dataset with convert's --drop-unreadable."
        raise YoloError(f"{error.problem}\n{way_out}", error.where) from None


def _rows(image: LabeledImage) -> Array:
    assert image.size
    rows = [(NEUTRAL if b.difficult or b.crowd else b.class_id, *b[1:5]) for b in image.labels]
    fractions: Array = np.reshape(rows, (-1, 5)) / (1, *image.size, *image.size)
    return fractions
