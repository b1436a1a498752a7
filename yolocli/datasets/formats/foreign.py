"""Formats that are not read, but can be named, so that their owners know where they stand."""

import os
import re
from collections.abc import Iterable
from itertools import islice

from yolocli.datasets.formats.base import start_of

_N = r"[-+.\de]+"
# Each has the end of its files' names, and what their start must hold.
_FOREIGN: dict[str, tuple[str | tuple[str, ...], str]] = {
    "KITTI text": (".txt", rf"\A\s*[A-Za-z_]\S*( +{_N}){{14,15}}\s*$"),
    "DOTA text": (".txt", rf"^({_N} ){{8}}[A-Za-z]"),
    "CreateML JSON": (".json", r'"coordinates"\s*:\s*\{'),
    "VGG Image Annotator JSON": (".json", r'"shape_attributes"|"_via_'),
    "Supervisely JSON": (".json", r'"classTitle"'),
    "VoTT JSON": ((".json", ".vott"), r'"boundingBox"\s*:\s*\{'),
    "Datumaro JSON": (".json", r'(?s)"categories"\s*:\s*\{.*"label"\s*:\s*\{'),
    "Label Studio's JSON-MIN": (".json", r'(?s)\A(?!.*"from_name").*"(rectangle|polygon)labels"'),
    "Darkflow's results": (".json", r'"topleft"\s*:'),
    "Labelbox JSON": ((".json", ".ndjson"), r'"data_row"|"Labeled Data"'),
    "Open Images CSV": (".csv", r"\AImageID,.*LabelName"),
    "RetinaNet CSV": (".csv", rf"(?i)\A[^,]+\.(jpe?g|png)(,{_N}){{4}},"),
    "a CSV of boxes without both a filename and a class column": (".csv", r"(?i)\A.*\bxmin\b"),
    "a CSV of boxes whose headings are not its first line": (".csv", r"(?i)\n.*\bxmin\b"),
    "TFRecord": ((".tfrecord", ".tfrecords", ".record"), ""),
    "a tar, 7z or rar archive": ((".tar", ".tar.gz", ".tgz", ".7z", ".rar"), ""),
}
SUFFIXES = (".ndjson", ".vott", ".tfrecord", ".tfrecords", ".record")
_SAMPLES = 40


def refusal(files: Iterable[str]) -> str | None:
    """If one of the first files is in such a format, say so."""
    for path in islice(files, _SAMPLES):
        for name, (suffixes, pattern) in _FOREIGN.items():
            if path.lower().endswith(suffixes) and re.search(pattern, start_of(path), re.MULTILINE):
                way_out = "Unpack it first" if "archive" in name else "Export it as COCO or VOC"
                return f"{os.path.basename(path)} is {name}, which cannot be read. {way_out}."
    return None
