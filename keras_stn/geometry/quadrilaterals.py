"""Quadrilaterals ("quads"), `(batch, 4, 2)`, whose corners are ordered up to a cyclic shift."""

import numpy as np
from keras import ops

from keras_stn import backend
from keras_stn.geometry import homography
from keras_stn.geometry.homography import IMAGE_CORNERS
from keras_stn.validation import Tensor

_CYCLIC_SHIFT_INDICES = (np.arange(4)[:, None] + np.arange(4)) % 4
_MIN_DETERMINANT = 1e-5


def compute_quad_homography(quads: Tensor) -> Tensor:
    """Returns the homographies from `IMAGE_CORNERS` to `quads`, with a last entry of 1."""
    return homography.normalize_homography(homography.homography_from_corners(quads))


def to_quad_coordinates(quads: Tensor, points: Tensor) -> Tensor:
    """Converts `points`, `(batch, n, 2)`, to coordinates in which their quad is `IMAGE_CORNERS`."""
    inverse = homography.invert_homography(compute_quad_homography(quads))
    return homography.transform_points(inverse, points)


def compute_half_axes(quads: Tensor) -> tuple[Tensor, Tensor]:
    """Returns half of the mean horizontal edge and of the mean vertical edge, each `(batch, 2)`."""
    x_axis = ops.mean(quads * IMAGE_CORNERS[:, :1], axis=1)
    y_axis = ops.mean(quads * IMAGE_CORNERS[:, 1:], axis=1)
    return x_axis, y_axis


def compute_signed_area(quads: Tensor) -> Tensor:
    """Returns the areas, `(batch,)`: positive for clockwise corners, with `y` pointing down."""
    return 4 * _compute_cross_product(*compute_half_axes(quads))


def stack_cyclic_shifts(quads: Tensor) -> Tensor:
    """Returns each quad starting from each of its corners, `(batch, 4, 4, 2)`."""
    return ops.take(quads, _CYCLIC_SHIFT_INDICES, axis=1)


def order_clockwise(quads: Tensor) -> Tensor:
    """Reverses the counterclockwise quads. The first corner of each stays first."""
    reversed_quads = ops.take(quads, [0, 3, 2, 1], axis=1)
    return backend.where(compute_signed_area(quads)[:, None, None] < 0, reversed_quads, quads)


def order_from_top_left(quads: Tensor) -> Tensor:
    """Returns the cyclic shift of each quad that starts at the corner nearest to the origin."""
    shifted_quads = stack_cyclic_shifts(quads)
    squared_distances = ops.sum(quads * quads, axis=2)
    return backend.batch_gather(shifted_quads, backend.argmin(squared_distances))


def match_corner_order(quads: Tensor, reference_quads: Tensor) -> Tensor:
    """Returns the cyclic shift of each quad with the least squared distance to its reference."""
    shifted_quads = stack_cyclic_shifts(quads)
    squared_distances = ops.sum(ops.square(shifted_quads - reference_quads[:, None]), axis=(2, 3))
    return backend.batch_gather(shifted_quads, backend.argmin(squared_distances))


def compute_relative_errors(points: Tensor, quads: Tensor) -> Tensor:
    """Computes `points - quads` in the basis of each quad's half axes.

    Args:
        points: Predicted corners, `(batch, ..., 4, 2)`.
        quads: Clockwise target corners, `(batch, 4, 2)`.

    Returns:
        The shape of `points`. An error of 2 is the full width or height of the quad.
    """
    x_axis, y_axis = compute_half_axes(quads)
    broadcast_index = (slice(None), *[None] * (len(points.shape) - 2))
    x_axis, y_axis = x_axis[broadcast_index], y_axis[broadcast_index]
    errors = points - quads[broadcast_index[:-1]]
    # Cramer's rule
    determinant = ops.maximum(_compute_cross_product(x_axis, y_axis), _MIN_DETERMINANT)[..., None]
    numerators = [_compute_cross_product(errors, y_axis), _compute_cross_product(x_axis, errors)]
    return ops.stack(numerators, axis=-1) / determinant


def _compute_cross_product(first: Tensor, second: Tensor) -> Tensor:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]
