import numpy as np
import tensorflow as tf
from numpy.testing import assert_allclose

from keras_stn.geometry import quadrilaterals

from support.numpy_reference import SQUARE

PARALLELOGRAM = np.float32([[1, 1], [5, 1], [6, 3], [2, 3]])
QUADS = tf.constant(PARALLELOGRAM[None])
CYCLIC_SHIFTS = tf.stack([np.roll(PARALLELOGRAM, shift, axis=0) for shift in range(4)])
BOTH_WINDINGS = tf.stack([PARALLELOGRAM, PARALLELOGRAM[[0, 3, 2, 1]]])


def test_signed_area_is_positive_for_clockwise_corners():
    assert_allclose(quadrilaterals.compute_signed_area(BOTH_WINDINGS), [8, -8])


def test_order_clockwise_keeps_first_corner():
    assert_allclose(quadrilaterals.order_clockwise(BOTH_WINDINGS), [PARALLELOGRAM] * 2)


def test_order_from_top_left_undoes_cyclic_shifts():
    assert_allclose(quadrilaterals.order_from_top_left(CYCLIC_SHIFTS), [PARALLELOGRAM] * 4)


def test_match_corner_order_follows_reference():
    quads = tf.repeat(QUADS, 4, axis=0)
    assert_allclose(quadrilaterals.match_corner_order(quads, CYCLIC_SHIFTS + 0.3), CYCLIC_SHIFTS)


def test_quad_coordinates_map_quad_to_square():
    assert_allclose(quadrilaterals.to_quad_coordinates(QUADS, QUADS), [SQUARE], atol=1e-6)


def test_relative_errors_use_half_axes():
    top_edge, left_edge = PARALLELOGRAM[[1, 3]] - PARALLELOGRAM[0]
    points = tf.stack([QUADS + top_edge, QUADS - left_edge / 2], axis=1)
    expected = [[[[2, 0]] * 4, [[0, -1]] * 4]]
    assert_allclose(quadrilaterals.compute_relative_errors(points, QUADS), expected, atol=1e-6)
