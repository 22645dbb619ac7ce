"""Projection of points through homographies, `(batch, 3, 3)`.

The primitives are here, and not in `keras_stn.geometry.homography`, because the TensorFlow twin of
`project_grid` needs them too. They use sums of broadcast products, not `matmul`: a GPU runs
`matmul` in TF32, and a TFLite quantizer treats its constant operand as weights. Either one
displaces points by several pixels.
"""

from collections.abc import Callable

from keras import ops

from keras_stn.validation import Tensor

_MIN_DENOMINATOR = 1e-8


def multiply_matrices(left: Tensor, right: Tensor) -> Tensor:
    """Returns `left @ right` in full float32 precision. As a transform, `right` applies first."""
    return ops.sum(ops.expand_dims(left, 3) * ops.expand_dims(right, 1), axis=2)


def clamp_denominator(homogeneous_w: Tensor) -> Tensor:
    """Replaces a homogeneous coordinate near 0, so that a division by it stays finite."""
    return ops.where(ops.abs(homogeneous_w) < _MIN_DENOMINATOR, _MIN_DENOMINATOR, homogeneous_w)


def project_coordinates(
    matrix: Tensor, x: Tensor, y: Tensor, clamp: Callable[[Tensor], Tensor] = clamp_denominator
) -> tuple[Tensor, Tensor]:
    """Maps coordinates through a homography.

    Args:
        matrix: `(batch, 3, 3)`.
        x: Coordinates that broadcast to `(batch, rows, columns)`.
        y: The same for the other axis.
        clamp: Keeps the homogeneous coordinate away from 0.

    Returns:
        The mapped `x` and `y`, each `(batch, rows, columns)`.
    """
    entries = ops.split(ops.reshape(matrix, (-1, 9, 1)), 9, axis=1)
    homogeneous_x, homogeneous_y, homogeneous_w = (
        entries[start] * x + (entries[start + 1] * y + entries[start + 2]) for start in (0, 3, 6)
    )
    scale = 1 / clamp(homogeneous_w)
    return homogeneous_x * scale, homogeneous_y * scale


def project_grid(matrix: Tensor, grid_x: Tensor, grid_y: Tensor) -> tuple[Tensor, Tensor]:
    """Maps a rectangular grid through a homography.

    Args:
        matrix: `(batch, 3, 3)`.
        grid_x: The coordinates of the grid's columns, `(columns,)`.
        grid_y: The coordinates of its rows, `(rows,)`.

    Returns:
        The mapped `x` and `y`, each `(batch, 1, rows * columns)` in row-major order.
    """
    x, y = (ops.reshape(axis, (1, 1, -1)) for axis in ops.meshgrid(grid_x, grid_y))
    return project_coordinates(matrix, x, y)
