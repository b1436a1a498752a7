"""COCO json: one file with lists of images, categories and annotations."""

import json
import math
import mmap
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from io import Writer
from typing import Any

from yolocli.core.errors import YoloError
from yolocli.datasets.dataset import ClassNumbers, Label, LabeledImage, label_of
from yolocli.datasets.findings import Finding
from yolocli.datasets.formats.base import (
    Batch,
    LabelFiles,
    LabelFormat,
    start_of,
)
from yolocli.datasets.formats.folder import FolderWriter
from yolocli.datasets.formats.many import MAX_BYTES, read_files
from yolocli.datasets.formats.markup import FAULTS, entry_error, parse_json
from yolocli.datasets.formats.shapes import (
    UNKNOWN_ANGLE,
    Corners,
    around_points,
    around_turned,
    degrees_of,
)
from yolocli.datasets.formats.text import read_bytes
from yolocli.storage.names import tidy_name

# COCO's other files repeat the boxes of its instances, or have none.
_OTHER_COCO = re.compile(
    r"(captions|person_keypoints|panoptic|stuff|image_info)_(train|val|test|unl).*"
)
# A file with such a name is read, and so reported, even if it does not look like COCO.
_SURELY_COCO = re.compile(r"instances(_.*)?\.json|_?annotations(\.coco)?\.json")
_COCO_KEYS = [rb'"%s"\s*:\s*\[' % key for key in (b"images", b"bbox", b"categories")]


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


def recognises(path: str, start: str) -> bool:
    """Look for two of COCO's keys. One is not enough: Label Studio's notes.json has categories."""
    if not start.lstrip().startswith("{"):
        return False
    lacking = [key for key in _COCO_KEYS if not re.search(key, start.encode())]
    if len(lacking) < 2 or os.path.getsize(path) > MAX_BYTES:  # Reading will refuse that.
        return True
    with (
        suppress(OSError),
        open(path, "rb") as stream,
        mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        return sum(not re.search(key, content) for key in lacking) < 2
    return False


def select(files: list[str], image_stems: set[str]) -> list[str]:
    return [
        path
        for path in files
        if not _OTHER_COCO.fullmatch(name := os.path.basename(path).lower())
        and (_SURELY_COCO.fullmatch(name) or recognises(path, start_of(path)))
    ]


def read(files: LabelFiles) -> list[Batch]:
    return read_files(partial(_read_file, files.ids), files.paths, ordered=True, any_name=True)


def _read_file(
    ids: dict[str, int | str], path: str, classes: ClassNumbers, findings: list[Finding]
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
            categories[key] = tidy_name(str("" if entry["name"] is None else entry["name"]))
            categories[key] = categories[key] or str(key)
        entry, parents = None, _unused_parents(content)
        class_of: dict[int | str, int] = {}
        for key in sorted(categories.keys() - parents, key=lambda key: (isinstance(key, str), key)):
            if ids.setdefault(categories[key], key) in class_of:
                findings.append(Finding("same-name", path, 0, categories[key]))
            class_of[key] = classes[categories[key]]
        for key in parents:  # A model that was trained on this file can still give such an id.
            ids.setdefault(f"{categories[key]} (parent)", key)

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
            if _rotation(entry):
                findings.append(Finding("rotated", image.where))
            if entry.get("keypoints"):
                findings.append(Finding("keypoints", image.where))
    except FAULTS as error:
        raise entry_error(error, part if entry is not None else "the file", entry, path) from None
    if masks:
        findings.append(Finding("masks", path))
    return list(images.values())


def _unused_parents(content: dict[str, Any]) -> set[int | str]:
    """Return the id of the category that Roboflow puts above the real ones, if it has no boxes."""
    named = {str(entry.get("supercategory")) for entry in content["categories"]}
    parents = {
        key_of(entry["id"])
        for entry in content["categories"]
        if entry.get("supercategory") == "none" != entry["name"] and str(entry["name"]) in named
    }
    if not parents:
        return parents
    return parents - {key_of(entry["category_id"]) for entry in content.get("annotations", [])}


def read_box(entry: dict[str, Any], class_id: int) -> Label:
    x1, y1, x2, y2 = _corners(entry)
    score, area = entry.get("score"), entry.get("area")
    if score is not None and not math.isfinite(score := float(score)):
        raise ValueError("its score must be a finite number")
    # The area only sorts objects by size, and without one the box's own is used.
    area = float(area) if area not in (None, "") and 0 <= float(area) < 1e18 else None
    crowd = entry.get("iscrowd") in (1, "1")
    return label_of((class_id, x1, y1, x2, y2, score, False, crowd, False, False, "", area, 0))


def _corners(entry: dict[str, Any]) -> Corners:
    """Return the box around an annotation: its own, turned if need be, or else its outline's."""
    outline = entry.get("segmentation")
    if outline and isinstance(outline, list) and not any(entry.get("bbox") or ()):
        parts = outline if isinstance(outline[0], list) else [outline]
        x1, y1, x2, y2 = around_points([float(value) for part in parts for value in part])
    elif len(entry["bbox"]) != 4:
        raise ValueError("bbox must be [x, y, width, height]")
    else:
        x1, y1, x2, y2 = map(float, entry["bbox"])
        if (mode := entry.get("bbox_mode", 1)) in (1, "xywh"):  # Detectron2 says which it is.
            x2, y2 = x1 + x2, y1 + y2
        elif mode not in (0, "xyxy"):
            raise ValueError("bbox_mode must be 0, for corners, or 1")
    if not abs(x1) + abs(y1) + abs(x2) + abs(y2) < 1e9:
        raise ValueError("bbox must hold finite numbers")
    if (angle := entry.get("angle") or entry.get("theta")) and not outline and degrees_of(angle):
        raise ValueError(f"it has an angle. {UNKNOWN_ANGLE.rstrip('.')}")
    degrees = _rotation(entry)
    return around_turned((x1, y1, x2, y2), degrees) if degrees else (x1, y1, x2, y2)


def _rotation(entry: dict[str, Any]) -> float:
    """CVAT gives a box as it was before it was turned. With an outline, it is as it ended up."""
    attributes = entry.get("attributes")
    stated = (attributes if isinstance(attributes, dict) else entry).get("rotation")
    return degrees_of(stated) if stated and not entry.get("segmentation") else 0


@contextmanager
def writer(
    stream: Writer[bytes], names: Sequence[str], description: str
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
        lines = []
        for label in image.labels:
            annotations += 1
            class_id, x, y, x2, y2, score = label[:6]
            w, h = x2 - x, y2 - y
            # Cutting the zeros off six decimals is twice as quick as rounding.
            text = f"{x:.6f} {y:.6f} {w:.6f} {h:.6f} {label.area or w * h:.6f}"
            *bbox, area = [value.rstrip("0").rstrip(".") for value in text.split()]
            scored = "" if score is None else f', "score": {json.dumps(score)}'
            lines.append(
                f'{"," * (annotations > 1)}\n{{"id": {annotations}, "image_id": {images}, '
                f'"category_id": {class_id + 1}, "bbox": [{", ".join(bbox)}], '
                f'"area": {area}, "iscrowd": {label.crowd:d}, "segmentation": []{scored}}}'
            )
        spool.write("".join(lines).encode())

    with tempfile.TemporaryFile() as spool:
        yield add
        stream.write(b'],\n"annotations": [')
        spool.seek(0)
        shutil.copyfileobj(spool, stream)
    stream.write(b"]}\n")


def write(folder: FolderWriter) -> None:
    folder.files(None, "images/")
    for split, images in folder.splits("default").items():
        folder.one_file(f"annotations/instances_{split}.json", writer, images)


FORMAT = LabelFormat(
    read=read,
    write=write,
    recognises=recognises,
    select=select,
    protocol="coco",
    holds={"sizes", "score", "crowd", "fractions"},
    writer=writer,
)
