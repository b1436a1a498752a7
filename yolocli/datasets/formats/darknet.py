"""Darknet txt: a line `class cx cy w h` for each box, in fractions of the image."""

import os
import re
from collections.abc import Sequence
from itertools import batched, repeat

from yolocli.core.errors import Location, YoloError, counted, warn
from yolocli.core.observer import note
from yolocli.datasets import paths
from yolocli.datasets.dataset import Label, LabeledImage
from yolocli.datasets.findings import Finding
from yolocli.datasets.formats.base import (
    Batch,
    LabelFiles,
    LabelFormat,
    each_file,
)
from yolocli.datasets.formats.folder import FolderWriter
from yolocli.datasets.formats.long_rows import Meaning, Row, meanings, overshoot
from yolocli.datasets.formats.shapes import around_points
from yolocli.datasets.formats.text import fields, numbers, read_rows, rows_of
from yolocli.storage.names import MAX_CLASSES

# No box or corner comes near this many image widths, and no box in pixels stays under it.
_LARGEST_FRACTION = 2.5
_DARKNET_READS = (".jpg", ".png", ".bmp", ".ppm")
_REFUSALS = {
    "glued": "several boxes run into each other here, because the line breaks are missing.",
    "unclear": "this could be a polygon, or a box with keypoints. For keypoints, put "
    "'kpt_shape: [COUNT, 2]' in a data.yaml. For a polygon, repeat its first corner at its end.",
    "nothing": "found {count} values, which is no box, scored box or polygon.",
}


def recognises(path: str, start: str) -> bool:
    first = next((line for _, line in rows_of(start)), "")
    return re.match(r"[-+]?\d\S*([\s,;]+[-+.\d]\S*){3}", first) is not None


def read(files: LabelFiles) -> list[Batch]:
    findings: list[Finding] = []
    rows = each_file(_parse, files.paths, findings)
    reader = _Reader(list(rows.values()), len(files.names), files.score_column, files.keypoints)
    found = each_file(
        lambda file: reader.read(file, rows.pop(file), findings), list(rows), findings
    )
    # A file that cannot be read still has its image, which must not pass for unlabelled.
    images = [found.get(file) or LabeledImage(source=file) for file in files.paths]
    return [Batch(images, None, findings)]


def _parse(path: str) -> list[Row]:
    rows = []
    for line, text in read_rows(path):
        values = numbers(fields(text, 5), repeat("each of 'class cx cy w h'"), path, line)
        if len(values) < 5:
            raise YoloError(
                f"expected 'class cx cy w h', found {text[:60]!r}.", Location(path, line)
            )
        rows.append(Row(line, values, text))
    return rows


class _Reader:
    """Reads the rows of a dataset's files, whose extra columns mean the same in all of them."""

    def __init__(
        self,
        files: Sequence[list[Row]],
        classes: int,
        score_column: str | None = None,
        keypoints: bool = False,
    ) -> None:
        """`classes` is the length of the class list, or 0 if there is none."""
        self._classes, self._any_score = classes, bool(score_column)
        self._second = score_column == "second" if score_column else _score_is_second(files)
        self._meaning = meanings(files, keypoints)

    def read(self, path: str, rows: list[Row], findings: list[Finding]) -> LabeledImage:
        labels = []
        for line, values, _ in rows:
            if len(values) == 5:
                labels.append(self._label(values, path, line))
            elif len(values) == 6:
                labels.append(self._scored(values, path, line))
                findings.append(
                    Finding(f"score-{'second' if self._second else 'last'}", path, line)
                )
            else:
                meaning = self._meaning(values)
                labels += self._long(meaning, values, path, line)
                findings.append(Finding(meaning, path, line))
        return LabeledImage("", labels, fractional=True, source=path)

    def _scored(self, values: list[float], path: str, line: int) -> Label:
        box = list(values)
        score = box.pop(1 if self._second else 5)
        label = self._label(box, path, line)._replace(score=score)
        if not 0 <= score <= 1 and not self._any_score:
            raise YoloError(
                f"the sixth value, {score:g}, is no score from 0 to 1. An angle cannot be read.\n"
                "If the box is whole without it, as with a track's number, give --score-column.",
                Location(path, line),
            )
        return label

    def _long(self, meaning: Meaning, values: list[float], path: str, line: int) -> list[Label]:
        if meaning in _REFUSALS:
            raise YoloError(_REFUSALS[meaning].format(count=len(values)), Location(path, line))
        if meaning == "one-line":
            return [self._label(box, path, line) for box in batched(values, 5, strict=True)]
        if meaning == "keypoints":
            return [self._label(values[:5], path, line)]
        if meaning == "tracked":
            return [self._label(values[:5], path, line)._replace(score=values[5])]
        corners, score = (values[1:], None) if meaning == "polygon" else (values[1:-1], values[-1])
        self._check(values, path, line)
        return [Label(int(values[0]), *around_points(corners), score, line=line)]

    def _label(self, values: Sequence[float], path: str, line: int) -> Label:
        self._check(values, path, line)
        class_id, x, y, w, h = values
        return Label(int(class_id), x - w / 2, y - h / 2, x + w / 2, y + h / 2, line=line)

    def _check(self, values: Sequence[float], path: str, line: int) -> None:
        class_id, *place = values
        if class_id % 1 or not 0 <= class_id < (self._classes or MAX_CLASSES):
            known = (
                f"the class list has {self._classes}, numbered from 0"
                if self._classes
                else f"classes are whole numbers below {MAX_CLASSES:,}"
            )
            raise YoloError(f"found class {class_id:g}, but {known}.", Location(path, line))
        if max(place) > _LARGEST_FRACTION or min(place) < -_LARGEST_FRACTION:
            found = " ".join(f"{value:g}" for value in place[:4])
            raise YoloError(
                f"found {found}, which look like pixels.\n"
                "Darknet labels are the centre and size as fractions of the image, from 0 to 1.",
                Location(path, line),
            )


def _score_is_second(files: Sequence[list[Row]]) -> bool:
    """A sixth column is a score in last place, unless only second place keeps the boxes inside."""
    scored = [row.values for rows in files for row in rows if len(row.values) == 6]

    def outside(start: int) -> float:
        return sum(overshoot(values[start : start + 4]) for values in scored)

    # A detector's boxes overshoot a little under either reading.
    return outside(1) > 4 * outside(2) + 1e-4 and all(values[5] <= 1.5 for values in scored)


def render(image: LabeledImage, names: Sequence[str]) -> str:
    width, height = image.extent or (1, 1)  # Only an image with no boxes may lack a size.
    return "".join(
        f"{class_id} {(x1 + x2) / 2 / width:.6f} {(y1 + y2) / 2 / height:.6f} "
        f"{(x2 - x1) / width:.6f} {(y2 - y1) / height:.6f}\n"
        for class_id, x1, y1, x2, y2, *_ in image.labels
    )


def write(folder: FolderWriter) -> None:
    """Labels lie beside their images, the one place where every fork looks."""
    files = folder.files("obj/", "obj/", _darknet_suffix)
    # Darknet deletes spaces from a .data file, and pjreddie's rewrites these words in a path.
    root = os.path.join(os.path.abspath(folder.stage.target), "")
    if re.search(r"\s|images|JPEGImages|raw", root):
        root = ""
        warn(f"the lists are relative, so run Darknet from inside {folder.stage.target}.")
    some_found = any(image.path for image in folder.dataset.images)
    splits = folder.splits("train")
    train, valid = train_and_valid(splits)
    for split, images in splits.items():
        present = (image for image in images if image.path or not some_found)
        folder.stage.paths(f"{split}.txt", (root + files[image.name] for image in present))
    # Without such a line, Darknet would validate on the training images. With it, it stops.
    folder.stage.absent += (f"{name}.txt" for name in (train, valid) if name not in splits)
    settings = {
        "classes": len(folder.dataset.names),
        "train": f"{root}{train}.txt",
        "valid": f"{root}{valid}.txt",
        "names": f"{root}obj.names",
        "backup": f"{root}backup",
    }
    folder.stage.lines("obj.data", (f"{key} = {value}" for key, value in settings.items()))
    folder.stage.lines("obj.names", folder.dataset.names)
    folder.stage.write("backup/.keep", "")
    if odd := [name for name in files.values() if not name.endswith(_DARKNET_READS)]:
        warn(
            f"Darknet cannot read {counted(len(odd), 'image')}, such as {odd[0]}. "
            "Save them as JPEG or PNG."
        )
    if odd := [name for name in files.values() if "images" in name or "raw" in name]:
        warn(
            f"pjreddie's Darknet looks for the wrong label where "
            f"a name holds 'images' or 'raw', as in {odd[0]}."
        )


def train_and_valid(splits: dict[str, list[LabeledImage]]) -> tuple[str, str]:
    """Name the two splits to use, which share no image. This may add or shorten a split."""
    kinds = {paths.canonical_split(name): name for name in reversed(splits)}
    valid = kinds.get("valid") or kinds.get("test") or "valid"
    if valid == kinds.get("test"):
        note(f"There is no validation split, so {valid} is named as that.")
    named = kinds.get("train") or kinds.get("trainval")
    others = (name for name in splits if paths.canonical_split(name) not in ("valid", "test"))
    offered = {i.name: i for name in ([named] if named else others) for i in splits[name]}
    held_out = {image.name for image in splits.get(valid, ())}
    training = [image for name, image in offered.items() if name not in held_out]
    if named and len(training) == len(offered):
        return named, valid
    train = kinds.get("train", "train")
    if train in splits:
        shared = counted(len(offered) - len(training), "image")
        warn(f"{shared} of {train} are also in {valid}, and are now only there.")
        del splits[train]
    if training:
        splits[train] = training
    return train, valid


def _darknet_suffix(suffix: str) -> str:
    """Darknet finds a label only for the suffixes that it knows."""
    return ".jpg" if suffix.lower() in (".jpeg", ".jpe", ".jfif") else suffix.lower()


FORMAT = LabelFormat(
    render, read, write, recognises, class_list="classes.txt", holds={"fractions"}, fractional=True
)
