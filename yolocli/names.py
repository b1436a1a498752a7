"""Class lists: `.names` files, and the `.data` files that point to them."""

import os
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

from yolocli.errors import YoloError, some, suggestion
from yolocli.text_files import locate_listed, read_lines


def read_data_file(path: Path) -> dict[str, str]:
    """Return a `.data` file's settings. As in Darknet, the first of a repeated key wins."""
    settings: dict[str, str] = {}
    for _, line in read_lines(path):
        key, equals, value = line.partition("=")
        if equals and not line.startswith(("#", ";")):
            settings.setdefault(key.strip().lower(), value.split(" #")[0].strip())
    return settings


def locate_from_data_file(entry: str, data_file: Path) -> Path | None:
    """Find a path from a `.data` file or a list, which was written for some working directory.

    Places near the file come before ours, where another project may use the same names.
    """
    home, parts = data_file.parent, Path(entry.replace("\\", "/")).parts
    tails = [os.path.join("", *parts[start:]) for start in range(1, len(parts))]
    candidates = chain(
        locate_listed(entry, [home, os.path.normpath(home / os.pardir)]),
        (path for tail in tails for path in locate_listed(tail, [home])),
        locate_listed(entry, [""]),
    )
    return next(map(Path, candidates), None)


def read_names(path: Path, count: int | None = None) -> tuple[str, ...]:
    """Read a class list, one name a line. If `count` is given, it must have that many."""
    if path.suffix.lower() == ".data":
        path = names_file(path)
    lines = read_lines(path)
    while lines and not lines[-1][1]:
        lines.pop()
    for where, line in lines:
        if any("\udc80" <= character <= "\udcff" for character in line):
            raise YoloError("the name is not UTF-8. Save the file as UTF-8 text.", where)
    names = [line for _, line in lines if line]
    if count is None or len(lines) == count:
        # Darknet counts a blank line as a class, so closing it up would renumber the rest.
        return tuple(line or str(index) for index, (_, line) in enumerate(lines))
    if len(names) != count:
        raise YoloError(
            f"found {len(names)} names, but the model has {count} classes.\n"
            "Give the model's own class list, one name a line, with --names.",
            path,
        )
    return tuple(names)


def names_file(data_file: Path) -> Path:
    entry = read_data_file(data_file).get("names")
    if not entry:
        raise YoloError("there is no 'names = FILE' line.", data_file)
    path = locate_from_data_file(entry, data_file)
    if path is None:
        raise YoloError(f"it gives names = {entry}, but there is no such file.", data_file)
    return path


def find_classes(entries: Iterable[str | int], names: Sequence[str], owner: str) -> list[int]:
    """Return the classes given by name or number. A name wins, and its letter case may differ."""
    found = []
    for entry in entries:
        text = str(entry).strip()
        matches = []
        if isinstance(entry, str):
            matches = [i for i, name in enumerate(names) if name == text] or [
                i for i, name in enumerate(names) if name.casefold() == text.casefold()
            ]
        if not matches and text.isdecimal() and len(text) < 10 and int(text) < len(names):
            matches = [int(text)]
        if not matches:
            listed = f" It has: {some(names, 20)}"
            raise YoloError(
                f"{owner} has no class {text!r}.{suggestion(text, list(names)) or listed}"
            )
        found += matches
    return found
