import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import RBFInterpolator

from keras_stn import addons


@pytest.mark.parametrize(
    ("order", "kernel"), [(2, "thin_plate_spline"), (3, "cubic"), (1, "linear")]
)
def test_interpolate_spline_matches_scipy(order, kernel):
    random = np.random.default_rng(0)
    points, values, queries = (random.uniform(0, 500, (count, 2)) for count in (12, 12, 30))
    actual = addons.interpolate_spline(points[None], values[None], queries[None], order)
    expected = RBFInterpolator(points, values, kernel=kernel, degree=1)(queries)
    assert_allclose(actual[0], expected, rtol=1e-6)


def test_interpolate_spline_rejects_coincident_points():
    with pytest.raises(ValueError, match="coincide"):
        addons.interpolate_spline(np.ones((1, 4, 2)), np.ones((1, 4, 1)), np.ones((1, 3, 2)), 2)
