"""Projection of a grid through homographies, with an analytic gradient."""

import tensorflow as tf

from keras_stn.backend.portable.projection import (
    clamp_denominator,
    multiply_matrices,
    project_coordinates,
)
from keras_stn.validation import Tensor

_OUTER_PRODUCT_INDICES = [[2, 4, 5], [4, 6, 7], [5, 7, 8]]
"""The entries of p pᵀ, for p = (x, y, 1), in the flattened product (x², x, 1) ⊗ (y², y, 1)."""


def project_grid(matrix: Tensor, grid_x: Tensor, grid_y: Tensor) -> tuple[Tensor, Tensor]:
    """Computes the gradient of `matrix` with two matrix products for each output.

    Every derivative is a row of `matrix` times p pᵀ / w², where p = (x, y, 1) is a grid point and w
    its homogeneous coordinate. Automatic differentiation would make nine sums over the grid.
    """
    x, y = (tf.reshape(axis, (1, 1, -1)) for axis in tf.meshgrid(grid_x, grid_y))

    @tf.custom_gradient
    def project(matrix: Tensor) -> Tensor:
        def compute_matrix_gradient(*upstream: Tensor) -> Tensor:
            x_row, y_row, w_row = tf.split(matrix, 3, axis=1)
            w = clamp_denominator(w_row[..., :1] * x + (w_row[..., 1:2] * y + w_row[..., 2:]))
            x_moments, y_moments = (
                _compute_moments(gradient / (w * w), grid_x, grid_y) for gradient in upstream
            )
            row_gradients = [
                multiply_matrices(w_row, x_moments),
                multiply_matrices(w_row, y_moments),
                -multiply_matrices(x_row, x_moments) - multiply_matrices(y_row, y_moments),
            ]
            return tf.concat(row_gradients, axis=1)

        return project_coordinates(matrix, x, y), compute_matrix_gradient

    return project(matrix)


def _compute_moments(weights: Tensor, grid_x: Tensor, grid_y: Tensor) -> Tensor:
    """Returns the weighted sum of p pᵀ over the grid points p = (x, y, 1), `(batch, 3, 3)`."""
    x_powers = tf.stack([grid_x * grid_x, grid_x, grid_x**0], axis=1)
    y_powers = tf.stack([grid_y * grid_y, grid_y, grid_y**0])
    row_sums = tf.reshape(weights, (-1, grid_x.shape[0])) @ x_powers
    row_sums = tf.reshape(row_sums, (-1, grid_y.shape[0], 3))
    sums = tf.einsum("byi,jy->bij", row_sums, y_powers)
    return tf.gather(tf.reshape(sums, (-1, 9)), _OUTER_PRODUCT_INDICES, axis=1)
