"""PASCAL VOC xml: corners in pixels, and classes by name."""

import math
import os
import re
from collections.abc import Sequence
from functools import partial
from itertools import repeat
from typing import Any

from yolocli.core.errors import Location, YoloError
from yolocli.datasets import paths
from yolocli.datasets.dataset import ClassNumbers, Label, LabeledImage, label_of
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
from yolocli.datasets.formats.markup import parse_xml, xml_text
from yolocli.datasets.formats.shapes import (
    UNKNOWN_ANGLE,
    Corners,
    around_points,
    around_turned,
    degrees_of,
)
from yolocli.datasets.formats.text import decimals, flag, numbers, read_bytes, whole_pixels

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_SIDES = ("width", "height")
_FLAGS = ("difficult", "truncated", "occluded")
_TURNED = ("cx", "cy", "w", "h", "angle")
_TURNING = frozenset(("attributes", "rotation", "angle", "theta"))
# Where an object has several of these, its <bndbox> already encloses the others.
_SHAPES = ("bndbox", "robndbox", "rotated_bndbox", "polygon")


def recognises(path: str, start: str) -> bool:
    return re.search(r"<annotation[\s>/]", start, re.IGNORECASE) is not None


def select(files: list[str], image_stems: set[str]) -> list[str]:
    """In a folder that is named for labels, any XML is meant as VOC's, unless it is CVAT's."""
    is_named_for_labels = paths.is_role(os.path.basename(os.path.dirname(files[0])))
    surely = is_named_for_labels and "<annotations" not in start_of(files[0])
    return select_by_sample(files, image_stems, recognises, surely)


def read(files: LabelFiles) -> list[Batch]:
    return read_in_shares(_read_file, files.paths)


def _read_file(path: str, classes: ClassNumbers, findings: list[Finding]) -> LabeledImage:
    root = _parse(path)
    image = LabeledImage(source=path)
    for element in root:
        tag = element.tag.lower()
        if tag == "object":
            image.labels.append(_read_object(element, path, classes, findings))
        elif tag == "size":
            texts = {child.tag.lower(): child.text for child in element}
            sides = [(texts.get(side) or "").strip() or "0" for side in _SIDES]
            width, height = map(round, numbers(sides, _SIDES, path, element.sourceline))
            image.size = (width, height) if width > 0 and height > 0 else None
        elif tag == "filename":
            image.file_name = (element.text or "").strip()
        elif len(element) and (nested := next(element.iter("object"), None)) is not None:
            raise YoloError(
                f"found an <object> inside <{tag}>, where VOC has none.",
                Location(path, nested.sourceline),
            )
    return image


def render(image: LabeledImage, names: Sequence[str], keep_decimals: bool = False) -> str:
    assert image.size
    span = (lambda low, high: (decimals(low), decimals(high))) if keep_decimals else whole_pixels
    folder, _, stem = image.name.rpartition("/")
    parts = [
        f"<annotation>\n\t<folder>{xml_text(folder or 'JPEGImages')}</folder>\n"
        f"\t<filename>{xml_text(stem + image.suffix)}</filename>\n"
        f"\t<size>\n\t\t<width>{image.size[0]}</width>\n\t\t<height>{image.size[1]}</height>\n"
        "\t\t<depth>3</depth>\n\t</size>\n\t<segmented>0</segmented>\n"
    ]
    for label in image.labels:
        (x1, x2), (y1, y2) = span(label.x1, label.x2), span(label.y1, label.y2)
        occluded = "\t\t<occluded>1</occluded>\n" if label.occluded else ""
        parts.append(
            f"\t<object>\n\t\t<name>{xml_text(names[label.class_id])}</name>\n"
            f"\t\t<pose>{xml_text(label.pose) if label.pose else 'Unspecified'}</pose>\n"
            f"\t\t<truncated>{label.truncated:d}</truncated>\n"
            f"\t\t<difficult>{label.difficult or label.crowd:d}</difficult>\n{occluded}"
            f"\t\t<bndbox>\n\t\t\t<xmin>{x1}</xmin>\n\t\t\t<ymin>{y1}</ymin>\n"
            f"\t\t\t<xmax>{x2}</xmax>\n\t\t\t<ymax>{y2}</ymax>\n\t\t</bndbox>\n\t</object>\n"
        )
    return "".join(parts) + "</annotation>\n"


def write(folder: FolderWriter) -> None:
    folder.files("Annotations/", "JPEGImages/")
    for split, images in folder.splits("").items():
        if split:
            folder.stage.paths(f"ImageSets/Main/{split}.txt", (image.name for image in images))
    folder.stage.lines("labels.txt", folder.dataset.names)


def _parse(path: str) -> Any:
    root = parse_xml(read_bytes(path), path)
    if root.tag != "annotation":
        for element in root.iter("{*}*"):
            element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise YoloError(f"expected VOC's <annotation>, found <{root.tag}>.", path)
    return root


def _read_object(element: Any, path: str, classes: ClassNumbers, findings: list[Finding]) -> Label:
    """Only direct children count: a <part> has a name and a box of its own."""
    line = element.sourceline
    texts: dict[str, str | None] = {}
    boxes = []
    for child in element:
        if (tag := child.tag.lower()) == "bndbox":
            boxes.append({corner.tag.lower(): corner.text for corner in child})
        else:
            texts[tag] = child.text
    name = " ".join((texts.get("name") or "").split())
    if not name or len(boxes) > 1:
        raise YoloError("an <object> needs a <name> and one <bndbox>.", Location(path, line))
    if "part" in texts:
        findings.append(Finding("parts", path, line))
    if boxes and len(boxes[0]) == 4 and _TURNING.isdisjoint(texts) and "xmin" in boxes[0]:
        x1, y1, x2, y2 = numbers(list(map(boxes[0].get, _CORNERS)), _CORNERS, path, line)
    else:
        x1, y1, x2, y2 = _enclosing(element, path, findings)
    pose = (texts.get("pose") or "").strip()
    difficult, truncated, occluded = map(flag, map(texts.get, _FLAGS))
    flags = difficult, False, truncated, occluded, "" if pose == "Unspecified" else pose
    return label_of((classes[name], x1, y1, x2, y2, None, *flags, None, line))


def _enclosing(element: Any, path: str, findings: list[Finding]) -> Corners:
    """Return the box around an object whose shape may be anything but a plain <bndbox>."""
    line, children = element.sourceline, {child.tag.lower(): child for child in element}
    where = Location(path, line)
    shape = next((children[tag] for tag in _SHAPES if len(children.get(tag, ()))), None)
    if shape is None:
        raise YoloError("an <object> needs a <bndbox>, a <robndbox> or a <polygon>.", where)
    leaves = [(leaf.tag.lower(), leaf.text) for leaf in shape.iterdescendants()]
    own = dict(leaves)
    xs, ys = ([text for tag, text in leaves if re.match(rf"{axis}($|\d|_)", tag)] for axis in "xy")
    if pairs := [
        text.split(",") for _, text in leaves if shape.tag == "polygon" and "," in (text or "")
    ]:
        xs, ys = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    if len(xs) == len(ys) > 2:
        findings.append(Finding("polygon", path, line))
        points = [text for point in zip(xs, ys, strict=True) for text in point]
        return around_points(numbers(points, repeat("a corner"), path, line))

    if "cx" in own:  # roLabelImg's, whose angle is in radians.
        x, y, w, h, angle = numbers(list(map(own.get, _TURNED)), _TURNED, path, line)
        if abs(angle) > 2 * math.pi + 1e-3:
            raise YoloError(f"a <robndbox> has its angle in radians, but this is {angle:g}.", where)
        box, degrees = (x - w / 2, y - h / 2, x + w / 2, y + h / 2), math.degrees(angle)
    else:
        x1, y1, x2, y2 = numbers(list(map(own.get, _CORNERS)), _CORNERS, path, line)
        stated = {tag: child.text for tag, child in children.items()} | own
        angle_text = stated.get("angle") or stated.get("theta")
        if degrees_of(angle_text) and sum(tag in children for tag in _SHAPES) == 1:
            raise YoloError(f"this box has an angle. {UNKNOWN_ANGLE}", where)
        from_cvat = element.findtext("attributes/attribute[name='rotation']/value")
        box, degrees = (x1, y1, x2, y2), degrees_of(from_cvat or stated.get("rotation"))
    if not degrees:
        return box
    findings.append(Finding("rotated", path, line))
    return around_turned(box, degrees)


FORMAT = LabelFormat(
    render,
    read,
    write,
    recognises,
    select,
    class_list="labels.txt",
    protocol="voc07",
    holds={"sizes", "difficult", "pose"},
    render_exactly=partial(render, keep_decimals=True),
)
