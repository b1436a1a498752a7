"""Reading saved detections."""

import json
import math
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from yolocli.core.errors import Location, StrPath, YoloError
from yolocli.core.text import restored
from yolocli.datasets.dataset import Dataset, Label, LabeledImage, renumber
from yolocli.datasets.discovery.descriptions import read_class_list
from yolocli.datasets.findings import report
from yolocli.datasets.formats import PER_IMAGE, coco, label_studio
from yolocli.datasets.formats.many import MAX_BYTES
from yolocli.datasets.formats.markup import FAULTS, entry_error, parse_json
from yolocli.datasets.formats.text import numbers, read_bytes
from yolocli.datasets.reading import labels_alone, open_dataset
from yolocli.datasets.source import DatasetSource
from yolocli.metrics.classes import COCO_IDS
from yolocli.storage.files import read_start, reporting
from yolocli.storage.names import MAX_CLASSES
from yolocli.storage.tables import heading_of, table_rows

MAX_RECORD = 2**27
_CORNERS, _SIDES = ("x1", "y1", "x2", "y2"), ("width", "height")


def read_predictions(path: Path, dataset: Dataset, names: StrPath | None) -> Dataset:
    """Read our JSONL or CSV, COCO results, Darknet's result.json, or labels with scores.

    Each image's `file_name` is the path that the detections give for it.
    """
    listed = list(read_class_list(str(names))) if names else []
    with reporting(path):
        start = (
            b"" if path.is_dir() else read_start(path, 4096).removeprefix(b"\xef\xbb\xbf").lstrip()
        )
    text = start.decode("ascii", "ignore").replace("\0", "")
    if {*heading_of(text)} >= {"path", "class_id", "score", *_CORNERS}:
        return _from_records(_csv_records(str(path)), str(path), listed)
    if start.startswith(b"[") and not label_studio.recognises(str(path), text):
        entries = parse_json(_escape_file_names(read_bytes(str(path), MAX_BYTES)), str(path))
        if entries and isinstance(entries[0], dict) and "objects" in entries[0]:
            return _from_darknet(entries, str(path), listed)
        if entries and isinstance(entries[0], dict) and "detections" in entries[0]:
            return _from_records(((str(path), entry) for entry in entries), str(path), listed)
        return _from_coco_results(entries, str(path), dataset, listed)
    if path.suffix.lower() == ".jsonl" or (start.startswith(b"{") and b'"detections"' in start):
        return _from_records(_json_lines(str(path)), str(path), listed)
    source = DatasetSource(path, names=names, score_column=dataset.source.score_column)
    found = open_dataset(source) if path.is_dir() else labels_alone(source)
    report(
        finding
        for finding in found.findings
        if finding.severity == "error" or finding.kind.startswith("score")
    )
    found.images = [image for image in found.images if image.source]
    for image in found.images:
        image.file_name = image.path or (
            str(image.source) if found.format in PER_IMAGE else image.file_name
        )
        if unscored := [label for label in image.labels if label.score is None]:
            raise YoloError(
                "this box has no score, so it cannot be ranked.",
                Location(image.where, unscored[0].line) if unscored[0].line else image.where,
            )
    return found


class _Classes:
    """The classes of saved detections. They keep the model's numbers, which may be all that
    Darknet labels can be matched by.
    """

    def __init__(self, listed: list[str]) -> None:
        self._listed = listed
        self._met: dict[tuple[int, str], int] = {}

    def number(self, found: dict[str, Any]) -> int:
        class_id = int(found["class_id"])
        if not 0 <= class_id < (len(self._listed) or MAX_CLASSES):
            raise ValueError(f"class {class_id} is beyond the class list")
        name = self._listed[class_id] if self._listed else " ".join(str(found["name"]).split())
        return self._met.setdefault((class_id, name), len(self._met))

    def finish(self, images: list[LabeledImage]) -> Dataset:
        highest = max((class_id for class_id, _ in self._met), default=-1)
        names, new_ids, taken = list(self._listed or map(str, range(highest + 1))), [], set()
        for class_id, name in self._met:
            if class_id in taken:  # One number with two names: only the names can be believed.
                class_id = len(names)
                names.append(name)
            taken.add(class_id)
            names[class_id] = name
            new_ids.append(class_id)
        renumber(images, new_ids)
        return Dataset("records", names, images)


def _from_records(
    records: Iterable[tuple[Location | str, Any]], path: str, listed: list[str]
) -> Dataset:
    classes, images = _Classes(listed), []
    for where, record in records:
        if isinstance(record, dict) and record.keys() == {"path", "error"}:
            continue
        try:
            labels = [
                _label(classes.number(found), found["box"], found["score"])
                for found in record["detections"]
            ]
            size = int(record["width"]), int(record["height"])
            images.append(
                LabeledImage("", labels, size, source=path, file_name=str(record["path"]))
            )
        except FAULTS as error:
            raise entry_error(error, "the record", record, where) from None
    return classes.finish(images)


def _from_darknet(entries: list[Any], path: str, listed: list[str]) -> Dataset:
    classes, images = _Classes(listed), []
    for entry in entries:
        try:
            image = LabeledImage(fractional=True, source=path, file_name=str(entry["filename"]))
            for found in entry["objects"]:
                x, y, w, h = (
                    found["relative_coordinates"][key]
                    for key in ("center_x", "center_y", "width", "height")
                )
                box = x - w / 2, y - h / 2, x + w / 2, y + h / 2
                image.labels.append(_label(classes.number(found), box, found["confidence"]))
            images.append(image)
        except FAULTS as error:
            raise entry_error(error, "an entry", entry, path) from None
    return classes.finish(images)


def _from_coco_results(
    entries: list[Any], path: str, dataset: Dataset, listed: list[str]
) -> Dataset:
    if dataset.format == "coco":
        categories = {key: name for name, key in dataset.coco_ids.items()}
        if categories.keys() <= set(COCO_IDS):  # The labels may be a few of COCO's classes.
            categories |= {key: f"category {key}" for key in COCO_IDS if key not in categories}
    elif listed:
        categories = dict(
            zip(COCO_IDS if len(listed) == 80 else range(1, len(listed) + 1), listed, strict=True)
        )
    else:
        raise YoloError(
            "its category ids mean nothing without a COCO dataset. Give the model's --names.", path
        )
    classes = {key: index for index, key in enumerate(categories)}
    images = dict[int | str, LabeledImage]()
    for entry in entries:
        try:
            key, category = coco.key_of(entry["image_id"]), coco.key_of(entry["category_id"])
            box = coco.read_box(entry, 0)[1:5]
            if key not in images:
                images[key] = LabeledImage(source=path, file_name=f"image_id {key}", coco_id=key)
            if category not in classes:
                first, *_, last = [*classes, *classes]
                raise ValueError(f"the category ids should be those from {first} to {last}")
            images[key].labels.append(_label(classes[category], box, entry["score"]))
        except FAULTS as error:
            raise entry_error(error, "a result", entry, path) from None
    return Dataset("results", list(categories.values()), list(images.values()))


def _label(class_id: int, box: Any, score: Any) -> Label:
    x1, y1, x2, y2 = map(float, box)
    if not math.isfinite(x1 + y1 + x2 + y2 + float(score)):
        raise ValueError("a box or score is not a finite number")
    return Label(class_id, x1, y1, x2, y2, float(score))


def _json_lines(path: str) -> Iterator[tuple[Location, Any]]:
    with reporting(path), open(path, "rb") as stream:
        for number, line in enumerate(iter(lambda: stream.readline(MAX_RECORD + 1), b""), 1):
            if len(line) > MAX_RECORD:
                problem = f"the record is over the limit of {MAX_RECORD:,} bytes."
                raise YoloError(problem, Location(path, number))
            if line.strip():
                yield Location(path, number), parse_json(line.rstrip(), path, number)


def _csv_records(path: str) -> Iterable[tuple[Location, Any]]:
    """Gather each image's rows, which a spreadsheet may have sorted apart."""
    records: dict[str, tuple[Location, Any]] = {}
    columns = ("class_id", "score", *_CORNERS)
    for where, row in table_rows(path, MAX_BYTES):
        if "frame" in row:
            raise YoloError("these are a video's frames, and not images of a dataset.", path)
        if row["path"] not in records:
            # pandas and spreadsheets write 512 back as 512.0.
            size = numbers([row.get(side, "") for side in _SIDES], _SIDES, path, where.line)
            empty = {"path": row["path"], "detections": [], **dict(zip(_SIDES, size, strict=True))}
            records[row["path"]] = where, empty
        _, record = records[row["path"]]
        if any(cells := [row[name] for name in columns]):
            class_id, score, *box = numbers(cells, columns, path, where.line)
            name = restored(row.get("name", row["class_id"]))
            record["detections"].append(
                {"class_id": class_id, "name": name, "score": score, "box": box}
            )
    return records.values()


def _escape_file_names(data: bytes) -> bytes:
    """Darknet writes Windows paths into its JSON as they are."""
    return re.sub(
        rb'(?m)^ "filename":"(.*)", ?\r?$',
        lambda found: b' "filename":%s,' % json.dumps(os.fsdecode(found[1])).encode(),
        data,
    )
