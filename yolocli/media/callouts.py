"""Boxes whose captions stand beside the picture, where they hide nothing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from yolocli.media.draw import Colour, label_patch, line_and_letters
from yolocli.media.images import Pixels, size_of

GREEN, RED, YELLOW = (40, 190, 70), (235, 40, 40), (255, 200, 0)
_GAP = 12


class Mark(NamedTuple):
    box: Sequence[float]
    colour: Colour
    caption: str = ""


def with_callouts(pixels: Pixels, marks: Sequence[Mark]) -> Pixels:
    """Draw the boxes, and add a margin on the right with as many of the first captions as fit."""
    width, height = size_of(pixels)
    line, letters = line_and_letters((width, height))
    worded = [mark for mark in marks if mark.caption][: max(height // round(1.6 * letters), 1)]
    worded.sort(key=lambda mark: mark.box[1])
    patches = [label_patch(mark.caption, "?", "", mark.colour, letters) for mark in worded]
    margin = max((patch.width + _GAP for patch in patches), default=0)
    picture = Image.new("RGB", (width + margin, height), "white")
    picture.paste(Image.fromarray(pixels))
    pen, free = ImageDraw.Draw(picture), 0
    _outline(pen, marks, (width, height), max(line, 2))
    for number, (mark, patch) in enumerate(zip(worded, patches, strict=True)):
        step, corner = patch.height + 1, (min(mark.box[2], width), max(mark.box[1], 0))
        top = max(min(round(corner[1] - step / 2), height - step * (len(worded) - number)), free)
        pen.line([corner, (width + _GAP, top + step / 2)], mark.colour, max(line // 2, 1))
        picture.paste(patch, (width + _GAP, top))
        free = top + step
    return np.asarray(picture)


def thumbnail(pixels: Pixels, zoom: float, marks: Sequence[Mark], side: int) -> Pixels:
    """Return the part of a picture around the marks, or with none all of it, `side` at its longest.

    `zoom` turns the marks' units into the picture's pixels.
    """
    size = np.array(size_of(pixels))
    corners = np.reshape([mark.box for mark in marks], (-1, 2)) * zoom
    low, high = (corners.min(axis=0), corners.max(axis=0)) if marks else (0 * size, size)
    span = np.minimum(max(1.5 * (high - low).max(), size.max() / 5), size)
    start = np.clip((low + high - span) / 2, 0, size - span)
    scale = side / span.max()
    width, height = (span * scale).round().clip(1).astype(int).tolist()
    region = (*start.tolist(), *np.minimum(start + span, size).tolist())
    picture = Image.fromarray(pixels).resize((width, height), Image.Resampling.BILINEAR, region)
    boxes = ((corners - start) * scale).reshape(-1, 4).tolist()
    moved = [mark._replace(box=box) for mark, box in zip(marks, boxes, strict=True)]
    _outline(ImageDraw.Draw(picture), moved, (width, height), 2)
    return np.asarray(picture)


def _outline(
    pen: ImageDraw.ImageDraw, marks: Sequence[Mark], size: tuple[int, int], line: int
) -> None:
    """The first mark is drawn last, so that it lies on top."""
    for mark in reversed(marks):
        x1, y1, x2, y2 = np.clip(mark.box, 0, np.subtract(size * 2, 1)).tolist()
        pen.rectangle((x1, y1, max(x1, x2), max(y1, y2)), outline=mark.colour, width=line)
