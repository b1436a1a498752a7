"""Decoding, orientation and Darknet's resize."""

import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps
from seeded import seeded_pixels

from yolocli import YoloError
from yolocli.media import resize
from yolocli.media.images import read_image
from yolocli.media.resize import Placement

PIXELS = seeded_pixels(96, 64)
GREY = PIXELS[:, :, 0]


def encoded(image, kind, **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


JPEG, PNG = (encoded(Image.fromarray(PIXELS), kind) for kind in ("JPEG", "PNG"))


def png_header(width, height):
    chunk = b"IHDR" + struct.pack(">2I5B", width, height, 8, 2, 0, 0, 0)
    return PNG[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + PNG[33:]


def read(tmp_path, data):
    (tmp_path / "misnamed.jpg").write_bytes(data)
    return read_image(tmp_path / "misnamed.jpg")


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_once(kind, orientation, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encoded(Image.fromarray(PIXELS), kind, exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    assert expected.shape[:2] == ((96, 64) if orientation > 4 else (64, 96))
    np.testing.assert_allclose(read(tmp_path, data), expected, atol=3)


def test_real_photographs_in_all_orientations(shared):
    for number in range(1, 9):
        path = shared / "exif" / f"Landscape_{number}.jpg"
        expected = np.asarray(ImageOps.exif_transpose(Image.open(path)))
        assert expected.shape == (1200, 1800, 3)
        assert np.abs(read_image(path).astype(np.int16) - expected).max() <= 3


@pytest.mark.parametrize(
    ("image", "kind", "expected"),
    [
        pytest.param(Image.fromarray(GREY), "PNG", np.dstack([GREY] * 3), id="grey"),
        pytest.param(
            Image.fromarray(GREY.astype(np.uint16) * 257), "PNG", np.dstack([GREY] * 3), id="16-bit"
        ),
        pytest.param(Image.fromarray(np.dstack([PIXELS, GREY])), "PNG", PIXELS, id="alpha"),
        pytest.param(
            Image.fromarray(GREY).convert("P"), "GIF", np.dstack([GREY] * 3), id="palette"
        ),
        *(
            pytest.param(Image.fromarray(values), "TIFF", np.dstack([GREY] * 3), id=name)
            for name, values in {
                "bytes-in-16-bits": GREY.astype(np.uint16),
                "12-bits-in-16": GREY.astype(np.uint16) << 4,
                "bytes-in-32-bits": GREY.astype(np.int32),
                "12-bits-in-32": GREY.astype(np.int32) << 4,
                "31-bits": GREY.astype(np.int32) << 23,
            }.items()
        ),
        pytest.param(Image.fromarray(PIXELS), "BMP", PIXELS, id="bmp"),
    ],
)
def test_modes_become_rgb(image, kind, expected, tmp_path):
    np.testing.assert_array_equal(read(tmp_path, encoded(image, kind)), expected)


@pytest.mark.parametrize(("mode", "colour"), [("CMYK", (200, 90, 30)), ("L", (77, 77, 77))])
def test_jpeg_colour_spaces(mode, colour, tmp_path):
    data = encoded(Image.new("RGB", (16, 16), colour).convert(mode), "JPEG", progressive=True)
    assert read(tmp_path, data)[8, 8].tolist() == pytest.approx(colour, abs=3)


@pytest.mark.parametrize(
    "data",
    [
        JPEG[:-2],
        JPEG + b"trailer",
        JPEG[:20] + b"xx" + JPEG[20:],
        JPEG[:-2] + bytes(40) + JPEG[-2:],
    ],
    ids=["no-end-marker", "trailer", "bytes-between-markers", "padding"],
)
def test_odd_but_whole_jpegs_are_read(data, tmp_path):
    np.testing.assert_allclose(read(tmp_path, data), read(tmp_path, JPEG), atol=3)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        pytest.param(b"", "empty", id="empty"),
        pytest.param(b"<html>", "not an image.*HTML page", id="html"),
        pytest.param(b"\0\0\0\x18ftypheic" + bytes(40), "HEIC", id="heic"),
        pytest.param(b"\0\0\0\x18ftypisom" + bytes(40), "yolocli video", id="video"),
        pytest.param(JPEG[:12], "JPEG|damaged|[Tt]runcated", id="jpeg-header"),
        pytest.param(
            cv2.imencode(".tif", np.float32(PIXELS), [cv2.IMWRITE_TIFF_COMPRESSION, 1])[
                1
            ].tobytes(),
            "3 channels of 32-bit floating-point samples",
            id="float-colour",
        ),
        pytest.param(JPEG[:-900], "cut short", id="short-jpeg"),
        pytest.param(JPEG[:1000] + JPEG[2000:], "damaged", id="jpeg-with-a-hole"),
        pytest.param(PNG[:-900], "truncated", id="short-png"),
        pytest.param(png_header(60_000, 60_000), "limit", id="enormous"),
        pytest.param(encoded(Image.new("F", (4, 4)), "TIFF"), "floating-point", id="float"),
    ],
)
def test_bad_images_are_named(data, message, tmp_path):
    with pytest.raises(YoloError, match=f"misnamed.jpg: .*{message}"):
        read(tmp_path, data)


@pytest.mark.parametrize("warp_up_to", [0, 10**6])
@pytest.mark.parametrize(
    ("source", "target"),
    [
        ((64, 48), (32, 32)),
        ((5, 3), (16, 9)),
        ((1, 1), (4, 4)),
        ((9, 7), (1, 1)),
        ((8, 480), (8, 240)),
    ],
)
def test_stretch_is_bilinear_with_aligned_corners(source, target, warp_up_to, monkeypatch):
    """In the last case Darknet's last row comes out black, in floats and in bytes alike."""
    monkeypatch.setattr(resize, "_WARP_UP_TO", warp_up_to)
    expected = pixels = seeded_pixels(*source)
    for axis, old, new in zip((1, 0), source, target, strict=True):
        positions = np.linspace(0, old - 1, new)
        expected = np.apply_along_axis(
            lambda line, at: np.interp(at, range(len(line)), line), axis, expected, positions
        )
    expected[-1] *= source[1] != 480
    np.testing.assert_allclose(
        255 * Placement(target, target).fill(pixels), expected.transpose(2, 0, 1), atol=0.02
    )
    np.testing.assert_allclose(Placement(target, target).fill_bytes(pixels), expected, atol=0.51)


def test_letterbox_pads_with_a_half_and_rounds_the_margin_down():
    planes = Placement.of((8, 3), (8, 8), letterbox=True).fill(np.full((3, 8, 1), 255, np.uint8))
    assert planes[0, :, 0].tolist() == pytest.approx([0.5, 0.5, 1, 1, 1, 0.5, 0.5, 0.5])


@pytest.mark.parametrize("suffix", [".png", ".tif", ".ppm"])
@pytest.mark.parametrize("factor", [1, 4, 16, 257])
def test_16_bit_colour_whichever_byte_holds_it(suffix, factor, tmp_path):
    data = cv2.imencode(suffix, PIXELS[:, :, ::-1].astype(np.uint16) * factor)[1].tobytes()
    np.testing.assert_array_equal(read(tmp_path, data), PIXELS)
