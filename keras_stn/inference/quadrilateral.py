"""The geometry of a document's four corners: their order, and the shape of the page.

Corners are `(4, 2)` arrays of `(x, y)` pixels. Functions that take `ops` also run in a graph.
"""

import cv2
import numpy as np

from keras_stn.inference.array_ops import NUMPY_OPS, ArrayOps, Numeric

CORNER_COLUMNS = tuple(f"{corner}_{axis}" for corner in ("tl", "tr", "br", "bl") for axis in "xy")
UNIT_SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], "float64")
FULL_FRAME_DIAGONAL = 43.27
"""The sensor diagonal, in millimeters, to which a 35 mm equivalent focal length refers."""

_TO_OPENCV_COORDINATES = np.array([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]])
"""OpenCV's origin is the center of the first pixel, and this library's is its outer corner."""
_WHITE = 255, 255, 255, 255

_DEFAULT_FOCAL_LENGTH = 29.0
"""The 35 mm equivalent focal length of a typical phone camera."""
_LOG_FOCAL_OFFSETS = np.linspace(-2, 2, 801)
"""The candidate focal lengths, as log ratios to the prior focal length."""
_EXIF_FOCAL_LOG_STD, _DEFAULT_FOCAL_LOG_STD = 0.1, 0.3
"""The width of the prior on that log ratio, with and without a focal length from EXIF."""
_COSINE_SCALE = 0.004
"""The scale of the Cauchy cost on the cosine of the angle between the page's sides."""


def is_convex(corners: Numeric, ops: ArrayOps = NUMPY_OPS) -> Numeric:
    """Returns whether `corners` form a strictly convex quadrilateral, in either winding."""
    cross_products = _compute_edge_cross_products(corners, ops)
    return ops.all(cross_products > 0) | ops.all(cross_products < 0)


def order_corners_clockwise(corners: Numeric, ops: ArrayOps = NUMPY_OPS) -> Numeric:
    """Returns convex `corners` in clockwise order, starting from the same first corner."""
    is_clockwise = ops.sum(_compute_edge_cross_products(corners, ops)) > 0
    return ops.where(is_clockwise, corners, ops.roll(corners[::-1], 1, 0))


def measure_longest_edges(corners: Numeric, ops: ArrayOps = NUMPY_OPS) -> tuple[Numeric, Numeric]:
    """Returns the longer of the top and bottom edges, and of the left and right ones, in pixels."""
    edges = _compute_edges(corners, ops)
    lengths = (edges[:, 0] ** 2 + edges[:, 1] ** 2) ** 0.5
    return ops.maximum(lengths[0], lengths[2]), ops.maximum(lengths[1], lengths[3])


def compute_page_size(
    min_width: Numeric,
    min_height: Numeric,
    aspect_ratio: Numeric,
    max_side: Numeric | None = None,
    ops: ArrayOps = NUMPY_OPS,
) -> tuple[Numeric, Numeric]:
    """Computes the smallest page of a given aspect ratio that loses no resolution.

    Args:
        min_width: The width to preserve, in pixels, as `measure_longest_edges` returns it.
        min_height: The height to preserve.
        aspect_ratio: The page's width divided by its height.
        max_side: If given, a page with a longer side is scaled down to this length.
        ops: The operations for the type of these scalars.

    Returns:
        `(width, height)`, rounded and at least 1. Tensors keep their float dtype.

    Examples:
        >>> compute_page_size(300, 100, 2.0), compute_page_size(300, 100, 2.0, max_side=100)
        ((300, 150), (100, 50))
    """
    height = ops.maximum(min_height, min_width / aspect_ratio)
    width = height * aspect_ratio
    if max_side is not None:
        scale = ops.minimum(max_side / ops.maximum(width, height), 1)
        width, height = width * scale, height * scale
    return ops.maximum(ops.round(width), 1), ops.maximum(ops.round(height), 1)


def compute_unit_square_homography(corners: np.ndarray) -> np.ndarray:
    """Returns the float64 `(3, 3)` homography that maps `UNIT_SQUARE` to convex `corners`."""
    points = np.pad(np.array(corners, "float64"), ((0, 0), (0, 1)), constant_values=1)
    top_left, top_right, bottom_right, bottom_left = points
    scales = np.linalg.solve(np.stack([top_right, bottom_left, -bottom_right], axis=1), top_left)
    x_axis = scales[0] * top_right - top_left
    y_axis = scales[1] * bottom_left - top_left
    return np.stack([x_axis, y_axis, top_left], axis=1)


def warp_image(
    image: np.ndarray, matrix: np.ndarray, size: tuple[int, int], border_mode: int
) -> np.ndarray:
    """Applies a homography to an image, with bilinear interpolation.

    Args:
        image: An array of shape `(height, width)` or `(height, width, channels)`.
        matrix: The `(3, 3)` homography from the pixel coordinates of `image` to the output's.
        size: The output's `(width, height)`.
        border_mode: A `cv2.BORDER_*` constant. `cv2.BORDER_CONSTANT` fills with 255.

    Returns:
        The warped image, with the dtype and the channels of `image`.
    """
    matrix = _TO_OPENCV_COORDINATES @ matrix @ np.linalg.inv(_TO_OPENCV_COORDINATES)
    return cv2.warpPerspective(image, matrix, size, borderMode=border_mode, borderValue=_WHITE)


def estimate_aspect_ratio(
    corners: np.ndarray, image_size: tuple[int, int], focal_length: float | None = None
) -> float:
    """Estimates the aspect ratio of the rectangle that projects to `corners`.

    Args:
        corners: `(4, 2)` pixels, clockwise from the top left.
        image_size: The image's `(width, height)`.
        focal_length: The 35 mm equivalent focal length, if the image's metadata has it.

    Returns:
        The rectangle's physical width divided by its height.

    Examples:
        >>> corners = np.array([[0, 0], [30, 0], [30, 10], [0, 10]])
        >>> round(estimate_aspect_ratio(corners, (40, 30)), 3)
        3.0
    """
    sensor_corners = to_sensor_coordinates(corners, np.array(image_size, "float64"))
    return float(compute_side_ratio(compute_unit_square_homography(sensor_corners), focal_length))


def to_sensor_coordinates(points: Numeric, image_size: Numeric) -> Numeric:
    """Converts pixels to millimeters from the optical axis, which is assumed to be centered.

    Args:
        points: `(x, y)` pixels, of shape `(..., 2)`.
        image_size: The float vector `(width, height)`.

    Returns:
        The points on a full-frame sensor, of the same shape.
    """
    diagonal = (image_size[0] ** 2 + image_size[1] ** 2) ** 0.5
    return (points - image_size / 2) * FULL_FRAME_DIAGONAL / diagonal


def compute_side_ratio(
    matrix: Numeric, focal_length: float | None, ops: ArrayOps = NUMPY_OPS
) -> Numeric:
    """Computes a rectangle's width divided by its height, from its homography.

    The focal length is the one at which the rectangle's sides are perpendicular. That condition is
    uninformative if two sides are parallel in the image, so it is combined with a prior.

    Args:
        matrix: The float64 `(3, 3)` homography from `UNIT_SQUARE` to sensor coordinates.
        focal_length: The center of the prior. `None` uses a typical phone's, with a wider prior.
        ops: The operations for the type of `matrix`.

    Returns:
        A float64 scalar.
    """
    focal_candidates = (focal_length or _DEFAULT_FOCAL_LENGTH) * np.exp(_LOG_FOCAL_OFFSETS)
    prior_std = _EXIF_FOCAL_LOG_STD if focal_length else _DEFAULT_FOCAL_LOG_STD

    def compute_dot_product(first: int, second: int) -> Numeric:
        """Of two back-projected columns of `matrix`, for each candidate focal length."""
        x, y, w = (matrix[row, first] * matrix[row, second] for row in range(3))
        return x + y + w * focal_candidates**2

    squared_width, squared_height = compute_dot_product(0, 0), compute_dot_product(1, 1)
    cosine = compute_dot_product(0, 1) / (squared_width * squared_height) ** 0.5
    # With a quadratic cost, one inaccurate corner would select an implausible focal length.
    costs = ops.log1p((cosine / _COSINE_SCALE) ** 2) + (_LOG_FOCAL_OFFSETS / prior_std) ** 2
    return (squared_width / squared_height)[ops.argmin(costs)] ** 0.5


def _compute_edges(corners: Numeric, ops: ArrayOps) -> Numeric:
    """Returns the vector from each corner to the next."""
    return ops.roll(corners, -1, 0) - corners


def _compute_edge_cross_products(corners: Numeric, ops: ArrayOps) -> Numeric:
    """Returns each edge's cross product with the next, which is positive for a clockwise turn."""
    edges = _compute_edges(corners, ops)
    next_edges = ops.roll(edges, -1, 0)
    return edges[:, 0] * next_edges[:, 1] - edges[:, 1] * next_edges[:, 0]
