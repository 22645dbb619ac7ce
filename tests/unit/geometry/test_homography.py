import numpy as np
from numpy.testing import assert_allclose

from keras_stn.geometry import homography, invert_homography, transform_boxes

from support import numpy_reference

QUARTER_ROTATION = np.array([[[0, -2, 50], [2, 0, 10], [0, 0, 1]]])


def test_transform_boxes_returns_bounding_boxes():
    assert_allclose(transform_boxes(QUARTER_ROTATION, [[[1, 2, 5, 4]]]), [[[42, 12, 46, 20]]])


def test_inverse_homography_maps_boxes_back():
    inverse = invert_homography(QUARTER_ROTATION)
    assert_allclose(transform_boxes(inverse, [[[42, 12, 46, 20]]]), [[[1, 2, 5, 4]]])


def test_pixel_homography_maps_image_corners_far_from_origin():
    corners = np.float32([[0, 0], [50, 5], [45, 40], [-3, 30]]) + 4000
    matrix = homography.compute_pixel_homography(corners[None], (10, 20))[0].numpy()
    image_corners = [[0, 0], [20, 0], [20, 10], [0, 10]]
    assert_allclose(numpy_reference.project_points(matrix, image_corners), corners, atol=2e-3)
