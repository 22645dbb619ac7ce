"""Homographies: `(batch, 3, 3)` matrices that act on `(x, y, 1)` columns.

Multiply them with `multiply_matrices`, never with `matmul`, which loses precision on a GPU and in
a quantized export.
"""

import numpy as np
from keras import ops

from keras_stn import backend
from keras_stn.backend.portable.projection import (
    clamp_denominator,
    multiply_matrices,
    project_coordinates,
)
from keras_stn.validation import Tensor

IMAGE_CORNERS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]], "float32")
"""The corners of an image in normalized coordinates, clockwise from the top left."""

_HOMOGENEOUS_CORNERS = np.pad(IMAGE_CORNERS, ((0, 0), (0, 1)), constant_values=1)
_NEXT_CORNER = [1, 2, 3, 0]
_OPPOSITE_CORNER = [2, 3, 0, 1]
_IDENTITY_SCALE = 16
"""The factor by which the unscaled result of `homography_from_corners` exceeds the identity."""


def convert_to_float32(values: Tensor) -> Tensor:
    """Converts `values` to a float32 tensor. One that already is passes with no overhead."""
    return values if backend.is_float32(values) else ops.cast(values, "float32")


def homography_from_corners(corners: Tensor) -> Tensor:
    """Computes the homography that maps the normalized square to four corners.

    The formula has no division, so a folded or collapsed quadrilateral gives a finite matrix.

    Args:
        corners: `(batch, 4, 2)` as `(x, y)`: the images of `(-1, -1)`, `(1, -1)`, `(1, 1)` and
            `(-1, 1)`, in that order.

    Returns:
        float32, `(batch, 3, 3)`, up to scale.
    """
    corners = convert_to_float32(corners)
    # Each corner's homogeneous weight is proportional to the area of the other three's triangle.
    edges = backend.take(corners, _OPPOSITE_CORNER, 1) - backend.take(corners, _NEXT_CORNER, 1)
    next_edges = backend.take(edges, _NEXT_CORNER, axis=1)
    cross_terms = edges * backend.take(next_edges, [1, 0], axis=2)
    weights = cross_terms[:, :, :1] - cross_terms[:, :, 1:]
    weighted_corners = ops.concatenate([corners * weights, weights], axis=2)
    return multiply_matrices(
        ops.transpose(weighted_corners, (0, 2, 1)), _HOMOGENEOUS_CORNERS[None] / _IDENTITY_SCALE
    )


def invert_homography(matrix: Tensor) -> Tensor:
    """Computes the inverse of a homography up to scale.

    Args:
        matrix: `(batch, 3, 3)`.

    Returns:
        The adjugate, float32 `(batch, 3, 3)`, which is also finite for a singular matrix.
    """
    matrix = convert_to_float32(matrix)

    def take_entries(rows: list[int], columns: list[int]) -> Tensor:
        return backend.take(backend.take(matrix, rows, axis=1), columns, axis=2)

    # cofactor[i, j] = m[i+1, j+1] m[i+2, j+2] - m[i+1, j+2] m[i+2, j+1], with indices modulo 3
    plus_one, plus_two = [1, 2, 0], [2, 0, 1]
    diagonal_products = take_entries(plus_one, plus_one) * take_entries(plus_two, plus_two)
    antidiagonal_products = take_entries(plus_one, plus_two) * take_entries(plus_two, plus_one)
    return ops.transpose(diagonal_products - antidiagonal_products, (0, 2, 1))


def normalize_homography(matrix: Tensor) -> Tensor:
    """Scales each matrix so that its last entry is 1."""
    return matrix / clamp_denominator(matrix[:, 2:, 2:])


def transform_points(homography: Tensor, points: Tensor) -> Tensor:
    """Maps points through a homography.

    A model's `homography` maps aligned pixels to input pixels. Invert it for the other direction.

    Args:
        homography: `(batch or 1, 3, 3)`.
        points: `(batch or 1, n, 2)` as `(x, y)`.

    Returns:
        float32, `(batch, n, 2)`.

    Examples:
        >>> shift = np.array([[[1, 0, 5], [0, 1, 0], [0, 0, 1]]])
        >>> transform_points(invert_homography(shift), np.array([[[7, 3]]])).numpy()
        array([[[2., 3.]]], dtype=float32)
    """
    x, y = ops.split(convert_to_float32(points), 2, axis=2)
    return ops.concatenate(project_coordinates(convert_to_float32(homography), x, y), axis=2)


def transform_boxes(homography: Tensor, boxes: Tensor) -> Tensor:
    """Maps boxes through a homography, and returns their axis-aligned bounding boxes.

    Args:
        homography: `(batch or 1, 3, 3)`.
        boxes: `(batch or 1, n, 4)` as `(x_min, y_min, x_max, y_max)`.

    Returns:
        float32, `(batch, n, 4)`, in the same format.

    Examples:
        >>> double = np.array([[[2, 0, 0], [0, 2, 0], [0, 0, 1]]])
        >>> transform_boxes(double, np.array([[[1, 1, 2, 3]]])).numpy()
        array([[[2., 2., 4., 6.]]], dtype=float32)
    """
    boxes = convert_to_float32(boxes)
    corner_x = backend.take(boxes, [0, 2, 2, 0], axis=2)
    corner_y = backend.take(boxes, [1, 1, 3, 3], axis=2)
    x, y = project_coordinates(convert_to_float32(homography), corner_x, corner_y)
    return ops.stack([ops.min(x, 2), ops.min(y, 2), ops.max(x, 2), ops.max(y, 2)], axis=2)


def make_scaling_matrix(
    scale_x: Tensor, scale_y: Tensor, shift_x: Tensor = 0.0, shift_y: Tensor = 0.0
) -> Tensor:
    """Returns the `(1, 3, 3)` matrix that scales each axis by a scalar and then shifts it."""
    entries = (scale_x, 0, shift_x, 0, scale_y, shift_y, 0, 0, 1)
    return ops.reshape(ops.stack([convert_to_float32(entry) for entry in entries]), (1, 3, 3))


def compute_pixel_homography(corners: Tensor, size: tuple[Tensor, Tensor]) -> Tensor:
    """Computes the homography that maps the pixels of an image to a quadrilateral.

    Args:
        corners: The quadrilateral, `(batch, 4, 2)`, clockwise from the image's top left.
        size: `(height, width)` of the image.

    Returns:
        `(batch, 3, 3)`, with a last entry of 1.
    """
    height, width = size
    # The areas are differences of products, so centering the corners limits cancellation.
    center = ops.mean(corners, axis=1, keepdims=True)
    centered_matrix = homography_from_corners(corners - center)
    w_row = centered_matrix[:, 2:]
    xy_rows = centered_matrix[:, :2] + ops.transpose(center, (0, 2, 1)) * w_row
    square_to_corners = ops.concatenate([xy_rows, w_row], axis=1)
    pixels_to_square = make_scaling_matrix(
        2 / convert_to_float32(width), 2 / convert_to_float32(height), -1, -1
    )
    return normalize_homography(multiply_matrices(square_to_corners, pixels_to_square))
