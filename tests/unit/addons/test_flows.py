import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from scipy import ndimage

from keras_stn import addons

from support.smooth_images import make_smooth_images

IMAGES = make_smooth_images(2, 15, 20).astype("float32")
POINTS = np.float32([[[2, 2], [3, 17], [12, 4], [9, 11]], [[1, 5], [4, 14], [13, 9], [7, 7]]])


@pytest.mark.parametrize(
    "sample_at_indices",
    [
        addons.interpolate_bilinear,
        lambda images, points: addons.interpolate_bilinear(images, points[..., ::-1], "xy"),
        lambda images, points: addons.resampler(images, points[..., ::-1]),
    ],
    ids=["interpolate_bilinear_ij", "interpolate_bilinear_xy", "resampler"],
)
def test_sampling_matches_scipy_in_float64(sample_at_indices):
    random = np.random.default_rng(0)
    images, points = random.normal(size=(1, 5, 5, 1)), random.uniform(0, 4, (1, 20, 2))
    expected = ndimage.map_coordinates(images[0, ..., 0], points[0].T, order=1)
    assert_allclose(sample_at_indices(images, points)[0, :, 0], expected, rtol=1e-12)


def test_resampler_pads_with_zeros():
    points = [[[-0.5, 0.0], [1.25, 0.0], [2.0, 0.0], [0.0, -1.0]]]
    assert_allclose(addons.resampler([[[[4.0], [8.0]]]], points)[0, :, 0], [2, 6, 0, 0])


def test_interpolate_bilinear_rejects_unknown_indexing():
    with pytest.raises(ValueError, match="indexing is 'yx', expected ij or xy"):
        addons.interpolate_bilinear(IMAGES, POINTS, "yx")


def test_dense_image_warp_matches_scipy():
    image = IMAGES[0, ..., 0]
    flow = np.random.default_rng(0).uniform(-4, 4, (2, *image.shape)).astype("float32")
    indices = np.indices(image.shape) - flow
    expected = ndimage.map_coordinates(image, indices, order=1, mode="nearest")
    actual = addons.dense_image_warp(image[None, ..., None], flow.transpose(1, 2, 0)[None])
    assert_allclose(actual[0, ..., 0], expected, atol=1e-3)


def test_sparse_image_warp_moves_source_points_to_destinations():
    sources, destinations = POINTS[:1], POINTS[1:]
    warped, _ = addons.sparse_image_warp(IMAGES[0], sources, destinations)
    expected = tf.gather_nd(IMAGES[0], np.int32(sources))
    assert_allclose(tf.gather_nd(warped, np.int32(destinations)), expected, atol=1e-3)


def test_sparse_image_warp_has_zero_flow_at_boundary_points():
    _, flow = addons.sparse_image_warp(IMAGES, POINTS, POINTS + 1, num_boundary_points=2)
    assert_allclose(flow[:, ::7, ::19], 0, atol=1e-5)
