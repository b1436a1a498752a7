"""Image files as upright 8-bit RGB arrays."""

import io
import os
import re
import stat
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from yolocli.errors import StrPath, YoloError
from yolocli.files import atomic_write, reporting

Pixels = NDArray[np.uint8]

MAX_PIXELS = 250_000_000
MAX_FILE_BYTES = 2**31

# Naming the formats keeps Pillow from trying its others, some of which start outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF", "JPEG2000", "TGA")
# libjpeg's warnings that mean part of the picture is missing. It would fill that part with grey.
_LOST_DATA = re.compile("premature end|bad huffman|bad arithmetic|instead of rst", re.IGNORECASE)
_JPEG_END = b"\xff\xd9"
_ORIENTATION_TAG = 0x0112


def read_image(path: StrPath) -> Pixels:
    """Return (height, width, 3) RGB pixels, turned as the EXIF orientation says."""
    with _opened(path) as (image, stream):
        pixels = (
            _decode_jpeg(stream)
            if image.format in ("JPEG", "MPO") and image.mode != "CMYK"
            else None
        )
        if pixels is None:
            pixels = to_rgb(image)
        # Pillow turns a TIFF itself while decoding, and then drops the tag.
        return _upright(pixels, _orientation(image))


def to_rgb(image: Image.Image) -> Pixels:
    """Convert any mode. As in Darknet, alpha is dropped and 16 bits keep their high byte."""
    if image.mode.startswith("I") or image.mode == "F":
        values = np.asarray(image)
        if image.mode == "F" or values.min() < 0 or values.max() > 65535:
            raise ValueError("it has floating-point or 32-bit samples; save it with 8 or 16 bits")
        image = Image.fromarray((values >> 8).astype(np.uint8))
    elif image.mode == "P":
        image = image.convert("RGBA")
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def write_image(path: Path, image: Image.Image) -> None:
    """Save as the JPEG or PNG that the suffix asks for."""
    with atomic_write(path) as stream:
        if path.suffix.lower() == ".png":
            image.save(stream, "PNG", compress_level=1)
        else:
            image.save(stream, "JPEG", quality=92, subsampling=0)


def lift_pillow_limit() -> None:
    """Leave MAX_PIXELS as the only limit. Pillow's own is global, so this is for programs only."""
    Image.MAX_IMAGE_PIXELS = None
    warnings.filterwarnings("ignore", module=r"PIL\.")


@contextmanager
def _opened(path: StrPath) -> Iterator[tuple[Image.Image, IO[bytes]]]:
    """Read the header and check the limits. A failure to decode in the block is a YoloError."""
    with reporting(path), open(path, "rb") as file:
        status = os.fstat(file.fileno())
        if status.st_size > MAX_FILE_BYTES:
            raise YoloError(f"the file is over the limit of {MAX_FILE_BYTES:,} bytes.", path)
        stream = file if stat.S_ISREG(status.st_mode) else io.BytesIO(file.read(MAX_FILE_BYTES))
        try:
            with Image.open(stream, formats=_FORMATS) as image:
                if image.width * image.height > MAX_PIXELS:
                    size = f"{image.width}x{image.height}"
                    raise YoloError(f"{size} is over the limit of {MAX_PIXELS:,} pixels.", path)
                yield image, stream
        except YoloError:
            raise
        except UnidentifiedImageError:
            if not status.st_size:
                raise YoloError("the file is empty.", path) from None
            raise YoloError(f"not an image in any of: {', '.join(_FORMATS)}.", path) from None
        except Exception as error:  # Pillow's decoders raise many kinds on damaged data.
            raise YoloError(f"cannot read the image: {error}.", path) from None


def _decode_jpeg(stream: IO[bytes]) -> Pixels | None:
    """Decode faster than Pillow, and notice damage. Return None for a harmless oddity."""
    stream.seek(0)
    data = stream.read()
    try:
        # A file that lacks only its end marker is whole. A shorter one still fails.
        pixels: Pixels = simplejpeg.decode_jpeg(
            data if data.endswith(_JPEG_END) else data + _JPEG_END
        )
    except ValueError as error:
        if _LOST_DATA.search(str(error)):
            raise ValueError(f"it is cut short or damaged ({error})") from None
        return None
    return pixels


def _orientation(image: Image.Image) -> object:
    try:
        return image.getexif().get(_ORIENTATION_TAG)
    except (SyntaxError, ValueError):  # Viewers show an image with broken EXIF as it is stored.
        return None


def _upright(pixels: Pixels, orientation: object) -> Pixels:
    if orientation not in range(2, 9):
        return pixels
    import cv2

    turned = cv2.transpose(pixels) if orientation in (5, 6, 7, 8) else pixels
    for orientations, axis in ((2, 6), 1), ((4, 8), 0), ((3, 7), -1):
        if orientation in orientations:
            turned = cv2.flip(turned, axis)
    return np.asarray(turned, np.uint8)
