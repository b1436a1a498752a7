"""LabelMe json: a file for each image, with shapes as points in pixels."""

import json
import math
import re
from collections.abc import Sequence
from typing import Any

from yolocli.datasets.dataset import ClassNumbers, Label, LabeledImage
from yolocli.datasets.findings import Finding
from yolocli.datasets.formats.base import (
    Batch,
    LabelFiles,
    LabelFormat,
    read_in_shares,
    select_by_sample,
    start_of,
)
from yolocli.datasets.formats.folder import FolderWriter
from yolocli.datasets.formats.markup import FAULTS, entry_error, parse_json
from yolocli.datasets.formats.shapes import Corners, around_points, finite
from yolocli.datasets.formats.text import decimals, read_bytes

_MAX_BYTES = 2**28  # A file can hold its whole image.
_NO_AREA = ("point", "points", "line", "linestrip")


def recognises(path: str, start: str) -> bool:
    keys = re.search(r'"shapes"\s*:\s*\[|"image(Path|Data)"\s*:', start)
    return start.lstrip().startswith("{") and keys is not None


def select(files: list[str], image_stems: set[str]) -> list[str]:
    chosen = select_by_sample(files, image_stems, recognises)
    return chosen if image_stems else [path for path in chosen if recognises(path, start_of(path))]


def read(files: LabelFiles) -> list[Batch]:
    return read_in_shares(_read_file, files.paths)


def _read_file(path: str, classes: ClassNumbers, findings: list[Finding]) -> LabeledImage:
    content, shape = parse_json(read_bytes(path, _MAX_BYTES), path), None
    labels: dict[object, Label] = {}
    try:
        width, height = map(
            round, finite(content.get(k) or 0 for k in ("imageWidth", "imageHeight"))
        )
        for shape in content["shapes"]:
            if (kind := shape.get("shape_type") or "polygon") in _NO_AREA:
                findings.append(Finding("shapes", path, 0, kind))
                continue
            if kind != "rectangle":
                findings.append(Finding("polygon", path))
            if not (name := " ".join(str(shape["label"] or "").split())):
                raise ValueError("its label is empty")
            # The polygons of a group are the visible pieces of one object.
            is_piece = kind == "polygon" and shape.get("group_id") is not None
            key = (name, shape["group_id"]) if is_piece else len(labels)
            box = around_points([*_corners(shape, kind), *labels.get(key, ())[1:5]])
            score = None if shape.get("score") is None else finite([shape["score"]])[0]
            labels[key] = Label(classes[name], *box, score, shape.get("difficult") is True)
    except FAULTS as error:
        raise entry_error(error, "the file" if shape is None else "a shape", shape, path) from None
    size = (width, height) if width > 0 and height > 0 else None
    file_name = str(content.get("imagePath") or "")
    return LabeledImage("", list(labels.values()), size, source=path, file_name=file_name)


def _corners(shape: dict[str, Any], kind: str) -> Corners:
    xy = finite(value for x, y in shape["points"] for value in (x, y))
    if len(xy) < 4:
        raise ValueError("it needs two points or more")
    if kind != "circle":
        return around_points(xy)
    (x, y), radius = xy[:2], math.dist(xy[:2], xy[2:4])
    return x - radius, y - radius, x + radius, y + radius


def render(image: LabeledImage, names: Sequence[str]) -> str:
    """`score` and `difficult` are X-AnyLabeling's keys, which LabelMe keeps as they are."""
    assert image.size
    shapes: list[dict[str, object]] = [
        {
            "label": names[label.class_id],
            "points": [list(map(decimals, label[1:3])), list(map(decimals, label[3:5]))],
            "group_id": None,
            "shape_type": "rectangle",
            "flags": {},
        }
        | ({} if label.score is None else {"score": label.score})
        | ({"difficult": True} if label.difficult or label.crowd else {})
        for label in image.labels
    ]
    # Detections say where their image is. Converted labels get theirs beside them.
    beside = image.name.rpartition("/")[2] + image.suffix
    content: dict[str, object] = {
        "version": "5.0.1",
        "flags": {},
        "shapes": shapes,
        "imagePath": beside if image.source else image.file_name or beside,
        "imageData": None,
        "imageHeight": image.size[1],
        "imageWidth": image.size[0],
    }
    return json.dumps(content) + "\n"


def write(folder: FolderWriter) -> None:
    folder.lists(folder.files("images/", "images/"))
    folder.stage.lines("labels.txt", folder.dataset.names)


FORMAT = LabelFormat(
    render,
    read,
    write,
    recognises,
    select,
    class_list="labels.txt",
    holds={"sizes", "fractions", "score", "difficult"},
)
