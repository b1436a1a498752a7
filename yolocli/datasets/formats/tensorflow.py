"""The CSV that TensorFlow's detection tutorials make: a row for each box, in pixels."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from io import Writer
from pathlib import Path

from yolocli.core.errors import YoloError
from yolocli.core.text import csv_line, defused, restored
from yolocli.datasets.dataset import ClassNumbers, Label, LabeledImage
from yolocli.datasets.findings import Finding
from yolocli.datasets.formats.base import Batch, LabelFiles, LabelFormat
from yolocli.datasets.formats.folder import FolderWriter
from yolocli.datasets.formats.many import MAX_BYTES, read_files
from yolocli.datasets.formats.text import hundredths, number, numbers
from yolocli.storage.tables import heading_of, table_rows
from yolocli.storage.text_files import read_lines

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_FILE = ("filename", "file_name", "image", "image_path", "image_id", "path")
_CLASS = ("class", "class_name", "label", "name")
_QUOTED_NAME = re.compile(r"""\bname\s*:\s*(['"])((?:\\.|(?!\1)[^\\])*)\1""")


def recognises(path: str, start: str) -> bool:
    heading = {*heading_of(start)}
    return heading >= {*_CORNERS} and not (heading.isdisjoint(_FILE) or heading.isdisjoint(_CLASS))


def read(files: LabelFiles) -> list[Batch]:
    listed = _label_map(Path(files.paths[0]).parent)
    return read_files(partial(_read_file, listed), files.paths, ordered=bool(listed))


def _label_map(folder: Path) -> list[str]:
    """Return the classes of the one .pbtxt in a folder, in the order of their ids."""
    maps, names = list(folder.glob("*.pbtxt")), {}
    text = " ".join(line for _, line in read_lines(maps[0])) if len(maps) == 1 else ""
    for item in re.split(r"\bitem\s*\{", text):
        key, name = re.search(r"\bid\s*:\s*(\d{1,9})", item), _QUOTED_NAME.search(item)
        if key and name:
            names[int(key[1])] = re.sub(r"\\(.)", r"\1", name[2])
    return [names[key] for key in sorted(names)]


def _read_file(
    listed: list[str], path: str, classes: ClassNumbers, _: list[Finding]
) -> list[LabeledImage]:
    for name in listed:
        classes[name]  # Looking a name up gives it the next number.
    images: dict[str, LabeledImage] = {}
    for where, row in table_rows(path, MAX_BYTES):
        file, name = (
            next((row[key] for key in keys if key in row), "") for keys in (_FILE, _CLASS)
        )
        line, corners = where.line, [row.get(key) for key in _CORNERS]
        if not file or (any(corners) and not name):
            raise YoloError(f"the row has no {'class' if file else 'filename'}.", where)
        if file not in images:
            sides = [row.get(side) or "0" for side in ("width", "height")]
            width, height = map(round, numbers(sides, ("width", "height"), path, line))
            size = (width, height) if width > 0 and height > 0 else None
            images[file] = LabeledImage(size=size, source=path, file_name=file, coco_id=len(images))
        if any(corners) or name:
            x1, y1, x2, y2 = numbers(corners, _CORNERS, path, line)
            score = number(row["score"], "score", path, line) if row.get("score") else None
            images[file].labels.append(Label(classes[restored(name)], x1, y1, x2, y2, score))
    return list(images.values())


@contextmanager
def writer(
    stream: Writer[bytes], names: Sequence[str], description: str
) -> Iterator[Callable[[LabeledImage, str], None]]:
    stream.write(csv_line(("filename", "width", "height", "class", *_CORNERS)).encode())

    def add(image: LabeledImage, file_name: str) -> None:
        assert image.size
        start = defused(file_name, "./"), *image.size
        rows = (
            (*start, defused(names[b.class_id], "'"), *map(hundredths, b[1:5]))
            for b in image.labels
        )
        stream.write("".join(map(csv_line, rows)).encode("utf-8", "surrogateescape"))

    yield add


def write(folder: FolderWriter) -> None:
    folder.files(None, "images/")
    for split, images in folder.splits("").items():
        folder.one_file(f"{split}_labels.csv".lstrip("_"), writer, images)
    names = folder.dataset.names
    folder.stage.lines("classes.txt", names)
    quoted = (name.replace("\\", "\\\\").replace("'", "\\'") for name in names)
    items = (f"item {{\n  id: {n}\n  name: '{name}'\n}}" for n, name in enumerate(quoted, 1))
    folder.stage.lines("label_map.pbtxt", items)


FORMAT = LabelFormat(
    read=read,
    write=write,
    recognises=recognises,
    holds={"sizes", "fractions"},
    drops_background=True,
    writer=writer,
)
