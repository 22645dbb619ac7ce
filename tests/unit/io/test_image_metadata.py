import struct

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import ExifTags, Image, ImageCms

from keras_stn.io.images import read_header, read_pixels

from support.image_files import encode_image
from support.smooth_images import make_smooth_images

PIXELS = make_smooth_images(1, 20, 30)[0]
BYTE, ASCII, SHORT, LONG = 1, 2, 3, 4
ROTATED = ExifTags.Base.Orientation, SHORT, 1, b"\x06"


@pytest.fixture
def write_jpeg(tmp_path):
    def write(pixels, **options):
        path = tmp_path / "a.jpg"
        path.write_bytes(encode_image(pixels, "JPEG", quality=100, subsampling=0, **options))
        return path

    return write


def encode_exif(entries):
    """Each entry is a tag, a TIFF type, a count and up to four bytes."""
    body = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    return b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(entries)) + body + bytes(4)


@pytest.mark.parametrize(
    "entries",
    [
        [ROTATED, (ExifTags.Base.XResolution, ASCII, 3, b"72")],
        [ROTATED, (ExifTags.Base.Software, LONG, 1, b"\x09")],
        [ROTATED, (ExifTags.IFD.Exif, ASCII, 3, b"ab")],
        [(ExifTags.Base.Orientation, ASCII, 2, b"6")],
        [(ExifTags.Base.Orientation, BYTE, 1, b"\x06")],
    ],
)
def test_orientation_applies_despite_mistyped_exif_entry(write_jpeg, entries):
    path = write_jpeg(np.rot90(PIXELS), exif=encode_exif(entries))
    assert read_header(path).size == (30, 20)
    assert_allclose(read_pixels(path).astype(int), PIXELS, atol=4)


@pytest.mark.parametrize("value", [b"up", b"9"])
def test_header_ignores_invalid_orientation(write_jpeg, value):
    exif = encode_exif([(ExifTags.Base.Orientation, ASCII, len(value) + 1, value)])
    assert read_header(write_jpeg(PIXELS, exif=exif)).orientation == 1


@pytest.mark.parametrize(("stored", "expected"), [(26, 26.0), (0, None)])
def test_header_has_only_plausible_focal_length(write_jpeg, stored, expected):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.FocalLengthIn35mmFilm: stored}
    assert read_header(write_jpeg(PIXELS, exif=exif)).focal_length == expected


@pytest.mark.parametrize(("color_space", "is_kept"), [("sRGB", True), ("LAB", False)])
def test_header_has_only_rgb_profile(write_jpeg, color_space, is_kept):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile(color_space)).tobytes()
    header = read_header(write_jpeg(PIXELS, icc_profile=profile))
    assert header.icc_profile == (profile if is_kept else None)
