"""Cutting a large image into overlapping tiles, and joining what was found in them."""

import math
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from yolocli.core.boxes import Array, Boxes, area, intersection, paired_iou, suppress
from yolocli.core.errors import YoloError
from yolocli.inference.finder import Finder, Search, Selection
from yolocli.media.images import Pixels, size_of
from yolocli.tuning.sample import MOST_PICTURES, Sample

_SMALLEST = 64
_MOST_OVERLAP = 0.5
# Each layer's tiles have twice the area of the last one's, so all cost twice as much as the first.
_GROWTH = math.sqrt(2)
# A side this near a seam, as a share of the tile, is probably where the tile ends, not the object.
_MARGIN = 0.1
# Beside a whole box: how much a cut box's score counts, and how much a cut side's position does.
_CUT_SCORE, _CUT_SIDE = 0.6, 0.15
# A box continues an object beyond a seam only if it has this share of the object's score.
_CONTINUES = 0.5
_SAME_OBJECT = 0.45  # IoU.
# Boxes above this add to their object's score, so no threshold above it changes a score.
SUPPORT = 0.1
# A model's sight of an object fades quickly below this share of its input's side.
_FADES = 0.4
# Some tiles frame an object worse than a photographer would. This factor on the odds makes it up.
_AMENDS = 1.25
_AT_ONCE = 64  # Objects that are compared with the tiles around them. It bounds the memory.


@dataclass(frozen=True)
class Tiling:
    size: tuple[int, int]  # Of the smallest tiles.
    overlap: float  # The least share of a tile's side that its neighbour sees too.

    @classmethod
    def of(
        cls, size: tuple[int, int] | None, overlap: float | None, network: tuple[int, int]
    ) -> Tiling:
        """By default the smallest tiles reach the network pixel for pixel."""
        if size and min(size) < _SMALLEST:
            raise YoloError(f"a tile must be at least {_SMALLEST} pixels on each side.")
        if overlap is not None and not 0 <= overlap <= _MOST_OVERLAP:
            raise YoloError(f"the tiles' overlap must be from 0 to {_MOST_OVERLAP}, not {overlap}.")
        own = max(network[0], _SMALLEST), max(network[1], _SMALLEST)
        return cls(size or own, 0.4 if overlap is None else overlap)

    def tiles(self, width: int, height: int) -> Array:
        """Return (n, 4) xyxy tiles: layers of ever larger ones, and last the whole image.

        An object too large for one layer's overlap is thus whole in a tile of another.
        """
        layers, (w, h) = [], map(float, self.size)
        # Tiles that are nearly the whole image would show nothing new.
        while max(width / w, height / h) > math.sqrt(_GROWTH):
            columns, rows = self._spans(width, round(w)), self._spans(height, round(h))
            layers += [(x1, y1, x2, y2) for y1, y2 in rows for x1, x2 in columns]
            w, h = w * _GROWTH, h * _GROWTH
        return np.array([*layers, (0, 0, width, height)])

    def sampled(self, sample: Sample) -> Sample:
        """Turn a sample of whole images into one of the tiles that the network sees."""

        def tile(number: int) -> Pixels:
            pixels = sample.pictures[number % len(sample.pictures)]()
            x1, y1, x2, y2 = np.random.default_rng(number).choice(self.tiles(*size_of(pixels)))
            return pixels[y1:y2, x1:x2]

        each = next((len(self.tiles(*size_of(p))) for p in sample.showing_something(8)), 1)
        count = min(len(sample.pictures) * each, MOST_PICTURES)
        tiles = [partial(tile, number) for number in range(count)]
        return sample._replace(pictures=tiles, images=sample.images * each)

    def _spans(self, length: int, side: int) -> list[tuple[int, int]]:
        side = min(side, length)
        count = math.ceil((length - side) / (side * (1 - self.overlap))) + 1
        return [(n, n + side) for n in np.linspace(0, length - side, count, dtype=int).tolist()]


@dataclass(frozen=True)
class TiledFinder:
    """Wraps a finder, and gives it each image as tiles."""

    finder: Finder
    tiling: Tiling

    def map[T, R](
        self, job: Callable[[T, Search], R], items: Iterable[T], live: bool, fresh: bool
    ) -> Generator[R]:
        """The jobs run one at a time, because one image's tiles keep all the workers busy."""
        return (job(item, self._search) for item in items)

    def _search(self, pixels: Pixels, selection: Selection) -> Boxes:
        tiles = self.tiling.tiles(*size_of(pixels))
        lenient = replace(selection, threshold=min(selection.lowest, SUPPORT), class_thresholds=())

        def in_tile(tile: Array, search: Search) -> Boxes:
            if len(tiles) == 1:
                return search(pixels, selection)
            part = pixels[tile[1] : tile[3], tile[0] : tile[2]]
            return search(part, lenient).clipped(*size_of(part))

        found = list(self.finder.map(in_tile, tiles, live=False, fresh=False))
        boxes = join(tiles, found) if len(tiles) > 1 else found[0]
        boxes = selection.strong(boxes)
        if (
            selection.agnostic and len(tiles) > 1
        ):  # Two tiles may have named one object differently.
            return suppress(boxes, selection.nms, agnostic=True)
        return boxes


def join(tiles: Array, found: Sequence[Boxes]) -> Boxes:
    """Return one box for each object, from each tile's boxes in its own pixels. By falling score.

    The best box takes in those of other tiles that show the same object. Each side is then their
    mean, weighted by score, in which sides that a seam has cut hardly count. All tiles that have
    the object in view vote on its score, or each further tile would add its own false alarms.
    """
    tile = np.repeat(np.arange(len(tiles)), [len(boxes) for boxes in found])
    boxes, frames = Boxes.joined(found), tiles[tile]
    xyxy = boxes.xyxy + np.tile(frames[:, :2], 2)
    margins = _MARGIN * np.tile(frames[:, 2:] - frames[:, :2], 2)
    cut = (np.abs(xyxy - frames) < margins) & (frames != tiles[-1])
    score = boxes.score * np.where(cut.any(axis=1), _CUT_SCORE, 1)
    twins = _twins(tiles, tile, Boxes(xyxy, boxes.class_id, score))

    leader, scores, is_cut = [-1] * len(score), score.tolist(), cut.any(axis=1).tolist()
    for first in np.argsort(-score, kind="stable").tolist():
        if leader[first] >= 0:
            continue
        leader[first], reached = first, [first]
        for box in reached:
            for twin in twins[box]:
                if leader[twin] < 0:
                    leader[twin] = first
                    # Only a box that is cut can lead on, or a row of neighbours would be chained.
                    if is_cut[box] and scores[twin] > _CONTINUES * scores[first]:
                        reached.append(twin)

    leaders, group = np.unique(np.array(leader, np.intp), return_inverse=True)
    # A cut side shows only that the object goes on: as far as any good box of it reaches.
    outward, good = np.array([-1, -1, 1, 1]), score > _CONTINUES * score[leader]
    reach = np.full((len(leaders), 4), -np.inf)
    np.maximum.at(reach, group[good], xyxy[good] * outward)
    xyxy = np.where(cut, reach[group] * outward, xyxy)
    weights = score[:, None] * np.where(cut, _CUT_SIDE, 1)
    sums = np.zeros((len(leaders), 8))
    np.add.at(sums, group, np.hstack([xyxy * weights, weights]))
    places = sums[:, :4] / sums[:, 4:]

    voters = np.union1d(leaders, np.flatnonzero(boxes.score > SUPPORT))
    voters = voters[np.argsort(-boxes.score[voters], kind="stable")]
    voters = voters[np.unique(group[voters] * len(tiles) + tile[voters], return_index=True)[1]]
    votes = boxes.score[voters] * _view(places[group[voters]], frames[voters])
    mean = np.bincount(group[voters], votes, len(leaders)) / _views(places, tiles, tile[leaders])
    best = np.zeros(len(leaders))
    np.maximum.at(best, group, boxes.score)
    fused = np.minimum(_AMENDS * mean / (_AMENDS * mean + 1 - mean), best)
    return Boxes(places, boxes.class_id[leaders], fused)[np.argsort(-fused, kind="stable")]


def _view(places: Array, tiles: Array) -> Array:
    """Return how well each tile shows its object, from 0 (cut off or tiny) towards 1."""
    size = np.sqrt(area(places) / area(tiles)).clip(1e-3)
    result: Array = np.exp(-_FADES / size) * paired_iou(places, tiles, inside=True) ** 3
    return result


def _views(places: Array, tiles: Array, home: Array) -> Array:
    """Return each object's `_view`, summed over all tiles. Those of one `home` lie close."""
    total, order = np.zeros(len(places)), np.argsort(home, kind="stable")
    starts = np.unique(home[order], return_index=True)[1]
    for own in np.split(order, np.union1d(starts, np.arange(0, len(order), _AT_ONCE)))[1:]:
        hull = np.hstack([places[own, :2].min(axis=0), places[own, 2:].max(axis=0)])
        near = tiles[area(intersection(hull, tiles)) > 0]
        pairs = np.repeat(places[own], len(near), axis=0), np.tile(near, (len(own), 1))
        total[own] = _view(*pairs).reshape(len(own), -1).sum(axis=1)
    return total.clip(1e-300)


def _twins(tiles: Array, tile: Array, boxes: Boxes) -> dict[int, list[int]]:
    """List, for each box, those of other tiles that show the same object.

    Two boxes are compared only where both their tiles see. There the parts of one object agree,
    however it was cut, and neighbours do not.
    """
    twins: dict[int, list[int]] = defaultdict(list)
    starts = np.searchsorted(tile, np.arange(len(tiles) + 1)).tolist()
    occupied = np.unique(tile)
    for place, index in enumerate(occupied[:-1], 1):
        later = occupied[place:]
        near = later[area(intersection(tiles[index], tiles[later])) > 0]
        own = np.arange(starts[index], starts[index + 1])
        others = np.concatenate([own[:0], *(np.arange(starts[n], starts[n + 1]) for n in near)])
        others = others[area(intersection(tiles[index], boxes.xyxy[others])) > 0]
        rows, columns = np.nonzero(boxes.class_id[own, None] == boxes.class_id[others])
        first, second = own[rows], others[columns]
        a = intersection(boxes.xyxy[first], tiles[tile[second]])
        b = intersection(boxes.xyxy[second], tiles[index])
        same = paired_iou(a, b) > _SAME_OBJECT
        for i, j in zip(first[same].tolist(), second[same].tolist(), strict=True):
            twins[i].append(j)
            twins[j].append(i)
    return twins
