import numpy as np
import tensorflow as tf

from keras_stn.backend.portable import projection as portable_projection
from keras_stn.backend.tensorflow import projection as tensorflow_projection

from support.graphs import assert_structures_close, compute_values_and_gradients


def test_project_grid_matches_portable_twin():
    matrices = tf.eye(3) + tf.random.normal((2, 3, 3), stddev=0.1)
    grid_x, grid_y = tf.linspace(-1.0, 0.7, 5), tf.linspace(-0.4, 1.0, 3)

    def compute_results(projection):
        return compute_values_and_gradients(
            lambda matrices: projection.project_grid(matrices, grid_x, grid_y), matrices
        )

    actual, expected = compute_results(tensorflow_projection), compute_results(portable_projection)
    assert_structures_close(actual, expected, atol=1e-5)


def test_project_coordinates_is_finite_on_horizon():
    matrix = tf.constant([[[1.0, 0, 0], [0, 1, 0], [1, 0, -1]]])  # w = x - 1
    ones = tf.ones((1, 1, 1))
    assert np.isfinite(portable_projection.project_coordinates(matrix, ones, ones)).all()
