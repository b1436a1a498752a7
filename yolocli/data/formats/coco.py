"""COCO json: one file with lists of images, categories and annotations."""

import json
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

from yolocli.data.dataset import ClassNumbers, Label, LabeledImage
from yolocli.data.findings import Finding
from yolocli.data.formats.text import decimals, read_bytes
from yolocli.errors import Location, YoloError

MAX_BYTES = 4 * 2**30


def parse_json(data: bytes, path: str, first_line: int = 1) -> Any:
    try:
        return json.loads(data)
    except json.JSONDecodeError as error:
        problem = f"not valid JSON at column {error.colno}: {error.msg}."
        raise YoloError(problem, Location(path, first_line + error.lineno - 1)) from None
    except UnicodeDecodeError:
        raise YoloError("this is not UTF-8. Save the file as UTF-8 text.", path) from None
    except (RecursionError, ValueError) as error:
        raise YoloError(f"not usable JSON: {error}.", path) from None


def id_of(stem: str) -> int | str:
    """Read an image's id from its name, as Darknet does for COCO_val2014_000000000042."""
    return key_of(stem.rpartition("_")[2] if stem.startswith("COCO_") else stem)


def key_of(identifier: object) -> int | str:
    """Make 7, 7.0 and "7" the same id."""
    if type(identifier) is int:
        return identifier
    if isinstance(identifier, str):
        return int(identifier) if identifier.isdecimal() and len(identifier) < 40 else identifier
    if isinstance(identifier, int | float) and identifier % 1 == 0:
        return int(identifier)
    raise ValueError(f"{identifier!r} is not an id")


def read(
    path: str, classes: ClassNumbers, ids: dict[str, int | str], findings: list[Finding]
) -> list[LabeledImage]:
    """Add the categories to `classes` in order of id, and note their `ids`."""
    content = parse_json(read_bytes(path, MAX_BYTES), path)
    if isinstance(content, list):
        raise YoloError("this is a list of results, with no image names, sizes or classes.", path)
    part, entry = "the file", None
    try:
        part, categories = "a category", {}
        for entry in content["categories"]:
            if (key := key_of(entry["id"])) in categories:
                raise ValueError("its id is used twice")
            categories[key] = " ".join(
                str("" if entry["name"] is None else entry["name"]).split()
            ) or str(key)
        class_of: dict[int | str, int] = {}
        for key in sorted(categories, key=lambda key: (isinstance(key, str), key)):
            if ids.setdefault(categories[key], key) in class_of:
                findings.append(Finding("same-name", path, 0, categories[key]))
            class_of[key] = classes[categories[key]]

        part, entry, images = "an image", None, {}
        for entry in content["images"]:
            if (key := key_of(entry["id"])) in images:
                raise ValueError("its id is used twice")
            width, height = (round(float(entry.get(side) or 0)) for side in ("width", "height"))
            size = (width, height) if width > 0 and height > 0 else None
            name = str(entry.get("file_name") or entry["coco_url"].rpartition("/")[2])
            images[key] = LabeledImage(size=size, source=path, file_name=name, coco_id=key)

        part, entry, masks = "an annotation", None, False
        for entry in content.get("annotations", []):
            image, class_id = (
                images.get(key_of(entry["image_id"])),
                class_of.get(key_of(entry["category_id"])),
            )
            if image is None or class_id is None:
                raise ValueError(f"its {'image' if image is None else 'category'}_id is not listed")
            image.labels.append(read_box(entry, class_id))
            masks = masks or bool(entry.get("segmentation"))
            if entry.get("keypoints"):
                findings.append(Finding("keypoints", image.where))
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise entry_error(error, part if entry is not None else "the file", entry, path) from None
    if masks:
        findings.append(Finding("masks", path))
    return list(images.values())


def read_box(entry: dict[str, Any], class_id: int) -> Label:
    if len(entry["bbox"]) != 4:
        raise ValueError("bbox must be [x, y, width, height]")
    x, y, w, h = map(float, entry["bbox"])
    if not abs(x) + abs(y) + abs(w) + abs(h) < 1e9:
        raise ValueError("bbox must hold finite numbers")
    score, area = entry.get("score"), entry.get("area")
    return Label(
        *(class_id, x, y, x + w, y + h, None if score is None else float(score)),
        crowd=entry.get("iscrowd") in (1, "1"),
        area=None if area is None else float(area),
    )


def entry_error(error: Exception, part: str, entry: object, path: str | Location) -> YoloError:
    reason = f"it has no {error}" if isinstance(error, KeyError) else str(error)
    shown = "" if entry is None else f"\nIt is: {json.dumps(entry)[:200]}"
    return YoloError(f"cannot read {part}: {reason}.{shown}", path)


@contextmanager
def writer(
    stream: IO[bytes], names: Sequence[str], description: str
) -> Iterator[Callable[[LabeledImage, str], None]]:
    """Yield a function that adds an image under a file name. Ids count from 1.

    The annotations wait in a temporary file, so memory does not grow with the images.
    """
    categories = [{"id": n, "name": name, "supercategory": ""} for n, name in enumerate(names, 1)]
    head = {"info": {"description": description}, "licenses": [], "categories": categories}
    stream.write(f'{json.dumps(head)[:-1]},\n"images": ['.encode())
    images = annotations = 0

    def add(image: LabeledImage, file_name: str) -> None:
        nonlocal images, annotations
        assert image.size
        images += 1
        stream.write(
            f'{"," * (images > 1)}\n{{"id": {images}, "file_name": {json.dumps(file_name)}, '
            f'"width": {image.size[0]}, "height": {image.size[1]}}}'.encode()
        )
        for label in image.labels:
            annotations += 1
            w, h = label.x2 - label.x1, label.y2 - label.y1
            score = "" if label.score is None else f', "score": {json.dumps(label.score)}'
            bbox = [decimals(value) for value in (label.x1, label.y1, w, h)]
            spool.write(
                f'{"," * (annotations > 1)}\n{{"id": {annotations}, "image_id": {images}, '
                f'"category_id": {label.class_id + 1}, "bbox": {bbox}, '
                f'"area": {decimals(label.area or w * h)}, "iscrowd": {label.crowd:d}, '
                f'"segmentation": []{score}}}'.encode()
            )

    with tempfile.TemporaryFile() as spool:
        yield add
        stream.write(b'],\n"annotations": [')
        spool.seek(0)
        shutil.copyfileobj(spool, stream)
    stream.write(b"]}\n")
