"""Image files as upright 8-bit RGB arrays."""

import io
import re
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np
import simplejpeg
from numpy.typing import NDArray

from yolocli.core.errors import StrPath, YoloError
from yolocli.media.headers import DRAWN_NOTE, exif_orientation, image_in, open_file
from yolocli.storage.writer import Claim

if TYPE_CHECKING:
    from PIL import Image

Pixels = NDArray[np.uint8]

# libjpeg's warnings that mean part of the picture is missing. It would fill that part with grey.
_LOST_DATA = re.compile("premature end|bad huffman|bad arithmetic|instead of rst", re.IGNORECASE)
_DEEP = re.compile(r";16|'RGB', 65535")  # How Pillow describes colour of 16 bits.
_JPEG_START, _JPEG_EXIF, _JPEG_END = b"\xff\xd8", b"\xff\xe1", b"\xff\xd9"
_PLAIN_PIXELS = 50_000_000  # Larger ones go past the checks of size.
# A comment segment, and its place: after the start marker and the JFIF segment.
_JPEG_NOTE = b"\xff\xfe" + (2 + len(DRAWN_NOTE)).to_bytes(2) + DRAWN_NOTE.encode()
_JFIF_END = 20
_LONGEST_JPEG = 65_500


def read_image(path: StrPath, data: bytes | None = None, least: int = 0) -> Pixels:
    """Return (height, width, 3) RGB pixels, turned as the EXIF orientation says.

    `data` is the file's content, if that has been read already. With `least`, a JPEG may come
    smaller, which is quicker, but with no side under that many pixels.
    """
    with open_file(path) if data is None else io.BytesIO(data) as stream:
        pixels = _plain_jpeg(stream, least)
        return _any_image(stream, path, least) if pixels is None else pixels


def _plain_jpeg(stream: IO[bytes], least: int) -> Pixels | None:
    """Decode a sound JPEG that has no EXIF. Return None for anything else."""
    start = stream.read(2**16)
    if start.startswith(_JPEG_START) and _JPEG_EXIF not in start:
        with suppress(ValueError):  # Also if the header goes on beyond `start`.
            height, width, colours, _ = simplejpeg.decode_jpeg_header(start)
            if colours in ("YCbCr", "Gray") and width * height <= _PLAIN_PIXELS:
                return _decode_jpeg(stream, least)
    return None


def _any_image(stream: IO[bytes], path: StrPath, least: int) -> Pixels:
    with image_in(stream, path) as image:
        # Pillow turns a TIFF itself while decoding.
        orientation = 1 if image.format == "TIFF" else exif_orientation(image)
        pixels = (
            _decode_jpeg(stream, least)
            if image.format in ("JPEG", "MPO") and image.mode != "CMYK"
            else None
        )
        if pixels is None:
            is_deep_colour = image.mode in ("RGB", "RGBA") and _DEEP.search(str(image.tile))
            pixels = to_rgb(image)
            if is_deep_colour and pixels.max() <= 16 and (deep := _deep_colour(stream)) is not None:
                pixels = deep
        return upright(pixels, orientation)


def size_of(pixels: Pixels) -> tuple[int, int]:
    return pixels.shape[1], pixels.shape[0]


def to_rgb(image: Image.Image) -> Pixels:
    """Convert any mode. As in Darknet, alpha is dropped."""
    from PIL import Image

    if image.mode == "F":
        raise ValueError("it has floating-point samples; save it with 8 or 16 bits")
    if image.mode.startswith("I"):
        has_16_bits = image.mode != "I" or image.format == "PPM"
        image = Image.fromarray(_to_bytes(np.asarray(image), has_16_bits))
    elif image.mode == "P":
        image = image.convert("RGBA")
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _to_bytes(values: NDArray[Any], has_16_bits: bool) -> Pixels:
    """Reduce wide samples to the highest eight bits that are in use.

    Sensors of 8 to 12 bits fill only the low end of 16. Beyond that, Darknet's high byte is kept.
    """
    if values.min() < 0:
        raise ValueError("it has negative samples; save it with 8 or 16 unsigned bits")
    spare_bits = max(int(values.max()).bit_length() - 8, 0)
    return np.asarray(values >> (8 if has_16_bits and spare_bits > 4 else spare_bits), np.uint8)


def _deep_colour(stream: IO[bytes]) -> Pixels | None:
    """Decode 16-bit colour in full, where Pillow gives only the high bytes."""
    import cv2

    stream.seek(0)
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    values = cv2.imdecode(np.frombuffer(stream.read(), np.uint8), flags)
    return None if values is None else _to_bytes(values, has_16_bits=True)


def with_channels(pixels: Pixels, channels: int) -> Pixels:
    """Turn RGB into grey, or grey into RGB, if need be."""
    if pixels.shape[2] == channels:
        return pixels
    import cv2

    code = cv2.COLOR_RGB2GRAY if channels == 1 else cv2.COLOR_GRAY2RGB
    return np.asarray(cv2.cvtColor(pixels, code), np.uint8).reshape(*pixels.shape[:2], channels)


def write_image(claim: Claim, path: Path, image: Pixels | Image.Image) -> None:
    """Save RGB as the JPEG or PNG that the suffix asks for, noting that yolocli made it."""
    pixels = np.asarray(image)
    with claim.open(path) as stream:
        if path.suffix.lower() == ".png":
            from PIL import Image
            from PIL.PngImagePlugin import PngInfo

            notes = PngInfo()
            notes.add_text("comment", DRAWN_NOTE)
            Image.fromarray(pixels).save(stream, "PNG", compress_level=1, pnginfo=notes)
        else:
            stream.write(jpeg_of(pixels, path=path))


def jpeg_of(pixels: Pixels, quality: int = 92, path: Path | None = None) -> bytes:
    """Encode RGB, noting that yolocli made it. `path` is for an error."""
    if max(pixels.shape) > _LONGEST_JPEG:
        raise YoloError(f"a JPEG cannot have a side over {_LONGEST_JPEG:,} pixels.", path)
    # Halved colour would smear the thin lines of a small picture.
    sampling = "420" if pixels.size > 3 * 10**6 else "444"
    data: bytes = simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), quality, "RGB", sampling)
    return data[:_JFIF_END] + _JPEG_NOTE + data[_JFIF_END:]


def _decode_jpeg(stream: IO[bytes], least: int) -> Pixels | None:
    """Decode faster than Pillow, and notice damage. Return None for a harmless oddity."""
    stream.seek(0)
    data = stream.read()
    try:
        # A file that lacks only its end marker is whole. A shorter one still fails.
        pixels: Pixels = simplejpeg.decode_jpeg(
            data if data.endswith(_JPEG_END) else data + _JPEG_END,
            min_height=least,
            min_width=least,
        )
    except ValueError as error:
        if _LOST_DATA.search(str(error)):
            raise ValueError(f"it is cut short or damaged ({error})") from None
        return None
    return pixels


def upright(pixels: Pixels, orientation: int) -> Pixels:
    if orientation == 1:
        return pixels
    import cv2

    turned = cv2.transpose(pixels) if orientation in (5, 6, 7, 8) else pixels
    for orientations, axis in ((2, 6), 1), ((4, 8), 0), ((3, 7), -1):
        if orientation in orientations:
            turned = cv2.flip(turned, axis)
    return np.asarray(turned, np.uint8)
