"""The thin-plate spline family (Bookstein, 1989)."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from keras_stn.geometry.families import Rotation, TransformFamily
from keras_stn.geometry.homography import convert_to_float32
from keras_stn.serialization import register_serializable
from keras_stn.validation import Size, Tensor, normalize_size, validate_shape

_LOG_EPSILON = 1e-12
_MIN_SQUARED_SEPARATION = 1e-8
_COLLINEARITY_TOLERANCE = 1e-6
_CACHE_SIZE = 64
"""`warp` constructs a family for each call that passes a name, so the setup is cached."""


@register_serializable
class ThinPlateSpline(TransformFamily):
    """A smooth deformation that displaces control points with the minimum bending energy.

    The parameters are the normalized `(dx, dy)` offsets of the control points, which are the
    family's `landmarks`. Splines have no `compose` and no `invert`.

    Args:
        grid: `(rows, columns)` of evenly spaced control points, listed in row-major order.
        control_points: Custom normalized points, `(n, 2)` as `(x, y)`. They replace `grid`.

    Raises:
        ValueError: If the control points are not finite, coincide, or are collinear.

    Examples:
        >>> ThinPlateSpline(grid=(2, 5)).num_params
        20
    """

    def __init__(
        self, grid: Size = (4, 4), control_points: Sequence[Sequence[float]] | None = None
    ) -> None:
        if control_points is None:
            points = _make_control_grid(*normalize_size("grid", grid))
        else:
            points = np.asarray(control_points, "float64")
        validate_shape("control_points", points.shape, ("n", 2))
        self.landmarks = points.astype("float32")
        self._coefficients = _solve_coefficients(self.landmarks.tobytes()).astype("float32")
        self.num_params = 2 * len(points)

    def map_points(self, params: Tensor, points: Tensor, aspect: Tensor = 1.0) -> Tensor:
        points = convert_to_float32(points)
        squared_distances = ops.sum(ops.square(points[:, :, None] - self.landmarks), axis=3)
        radial_basis = _compute_radial_basis(squared_distances)
        basis = ops.concatenate([radial_basis, ops.ones_like(points[..., :1]), points], axis=2)
        offsets = ops.reshape(convert_to_float32(params), (-1, len(self.landmarks), 2))
        # Only the offsets pass through the products, so the identity is exact in any precision.
        return points + ops.matmul(ops.matmul(basis, self._coefficients), offsets)

    def map_flat_grid(
        self, params: Tensor, grid_x: Tensor, grid_y: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Computes `map_grid` with the points along the last axis of one matrix product.

        It is several times as fast, but must not be exported: a quantizer would treat the basis
        as a layer's kernel.

        Args:
            params: `(batch, num_params)`.
            grid_x: The normalized coordinates of the grid's columns, `(columns,)`.
            grid_y: The normalized coordinates of its rows, `(rows,)`.

        Returns:
            The mapped `x` and `y`, each `(batch, 1, rows * columns)`.
        """
        x, y = (ops.reshape(axis, (1, -1)) for axis in ops.meshgrid(grid_x, grid_y))
        control_x, control_y = self.landmarks[:, :1], self.landmarks[:, 1:]
        squared_distances = ops.square(x - control_x) + ops.square(y - control_y)
        basis = ops.concatenate([_compute_radial_basis(squared_distances), ops.ones_like(x), x, y])
        dx, dy = (params[:, axis::2] @ self._coefficients.T @ basis for axis in (0, 1))
        return (x + dx)[:, None], (y + dy)[:, None]

    def from_angle(self, angle: Tensor, aspect: Tensor = 1.0) -> Tensor:
        rotated_points = Rotation().map_points(angle, self.landmarks[None], aspect)
        return ops.reshape(rotated_points - self.landmarks, (-1, self.num_params))

    def get_config(self) -> dict[str, Any]:
        return {"control_points": self.landmarks.tolist()}


def _compute_radial_basis(squared_distances: Tensor) -> Tensor:
    """Returns U(r) = r² log r²."""
    return squared_distances * ops.log(ops.maximum(squared_distances, _LOG_EPSILON))


@functools.lru_cache(_CACHE_SIZE)
def _make_control_grid(row_count: int, column_count: int) -> np.ndarray:
    axes = np.meshgrid(np.linspace(-1, 1, column_count), np.linspace(-1, 1, row_count))
    return np.stack(axes, axis=-1).reshape(-1, 2)


@functools.lru_cache(_CACHE_SIZE)
def _solve_coefficients(point_bytes: bytes) -> np.ndarray:
    """Returns the `(n + 3, n)` map from control point offsets to radial and affine coefficients.

    The control points are passed as float32 bytes, because a cache key must be hashable.
    """
    points = np.frombuffer(point_bytes, "float32").reshape(-1, 2).astype("float64")
    if not np.isfinite(points).all():
        raise ValueError("control_points contains NaN or infinity, expected finite numbers")
    squared_distances = np.square(points[:, None] - points).sum(axis=2)
    coincident_pairs = np.argwhere(np.triu(squared_distances < _MIN_SQUARED_SEPARATION, k=1))
    if len(coincident_pairs):
        first, second = coincident_pairs[0]
        raise ValueError(
            f"control_points {first} and {second} coincide at {points[first].tolist()}, "
            "expected distinct points"
        )
    affine_basis = np.pad(points, ((0, 0), (1, 0)), constant_values=1)
    if np.linalg.matrix_rank(affine_basis, tol=_COLLINEARITY_TOLERANCE) < 3:
        raise ValueError("control_points are collinear, expected at least three that are not")
    radial_basis = squared_distances * np.log(np.maximum(squared_distances, _LOG_EPSILON))
    system = np.block([[radial_basis, affine_basis], [affine_basis.T, np.zeros((3, 3))]])
    return np.linalg.solve(system, np.eye(len(points) + 3, len(points)))
