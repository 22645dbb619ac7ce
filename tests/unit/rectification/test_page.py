import numpy as np
import pytest
from numpy.testing import assert_array_equal

from keras_stn import rectify

from support.document_images import (
    DOCUMENT_CORNERS,
    DOCUMENT_IMAGE,
    find_marker_corner,
    project_page_corners,
)

NOISE = np.random.default_rng(0).integers(0, 256, (80, 100, 3), "uint8")
BOX = np.array([[10, 20], [70, 20], [70, 60], [10, 60]], float)
CROP = NOISE[20:60, 10:70]


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [0, 3, 2, 1]])
def test_rectify_crops_axis_aligned_box_in_either_winding(order):
    assert_array_equal(rectify(NOISE, BOX[order]), CROP)


def test_rectify_maps_first_corner_to_top_left():
    assert_array_equal(rectify(NOISE, np.roll(BOX, -1, 0)), np.rot90(CROP))


def test_rectify_includes_margin():
    assert_array_equal(rectify(NOISE, BOX, margin=0.1), NOISE[16:64, 4:76])


def test_rectify_fills_outside_of_image_with_white():
    assert_array_equal(rectify(NOISE, BOX - (20, 0))[:, :10], 255)


def test_rectify_antialiases_small_page():
    stripes = np.tile(np.array([0, 255], "uint8"), (900, 600))
    page = rectify(stripes, [[100, 90], [1100, 120], [1050, 800], [120, 830]], "50x40")
    assert np.abs(page - 127.5).max() < 15


@pytest.mark.parametrize("focal_length", [14, 26, 52])
@pytest.mark.parametrize("aspect_ratio", [0.12, 1.586])
def test_rectify_recovers_aspect_ratio_with_unknown_focal_length(aspect_ratio, focal_length):
    corners = project_page_corners(
        aspect_ratio, (35, -25, 10), focal=focal_length, distance=focal_length / 20
    )
    height, width, _ = rectify(DOCUMENT_IMAGE, corners).shape
    assert width / height == pytest.approx(aspect_ratio, rel=0.02)


@pytest.mark.parametrize(
    ("size", "aspect_ratio"), [("A4", 210 / 297), ("ID1", 53.98 / 85.6), ("30X20", 1.5)]
)
def test_rectify_size_sets_aspect_ratio_without_rotating(size, aspect_ratio):
    page = rectify(DOCUMENT_IMAGE, DOCUMENT_CORNERS, size)
    assert page.shape[1] / page.shape[0] == pytest.approx(aspect_ratio, rel=0.005)
    assert find_marker_corner(page) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"size": "b9"}, "WIDTHxHEIGHT"),
        ({"size": "90000x90000"}, "expected at most"),
        ({"margin": 5}, "margin is 5"),
        ({"corners": BOX[[0, 2, 1, 3]]}, "convex"),
        ({"corners": BOX * np.nan}, "convex"),
        ({"photo": np.zeros((9, 9, 3))}, "uint8"),
        ({"photo": np.zeros((1, 32_001), "uint8")}, "the image is 32001×1 pixels"),
    ],
)
def test_rectify_rejects_invalid_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        rectify(**{"photo": DOCUMENT_IMAGE, "corners": BOX, **arguments})
