"""OIDv4 ToolKit's txt, which is only read: a line `name x1 y1 x2 y2` in pixels for each box."""

import re
from itertools import repeat

from yolocli.core.errors import Location, YoloError
from yolocli.datasets.dataset import ClassNumbers, Label, LabeledImage
from yolocli.datasets.formats.base import Batch, LabelFiles, LabelFormat, read_in_shares
from yolocli.datasets.formats.text import fields, numbers, read_rows, rows_of

_NUMBER = re.compile(r"[-+]?[\d.,]*\d\.?(e[-+]?\d+)?")
# Evaluation scripts put a detection's score after its name. "Boeing 747" has no such number.
_SCORE = re.compile(r"[01][.,]\d+")


def recognises(path: str, start: str) -> bool:
    words = fields(next((line for _, line in rows_of(start)), ""), 5)
    flags = "".join("n" if _NUMBER.fullmatch(word) else "w" for word in words)
    return re.fullmatch("w(.{0,6}w)?n{4,5}", flags) is not None


def read(files: LabelFiles) -> list[Batch]:
    return read_in_shares(_read_file, files.paths)


def _read_file(path: str, classes: ClassNumbers, _: object) -> LabeledImage:
    labels = []
    for line, text in read_rows(path):
        words = fields(text, 5)
        if len(words) < 5:
            raise YoloError(
                f"expected 'name x1 y1 x2 y2', found {text[:60]!r}.", Location(path, line)
            )
        count = 5 if len(words) > 5 and _SCORE.fullmatch(words[-5]) else 4
        *score, x1, y1, x2, y2 = numbers(words[-count:], repeat("a corner"), path, line)
        class_id = classes[" ".join(words[:-count])]
        labels.append(Label(class_id, x1, y1, x2, y2, score[0] if score else None, line=line))
    return LabeledImage("", labels, source=path)


FORMAT = LabelFormat(read=read, recognises=recognises, holds={"fractions", "score"})
