"""Boxes and labels drawn on a picture."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from yolocli.core.boxes import Boxes
from yolocli.core.result import Result
from yolocli.media.images import Pixels, size_of, with_channels
from yolocli.media.inputs import Input, pixels_of, snapshot

Colour = tuple[int, int, int]
Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

# Tried in turn for a name that Pillow's own font cannot write: Linux, then macOS, then Windows.
_SYSTEM_FONTS = (
    *("DejaVuSans.ttf", "NotoSans-Regular.ttf", "NotoSansCJK-Regular.ttc", "wqy-microhei.ttc"),
    *("Arial Unicode.ttf", "arial.ttf", "msyh.ttc", "malgun.ttf"),
)
_LONGEST_LABEL = 40
# Each is as far as it can be from all those before it, to the eye.
_PALETTE = (
    *("ff3322", "00ff00", "3333ff", "55ccee", "336600", "994411", "ff77dd"),
    *("555588", "aaffaa", "dd9977", "bb0055", "ee00ff", "0077ff", "77bb00"),
    *("ffcc00", "00aa77", "ffccff", "992299", "aa8800", "ff8800"),
)
_SHADES = (0, 0), (0.45, 255), (0.35, 0), (0.4, 128)  # How far towards which grey.


def draw(image: Input, result: Result) -> Image.Image:
    """Return a copy of an image, given as for `Detector.detect`, with the result's boxes on it."""
    pixels = with_channels(pixels_of(snapshot(image)), 3)
    width, height = size_of(pixels)
    boxes = result.boxes.scaled(width / result.width, height / result.height)
    return Image.fromarray(draw_boxes(pixels, boxes, result.names))


def draw_boxes(
    pixels: Pixels,
    boxes: Boxes,
    names: Sequence[str],
    notes: Sequence[str] | None = None,
    colours: Sequence[Colour] | None = None,
) -> Pixels:
    """Draw on the pixels themselves, or on a copy if they are read-only. See `patches`."""
    picture = np.require(pixels, requirements="W")
    height, width = picture.shape[:2]
    # Letters that suit a large picture would hide its objects, if most of them are small.
    sides = boxes.xyxy[:, 2:] - boxes.xyxy[:, :2]
    most = 6 * float(np.median(sides.max(axis=1))) if len(boxes) else 0
    for area, fill in patches((width, height), boxes, names, notes, colours, max(most, 800)):
        picture[area] = fill
    return picture


def patches(
    size: tuple[int, int],
    boxes: Boxes,
    names: Sequence[str],
    notes: Sequence[str] | None = None,
    colours: Sequence[Colour] | None = None,
    largest_scale: float = math.inf,
) -> Iterator[tuple[tuple[slice, slice], Pixels]]:
    """Yield the rows and columns to fill, in order, each with a colour or with RGB pixels.

    Lines and letters grow with the picture. Unless `notes` and `colours` are given, a box gets its
    track's number or else its score, and its class's colour.
    """
    line, letters = line_and_letters(size, largest_scale)
    corners, class_ids = boxes.xyxy.round().astype(int).tolist(), boxes.class_id.tolist()
    ids = [0] * len(boxes) if boxes.track_id is None else boxes.track_id.tolist()
    scored = zip(ids, boxes.score.tolist(), strict=True)
    notes = notes or [f" #{track}" if track else f" {score:.2f}" for track, score in scored]
    colours = colours or [class_colour(class_id) for class_id in class_ids]
    for (x1, y1, x2, y2), colour in zip(corners, colours, strict=True):
        x2, y2 = max(x2, x1 + line), max(y2, y1 + line)
        for left, top, right, bottom in (
            (x1, y1, x2, y1 + line),
            (x1, y2 - line, x2, y2),
            (x1, y1, x1 + line, y2),
            (x2 - line, y1, x2, y2),
        ):
            area = np.s_[max(top, 0) : max(bottom, 0), max(left, 0) : max(right, 0)]
            yield area, np.array(colour, np.uint8)

    # Labels go over all the boxes. The first ones choose their places first and are pasted last.
    placed: list[tuple[Image.Image, tuple[int, int]]] = []
    for (x1, y1, _, y2), class_id, note, colour in zip(
        corners, class_ids, notes, colours, strict=True
    ):
        label = label_patch(names[class_id], str(class_id), note, colour, letters)
        placed.append((label, _place(label, x1, y1, y2, size, placed[-64:])))
    for label, (x, y) in reversed(placed):
        yield _pasted(label, x, y, size)


def line_and_letters(size: tuple[int, int], largest_scale: float = math.inf) -> tuple[int, int]:
    """Return the width of lines and the height of letters that suit a picture."""
    scale = min((size[0] * size[1]) ** 0.5, largest_scale)
    return max(round(scale / 300), 1), max(round(scale / 46), 11)


def caption(
    size: tuple[int, int], name: str, rest: str, corner: tuple[float, float], colour: Colour
) -> tuple[tuple[slice, slice], Pixels]:
    """Return a patch of text with its top left at `corner`, or as near as fits in the picture."""
    label = label_patch(name, "?", rest, colour, line_and_letters(size)[1])
    x, y = (max(min(round(corner[n]), size[n] - label.size[n]), 0) for n in (0, 1))
    return _pasted(label, x, y, size)


def class_colour(class_id: int) -> Colour:
    """Return a colour that depends only on the class. Each further twenty get another shade."""
    share, towards = _SHADES[class_id // len(_PALETTE) % len(_SHADES)]
    red, green, blue = bytes.fromhex(_PALETTE[class_id % len(_PALETTE)])
    return (
        round(red + (towards - red) * share),
        round(green + (towards - green) * share),
        round(blue + (towards - blue) * share),
    )


def _pasted(
    label: Image.Image, x: int, y: int, size: tuple[int, int]
) -> tuple[tuple[slice, slice], Pixels]:
    inside = np.asarray(label)[: size[1] - y, : size[0] - x]
    return np.s_[y : y + inside.shape[0], x : x + inside.shape[1]], inside


def _place(
    label: Image.Image,
    x1: int,
    y1: int,
    y2: int,
    size: tuple[int, int],
    others: list[tuple[Image.Image, tuple[int, int]]],
) -> tuple[int, int]:
    """Choose a corner inside the picture and next to the box that covers no other label."""
    width, height = label.size
    x = max(min(x1, size[0] - width), 0)
    heights = (y1 - height, y1, y2 - height, y2, y1 + height)
    options = [y for y in heights if 0 <= y <= size[1] - height] or [0]
    taken = [top for other, (left, top) in others if left - width < x < left + other.width]
    free = (y for y in options if all(abs(y - top) >= height for top in taken))
    return x, next(free, options[0])


@lru_cache(maxsize=512)
def label_patch(name: str, stand_in: str, suffix: str, colour: Colour, size: int) -> Image.Image:
    name = " ".join(name.split())[:_LONGEST_LABEL]
    font = font_for(name, size)
    # Where no installed font has the name's letters, a class number says more than blanks do.
    text = (name if font else stand_in) + suffix
    font = font or ImageFont.load_default(size)
    red, green, blue = colour
    margin = max(size // 5, 2)
    label = Image.new("RGB", (round(font.getlength(text)) + 2 * margin, size + 2 * margin), colour)
    ink = "black" if 0.3 * red + 0.59 * green + 0.11 * blue > 125 else "white"
    ImageDraw.Draw(label).text((margin, margin + 0.82 * size), text, ink, font, anchor="ls")
    return label


@lru_cache(maxsize=256)
def font_for(name: str, size: int) -> Font | None:
    """Return the first font that has every character of `name`."""
    for file in (None, *_SYSTEM_FONTS):
        font = _font(file, size)
        if font and (
            name.isascii()
            or _glyph(font, "\U0010ffff") not in {_glyph(font, c) for c in name if c != " "}
        ):
            return font
    return None


@lru_cache(maxsize=64)
def _font(file: str | None, size: int) -> Font | None:
    try:
        return ImageFont.truetype(file, size) if file else ImageFont.load_default(size)
    except OSError:
        return None


def _glyph(font: Font, character: str) -> bytes:
    return bytes(font.getmask(character))
