"""The files of a dataset that is being written, and the marker that lists them."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path, PurePath

from yolocli.core.errors import YoloError
from yolocli.storage.files import BINARY, reporting
from yolocli.storage.outputs import check_outputs
from yolocli.storage.text_files import path_list
from yolocli.storage.writer import Claim

# `convert` leaves this file, which lists what it wrote, in each folder that it makes.
MARKER = ".yolocli"


class Stage:
    """Collects the files of a claimed folder. Names use "/"."""

    def __init__(self, claim: Claim) -> None:
        self.target, self._claim = claim.path, claim
        self.names: dict[str, str] = {}  # By their case-folded form.
        self.absent: list[str] = []  # Names that the files refer to, but that must not exist yet.

    def reserve(self, name: str) -> str:
        """Return the path to write `name` to."""
        if (key := name.casefold()) in self.names:
            both = " and ".join(dict.fromkeys((self.names[key], name)))
            raise YoloError(f"two images would share one output, {both}. Rename one of them.")
        self.names[key] = name
        return self._claim.reserve_below(name)

    def allows_links(self) -> bool:
        """Windows and some file systems do not."""
        probe = self._claim.scratch()
        try:
            link(os.curdir, probe)
        except OSError:
            return False
        os.unlink(probe)
        return True

    def write(self, name: str, text: str) -> None:
        create(self.reserve(name), text)

    def lines(self, name: str, lines: Iterable[str]) -> None:
        self.write(name, "".join(f"{line}\n" for line in lines))

    def paths(self, name: str, entries: Iterable[str]) -> None:
        self.write(name, path_list(entries))

    def finish(self, inputs: Callable[[], Iterable[str]], force: bool) -> None:
        """Settle what happens to the files that are there, and add the marker.

        Those of the same names are replaced, and those that an earlier conversion left are
        removed. Both need `force`. Any other file stays.
        """
        names, listed = list(self.names.values()), marked(self.target)
        stale = {*self.absent, *filter(_is_inside, listed or ())}.difference(names)
        is_own = listed is not None or not any(self.target.glob("[!.]*"))
        if self.target.exists():
            # Replacing a link loses nothing, unless the dataset is being read through that link.
            touched = [self.target / name for name in (*names, *stale)]
            check_outputs(touched, inputs, force, follow_links=False)
        for name in stale:
            self._claim.remove(self.target / name)
        if is_own:
            self._claim.write(self.target / MARKER, marker_of(names))


def marked(folder: Path) -> list[str] | None:
    """Return the names in a folder's marker, if it has one."""
    marker = folder / MARKER
    with reporting(marker):
        if not marker.is_file():
            return None
        lines = marker.read_bytes().replace(b"\r\n", b"\n").split(b"\n")
    return [os.fsdecode(line).replace("\0", "\n") for line in lines if line]


def marker_of(names: Iterable[str]) -> bytes:
    """A marker has a name on each line. NUL stands for a line break in a name."""
    return os.fsencode("".join(name.replace("\n", "\0") + "\n" for name in names))


def _is_inside(name: str) -> bool:
    path = PurePath(name)
    return bool(path.parts) and not path.anchor and os.pardir not in path.parts


def create(path: str, text: str | bytes) -> None:
    data = text.encode("utf-8", "surrogateescape") if isinstance(text, str) else text
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | BINARY, 0o666)
    try:
        while data:
            data = data[os.write(descriptor, data) :]
    finally:
        os.close(descriptor)


def link(source: str, path: str) -> None:
    os.symlink(source if os.path.isabs(source) else os.path.abspath(source), path)
