import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.interpolate import RBFInterpolator

from keras_stn.geometry import ThinPlateSpline

POINTS = np.random.default_rng(0).uniform(-1, 1, (1, 6, 2)).astype("float32")


@given(seed=st.integers(0, 1000))
def test_map_points_matches_scipy(seed):
    spline = ThinPlateSpline(grid=(3, 5))
    params = np.random.default_rng(seed).uniform(-0.25, 0.25, (1, spline.num_params))
    targets = spline.landmarks + params.reshape(-1, 2)
    reference = RBFInterpolator(spline.landmarks, targets, kernel="thin_plate_spline")
    assert_allclose(spline.map_points(params, POINTS)[0], reference(POINTS[0]), atol=2e-5)
    assert_allclose(spline.map_points(params, spline.landmarks[None])[0], targets, atol=2e-5)


@pytest.mark.parametrize(
    ("control_points", "message"),
    [
        ([[0, 0], [1, 0], [0, 1], [1, 0]], "control_points 1 and 3 coincide"),
        ([[0, 0], [0.5, 0.5], [1, 1]], "control_points are collinear"),
        ([[0, 0], [1, np.nan], [1, 1]], "control_points contains NaN"),
        ([0, 1, 2], "control_points has shape"),
    ],
)
def test_spline_rejects_degenerate_control_points(control_points, message):
    with pytest.raises(ValueError, match=message):
        ThinPlateSpline(control_points=control_points)


def test_compose_is_not_implemented():
    with pytest.raises(NotImplementedError, match="ThinPlateSpline transforms do not compose"):
        ThinPlateSpline().compose(np.zeros((1, 32)), np.zeros((1, 32)))
