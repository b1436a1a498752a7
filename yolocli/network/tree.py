"""A hierarchy of classes, as YOLO9000 and its classifier have."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from yolocli.core.errors import YoloError
from yolocli.network.tensor import Floats
from yolocli.storage.text_files import read_lines


def read_parents(path: Path, classes: int) -> tuple[int, ...]:
    """Read lines of `label parent`. A root's parent is -1."""
    parents: list[int] = []
    for where, line in read_lines(path):
        if not line:
            continue
        try:
            parent = int(line.split()[1])
        except IndexError, ValueError:
            raise YoloError(f"expected 'label parent', found {line[:40]!r}.", where) from None
        if not -1 <= parent < len(parents):
            raise YoloError(f"parent {parent} is neither -1 nor an earlier class.", where)
        parents.append(parent)
    if len(parents) != classes:
        raise YoloError(f"the tree has {len(parents)} classes, but the cfg {classes}.", path)
    return tuple(parents)


class Tree:
    """Classes in sibling groups: runs that have one parent."""

    def __init__(self, parents: Sequence[int]) -> None:
        # The children of each class that has any. The roots are the children of -1.
        self._children: dict[int, slice] = {}
        for index, parent in enumerate(parents):
            goes_on = index and parents[index - 1] == parent
            start = self._children[parent].start if goes_on else index
            self._children[parent] = slice(start, index + 1)
        self._parents = np.array(parents)
        self._starts = np.flatnonzero(np.diff(self._parents, prepend=-2))

    def probabilities(self, logits: Floats) -> Floats:
        """Return each class's own: its share among its siblings, times its parent's."""
        sizes = np.diff(self._starts, append=len(logits))
        shares = np.exp(logits - np.maximum.reduceat(logits, self._starts).repeat(sizes))
        shares /= np.add.reduceat(shares, self._starts).repeat(sizes)
        # Each round doubles the stretch of ancestors that a class has taken in. -1 is a root's.
        shares, above = np.append(shares, 1), np.append(self._parents, -1)
        while above.max() >= 0:
            shares, above = shares * shares[above], above[above]
        return np.asarray(shares[:-1], np.float32)

    def choose(self, logits: Floats, threshold: float) -> int:
        """Walk down from the roots while confidence stays above `threshold`.

        This is pjreddie's hierarchy_top_prediction. Its confidence is the product of the absolute
        probabilities along the path, so an ancestor's probability counts more than once.
        """
        chosen, absolute, confidence = -1, 1.0, 1.0
        while group := self._children.get(chosen):
            siblings = logits[group]
            best = int(siblings.argmax())
            absolute /= float(np.exp(siblings - siblings[best]).sum())
            confidence *= absolute
            if confidence <= threshold:
                return group.start + best if chosen < 0 else chosen
            chosen = group.start + best
        return chosen
