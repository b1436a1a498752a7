"""The files in and around a dataset, sorted by what they are."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import filterfalse
from pathlib import Path

from yolocli.core.errors import YoloError
from yolocli.datasets import paths
from yolocli.datasets.formats import (
    FORMATS,
    PER_IMAGE,
    foreign,
    label_format,
    with_suffix,
)
from yolocli.datasets.formats.base import LabelFormat, start_of
from yolocli.datasets.formats.text import rows_of
from yolocli.datasets.staging import MARKER
from yolocli.storage.sources import IMAGE_SUFFIXES, walk_files

# Their files can be told from other text, and their classes named, only by what is around them.
TEXT_FORMATS = with_suffix(".txt")

_CLASS_LIST = re.compile(
    r"(_?classes|class|labels?|labelmap|names|class_?(list|names)|predefined_classes)\.txt"
    r"|.*\.names|.*\.labels"
)
_NEVER_LABELS = re.compile(
    r"(readme|licen[cs]e|requirements|counters_per_class)\b.*|anchors\.txt|comp4_det_.*"
)
_ANCHORS = re.compile(r"(.*[-_])?anchors[-_]?\d{0,3}", re.IGNORECASE)
# What editors and browsers make of a file that they save as text.
_ADDED_SUFFIX = re.compile(r"(?<=\.)(data|ya?ml|names|labels)\.txt$")
# The pictures that Darknet leaves in its working directory.
_DARKNET_PICTURE = re.compile(r"(chart(_.*)?|predictions)\.(png|jpg)")
_SAMPLES = 8
_NOT_TEXT = {*(kind.suffix for kind in FORMATS.values()), *foreign.SUFFIXES} - {".txt"}
_READ = (
    *IMAGE_SUFFIXES,
    ".txt",
    ".xml",
    ".json",
    ".data",
    ".names",
    ".yaml",
    ".yml",
    ".csv",
    *foreign.SUFFIXES,
)


class Inventory:
    def __init__(self) -> None:
        self.images: list[str] = []
        self.class_lists: list[str] = []
        self.descriptions: list[str] = []  # .data and .yaml files.
        self.image_sets: list[str] = []  # The VOC devkit's lists of stems.
        self._others: dict[tuple[str, str], list[str]] = defaultdict(list)  # By suffix and folder.
        self._seen: set[str] = set()

    def scan(self, folder: str, deep: bool = True, images_only: bool = False) -> None:
        if os.path.abspath(folder) in self._seen or not os.path.isdir(folder):
            return
        found = []
        for path in walk_files(folder, deep=deep, leave_out=paths.is_side_folder, wanted=_READ):
            if isinstance(path, YoloError):
                raise path
            if not images_only or path.lower().endswith(IMAGE_SUFFIXES):
                found.append(path.removeprefix("." + os.sep))
        self.add(found)

    def add(self, files: Iterable[str]) -> None:
        """Take in files, except those of folders that have been taken in already."""
        fresh: dict[str, bool] = {}
        sets: list[str] = []
        for path in files:
            folder, _, name = path.rpartition(os.sep)
            if folder not in fresh:
                fresh[folder] = os.path.abspath(folder) not in self._seen
                sets += [folder] if "imagesets" in folder.lower().split(os.sep)[-2:] else []
            if not fresh[folder]:
                continue
            lower = name.lower()
            if lower.count(".") > 1 and lower.endswith(".txt"):
                lower = _ADDED_SUFFIX.sub(r"\1", lower)
            suffix = "." + lower.rpartition(".")[2]
            if suffix in IMAGE_SUFFIXES:
                self.images.append(path)
            elif suffix in (".data", ".yaml", ".yml"):
                self.descriptions.append(path)
            elif suffix in _NOT_TEXT:
                self._others[suffix, folder].append(path)
            elif folder in sets:
                if folder.lower().endswith(os.path.join("imagesets", "main")) and suffix == ".txt":
                    self.image_sets.append(path)
            elif _CLASS_LIST.fullmatch(lower) and _kind_of_text(path) not in TEXT_FORMATS:
                self.class_lists.append(path)
            elif suffix == ".txt" and not _NEVER_LABELS.fullmatch(lower):
                self._others[suffix, folder].append(path)
        self._seen.update(map(os.path.abspath, fresh))

    def sort(self) -> dict[str, list[str]]:
        """Group the remaining files by their label format, or as list, empty or other."""
        per_image = any(name in PER_IMAGE for s, _ in self._others for name in with_suffix(s))
        names = (path.rpartition(os.sep)[2] for path in self.images if per_image)
        stems = {paths.image_stem(name).casefold() for name in names}
        groups: dict[str, list[str]] = defaultdict(list)
        for (suffix, _), files in self._others.items():
            if suffix == ".txt":
                _sort_texts(files, stems, groups)
                continue
            # A sample settles a format with a file for each image, where others look at each file.
            for name in sorted(with_suffix(suffix), key=lambda name: name not in PER_IMAGE):
                taken = _selected(label_format(name), files, stems) if files else []
                groups[name] += taken
                files = list(filterfalse({*taken}.__contains__, files))
        return {kind: files for kind, files in groups.items() if files}

    def samples(self) -> Iterator[str]:
        """Yield a few of each folder's files of each suffix that might be labels."""
        return (path for files in self._others.values() for path in files[:3])


def kind_of_file(path: str) -> str:
    """Tell what a file holds, whatever its suffix."""
    start = start_of(path)
    suffix = {"<": ".xml", "{": ".json", "[": ".json"}.get(start.lstrip()[:1], ".csv")
    kind = _format_of(path, start, with_suffix(suffix))
    return _kind_of_text(path) if kind == "other" and suffix == ".csv" else kind


def is_side_picture(path: str) -> bool:
    """Tell whether an image that has no labels is a tool's output, and so no background image."""
    return _DARKNET_PICTURE.fullmatch(path.rpartition(os.sep)[2]) is not None


def converted_folders(files: Iterable[str], root: str) -> tuple[str, ...]:
    """Return the folders below `root` that `convert` made, each with a final separator."""
    folders = {
        parent for f in {f.rpartition(os.sep)[0] for f in files} for parent in Path(f, "x").parents
    }
    depth = len(paths.parts(root))
    return tuple(
        os.path.join(folder, "")
        for folder in folders
        if len(paths.parts(str(folder))) > depth and (folder / MARKER).is_file()
    )


def _selected(label_kind: LabelFormat, files: list[str], image_stems: set[str]) -> list[str]:
    if label_kind.select:
        return label_kind.select(files, image_stems)
    return [path for path in files if label_kind.recognises(path, start_of(path))]


def _sort_texts(files: list[str], image_stems: set[str], groups: dict[str, list[str]]) -> None:
    """Sort one folder's text files. A few of them settle the format of all its labels."""
    votes: Counter[str] = Counter()
    for path in files:
        if (kind := _kind_of_text(path)) in TEXT_FORMATS:
            votes[kind] += 1
            if votes.total() == _SAMPLES:
                break
    folder_kind = votes.most_common(1)[0][0] if votes else "empty"
    for path in files:
        stem = paths.label_stem(path.rpartition(os.sep)[2])
        # A file named after an image is its label whatever it holds, so that faults are reported.
        if stem.casefold() not in image_stems or (
            paths.split_word(stem) and _kind_of_text(path) == "list"
        ):
            kind = "other" if image_stems and _ANCHORS.fullmatch(stem) else _kind_of_text(path)
            kind = "other" if kind == "oid" != folder_kind else kind  # Any notes can look so.
            if kind in ("list", "other") or (
                kind == "empty" and paths.split_word(stem) == stem.lower()
            ):
                groups["other" if kind == "other" else "list"].append(path)
                continue
        groups[folder_kind].append(path)


def _kind_of_text(path: str) -> str:
    start = start_of(path, 2048)
    first = next((line for _, line in rows_of(start)), "")
    if first.lower().rstrip('"').endswith(IMAGE_SUFFIXES):
        return "list"
    if not first:
        return "empty" if os.path.isfile(path) else "other"
    return _format_of(path, start, TEXT_FORMATS)


def _format_of(path: str, start: str, candidates: Iterable[str]) -> str:
    return next(
        (name for name in candidates if label_format(name).recognises(path, start)), "other"
    )
