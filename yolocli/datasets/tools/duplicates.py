"""A dataset's copies and runs of frames, and the leaks between splits that they cause."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from yolocli.core.report import Report
from yolocli.datasets.dataset import LabeledImage
from yolocli.datasets.findings import Finding
from yolocli.datasets.paths import canonical_split
from yolocli.datasets.tools.kinship import Kinship, Link, Relation

_WORDS: dict[Relation, str] = {
    "identical": "the same as",
    "alike": "nearly the same as",
    "frames": "the frame next to",
}
_SEAM = 0.1  # Of a held-out stretch of frames, the share that may touch another split.


@dataclass(frozen=True)
class Duplicates(Report):
    """Images that belong together. `kind` is the loosest relation that joins them."""

    kind: Relation
    paths: list[str]
    splits: list[str]


def review(kin: Kinship) -> tuple[list[Duplicates], list[Finding]]:
    """Return the groups, with those in several splits first, and what is wrong with them."""
    groups, links, images = kin.groups(), defaultdict(list), kin.images
    for link in kin.links:
        links[groups.of(link.first)].append(link)
    listed: list[Duplicates] = []
    findings = [
        Finding("leak", image.path or image.where, 0, " and ".join(sorted(image.splits)))
        for image in images
        if len(image.splits) > 1
    ]
    for members in groups.lists():
        if own := links.get(members[0]):
            kind = max((link.relation for link in own), key=list(_WORDS).index)
            splits = sorted({split for n in members for split in images[n].splits})
            listed.append(Duplicates(kind, [str(images[n].path) for n in members], splits))
            find = _in_run if kind == "frames" else _among_copies
            findings += find(kin, members, own)
    return sorted(listed, key=lambda group: len(group.splits) < 2), findings


def _among_copies(kin: Kinship, members: list[int], links: list[Link]) -> Iterator[Finding]:
    """Each image is a copy of the first, and a leak if that is in another split."""
    first, *others = sorted(members, key=lambda number: _rank(kin.images[number]))
    same = {first}
    for link in links:  # Identical files are linked in a chain, in order.
        if link.relation == "identical" and link.first in same:
            same.add(link.second)
    for number in others:
        image, original = kin.images[number], kin.images[first]
        relation: Relation = "identical" if number in same else "alike"
        yield _finding("leak" if _cross(image, original) else "copy", original, image, relation)


def _in_run(kin: Kinship, members: list[int], links: list[Link]) -> Iterator[Finding]:
    """A video that is cut in two has to meet somewhere, so a few frames at a cut are no fault."""
    touching: dict[int, Link] = {}
    for link in links:
        early, late = sorted(link[:2], key=lambda number: _rank(kin.images[number]))
        if _cross(kin.images[early], kin.images[late]):
            touching.setdefault(late, Link(late, early, link.relation))
    sizes, leaks = (Counter(kin.images[n].splits for n in each) for each in (members, touching))
    framed = {number for link in links if link.relation == "frames" for number in link[:2]}
    for late, early, relation, _ in sorted(touching.values()):
        side = kin.images[late].splits
        is_seam = leaks[side] <= max(2, _SEAM * sizes[side]) and leaks[side] < sizes[side]
        kind = "seam" if is_seam and relation != "identical" and {late, early} <= framed else "leak"
        yield _finding(kind, kin.images[early], kin.images[late], relation)


def _finding(kind: str, image: LabeledImage, other: LabeledImage, relation: Relation) -> Finding:
    splits = " and ".join(sorted({*image.splits, *other.splits})) + "; " if kind != "copy" else ""
    return Finding(kind, str(image.path), 0, f"{splits}{_WORDS[relation]} {other.path}")


def _cross(first: LabeledImage, second: LabeledImage) -> bool:
    return bool(first.splits and second.splits) and {*first.splits} != {*second.splits}


def _rank(image: LabeledImage) -> tuple[bool, int]:
    """Put training images first, so that there is a leak for each image that is held out."""
    ranks = ({"valid": 1, "test": 2}.get(canonical_split(split), 0) for split in image.splits)
    return not image.splits, min(ranks, default=0)
