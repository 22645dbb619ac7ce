import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose

from keras_stn.annotations.corner_labels import read_corner_labels

from support.annotation_files import CORNERS, IMAGE_SIZE, make_coco_json
from support.image_files import STORED_FOR_ORIENTATION, encode_image

TOP_MIDPOINT = CORNERS[:2].mean(axis=0)
PAGE_CORNERS = np.array([[60, 30], [170, 45], [180, 150], [40, 130]])
DISPLAYED_SIZE, STORED_SIZE = (300, 200), (200, 300)


def read_polygon(directory, polygon, image_size=IMAGE_SIZE, info=None):
    """Returns the corners that a COCO file with this polygon for `a.jpg` yields."""
    content = make_coco_json(image_size, info, segmentation=[np.ravel(polygon).tolist()])
    (directory / "coco.json").write_text(content)
    return read_corner_labels(directory)[0].corners


def write_rotated_image(directory, orientation, page_intensity):
    pixels = np.zeros((200, 300, 3), "uint8")
    cv2.fillPoly(pixels, [PAGE_CORNERS], (page_intensity,) * 3)
    (directory / "a.jpg").write_bytes(encode_image(pixels, "JPEG", orientation))


def convert_page_corners(coordinates, orientation):
    """Returns `PAGE_CORNERS` in one of the coordinate systems that annotation tools use."""
    if coordinates == "displayed":
        return PAGE_CORNERS
    if coordinates == "percentages":
        return PAGE_CORNERS / DISPLAYED_SIZE * STORED_SIZE
    markers = np.zeros((200, 300, 1), "uint8")
    markers[PAGE_CORNERS[:, 1], PAGE_CORNERS[:, 0], 0] = 1, 2, 3, 4
    stored_markers = STORED_FOR_ORIENTATION[orientation](markers)[..., 0]
    return np.array([np.argwhere(stored_markers == marker)[0, ::-1] for marker in (1, 2, 3, 4)])


@pytest.mark.parametrize(
    ("polygon", "expected"),
    [
        ([*CORNERS, CORNERS[3]], CORNERS),
        ([CORNERS[0], CORNERS[0] + 0.1, *CORNERS[1:], CORNERS[0]], CORNERS),
        ([CORNERS[0], np.add(TOP_MIDPOINT, (0, -1)), *CORNERS[1:]], CORNERS),
        ([CORNERS[0], np.add(TOP_MIDPOINT, (0, 1)), *CORNERS[1:]], CORNERS),
        (
            [(100, 10), (900, 10), (900, 90), (500, 90), (100, 50)],
            [(100, 10), (900, 10), (900, 130), (100, 50)],
        ),
        (
            [(100, 10), (900, 10), (900, 70), (890, 80), (100, 80)],
            [(100, 10), (900, 10), (900, 80), (100, 80)],
        ),
    ],
    ids=["repeated", "double_click", "convex_edge", "concave_edge", "clipped", "folded"],
)
def test_polygon_is_reduced_to_quadrilateral(data_directory, polygon, expected):
    assert_allclose(read_polygon(data_directory, polygon), expected, atol=0.2)


def test_hexagon_is_rejected(data_directory):
    hexagon = [(100, 40), (300, 5), (500, 5), (700, 40), (500, 80), (300, 80)]
    with pytest.raises(ValueError, match="6 points do not outline a quadrilateral"):
        read_polygon(data_directory, hexagon)


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("coordinates", ["stored", "percentages", "displayed"])
def test_polygon_with_unrotated_size_follows_image_edges(tmp_path, orientation, coordinates):
    write_rotated_image(tmp_path, orientation, page_intensity=230)
    polygon = convert_page_corners(coordinates, orientation)
    assert_allclose(read_polygon(tmp_path, polygon, STORED_SIZE), PAGE_CORNERS, atol=1.01)


@pytest.mark.parametrize(
    ("info", "coordinates"), [(None, "stored"), ("Label Studio", "percentages")]
)
def test_polygon_in_blank_image_uses_tool_convention(tmp_path, info, coordinates):
    write_rotated_image(tmp_path, orientation=6, page_intensity=0)
    polygon = convert_page_corners(coordinates, orientation=6)
    assert_allclose(read_polygon(tmp_path, polygon, STORED_SIZE, info), PAGE_CORNERS, atol=1.01)
