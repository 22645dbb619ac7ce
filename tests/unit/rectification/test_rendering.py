from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import ExifTags, Image

from support.annotation_files import CORNER_HEADER
from support.document_images import (
    DOCUMENT_CORNERS,
    DOCUMENT_IMAGE,
    PAGE_ASPECT_RATIO,
    make_background,
)
from support.image_files import encode_image

LOCATION = b"SECRET LOCATION"


@pytest.mark.parametrize("file_type", ["jpg", "png", "webp", "tif"])
def test_outputs_omit_location_metadata(align_inputs, file_type):
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSMapDatum: LOCATION.decode()}
    DOCUMENT_IMAGE.save("inputs/a.jpg", exif=exif, xmp=LOCATION, comment=LOCATION)
    assert Path("inputs/a.jpg").read_bytes().count(LOCATION) == 3
    (result,) = align_inputs(overlay=True, file_type=file_type)
    for path in result.page, result.page.parent / "overlays" / result.page.name:
        assert LOCATION not in path.read_bytes()
        assert ExifTags.IFD.GPSInfo not in Image.open(path).getexif()


def test_page_keeps_resolution_of_large_image(align_inputs):
    DOCUMENT_IMAGE.resize((4001, 3001)).save("inputs/a.jpg")
    (result,) = align_inputs()
    assert_allclose(result.corners, DOCUMENT_CORNERS * 5, atol=10)
    left_edge_length = 5 * np.linalg.norm(DOCUMENT_CORNERS[0] - DOCUMENT_CORNERS[3])
    assert Image.open(result.page).height >= left_edge_length - 10


@pytest.mark.parametrize(
    ("image_format", "orientation", "dpi"),
    [
        ("TIFF", 1, (100, 50)),
        ("PNG", 1, (100, 50)),
        ("JPEG", 6, (50, 100)),
        ("TIFF", 6, (50, 100)),
    ],
)
def test_non_square_pixels_stretch_page_but_not_corners(
    align_inputs, image_format, orientation, dpi
):
    content = encode_image(DOCUMENT_IMAGE.resize((800, 300)), image_format, orientation, dpi=dpi)
    Path("inputs/a.jpg").unlink()
    Path(f"inputs/a.{image_format}").write_bytes(content)
    (result,) = align_inputs()
    width, height = Image.open(result.page).size
    assert width / height == pytest.approx(PAGE_ASPECT_RATIO, rel=0.03)
    assert_allclose(result.corners, DOCUMENT_CORNERS * (1, 0.5), atol=2)


@pytest.mark.parametrize(
    ("cells", "has_outline"), [("10,10,90,10,90,90,10,90", True), (",,,,,,,", False)]
)
def test_overlay_outlines_only_labeled_document(align_inputs, cells, has_outline):
    make_background().save("inputs/a.jpg")
    Path("labels.csv").write_text(f"{CORNER_HEADER}\na.jpg,{cells}")
    align_inputs(corners="labels.csv", overlay=True, file_type="png")
    top_edge_color = Image.open("pages/overlays/a.png").getpixel((50, 10))
    assert (top_edge_color == (0, 220, 0)) == has_outline


def test_decoding_error_names_image_once(align_inputs):
    Path("inputs/a.jpg").write_text("text")
    (result,) = align_inputs()
    assert result.error == f"{result.photo} is not a readable image: its format is unknown"


def test_rectification_error_names_image(align_inputs):
    Image.new("L", (32_001, 4)).save("inputs/a.jpg")
    Path("labels.csv").write_text(f"{CORNER_HEADER}\na.jpg,0,0,9,0,9,4,0,4")
    (result,) = align_inputs(corners="labels.csv")
    assert result.error.startswith(f"{result.photo}: the image is 32001×4 pixels")
