"""Turning files, folders, lists and standard input into a stream of image paths."""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from yolocli.errors import StrPath, YoloError
from yolocli.files import locate_listed, numbered_lines, open_text, reporting

STDIN = "-"
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".avif", ".jp2", ".ppm", ".pgm", ".pnm", ".tga"),
    # These cannot be read. Listing them gets each one an error, where skipping would hide it.
    *(".heic", ".heif", ".jxl"),
)


class Source(NamedTuple):
    """An image's path, and the relative name that its outputs should get."""

    path: str
    name: str


def list_images(
    sources: Iterable[StrPath], skip: Path | None = None
) -> Iterator[Source | YoloError]:
    """Yield the images of each source in order, and an error in place of what cannot be listed.

    Folders are walked as they are needed, leaving out the folder `skip`.
    """
    for source in (os.fspath(source) for source in sources):
        try:
            if source == STDIN:
                yield from _listed(sys.stdin.fileno(), "standard input", Path())
            elif os.path.isdir(source):
                yield from _in_folder(source, skip)
            elif source.lower().endswith(".txt"):
                yield from _listed(source, source, Path(source).parent)
            else:
                yield Source(source, os.path.basename(source))
        except YoloError as error:
            yield error


def walk_files(folder: str, skip: Path | None = None) -> Iterator[str | YoloError]:
    """Yield the files below `folder` in sorted order. Hidden ones are left out."""
    skipped = os.path.realpath(skip) if skip else None

    def visit(path: str, ancestors: tuple[str, ...]) -> Iterator[str | YoloError]:
        real = os.path.realpath(path)
        if real in ancestors or (ancestors and real == skipped):  # A link can lead back up.
            return
        try:
            with reporting(path), os.scandir(path) as entries:
                listing = sorted(
                    (entry.name, os.path.isdir(entry) if entry.is_symlink() else entry.is_dir())
                    for entry in entries
                )
        except YoloError as error:
            yield error
            return
        for name, is_folder in listing:
            if name.startswith(".") or name == "__MACOSX":
                continue
            if is_folder:
                yield from visit(os.path.join(path, name), (*ancestors, real))
            else:
                yield os.path.join(path, name)

    return visit(folder, ())


def _in_folder(folder: str, skip: Path | None) -> Iterator[Source | YoloError]:
    empty = True
    start = len(os.path.join(folder, ""))
    for path in walk_files(folder, skip):
        if isinstance(path, YoloError):
            yield path
        elif path.lower().endswith(IMAGE_SUFFIXES):
            empty = False
            yield Source(path, path[start:])
    if empty:
        raise YoloError("there are no images in this folder.", folder)


def _listed(file: str | int, name: str, folder: Path) -> Iterator[Source]:
    with reporting(name), open_text(file) as stream:
        for _, line in numbered_lines(stream, name):
            if line:
                path = locate_listed(line, folder)
                if not line.startswith("#") or os.path.lexists(path):
                    yield Source(path, os.path.basename(path))
