"""Opening image files and reading their headers. This needs neither numpy nor OpenCV."""

import io
import os
import stat
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, TYPE_CHECKING, NamedTuple

from yolocli.core.errors import StrPath, YoloError, counted
from yolocli.storage.files import read_start, read_to_limit, reporting
from yolocli.storage.signatures import START, image_format, what_it_is

if TYPE_CHECKING:  # Most JPEGs are read without Pillow, which is slow to import.
    from PIL.ImageFile import ImageFile

DRAWN_NOTE = "Drawn by yolocli"
MAX_PIXELS = 250_000_000
MAX_FILE_BYTES = 2**31

# Naming the formats keeps Pillow from trying its others, some of which start outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF", "JPEG2000", "TGA")
_ORIENTATION_TAG = 0x0112
_HEADER_BYTES = 4096
_SEGMENT = struct.Struct(">HHBHH")  # Its marker, its length, and what a frame header begins with.
# Tables, a comment, and applications' segments but the one for EXIF and XMP, which can turn it.
_PASSED_OVER = {0xFFC4, 0xFFDB, 0xFFDD, 0xFFFE, 0xFFE0, *range(0xFFE2, 0xFFF0)}
_is_program = False


class Header(NamedTuple):
    size: tuple[int, int]  # Width and height of the upright image.
    orientation: int  # EXIF's, from 1 to 8. From 5 on, the stored image lies on its side.


def read_header(path: StrPath) -> Header:
    with open_image(path) as image:
        orientation = exif_orientation(image)
        on_its_side = orientation > 4 and image.format != "TIFF"  # Pillow gives a TIFF's upright.
        return Header((image.height, image.width) if on_its_side else image.size, orientation)


def plain_jpeg_size(path: str) -> tuple[int, int] | None:
    """Step through the segments of a JPEG that has no EXIF, in a tenth of `read_header`'s time."""
    try:
        start = read_start(path, _HEADER_BYTES)
        at = 2 if start.startswith(b"\xff\xd8") else len(start)
        while (segment := _SEGMENT.unpack_from(start, at))[0] in _PASSED_OVER:
            at += segment[1] + 2
    except OSError, struct.error:
        return None
    marker, _, bits, height, width = segment
    is_plain = marker in (0xFFC0, 0xFFC2) and bits == 8 and start.find(b"Exif\0", at, at + 999) < 0
    return (width, height) if is_plain and 0 < width * height <= MAX_PIXELS else None


def is_drawn(path: StrPath) -> bool:
    """Tell whether yolocli drew this picture."""
    with suppress(YoloError), open_image(path) as image:
        return image.info.get("comment") in (DRAWN_NOTE, DRAWN_NOTE.encode())
    return False


def exif_orientation(image: ImageFile) -> int:
    from PIL import Image

    try:
        # The base method, because a PNG's own decodes every pixel to look for late metadata.
        value = Image.Image.getexif(image).get(_ORIENTATION_TAG)
    except SyntaxError, ValueError, struct.error:  # Viewers pass over broken EXIF too.
        return 1
    return int(value) if value is not None and value in range(1, 9) else 1


def lift_pillow_limit() -> None:
    """Leave MAX_PIXELS as the only limit. Pillow's own is global, so this is for programs only."""
    global _is_program
    _is_program = True
    warnings.filterwarnings("ignore", module=r"PIL\.")


@contextmanager
def open_file(path: StrPath) -> Iterator[IO[bytes]]:
    """Open an image's file, or a pipe, as a stream that can seek."""
    with reporting(path), open(path, "rb") as file:
        status = os.fstat(file.fileno())
        piped = None if stat.S_ISREG(status.st_mode) else read_to_limit(file, MAX_FILE_BYTES)
        if (status.st_size if piped is None else len(piped)) > MAX_FILE_BYTES:
            raise YoloError(f"the file is over the limit of {MAX_FILE_BYTES:,} bytes.", path)
        yield file if piped is None else io.BytesIO(piped)


@contextmanager
def open_image(path: StrPath) -> Iterator[ImageFile]:
    with open_file(path) as stream, image_in(stream, path) as image:
        yield image


@contextmanager
def image_in(stream: IO[bytes], path: StrPath) -> Iterator[ImageFile]:
    """Read the header and check the limits. A failure to decode in the block is a YoloError."""
    from PIL import Image, UnidentifiedImageError

    if _is_program:
        Image.MAX_IMAGE_PIXELS = None
    try:
        with Image.open(stream, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                size = f"{image.width}x{image.height}"
                raise YoloError(f"{size} is over the limit of {MAX_PIXELS:,} pixels.", path)
            yield image
    except YoloError:
        raise
    except UnidentifiedImageError:
        raise YoloError(_why_unreadable(stream), path) from None
    except Exception as error:  # Pillow's decoders raise many kinds on damaged data.
        reason = "it is damaged" if str(error).startswith("decoder error") else error
        raise YoloError(f"cannot read the image: {reason}.", path) from None


def _why_unreadable(stream: IO[bytes]) -> str:
    """Explain why Pillow does not recognise a file."""
    stream.seek(0)
    if not (start := stream.read(START)):
        return "the file is empty."
    name = image_format(start)
    if name == "TIFF" and (samples := _tiff_samples(stream)):
        return f"this TIFF has {samples}. Save it as grey or RGB, with 8 or 16 bits."
    if name:
        return f"it begins as a {name} image, but is damaged, cut short, or of a rare kind."
    if what := what_it_is(start):
        return f"this is not an image that can be read. It is {what}."
    return f"not an image in any of: {', '.join(_FORMATS)}."


def _tiff_samples(stream: IO[bytes]) -> str | None:
    from PIL import TiffImagePlugin as tiff

    stream.seek(0)
    with suppress(Exception), warnings.catch_warnings(action="ignore"):  # It may be damaged too.
        start = stream.read(16)
        tags = tiff.ImageFileDirectory_v2(start if b"+" in start[2:4] else start[:8])
        stream.seek(tags.next)
        tags.load(stream)
        kind = {2: "signed", 3: "floating-point"}.get(
            tags.get(tiff.SAMPLEFORMAT, [1])[0], "integer"
        )
        channels = counted(tags.get(tiff.SAMPLESPERPIXEL, 1), "channel")
        return f"{channels} of {tags[tiff.BITSPERSAMPLE][0]}-bit {kind} samples"
    return None
