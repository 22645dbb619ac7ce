import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

from keras_stn.geometry import nearest_sampling
from keras_stn.inference.preprocessing import MAX_DETECTION_SIDE

from support import numpy_reference
from support.graphs import trace_graph

IMAGES = np.random.default_rng(0).integers(0, 256, (1, 4, 6, 2), "uint8")
IDENTITY = np.eye(3, dtype="float32")
HALF_WIDTH_SHIFT = np.float32([[1, 0, 1], [0, 1, 0], [0, 0, 1]])


def test_sample_nearest_repeats_edge_pixels():
    matrices = tf.constant([[IDENTITY, HALF_WIDTH_SHIFT]])
    views = nearest_sampling.sample_nearest(IMAGES, matrices, (4, 6))
    assert_array_equal(views, [IMAGES[0], IMAGES[0][:, [3, 4, 5, 5, 5, 5]]])


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_sample_nearest_reads_inside_image_for_extreme_matrix(value):
    views = nearest_sampling.sample_nearest(IMAGES, tf.fill((1, 1, 3, 3), value), (2, 2))
    assert np.isin(views, IMAGES).all()


@pytest.mark.parametrize("is_static", [True, False])
def test_large_image_is_sampled_as_block_means(is_static):
    images = tf.random.uniform((1, 6, 3 * MAX_DETECTION_SIDE, 1))
    size = (2, MAX_DETECTION_SIDE)

    def compute_views(images):
        identity_view = nearest_sampling.sample_nearest(images, IDENTITY[None, None], size)
        return identity_view, nearest_sampling.resize_nearest(images, size)

    spec = tf.TensorSpec(images.shape if is_static else (None, None, None, 1))
    for view in trace_graph(compute_views, spec)(images):
        assert_allclose(view, tf.nn.avg_pool2d(images, 3, 3, "VALID"), atol=1e-6)


def test_warp_bilinear_matches_reference():
    params = np.random.default_rng(0).normal(0, 0.2, (4, 2))
    matrix = numpy_reference.fit_homography(numpy_reference.SQUARE, numpy_reference.SQUARE + params)
    actual = nearest_sampling.warp_bilinear(IMAGES, tf.constant([matrix], "float32"), (5, 7))
    expected = numpy_reference.warp_perspective(IMAGES[0], params, (5, 7), "nearest")
    assert_allclose(actual[0], expected, atol=1e-3)


def test_valid_mask_is_zero_outside_image():
    mask = nearest_sampling.compute_valid_mask(HALF_WIDTH_SHIFT[None, None], (2, 4))
    assert_array_equal(mask[0, ..., 0], [[1, 1, 0, 0]] * 2)
