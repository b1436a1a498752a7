"""Things that are joined in pairs, and the groups that this makes."""

from collections import defaultdict
from collections.abc import Iterable


class Groups:
    """Disjoint sets of the numbers below `count`. Each set is known by its lowest."""

    def __init__(self, count: int, pairs: Iterable[tuple[int, int]] = ()) -> None:
        self._parent = list(range(count))
        for pair in pairs:
            self.join(*pair)

    def of(self, member: int) -> int:
        parent = self._parent
        while (above := parent[member]) != member:
            parent[member] = member = parent[above]
        return member

    def join(self, first: int, second: int) -> None:
        low, high = sorted((self.of(first), self.of(second)))
        self._parent[high] = low

    def lists(self, members: Iterable[int] | None = None) -> list[list[int]]:
        """Return the groups, or their parts among `members`, in order of their first members."""
        groups = defaultdict(list)
        for member in range(len(self._parent)) if members is None else members:
            groups[self.of(member)].append(member)
        return list(groups.values())
