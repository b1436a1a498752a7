"""CVAT's own xml, version 1.1: one file, with shapes in pixels under images or tracks."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from io import Writer
from itertools import count, repeat
from typing import Any

from yolocli.core.errors import Location, YoloError
from yolocli.datasets.dataset import ClassNumbers, Label, LabeledImage
from yolocli.datasets.findings import Finding
from yolocli.datasets.formats.base import Batch, LabelFiles, LabelFormat
from yolocli.datasets.formats.folder import FolderWriter
from yolocli.datasets.formats.many import MAX_BYTES, read_files
from yolocli.datasets.formats.markup import parse_xml, xml_text
from yolocli.datasets.formats.shapes import (
    Corners,
    around_ellipse,
    around_points,
    around_turned,
    degrees_of,
)
from yolocli.datasets.formats.text import flag, number, numbers, read_bytes

# Each shape that has an area, and the attributes that place it.
_SHAPES = {
    "box": ("xtl", "ytl", "xbr", "ybr"),
    "ellipse": ("cx", "cy", "rx", "ry"),
    "mask": ("left", "top", "width", "height"),
    "polygon": (),
}
# The attributes that are written, as each class declares them.
_ATTRIBUTES = "".join(
    f"<attribute><name>{name}</name><mutable>False</mutable><input_type>{kind}</input_type>"
    f"<default_value>{usual}</default_value><values>{usual}</values></attribute>"
    for name, kind, usual in (
        ("difficult", "checkbox", "false"),
        ("truncated", "checkbox", "false"),
        ("pose", "text", ""),
        ("score", "text", ""),
    )
)


def recognises(path: str, start: str) -> bool:
    return (
        re.search(r"<annotations[\s>].*<(version|meta|image|track)\b", start, re.DOTALL) is not None
    )


def read(files: LabelFiles) -> list[Batch]:
    return read_files(_read_file, files.paths, ordered=True)


def _read_file(path: str, classes: ClassNumbers, findings: list[Finding]) -> list[LabeledImage]:
    root = parse_xml(read_bytes(path, MAX_BYTES), path)
    if root.tag != "annotations":
        raise YoloError(f"expected CVAT's <annotations>, found <{root.tag}>.", path)
    for label in root.iterfind("meta//labels/label"):
        if label.findtext("type", "any") in ("any", "rectangle", *_SHAPES):
            classes[label.findtext("name", "")]  # Looking a name up gives it the next number.
    images: dict[object, LabeledImage] = {}

    def add(shape: Any, name: str | None, image: LabeledImage) -> None:
        if shape.tag not in _SHAPES:
            findings.append(Finding("shapes", path, shape.sourceline, shape.tag))
        elif not (name or "").strip():
            raise YoloError(f"this <{shape.tag}> has no label.", Location(path, shape.sourceline))
        else:
            image.labels.append(_label(shape, classes[str(name)], path, findings))

    for element in root.iterfind("image"):
        if not (name := element.get("name")):
            raise YoloError("this <image> has no name.", Location(path, element.sourceline))
        images[len(images)] = image = _image(element, name, element.get, path, len(images))
        for shape in element:
            add(shape, shape.get("label"), image)
    tracks, size = root.findall("track"), root.find("meta//original_size")
    if len({track.get("task_id") for track in tracks}) > 1:
        raise YoloError("it has the tracks of several videos. Export it as CVAT for images.", path)
    for track in tracks:
        for shape in (each for each in track if not flag(each.get("outside"))):
            frame = int(number(shape.get("frame"), "frame", path, shape.sourceline))
            if (name := f"frame_{frame:06}") not in images:
                sides = track.get if size is None else size.findtext
                images[name] = _image(track, name, sides, path, len(images))
            add(shape, track.get("label"), images[name])
    return list(images.values())


def _image(
    element: Any, name: str, side: Callable[[str], Any], path: str, key: int
) -> LabeledImage:
    sides = [side(each) or "0" for each in ("width", "height")]
    width, height = map(round, numbers(sides, ("width", "height"), path, element.sourceline))
    subset = element.get("subset", "default")
    splits, size = () if subset in ("", "default") else (subset,), (width, height)
    return LabeledImage(
        size=size if min(size) > 0 else None,
        source=path,
        file_name=name,
        splits=splits,
        coco_id=key,
    )


def _label(shape: Any, class_id: int, path: str, findings: list[Finding]) -> Label:
    line, own = shape.sourceline, {each.get("name"): each.text or "" for each in shape}
    if shape.tag != "box" or degrees_of(shape.get("rotation", 0)):
        findings.append(Finding("rotated" if shape.tag == "box" else "polygon", path, line))
    score = re.fullmatch(r"[01]?\.\d+(e-\d+)?|\de-\d+|[01]", own.get("score", ""))
    return Label(
        *(class_id, *_corners(shape, path), float(score[0]) if score else None),
        difficult=flag(own.get("difficult")),
        truncated=flag(own.get("truncated")),
        occluded=flag(shape.get("occluded")),
        pose=own.get("pose", ""),
        line=line,
    )


def _corners(shape: Any, path: str) -> Corners:
    keys, line = _SHAPES[shape.tag], shape.sourceline
    if not keys:
        xy = numbers(re.split("[,;]", shape.get("points", "")), repeat("a corner"), path, line)
        if len(xy) % 2:
            raise YoloError("a polygon's points must come in pairs.", Location(path, line))
        return around_points(xy)
    a, b, c, d = numbers(list(map(shape.get, keys)), keys, path, line)
    degrees = degrees_of(shape.get("rotation", 0))
    if shape.tag == "box":
        return around_turned((a, b, c, d), degrees) if degrees else (a, b, c, d)
    return (a, b, a + c, b + d) if shape.tag == "mask" else around_ellipse(a, b, c, d, degrees)


@contextmanager
def writer(
    stream: Writer[bytes], names: Sequence[str], description: str
) -> Iterator[Callable[[LabeledImage, str], None]]:
    quoted, ids = [xml_text(name, quote=True) for name in names], count()
    declared = (
        f"<label><name>{n}</name><attributes>{_ATTRIBUTES}</attributes></label>\n" for n in quoted
    )
    stream.write(
        f"<!-- {description} -->\n<annotations>\n"
        f"<version>1.1</version>\n<meta><task><labels>\n{''.join(declared)}</labels></task></meta>\n".encode()
    )

    def add(image: LabeledImage, file_name: str) -> None:
        assert image.size
        subset = "".join(f' subset="{xml_text(name, quote=True)}"' for name in image.splits[:1])
        boxes = "".join(_box(label, quoted[label.class_id]) for label in image.labels)
        stream.write(
            f'<image id="{next(ids)}" name="{xml_text(file_name, quote=True)}"{subset} '
            f'width="{image.size[0]}" height="{image.size[1]}">\n{boxes}</image>\n'.encode()
        )

    yield add
    stream.write(b"</annotations>\n")


def _box(label: Label, name: str) -> str:
    values = {
        "difficult": (label.difficult or label.crowd) and "true",
        "truncated": label.truncated and "true",
        "pose": label.pose and xml_text(label.pose),
        "score": label.score is not None and str(label.score),
    }
    own = "".join(
        f'<attribute name="{k}">{value}</attribute>' for k, value in values.items() if value
    )
    return (
        f'  <box label="{name}" occluded="{label.occluded:d}" xtl="{label.x1:.2f}" '
        f'ytl="{label.y1:.2f}" xbr="{label.x2:.2f}" ybr="{label.y2:.2f}" z_order="0">{own}</box>\n'
    )


def write(folder: FolderWriter) -> None:
    folder.files(None, "images/")
    folder.one_file("annotations.xml", writer, folder.dataset.images)


FORMAT = LabelFormat(
    read=read,
    write=write,
    recognises=recognises,
    holds={"sizes", "fractions", "score", "difficult", "pose", "splits"},
    writer=writer,
)
