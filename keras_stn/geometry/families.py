"""Transform families, which define the meaning of a row of parameters.

A transform maps normalized output points to normalized input points, and all-zero parameters are
the identity. `aspect` is the width divided by the height of the region that -1..1 covers. It keeps
rotations rigid on non-square images.
"""

from typing import Any, Self

import numpy as np
from keras import ops

from keras_stn.geometry import homography
from keras_stn.geometry.homography import IMAGE_CORNERS, convert_to_float32
from keras_stn.serialization import register_serializable
from keras_stn.validation import Tensor


class TransformFamily:
    """The base class of all transform families.

    A subclass sets `num_params` and implements `map_points`. `compose`, `invert` and `from_angle`
    are optional. Register the subclass with Keras if a model that uses it will be saved.

    Attributes:
        num_params: The number of parameters of one transform.
        landmarks: Normalized output points, `(n, 2)`, that `distance` measures and that models
            report as `control_points`. Defaults to the four image corners.

    Examples:
        >>> class Bend(TransformFamily):
        ...     num_params = 1
        ...     def map_points(self, params, points, aspect=1.0):
        ...         return points + params[:, None] * points[..., 1:] ** 2 * [1.0, 0.0]
        >>> Bend().map_points(ops.array([[0.5]]), ops.array([[[0.0, 1.0]]])).numpy()
        array([[[0.5, 1. ]]], dtype=float32)
    """

    num_params: int
    landmarks: np.ndarray = IMAGE_CORNERS

    def map_points(self, params: Tensor, points: Tensor, aspect: Tensor = 1.0) -> Tensor:
        """Maps output points to input points.

        Args:
            params: `(batch, num_params)`.
            points: Normalized points, `(batch or 1, n, 2)` as `(x, y)`.
            aspect: The width divided by the height of the region that -1..1 covers.

        Returns:
            Normalized points, `(batch, n, 2)`.
        """
        raise NotImplementedError(f"{type(self).__name__} does not define map_points")

    def map_grid(
        self, params: Tensor, xs: Tensor, ys: Tensor, aspect: Tensor = 1.0
    ) -> tuple[Tensor, Tensor]:
        """Applies `map_points` to a rectangular grid.

        Args:
            params: `(batch, num_params)`.
            xs: The normalized coordinates of the grid's columns, `(columns,)`.
            ys: The normalized coordinates of its rows, `(rows,)`.
            aspect: As in `map_points`.

        Returns:
            The mapped `x` and `y`, each `(batch, rows, columns)`.
        """
        points = ops.reshape(ops.stack(ops.meshgrid(xs, ys), axis=-1), (1, -1, 2))
        mapped_points = self.map_points(params, points, aspect)
        mapped_grid = ops.reshape(mapped_points, (-1, ops.shape(ys)[0], ops.shape(xs)[0], 2))
        x, y = ops.unstack(mapped_grid, axis=3)
        return x, y

    def distance(self, params: Tensor, aspect: Tensor = 1.0) -> Tensor:
        """Computes a smooth distance from the identity.

        Args:
            params: `(batch, num_params)`.
            aspect: As in `map_points`.

        Returns:
            The mean squared displacement of the `landmarks` in normalized units, `(batch,)`.
        """
        displacements = self.map_points(params, self.landmarks[None], aspect) - self.landmarks
        return ops.mean(ops.sum(ops.square(displacements), axis=2), axis=1)

    def compose(self, outer: Tensor, inner: Tensor, aspect: Tensor = 1.0) -> Tensor:
        """Computes the transform `outer(inner(point))`.

        Warping an image by it equals warping by `outer`, and then warping the result by `inner`.

        Args:
            outer: `(batch, num_params)`.
            inner: `(batch, num_params)`.
            aspect: As in `map_points`.

        Returns:
            `(batch, num_params)`.

        Raises:
            NotImplementedError: If the family is not closed under composition.
        """
        raise NotImplementedError(f"{type(self).__name__} transforms do not compose")

    def invert(self, params: Tensor, aspect: Tensor = 1.0) -> Tensor:
        """Computes the inverse transform.

        Args:
            params: `(batch, num_params)`.
            aspect: As in `map_points`.

        Returns:
            `(batch, num_params)`.

        Raises:
            NotImplementedError: If the family is not closed under inversion.
        """
        raise NotImplementedError(f"{type(self).__name__} transforms have no inverse")

    def from_angle(self, angle: Tensor, aspect: Tensor = 1.0) -> Tensor:
        """Computes the parameters of a rotation about the center.

        Args:
            angle: `(batch, 1)`, in radians, with the sign of `Rotation`.
            aspect: As in `map_points`.

        Returns:
            `(batch, num_params)`.

        Raises:
            NotImplementedError: If the family contains no rotations.
        """
        raise NotImplementedError(f"{type(self).__name__} transforms do not rotate")

    @property
    def rotates(self) -> bool:
        """Whether the family implements `from_angle`."""
        return type(self).from_angle is not TransformFamily.from_angle

    @property
    def composes(self) -> bool:
        """Whether the family implements `compose`."""
        return type(self).compose is not TransformFamily.compose

    def get_config(self) -> dict[str, Any]:
        """Returns the constructor's arguments. Override it if the constructor has any."""
        return {}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """Constructs a family from the result of `get_config`."""
        return cls(**config)


class MatrixFamily(TransformFamily):
    """The base class of families that are a group of homographies.

    A subclass sets `num_params` and implements `to_matrix` and `from_matrix`. It inherits
    `map_points`, `compose` and `invert`, and its models report a `homography`.
    """

    def to_matrix(self, params: Tensor, aspect: Tensor = 1.0) -> Tensor:
        """Converts parameters to homographies.

        Args:
            params: `(batch, num_params)`.
            aspect: As in `map_points`.

        Returns:
            `(batch, 3, 3)`, between normalized coordinates, up to scale.
        """
        raise NotImplementedError(f"{type(self).__name__} does not define to_matrix")

    def from_matrix(self, matrix: Tensor, aspect: Tensor = 1.0) -> Tensor:
        """Converts homographies of this family to parameters.

        Args:
            matrix: `(batch, 3, 3)`, between normalized coordinates, with a last entry of 1.
            aspect: As in `map_points`.

        Returns:
            `(batch, num_params)`.
        """
        raise NotImplementedError(f"{type(self).__name__} does not define from_matrix")

    def map_points(self, params: Tensor, points: Tensor, aspect: Tensor = 1.0) -> Tensor:
        return homography.transform_points(self.to_matrix(params, aspect), points)

    def compose(self, outer: Tensor, inner: Tensor, aspect: Tensor = 1.0) -> Tensor:
        product = homography.multiply_matrices(
            self.to_matrix(outer, aspect), self.to_matrix(inner, aspect)
        )
        return self.from_matrix(homography.normalize_homography(product), aspect)

    def invert(self, params: Tensor, aspect: Tensor = 1.0) -> Tensor:
        inverse = homography.invert_homography(self.to_matrix(params, aspect))
        return self.from_matrix(homography.normalize_homography(inverse), aspect)


class _RotatingFamily(MatrixFamily):
    """A matrix family that contains all rotations about the center."""

    def from_angle(self, angle: Tensor, aspect: Tensor = 1.0) -> Tensor:
        return self.from_matrix(Rotation().to_matrix(angle, aspect), aspect)


@register_serializable
class Translation(MatrixFamily):
    """A translation, with the parameters `(tx, ty)`.

    They are in normalized units, so 2 is the full width or height.
    """

    num_params = 2

    def to_matrix(self, params: Tensor, aspect: Tensor = 1.0) -> Tensor:
        tx, ty = _unstack_params(params)
        return _make_affine_matrix((1, 0, tx), (0, 1, ty))

    def from_matrix(self, matrix: Tensor, aspect: Tensor = 1.0) -> Tensor:
        return matrix[:, :2, 2]


@register_serializable
class Rotation(_RotatingFamily):
    """A rotation about the center, with the parameter `(angle,)` in radians.

    A warp by a positive angle undoes a counterclockwise rotation of the object by that angle.
    """

    num_params = 1

    def to_matrix(self, params: Tensor, aspect: Tensor = 1.0) -> Tensor:
        angle = _unstack_params(params)[0]
        return _make_similarity_matrix(angle, scale=1, tx=0, ty=0, aspect=aspect)

    def from_matrix(self, matrix: Tensor, aspect: Tensor = 1.0) -> Tensor:
        return ops.arctan2(matrix[:, 0, 1:2] * aspect, matrix[:, 0, :1])


@register_serializable
class TranslationScale(MatrixFamily):
    """A translation and a scale for each axis: `(tx, ty, log_scale_x, log_scale_y)`.

    A positive log scale zooms out, so that the output covers more of the input.
    """

    num_params = 4

    def to_matrix(self, params: Tensor, aspect: Tensor = 1.0) -> Tensor:
        tx, ty, log_scale_x, log_scale_y = _unstack_params(params)
        return _make_affine_matrix((ops.exp(log_scale_x), 0, tx), (0, ops.exp(log_scale_y), ty))

    def from_matrix(self, matrix: Tensor, aspect: Tensor = 1.0) -> Tensor:
        scales = ops.stack([matrix[:, 0, 0], matrix[:, 1, 1]], axis=1)
        return ops.concatenate([matrix[:, :2, 2], ops.log(scales)], axis=1)


@register_serializable
class Similarity(_RotatingFamily):
    """A translation, a rotation and a uniform scale: `(tx, ty, angle, log_scale)`.

    The units and signs are those of `Translation`, `Rotation` and `TranslationScale`.
    """

    num_params = 4

    def to_matrix(self, params: Tensor, aspect: Tensor = 1.0) -> Tensor:
        tx, ty, angle, log_scale = _unstack_params(params)
        return _make_similarity_matrix(angle, ops.exp(log_scale), tx, ty, aspect)

    def from_matrix(self, matrix: Tensor, aspect: Tensor = 1.0) -> Tensor:
        cos, sin = matrix[:, 0, :1], matrix[:, 0, 1:2] * aspect
        log_scale = ops.log(cos * cos + sin * sin) / 2
        return ops.concatenate([matrix[:, :2, 2], ops.arctan2(sin, cos), log_scale], axis=1)


@register_serializable
class Affine(_RotatingFamily):
    """An affine transform, with the parameters `(a - 1, b, tx, c, d - 1, ty)`.

    They are the upper two rows of the matrix, minus those of the identity.
    """

    num_params = 6

    def to_matrix(self, params: Tensor, aspect: Tensor = 1.0) -> Tensor:
        a, b, tx, c, d, ty = _unstack_params(params)
        return _make_affine_matrix((a + 1, b, tx), (c, d + 1, ty))

    def from_matrix(self, matrix: Tensor, aspect: Tensor = 1.0) -> Tensor:
        return ops.reshape(matrix[:, :2] - np.eye(2, 3, dtype="float32"), (-1, 6))


@register_serializable
class Perspective(_RotatingFamily):
    """A homography, with the normalized offsets of the four corners as its parameters.

    The order is clockwise from the top left: `(tl_dx, tl_dy, tr_dx, tr_dy, br_dx, br_dy, bl_dx,
    bl_dy)`.
    """

    num_params = 8

    def corners(self, params: Tensor) -> Tensor:
        """Converts parameters to corners.

        Args:
            params: `(batch, 8)`.

        Returns:
            The normalized input points to which the output's corners map, `(batch, 4, 2)`.
        """
        return ops.reshape(convert_to_float32(params), (-1, 4, 2)) + IMAGE_CORNERS

    def from_corners(self, corners: Tensor) -> Tensor:
        """Converts corners to parameters.

        Args:
            corners: Normalized input points, `(batch, 4, 2)`, clockwise from the top left.

        Returns:
            `(batch, 8)`.
        """
        return ops.reshape(corners - IMAGE_CORNERS, (-1, 8))

    def to_matrix(self, params: Tensor, aspect: Tensor = 1.0) -> Tensor:
        return homography.homography_from_corners(self.corners(params))

    def from_matrix(self, matrix: Tensor, aspect: Tensor = 1.0) -> Tensor:
        return self.from_corners(homography.transform_points(matrix, IMAGE_CORNERS[None]))

    def compose(self, outer: Tensor, inner: Tensor, aspect: Tensor = 1.0) -> Tensor:
        return self.from_corners(self.map_points(outer, self.corners(inner)))


def _unstack_params(params: Tensor) -> list[Tensor]:
    return ops.unstack(convert_to_float32(params), axis=1)


def _make_affine_matrix(x_row: tuple[Tensor, ...], y_row: tuple[Tensor, ...]) -> Tensor:
    """Returns `(batch, 3, 3)` from the upper two rows. Each entry is `(batch,)` or a number."""
    entries = (*x_row, *y_row, 0, 0, 1)
    zeros = ops.zeros_like(next(entry for entry in entries if ops.is_tensor(entry)))
    return ops.reshape(ops.stack([zeros + entry for entry in entries], 1), (-1, 3, 3))


def _make_similarity_matrix(
    angle: Tensor, scale: Tensor, tx: Tensor, ty: Tensor, aspect: Tensor
) -> Tensor:
    cos, sin = scale * ops.cos(angle), scale * ops.sin(angle)
    return _make_affine_matrix((cos, sin / aspect, tx), (-sin * aspect, cos, ty))
