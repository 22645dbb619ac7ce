import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_stn.inference.quadrilateral import estimate_aspect_ratio, is_convex

from support.document_images import project_page_corners

TILTS = st.floats(-40, 40)


@given(st.floats(0.15, 6), st.tuples(TILTS, TILTS, st.floats(-180, 180)), st.integers(22, 70))
def test_estimate_aspect_ratio_is_exact_with_known_focal_length(expected, angles, focal_length):
    corners = project_page_corners(expected, angles, focal=focal_length)
    actual = estimate_aspect_ratio(corners, (800, 600), focal_length)
    assert actual == pytest.approx(expected, rel=1e-3)


def test_estimate_aspect_ratio_keeps_portrait_despite_inaccurate_corner():
    corners = np.array([[330, 93], [565, 123], [601, 387], [369, 408]], float)
    assert estimate_aspect_ratio(corners, (960, 540)) < 1


@pytest.mark.parametrize(
    ("corners", "expected"),
    [
        ([[0, 0], [4, 0], [4, 4], [0, 4]], True),
        ([[0, 0], [0, 4], [4, 4], [4, 0]], True),
        ([[0, 0], [4, 0], [1, 1], [0, 4]], False),
        ([[0, 0], [4, 0], [2, 2], [0, 4]], False),
    ],
    ids=["clockwise", "counterclockwise", "concave", "collinear"],
)
def test_is_convex_accepts_either_winding(corners, expected):
    assert is_convex(np.array(corners)) is expected
