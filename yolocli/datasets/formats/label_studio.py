"""Label Studio's json: a list of tasks, with regions in percent of the image."""

import json
import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from io import Writer
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from yolocli.datasets.dataset import ClassNumbers, Label, LabeledImage
from yolocli.datasets.findings import Finding
from yolocli.datasets.formats.base import Batch, LabelFiles, LabelFormat
from yolocli.datasets.formats.folder import FolderWriter
from yolocli.datasets.formats.many import MAX_BYTES, MODEL_LABELLED, read_files
from yolocli.datasets.formats.markup import FAULTS, entry_error, parse_json, xml_text
from yolocli.datasets.formats.shapes import Corners, around_ellipse, around_points, finite
from yolocli.datasets.formats.text import read_bytes
from yolocli.storage.sources import IMAGE_SUFFIXES

_LOCAL = "/data/local-files/?d="
_SIDES = ("original_width", "original_height")


def recognises(path: str, start: str) -> bool:
    keys = r'"(annotations|completions|predictions)"\s*:\s*\[', r'"result"\s*:\s*\[|"data"\s*:\s*\{'
    return start.lstrip().startswith(("[", "{")) and all(re.search(key, start) for key in keys)


def read(files: LabelFiles) -> list[Batch]:
    return read_files(_read_file, files.paths, ordered=False)


def _read_file(path: str, classes: ClassNumbers, findings: list[Finding]) -> list[LabeledImage]:
    """Predictions are read only if nothing is annotated, so that they never pass for labels."""
    content, images, task = parse_json(read_bytes(path, MAX_BYTES), path), [], None
    try:
        tasks = [content] if isinstance(content, dict) else content
        is_annotated = any(each.get("annotations") or each.get("completions") for each in tasks)
        for key, task in enumerate(tasks):
            image = LabeledImage(source=path, file_name=_file_name(task["data"]), coco_id=key)
            given = (
                task.get("annotations") or task.get("completions")
                if is_annotated
                else task.get("predictions")
            )
            versions = [
                v for v in given or () if isinstance(v, dict) and not v.get("was_cancelled")
            ]
            if len(versions) != 1:
                findings.append(Finding("versions" if versions else "not-done", image.where))
            if versions:
                chosen = max(reversed(versions), key=_authority)
                _read_regions(chosen, not is_annotated, image, classes, findings)
                images.append(image)
    except FAULTS as error:
        raise entry_error(error, "the file" if task is None else "a task", task, path) from None
    return images


def _authority(version: dict[str, Any]) -> tuple[bool, str]:
    return bool(version.get("ground_truth")), str(version.get("updated_at") or "")


def _file_name(data: dict[str, Any]) -> str:
    """The image is given by its address on a server, under any key that the project chose."""
    texts = [value for value in (data.get("image"), *data.values()) if isinstance(value, str)]
    names = [unquote((text.partition("?d=")[2] or text).partition("?")[0]) for text in texts]
    names = [name for name in names if name.lower().endswith(IMAGE_SUFFIXES)] or names[
        : "image" in data
    ]
    if not names:
        raise ValueError("its data names no image")
    return names[0]


def _read_regions(
    version: dict[str, Any],
    scored: bool,
    image: LabeledImage,
    classes: ClassNumbers,
    findings: list[Finding],
) -> None:
    regions: dict[object, dict[str, Any]] = {}
    for entry in version["result"]:  # A region's shape and its class can be separate entries.
        if all(map(entry.get, _SIDES)):
            width, height = map(round, finite(map(entry.get, _SIDES)))
            image.size = width, height
        region = regions.setdefault(entry.get("id") or len(regions), {})
        region |= {"type": entry.get("type"), "score": entry.get("score")} | entry.get("value", {})
    image.fractional = not image.size
    for region in regions.values():
        if not (box := _corners(region, image.size)):
            findings.append(Finding("shapes", image.where, 0, str(region["type"])))
            continue
        names = next((v for key, v in region.items() if key.endswith("labels") and v), None)
        if not isinstance(names, list) or not str(names[0]).strip():
            raise ValueError("one of its regions has no label")
        if "height" not in region or region.get("rotation"):
            findings.append(Finding("rotated" if "height" in region else "polygon", image.where))
        score = version.get("score") if region["score"] is None else region["score"]
        score = finite([score])[0] if scored and score is not None else None
        image.labels += (Label(classes[str(name)], *box, score) for name in names)


def _corners(region: dict[str, Any], size: tuple[int, int] | None) -> Corners | None:
    """A rectangle turns clockwise about its top left corner."""
    across, down = (side / 100 for side in size or (1, 1))

    def pixels(*keys: str) -> list[float]:
        return [
            v * s for v, s in zip(finite(region[k] for k in keys), (across, down) * 2, strict=True)
        ]

    (degrees,) = finite([region.get("rotation") or 0])
    if degrees and not size:
        raise ValueError("a turned region needs original_width and original_height")
    if "points" in region:
        return around_points(finite(v for x, y in region["points"] for v in (x * across, y * down)))
    if "radiusX" in region:
        x, y, w, h = pixels("x", "y", "radiusX", "radiusY")
        return around_ellipse(x, y, w, h, degrees)
    if "height" not in region:
        return None
    x, y, w, h = pixels("x", "y", "width", "height")
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    corners = ((x + u * cos - v * sin, y + u * sin + v * cos) for u in (0, w) for v in (0, h))
    return around_points([round(value, 8) for corner in corners for value in corner])


@contextmanager
def writer(
    stream: Writer[bytes], names: Sequence[str], description: str
) -> Iterator[Callable[[LabeledImage, str], None]]:
    """Detections become predictions, which Label Studio shows as pre-annotations."""
    stream.write(b"[")
    separator = "\n"

    def add(image: LabeledImage, file_name: str) -> None:
        nonlocal separator
        regions = [_region(image, n, names) for n in range(len(image.labels))]
        scores = [label.score for label in image.labels if label.score is not None]
        task: dict[str, object] = {
            "meta": {"note": description},
            "data": {"image": _LOCAL + quote(os.fsencode(_served(image) or file_name))},
        }
        if scores or description == MODEL_LABELLED:
            mean = round(sum(scores) / max(len(scores), 1), 6)
            task["predictions"] = [{"model_version": "yolocli", "score": mean, "result": regions}]
        else:
            task["annotations"] = [{"result": regions}]
        stream.write((separator + json.dumps(task)).encode())
        separator = ",\n"

    yield add
    stream.write(b"\n]\n")


def _served(image: LabeledImage) -> str:
    """Return the image's path from the working directory, or from the root if it is elsewhere."""
    if not image.path:
        return ""
    path = Path(os.path.abspath(image.path))
    return path.relative_to(
        Path.cwd() if path.is_relative_to(Path.cwd()) else path.anchor
    ).as_posix()


def _region(image: LabeledImage, number: int, names: Sequence[str]) -> dict[str, object]:
    assert image.size
    label, (width, height) = image.labels[number], image.size
    value = {
        "x": 100 * label.x1 / width,
        "y": 100 * label.y1 / height,
        "width": 100 * (label.x2 - label.x1) / width,
        "height": 100 * (label.y2 - label.y1) / height,
        "rotation": 0,
        "rectanglelabels": [names[label.class_id]],
    }
    return {
        "id": f"box{number}",
        "type": "rectanglelabels",
        "from_name": "label",
        "to_name": "image",
        **dict(zip(_SIDES, image.size, strict=True)),
        "image_rotation": 0,
        "value": value,
    } | ({} if label.score is None else {"score": label.score})


def write(folder: FolderWriter) -> None:
    folder.files(None, "images/")
    for split, images in folder.splits("tasks").items():
        inside = [
            replace(i, name=f"images/{i.name}", path=None, file_name=i.suffix) for i in images
        ]
        folder.one_file(f"{split}.json", writer, inside)
    names = folder.dataset.names
    folder.stage.lines("classes.txt", names)
    folder.stage.lines(
        "label_config.xml",
        [
            '<View>\n  <Image name="image" value="$image"/>',
            '  <RectangleLabels name="label" toName="image">',
            *(f'    <Label value="{xml_text(name, quote=True)}"/>' for name in names),
            "  </RectangleLabels>\n</View>",
        ],
    )


FORMAT = LabelFormat(
    read=read,
    write=write,
    recognises=recognises,
    holds={"sizes", "fractions", "score"},
    writer=writer,
)
