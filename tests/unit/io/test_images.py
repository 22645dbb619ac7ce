"""An image file is decoded as it is displayed, or the error says why it cannot be."""

import io
import struct

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image

from keras_stn.io.images import open_displayed_image, open_full_depth_image

from support.image_files import STORED_FOR_ORIENTATION, encode_image
from support.smooth_images import make_smooth_images

PIXELS = make_smooth_images(1, 20, 30)[0]
GRAY = PIXELS[..., 0]


def decode_image(content):
    return np.asarray(open_displayed_image(io.BytesIO(content), "image").convert("RGB")).astype(int)


def encode_16_bit_color_tiff(pixels, orientation):
    """Neither Pillow nor OpenCV writes 16-bit color with an orientation."""
    stored = np.ascontiguousarray(STORED_FOR_ORIENTATION[orientation](pixels), "<u2")
    tags = {
        ExifTags.Base.ImageWidth: stored.shape[1],
        ExifTags.Base.ImageLength: stored.shape[0],
        ExifTags.Base.BitsPerSample: 16,
        ExifTags.Base.PhotometricInterpretation: 2,
        ExifTags.Base.StripOffsets: 8,
        ExifTags.Base.Orientation: orientation,
        ExifTags.Base.SamplesPerPixel: 3,
        ExifTags.Base.StripByteCounts: stored.nbytes,
    }
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    header = b"II*\0" + struct.pack("<I", 8 + stored.nbytes)
    return header + stored.tobytes() + struct.pack("<H", len(tags)) + entries + bytes(4)


@pytest.mark.parametrize("orientation", STORED_FOR_ORIENTATION)
def test_decoding_applies_exif_orientation(orientation):
    content = encode_image(PIXELS, "JPEG", orientation, quality=100, subsampling=0)
    assert_allclose(decode_image(content), PIXELS, atol=4)


@pytest.mark.parametrize("orientation", [3, 6])
def test_decoding_orients_16_bit_color_tiff_once(orientation):
    expected = np.uint16(PIXELS) * 16 + 7
    file = io.BytesIO(encode_16_bit_color_tiff(expected, orientation))
    assert_array_equal(open_full_depth_image(file, "image"), expected)


@pytest.mark.parametrize(
    "values",
    [
        np.float32(GRAY / 255),
        np.float32(GRAY),
        np.float32(GRAY) * 257,
        np.int32(GRAY),
        *(np.uint16(GRAY / 255 * (2**bit_depth - 1)) for bit_depth in (8, 10, 12, 14, 16)),
    ],
    ids=lambda values: f"{values.dtype} to {values.max():.0f}",
)
def test_decoding_converts_any_value_range_to_8_bits(values):
    assert_allclose(decode_image(encode_image(values, "TIFF"))[..., 0], GRAY, atol=1)


def test_decoding_does_not_brighten_dark_widened_image():
    content = encode_image(np.uint16(GRAY // 20) * 257)
    assert_array_equal(decode_image(content)[..., 0], GRAY // 20)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_decoding_converts_12_bit_color_to_8_bits(suffix):
    _, content = cv2.imencode(suffix, np.uint16(PIXELS[..., ::-1]) * 16 + 7)
    assert_array_equal(decode_image(content.tobytes()), PIXELS)


@pytest.mark.parametrize(
    "values",
    [
        np.float32(GRAY / 60),
        np.float32(GRAY) - 128,
        np.int32(GRAY) * 10**4,
        np.float32(GRAY) * np.nan,
    ],
)
def test_decoding_rejects_ambiguous_value_range(values):
    with pytest.raises(ValueError, match=r"its values run from .* expected a range of 0\.\.1"):
        decode_image(encode_image(values, "TIFF"))


@pytest.mark.parametrize(("stroke", "background"), [(255, 0), (220, 0), (0, 255), (120, 255)])
def test_decoding_keeps_strokes_visible_on_transparent_background(stroke, background):
    pixels = np.full((9, 9, 4), stroke, "uint8")
    pixels[..., 3] = 255 * np.eye(9)
    expected = np.where(np.eye(9), stroke, background)
    assert_array_equal(decode_image(encode_image(pixels))[..., 0], expected)


@pytest.mark.parametrize(
    ("image_format", "orientation", "dpi"),
    [
        ("TIFF", 1, (100, 50)),
        ("PNG", 1, (100, 50)),
        ("JPEG", 6, (50, 100)),
        ("TIFF", 6, (50, 100)),
    ],
)
def test_decoding_stretches_non_square_pixels(image_format, orientation, dpi):
    content = encode_image(np.zeros((300, 800, 3), "uint8"), image_format, orientation, dpi=dpi)
    assert decode_image(content).shape[:2] == pytest.approx((600, 800), abs=1)


def test_decoding_rejects_image_over_pixel_limit_from_its_header():
    with pytest.raises(ValueError, match=r"huge is not a readable image.*exceeds limit"):
        open_displayed_image(io.BytesIO(b"P6 20000 20000 255 "), "huge")


def test_decoding_suppresses_pillow_warnings(monkeypatch, recwarn):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", GRAY.size - 1)
    decode_image(encode_image(PIXELS))
    assert not recwarn.list


def test_decoding_rejects_postscript():
    with pytest.raises(ValueError, match="EPS files are not supported"):
        decode_image(encode_image(PIXELS, "EPS"))
