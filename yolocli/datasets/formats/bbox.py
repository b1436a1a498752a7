"""BBox-Label-Tool txt: a count, then `x1 y1 x2 y2` in pixels, with or without a class name."""

import os
import re
from collections.abc import Sequence
from itertools import pairwise

from yolocli.core.errors import Location, YoloError
from yolocli.datasets import paths
from yolocli.datasets.dataset import ClassNumbers, Label, LabeledImage
from yolocli.datasets.formats.base import (
    Batch,
    LabelFiles,
    LabelFormat,
    read_in_shares,
)
from yolocli.datasets.formats.folder import FolderWriter
from yolocli.datasets.formats.text import fields, number, read_rows, rows_of, whole_pixels

# The name is all that follows four numbers and their separators.
_NAME = re.compile(r"(?:[-+.\d]+(?:,\d+(?=[\s;]))?(?:[\s,;]+|$)){4}(.*)")


def recognises(path: str, start: str) -> bool:
    count, following = [*(line for _, line in rows_of(start)), "", ""][:2]
    has_box = re.match(r"([-.\d]+[\s,;]+){3}[-.\d]", following) is not None
    return count.isdecimal() and (has_box or (count == "0" and not following))


def read(files: LabelFiles) -> list[Batch]:
    folders = set(map(_folder_of, files.paths))

    def read_file(file: str, classes: ClassNumbers, _: object) -> LabeledImage:
        return _read_file(file, classes, _folder_class(_folder_of(file), folders, files.names))

    return read_in_shares(read_file, files.paths)


def _folder_of(file: str) -> str | None:
    """Return the folder just below `Labels`, or else the file's own if that is a number."""
    parts = paths.parts(os.path.dirname(file))[-5:]
    below = [part for above, part in pairwise(parts) if paths.is_role(above)]
    own = [part for part in parts[-1:] if part.isdecimal()]
    return next((part for part in below[-1:] + own if not paths.split_word(part)), None)


def _read_file(path: str, classes: ClassNumbers, folder_class: str | None) -> LabeledImage:
    """Lines with no name get `folder_class`."""
    (first, count), *rows = read_rows(path) or [(1, "0")]
    if not count.isdecimal():
        raise YoloError(
            f"expected the number of boxes, found {count[:40]!r}.", Location(path, first)
        )
    if count.lstrip("0") != str(len(rows)).lstrip("0"):
        problem = (
            f"the count is {count[:20]}, but {len(rows)} lines follow. Correct one or the other."
        )
        raise YoloError(problem, Location(path, first))
    labels = []
    for line, text in rows:
        match = _NAME.fullmatch(text)
        words = fields(text[: match.start(1)].rstrip(",; \t"), 4) if match else []
        if not match or len(words) != 4:
            raise YoloError(
                f"expected 'x1 y1 x2 y2 [name]', found {text[:60]!r}.", Location(path, line)
            )
        name = " ".join(match[1].split()) or folder_class
        if name is None:
            problem = "the line names no class, and its folder's number is not in the class list."
            raise YoloError(problem, Location(path, line))
        x1, y1, x2, y2 = (number(word, "a corner", path, line) for word in words)
        labels.append(Label(classes[name], x1, y1, x2, y2, line=line))
    return LabeledImage("", labels, source=path)


def _folder_class(folder: str | None, folders: set[str | None], names: Sequence[str]) -> str | None:
    """By custom, each class has a numbered folder: 001 is the first of the class list."""
    if len(names) == 1 and len(folders) == 1:
        return names[0]
    if not names or folder in names:
        return folder or "object"
    if folder is None or not folder.isdecimal():
        return folder
    index = int(folder) - (0 if any(other and not other.strip("0") for other in folders) else 1)
    return names[index] if index < len(names) else None


def render(image: LabeledImage, names: Sequence[str]) -> str:
    """With one class the names are left off, because the original tool cannot read them."""
    lines = [f"{len(image.labels)}\n"]
    for label in image.labels:
        (x1, x2), (y1, y2) = whole_pixels(label.x1, label.x2), whole_pixels(label.y1, label.y2)
        name = f" {names[label.class_id]}" if len(names) > 1 else ""
        lines.append(f"{x1} {y1} {x2} {y2}{name}\n")
    return "".join(lines)


def write(folder: FolderWriter) -> None:
    folder.lists(folder.files("Labels/001/", "Images/001/"))
    folder.stage.lines("class.txt", folder.dataset.names)


FORMAT = LabelFormat(render, read, write, recognises, class_list="class.txt")
