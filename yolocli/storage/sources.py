"""Turning files, folders, lists and standard input into a stream of image paths."""

import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from yolocli.core.errors import StrPath, YoloError, warn
from yolocli.storage.files import is_special, read_start, reporting
from yolocli.storage.signatures import image_format
from yolocli.storage.text_files import MAX_LINE, locate_listed, numbered_lines, open_text

STDIN = "-"
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".avif", ".jp2", ".ppm", ".pgm", ".pnm", ".tga"),
    # These cannot be read. Listing them gets each one an error, where skipping would hide it.
    *(".heic", ".heif", ".jxl"),
)
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".avi", ".mkv", ".mov", ".webm", ".ts", ".mts", ".m2ts", ".mpg", ".mpeg"),
    *(".flv", ".wmv", ".asf", ".3gp", ".ogv", ".mxf", ".dav", ".h264", ".264", ".h265", ".hevc"),
)
# Folders in which DarkMark and Synology keep resized copies of the images around them.
CACHE_FOLDERS = ("darkmark_image_cache", "@eaDir")
_SPECIAL = "this is a pipe or a device, not a file."


class Source(NamedTuple):
    """An image's path, and the relative name that its outputs should get."""

    path: str
    name: str
    entry: str = ""  # As the user wrote it, unless it was found in a folder.


def settled(sources: Iterable[str]) -> list[str]:
    """Return the sources that can be listed ahead of the work: not stdin, and not named pipes."""
    return [s for s in sources if s != STDIN and not (os.path.exists(s) and Path(s).is_fifo())]


def list_images(
    sources: Iterable[StrPath],
    skip: Sequence[Path] = (),
    quiet: bool = False,
    null: bool = False,
    awaited: bool = False,
) -> Iterator[Source | YoloError]:
    """Yield the images of each source in order, and an error in place of what cannot be listed.

    Folders are walked as they are needed, leaving out the folders `skip`. With `null`, the paths
    on standard input end in NUL. If each one there is `awaited`, none is taken for a comment.
    """
    for source in (os.fspath(source) for source in sources):
        try:
            if source == STDIN and null:
                yield from (Source(path, os.path.basename(path), path) for path in _null_ended())
            elif source == STDIN:
                yield from _listed(
                    sys.stdin.fileno(),
                    "standard input (which takes paths, one a line)",
                    [""],
                    quiet,
                    awaited,
                )
            elif os.path.isdir(source):
                yield from _in_folder(source, skip)
            elif is_list(source):
                yield from list_file(source, quiet)
            else:
                yield Source(source, os.path.basename(source), source)
        except YoloError as error:
            yield error


def is_list(path: str) -> bool:
    """Tell a list of images from an image: by its content, or failing that by its suffix."""
    if not path.lower().endswith(IMAGE_SUFFIXES) and os.path.isfile(path):
        with suppress(OSError):
            start = read_start(path, 4096)
            if image_format(start):
                return False
            lines = start.decode("utf-8-sig", "replace").lower().splitlines()
            first = next((line for line in lines if line.strip() and line[0] != "#"), "")
            if "\0" not in first and first.strip('" \t').endswith(IMAGE_SUFFIXES):
                return True
    return path.lower().endswith((".txt", ".list"))


def list_file(file: str, quiet: bool = False) -> Iterator[Source | YoloError]:
    home = os.path.dirname(file)
    return _listed(file, file, ["", home, os.path.normpath(os.path.join(home, os.pardir))], quiet)


def all_paths(listed: Iterable[Source | YoloError]) -> list[str]:
    """Return every image's path, or raise the first error."""
    paths = []
    for source in listed:
        if isinstance(source, YoloError):
            raise source
        paths.append(source.path)
    return paths


def walk_files(
    folder: str,
    skip: Sequence[Path] = (),
    deep: bool = True,
    leave_out: Callable[[str], bool] = lambda _: False,
    wanted: tuple[str, ...] = IMAGE_SUFFIXES,
) -> Iterator[str | YoloError]:
    """Yield the files below `folder` in sorted order. Hidden ones are left out.

    So are the folders `skip`, and those whose path below `folder` is one to `leave_out`.
    Reading a pipe or a device could wait for ever, so one with a `wanted` suffix is an error.
    """
    skipped = set(map(os.path.realpath, skip))

    def visit(path: str, ancestors: tuple[str, ...]) -> Iterator[str | YoloError]:
        real = os.path.realpath(path)
        if real in ancestors or (ancestors and real in skipped):  # A link can lead back up.
            return
        try:
            with reporting(path), os.scandir(path) as entries:
                listing = sorted((entry.name, _kind(entry)) for entry in entries)
        except YoloError as error:
            yield error
            return
        start = os.path.join(path, "")
        for name, kind in listing:
            if name.startswith(".") or name == "__MACOSX":
                continue
            if kind == "file":
                yield start + name
            elif kind == "special":
                if name.lower().endswith(wanted):
                    yield YoloError(_SPECIAL, start + name)
            elif deep and not leave_out((start + name)[len(folder) :]):
                yield from visit(start + name, (*ancestors, real))

    return visit(folder, ())


def _kind(entry: os.DirEntry[str]) -> Literal["file", "folder", "special"]:
    """A link that leads nowhere counts as a file, so that reading it reports the fault."""
    try:
        if entry.is_file():
            return "file"
        return "folder" if stat.S_ISDIR(entry.stat().st_mode) else "special"
    except OSError:
        return "file"


def _in_folder(folder: str, skip: Sequence[Path]) -> Iterator[Source | YoloError]:
    empty = True
    start = len(os.path.join(folder, ""))
    for path in walk_files(folder, skip, leave_out=lambda below: below.endswith(CACHE_FOLDERS)):
        if isinstance(path, YoloError):
            yield path
        elif path.lower().endswith(IMAGE_SUFFIXES):
            empty = False
            yield Source(path, path[start:])
    if empty:
        raise YoloError("there are no images in this folder.", folder)


def _null_ended() -> Iterator[str]:
    """Yield each path on standard input just as it is, as soon as it has arrived."""
    rest = b""
    with reporting("standard input"):
        while data := os.read(sys.stdin.fileno(), 2**16):
            *whole, rest = (rest + data).split(b"\0")
            yield from map(os.fsdecode, filter(None, whole))
            if len(rest) > MAX_LINE:
                raise YoloError("its paths do not end in NUL. Leave out -0.", "standard input")
    yield from map(os.fsdecode, filter(None, [rest]))


def _listed(
    file: str | int, name: str, folders: list[str], quiet: bool, awaited: bool = False
) -> Iterator[Source | YoloError]:
    """Relative paths start from the first of `folders` that has them."""
    empty = True
    with reporting(name), open_text(file) as stream:
        for where, line in numbered_lines(stream, name):
            path, *others = (list(dict.fromkeys(locate_listed(line, folders))) if line else []) or [
                ""
            ]
            if not path and (not line or (line.startswith("#") and not awaited)):
                continue
            empty = False
            if not path and isinstance(file, str):
                yield YoloError(f"{line}: No such file or directory.", where)
                continue
            if isinstance(file, str) and is_special(path):
                yield YoloError(_SPECIAL, path)
                continue
            if not quiet and (
                rivals := [p for p in others if os.path.realpath(p) != os.path.realpath(path)]
            ):
                warn(
                    f"{line} could also mean {rivals[0]}. "
                    "As in Darknet, the working directory comes first.",
                    where,
                )
                quiet = True
            yield Source(path or line, os.path.basename(path or line), line)
    if empty and isinstance(file, str):
        raise YoloError("the list is empty.", file)
