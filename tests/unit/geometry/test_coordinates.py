import numpy as np
from numpy.testing import assert_allclose

from keras_stn.geometry import Affine, ThinPlateSpline, coordinates

IMAGES = np.zeros((1, 10, 40, 3))
CENTRAL_CORNERS = [[[10, 2.5], [30, 2.5], [30, 7.5], [10, 7.5]]]


def map_to_central_half(points):
    return points / 2


def test_aspect_ratio_is_width_over_height():
    assert coordinates.compute_aspect_ratio(IMAGES) == 4


def test_normalized_coordinates_span_outer_edges():
    points = coordinates.to_normalized_coordinates([[0, 0], [40, 10], [30, 5]], IMAGES)
    assert_allclose(points, [[-1, -1], [1, 1], [0.5, 0]])


def test_matrix_family_outputs_homography():
    outputs = coordinates.compute_pixel_outputs(map_to_central_half, Affine(), IMAGES, (5, 10))
    assert set(outputs) == {"corners", "homography"}
    assert_allclose(outputs["corners"], CENTRAL_CORNERS)
    assert_allclose(outputs["homography"], [[[2, 0, 10], [0, 1, 2.5], [0, 0, 1]]], atol=1e-5)


def test_spline_outputs_control_points():
    spline = ThinPlateSpline(control_points=[[0, 0], [1, 0], [0, 1]])
    outputs = coordinates.compute_pixel_outputs(map_to_central_half, spline, IMAGES, (5, 10))
    assert set(outputs) == {"corners", "control_points"}
    assert_allclose(outputs["corners"], CENTRAL_CORNERS)
    assert_allclose(outputs["control_points"], [[[20, 5], [30, 5], [20, 7.5]]])
