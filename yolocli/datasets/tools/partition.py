"""Holding images out, so that nothing like them is left to train on."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

import numpy as np

from yolocli.core.errors import YoloError
from yolocli.datasets.dataset import LabeledImage
from yolocli.datasets.tools.kinship import COPIES, Kinship

_BACKGROUND = -1
_SLACK = 1.7  # A group is held out whole if it is no more than this many times the share.
_FEW_COPIES = 10
_COMMON = 10  # Images of a class, from which it is worth cutting a video to hold some out.
_CLASSES_WEIGHED = 100


def hold_out(
    kin: Kinship,
    members: Iterable[int],
    share: float,
    seed: int,
    together: Callable[[LabeledImage], Hashable] | None = None,
) -> set[int]:
    """Choose about `share` of these images, and of each class's.

    Linked images stay on one side, unless they are too many for that, as one long video is. Those
    that have the same `together` always do.
    """
    members, groups = list(members), kin.groups()
    if together:
        keys = {n: together(kin.images[n]) for n in members}
        first = {key: n for n, key in keys.items()}
        for number, key in keys.items():
            groups.join(number, first[key])
    same = kin.groups("identical")
    if len(same.lists(members)) < 2:
        raise YoloError("there are too few different images. Each split needs at least one.")
    wholes, chance = groups.lists(members), random.Random(seed)
    if together and len(wholes) < 2:
        raise YoloError("--by-folder needs a folder for each split, with no copies in common.")
    chance.shuffle(wholes)
    deal = _Deal(kin, share, len(members))
    for group in [] if together else _too_large(kin, wholes, share):
        if len(pieces := _pieces(kin, group, share)) > 1:
            held = _stretch(kin, pieces, share, chance)
            deal.settle(held, True)
            deal.settle(sorted({*group} - {*held}), False)
    deal.finish([(each, len(same.lists(each))) for each in wholes if each[0] not in deal.sides])
    return {number for number, side in deal.sides.items() if side}


def _classes(kin: Kinship, group: Iterable[int]) -> set[int]:
    return {box.class_id for n in group for box in kin.images[n].labels} or {_BACKGROUND}


class _Deal:
    """Gives groups to the two sides. True is the side that is held out."""

    def __init__(self, kin: Kinship, share: float, count: int) -> None:
        self.sides: dict[int, bool] = {}  # By image.
        self._kin, self._share = kin, share
        self._seen = {False: Counter[int](), True: Counter[int]()}
        wanted = min(max(round(share * count), 1), count - 1)
        self._room = {True: wanted, False: count - wanted}
        self._largest = {True: _SLACK * wanted, False: count}

    def settle(self, group: list[int], side: bool) -> None:
        self.sides.update(dict.fromkeys(group, side))
        self._seen[side].update(_classes(self._kin, group))
        self._room[side] -= len(group)

    def finish(self, groups: list[tuple[list[int], int]]) -> None:
        """Deal out groups, each given with the number of different files in it.

        Classes go from the rarest, so that each gets both sides while it still can, and groups
        from the largest, so that small ones can even the sides up.
        """
        holders = defaultdict(list)
        for group, size in sorted(groups, key=lambda each: -each[1]):
            for class_id in _classes(self._kin, group):
                holders[class_id].append((group, size))

        def free(class_id: int) -> Iterator[tuple[list[int], int]]:
            return (each for each in holders[class_id] if each[0][0] not in self.sides)

        rarest_first = sorted(holders, key=lambda class_id: (len(holders[class_id]), class_id))
        for class_id in rarest_first:
            total = sum(size for _, size in holders[class_id])
            for side, wanted in (False, total), (True, self._share * total):
                if class_id != _BACKGROUND and not self._seen[side][class_id]:
                    fits = [
                        (abs(n - wanted), g) for g, n in free(class_id) if n <= self._largest[side]
                    ]
                    if fits:
                        self.settle(min(fits, key=lambda fit: fit[0])[1], side)
        for class_id in rarest_first:
            for group, size in free(class_id):
                behind = self._seen[True][class_id] + 0.5 <= self._share * len(holders[class_id])
                self.settle(group, behind if (size - 1) / 2 < self._room[behind] else not behind)
        for side in True, False:
            if side not in self.sides.values():
                self.settle(min(reversed(groups), key=lambda each: each[1])[0], side)


def _too_large(kin: Kinship, groups: list[list[int]], share: float) -> list[list[int]]:
    """Return the groups that must be cut, for the dataset or a class to get its share."""
    counts = [
        Counter(key for n in group for key in (None, *_classes(kin, [n]))) for group in groups
    ]
    total, fitting = Counter[int | None](), Counter[int | None]()
    for own in counts:
        total.update(own)
    limit = {key: max(min(_SLACK * share, (1 + share) / 2) * n, 1) for key, n in total.items()}
    for own in counts:
        fitting.update({key: n for key, n in own.items() if n <= limit[key]})
    short = {
        key
        for key, n in total.items()
        if fitting[key] < share * n / 2 and (key is None or (key != _BACKGROUND and n >= _COMMON))
    }
    return [
        group
        for group, own in zip(groups, counts, strict=True)
        if any(own[key] > limit[key] for key in short.intersection(own))
    ]


def _pieces(kin: Kinship, group: list[int], share: float) -> list[list[int]]:
    """Divide a group into what is never cut: copies, or if those are many, identical files."""
    same, most = kin.groups("identical"), max(share * len(group), _FEW_COPIES)
    pieces = kin.groups(*COPIES).lists(group)
    return sorted(part for p in pieces for part in ([p] if len(p) <= most else same.lists(p)))


def _stretch(
    kin: Kinship, pieces: Sequence[list[int]], share: float, chance: random.Random
) -> list[int]:
    """Choose pieces in a row that are `share` of them all, have about that share of each class,
    and are linked to few of the others.
    """
    before = np.cumsum([0, *map(len, pieces)])
    wanted = max(share * before[-1], 1)
    ends = np.searchsorted(before, before[:-1] + wanted - 0.5).clip(1, len(pieces))
    starts = np.arange(len(pieces))
    sizes = before[ends] - before[:-1]
    cost = 10 * abs(sizes / wanted - 1) + 1e9 * (sizes == before[-1])

    # A link is cut by the stretches that hold one of its ends, and not by those that hold both.
    place = {number: at for at, piece in enumerate(pieces) for number in piece}
    rows = [
        (*sorted((place[a], place[b])), weight)
        for a, b, _, weight in kin.links
        if a in place and b in place
    ]
    *both, weight = np.array(rows).reshape(-1, 3).T
    low, high = np.array(both, int)
    enters = np.searchsorted(ends, [low, high], "right")
    steps = np.zeros(len(pieces) + 1)
    for first, last, sign in (enters[0], low, 1), (enters[1], high, 1), (enters[1], low, -2):
        np.add.at(steps, first, sign * weight * (first <= last))
        np.add.at(steps, last + 1, -sign * weight * (first <= last))
    cost += steps.cumsum()[:-1] / wanted

    present = [Counter(c for n in piece for c in _classes(kin, [n])) for piece in pieces]
    classes = Counter(c for own in present for c in own).most_common(_CLASSES_WEIGHED)
    for class_id, _ in classes:
        counts = np.cumsum([0, *(own[class_id] for own in present)])
        held = (counts[ends] - counts[starts]) / counts[-1]
        cost += (abs(held - share) + (held == 0) + 10 * (held == 1)) / len(classes)
    start = int((cost + [chance.random() / wanted for _ in pieces]).argmin())
    return [number for piece in pieces[start : ends[start]] for number in piece]
