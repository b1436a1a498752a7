"""Matching label files, and the entries of lists, with images."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from yolocli.datasets import paths
from yolocli.datasets.dataset import LabeledImage
from yolocli.datasets.findings import Finding
from yolocli.datasets.paths import Place


class Index[T]:
    """Finds things by their stem and the end of their folder's path, in any letter case."""

    def __init__(self, entries: Iterable[tuple[Place, str, T]]) -> None:
        self._entries: dict[str, list[tuple[Place, str, T]]] = defaultdict(list)
        self._narrowed: dict[tuple[str, int], dict[Place, list[tuple[Place, str, T]]]] = {}
        for entry in entries:
            self._entries[paths.fold_name(entry[1])].append(entry)

    def closest(self, place: Place, stem: str) -> list[T]:
        """Return the things called `stem` whose place shares the longest ending with `place`."""
        found = self._entries.get(paths.fold_name(stem), [])
        for depth in range(1, len(place) + 1):
            if len(found) < 2:
                break
            nearer = self._by_ending(paths.fold_name(stem), depth).get(paths.fold(place[-depth:]))
            if not nearer:
                break
            found = nearer
        return [thing for _, _, thing in [entry for entry in found if entry[1] == stem] or found]

    def _by_ending(self, stem: str, depth: int) -> dict[Place, list[tuple[Place, str, T]]]:
        # A thousand clips can each have a frame 0001, so no lookup may go through them all.
        if (stem, depth) not in self._narrowed:
            groups = self._narrowed[stem, depth] = defaultdict(list)
            for entry in self._entries[stem]:
                groups[paths.fold(entry[0][-depth:])].append(entry)
        return self._narrowed[stem, depth]


def locate(files: Iterable[str], label: bool = False) -> list[tuple[Place, str]]:
    """Return the place and stem of each image, or of each label file."""
    place_of, stem_of = cache(paths.place), paths.label_stem if label else paths.image_stem
    cut = (path.rpartition(os.sep) for path in files)
    return [(place_of(folder or os.curdir), stem_of(name)) for folder, _, name in cut]


def pair(
    images: Sequence[LabeledImage],
    addresses: Sequence[tuple[Place, str]],
    located: dict[str, tuple[Place, str]],
) -> list[Finding]:
    """Set each image's `path` to the `located` file that its labels' place and stem point at."""
    exact = {address: file for file, address in located.items()}
    if len(exact) == len(located) and exact.keys() >= set(addresses):  # The usual, tidy case.
        for image, address in zip(images, addresses, strict=True):
            image.path = exact[address]
        return []
    index = Index((*address, file) for file, address in located.items())
    options = [index.closest(*address) for address in addresses]

    # Labels whose own folder has images of its own take none from other folders, and the reverse.
    at_home = [
        [file for file in found if _same(located[file][0], place)]
        for found, (place, _) in zip(options, addresses, strict=True)
    ]
    settled = {
        paths.fold(place) for found, (place, _) in zip(at_home, addresses, strict=True) if found
    }

    def may_take(place: Place, file: str) -> bool:
        theirs = located[file][0]
        if _same(theirs, place):
            return True
        # Where other folders mirror each other by name, a match under another name is chance.
        if paths.other_split(place, theirs) or (settled and not _same(theirs[-1:], place[-1:])):
            return False
        return paths.fold(theirs) not in settled and paths.fold(place) not in settled

    findings = []
    for image, found, home, (place, _) in zip(images, options, at_home, addresses, strict=True):
        found = home or [file for file in found if may_take(place, file)]
        if len(found) > 1:
            found = _narrow(image, found)
        if len(found) > 1:
            problem = (
                f"both {found[0]} and {found[1]} could be its image. Remove one, or use --images."
            )
            findings.append(Finding("invalid", image.where, 0, problem))
        image.path = found[0] if found else None

    # What is left gets a second chance: the name inside the labels, or BBox-Label-Tool's stem,
    # which ends at the first dot.
    waiting = [
        (image, *address)
        for image, address in zip(images, addresses, strict=True)
        if not image.path
    ]
    if waiting:
        taken = {image.path for image in images}
        spare = [(*located[file], file) for file in located if file not in taken]
        by_name = Index(spare)
        by_start = Index((place, stem.partition(".")[0], file) for place, stem, file in spare)
        guesses: dict[str, list[LabeledImage]] = defaultdict(list)
        for image, place, stem in waiting:
            stated = paths.image_stem((paths.safe_parts(image.file_name) or ("",))[-1])
            found = by_name.closest(place, stated) if stated else by_start.closest(place, stem)
            if len(found) == 1 and may_take(place, found[0]):
                guesses[found[0]].append(image)
        for file, (image, *rivals) in guesses.items():
            if not rivals:
                image.path = file
    return findings


def _narrow(image: LabeledImage, found: list[str]) -> list[str]:
    """Choose among images of one stem: by the name in the labels, then by the folder."""
    stated = (paths.safe_parts(image.file_name) or ("",))[-1].casefold()
    home = os.path.dirname(image.source or "")
    found = [file for file in found if os.path.basename(file).casefold() == stated] or found
    found = [file for file in found if os.path.dirname(file) == home] or found
    found = [f for f in found if any(map(paths.holds_images, f.split(os.sep)[:-1]))] or found
    return found[:1] if len({os.path.realpath(file) for file in found}) == 1 else found


def _same(first: Place, second: Place) -> bool:
    return first == second or paths.fold(first) == paths.fold(second)
