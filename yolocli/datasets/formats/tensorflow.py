"""The CSV that TensorFlow's detection tutorials make: a row for each box, in pixels."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from io import Writer

from yolocli.core.errors import YoloError
from yolocli.core.text import csv_line, defused, restored
from yolocli.datasets.dataset import ClassNumbers, Label, LabeledImage
from yolocli.datasets.findings import Finding
from yolocli.datasets.formats.base import Batch, LabelFiles, LabelFormat
from yolocli.datasets.formats.folder import FolderWriter
from yolocli.datasets.formats.many import MAX_BYTES, read_files
from yolocli.datasets.formats.text import hundredths, number, numbers
from yolocli.storage.tables import heading_of, table_rows

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_FILE = ("filename", "file_name", "image", "image_path", "image_id", "path")
_CLASS = ("class", "class_name", "label", "name")


def recognises(path: str, start: str) -> bool:
    heading = {*heading_of(start)}
    return heading >= {*_CORNERS} and not (heading.isdisjoint(_FILE) or heading.isdisjoint(_CLASS))


def read(files: LabelFiles) -> list[Batch]:
    return read_files(_read_file, files.paths, ordered=False)


def _read_file(path: str, classes: ClassNumbers, _: list[Finding]) -> list[LabeledImage]:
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
