"""Darknet txt: a line `class cx cy w h` for each box, in fractions of the image."""

from collections.abc import Sequence
from itertools import repeat

from yolocli.data.dataset import MAX_CLASSES, Label, LabeledImage
from yolocli.data.findings import Finding
from yolocli.data.formats.text import fields, numbers, read_rows
from yolocli.errors import Location, YoloError

Row = tuple[int, list[float]]  # A line's number and values.

# No box or corner comes near this many image widths, and no box in pixels stays under it.
_LARGEST_FRACTION = 2.5


def parse(path: str) -> list[Row]:
    rows = []
    for line, text in read_rows(path):
        values = numbers(fields(text, 5), repeat("each of 'class cx cy w h'"), path, line)
        if len(values) < 5:
            raise YoloError(
                f"expected 'class cx cy w h', found {text[:60]!r}.", Location(path, line)
            )
        rows.append((line, values))
    return rows


def score_is_second(files: Sequence[list[Row]]) -> bool:
    """A sixth column is a score in last place, unless only second place keeps the boxes inside."""

    def overshoot(start: int) -> float:
        boxes = (
            values[start : start + 4] for rows in files for _, values in rows if len(values) == 6
        )
        return sum(
            max(abs(x - 0.5) + w / 2 - 0.5, abs(y - 0.5) + h / 2 - 0.5, 0) for x, y, w, h in boxes
        )

    # A detector's boxes overshoot a little under either reading.
    return overshoot(1) > 4 * overshoot(2) + 1e-4


def read(
    path: str,
    rows: list[Row],
    classes: int | None,
    score_second: bool,
    keypoints: bool,
    findings: list[Finding],
) -> LabeledImage:
    labels = []
    for line, (class_id, *values) in rows:
        if class_id % 1 or not 0 <= class_id < (classes or MAX_CLASSES):
            known = (
                f"the class list has {classes}, numbered from 0"
                if classes
                else f"classes are whole numbers below {MAX_CLASSES:,}"
            )
            raise YoloError(f"found class {class_id:g}, but {known}.", Location(path, line))
        score = None
        if len(values) == 5:
            score = values.pop(0 if score_second else 4)
            findings.append(Finding("score-second" if score_second else "score-last", path, line))
        elif len(values) > 5 and (keypoints or _has_visibility_flags(values)):
            del values[4:]
            findings.append(Finding("keypoints", path, line))
        elif len(values) % 2:
            problem = f"found {len(values) + 1} values, which is no box, scored box or polygon."
            raise YoloError(problem, Location(path, line))
        if max(values) > _LARGEST_FRACTION or min(values) < -_LARGEST_FRACTION:
            found = " ".join(f"{value:g}" for value in values[:4])
            raise YoloError(
                f"found {found}, which look like pixels.\n"
                "Darknet labels are the centre and size as fractions of the image, from 0 to 1.",
                Location(path, line),
            )
        if len(values) == 4:
            x, y, w, h = values
            x1, y1, x2, y2 = x - w / 2, y - h / 2, x + w / 2, y + h / 2
        else:
            x1, y1, x2, y2 = (
                min(values[::2]),
                min(values[1::2]),
                max(values[::2]),
                max(values[1::2]),
            )
            findings.append(Finding("polygon", path, line))
        labels.append(Label(int(class_id), x1, y1, x2, y2, score, line=line))
    return LabeledImage("", labels, fractional=True, source=path)


def render(image: LabeledImage, names: Sequence[str]) -> str:
    width, height = image.extent or (1, 1)  # Only an image with no boxes may lack a size.
    return "".join(
        f"{class_id} {(x1 + x2) / 2 / width:.6f} {(y1 + y2) / 2 / height:.6f} "
        f"{(x2 - x1) / width:.6f} {(y2 - y1) / height:.6f}\n"
        for class_id, x1, y1, x2, y2, *_ in image.labels
    )


def _has_visibility_flags(values: list[float]) -> bool:
    """Tell a box with (x, y, visibility) keypoints from a polygon, as far as the numbers can."""
    flags = values[6::3]
    return (
        len(values) % 3 == 1
        and set(flags) <= {0, 1, 2}
        and (2 in flags or len(flags) > 2 or len(values) % 2 == 1)
    )
