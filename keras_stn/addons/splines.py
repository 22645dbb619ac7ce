"""Polyharmonic splines in any dimension, whose control points may differ with each call."""

import tensorflow as tf

from keras_stn.addons.arguments import convert_to_float, ensure_shape
from keras_stn.backend.tensorflow.ops import get_shape
from keras_stn.validation import Tensor, validate_integer

_MIN_SQUARED_DISTANCE = 1e-10


def interpolate_spline(
    train_points: Tensor,
    train_values: Tensor,
    query_points: Tensor,
    order: int,
    regularization_weight: Tensor = 0.0,
    name: str = "interpolate_spline",
) -> Tensor:
    """Interpolates scattered values with radial basis functions and a linear term.

    Args:
        train_points: The control points, `(batch, n, d)`, all distinct.
        train_values: Their values, `(batch, n, k)`.
        query_points: The points to evaluate, `(batch, m, d)`.
        order: The radial function is `r ** order`, times `log r` if `order` is even. 2 is the
            thin-plate spline.
        regularization_weight: Above 0, the spline is smoother and only approximates `train_values`.
        name: The name scope of the ops.

    Returns:
        `(batch, m, k)`, in the dtype of `train_values`. The computation is in float64.

    Raises:
        ValueError: If `order` or a static shape is invalid, or in eager mode if the control points
            coincide or are collinear.

    Examples:
        >>> points, values = [[[0.0], [1.0], [3.0]]], [[[0.0], [4.0], [0.0]]]
        >>> interpolate_spline(points, values, [[[2.0]]], order=1).numpy().round(3)
        array([[[2.]]], dtype=float32)
    """
    validate_integer("order", order)
    with tf.name_scope(name or "interpolate_spline"):
        train_values = tf.convert_to_tensor(train_values, dtype_hint="float32")
        # With pixel coordinates the linear system is too ill-conditioned for float32.
        points, values, queries, weight = (
            convert_to_float(argument, "float64")
            for argument in (train_points, train_values, query_points, regularization_weight)
        )
        points = ensure_shape("train_points", points, ("batch", "n", "d"))
        values = ensure_shape("train_values", values, ("batch", points.shape[1] or "n", "k"))
        queries = ensure_shape("query_points", queries, ("batch", "m", points.shape[2] or "d"))
        weight = ensure_shape("regularization_weight", weight, ())
        _, point_count, dimension_count = get_shape(points)
        basis = _evaluate_basis(points, points, order)
        basis += weight * tf.eye(point_count, point_count + dimension_count + 1, dtype="float64")
        padding = 0, dimension_count + 1
        constraints = tf.linalg.matrix_transpose(basis[..., point_count:])
        system = tf.concat([basis, tf.pad(constraints, ((0, 0), (0, 0), padding))], 1)
        try:
            coefficients = tf.linalg.solve(system, tf.pad(values, ((0, 0), padding, (0, 0))))
        except tf.errors.InvalidArgumentError as error:
            raise ValueError(
                "the control points (train_points) coincide or are collinear, expected distinct "
                "points that are not collinear"
            ) from error
        return tf.cast(_evaluate_basis(queries, points, order) @ coefficients, train_values.dtype)


def _evaluate_basis(queries: Tensor, points: Tensor, order: int) -> Tensor:
    """Returns for each query the radial function about each of `points`, its coordinates and 1."""
    squared_norms = tf.reduce_sum(queries**2, 2, True) + tf.reduce_sum(points**2, 2)[:, None]
    squared_distances = tf.maximum(
        squared_norms - 2 * tf.matmul(queries, points, transpose_b=True), _MIN_SQUARED_DISTANCE
    )
    if order == 1:  # graph mode rewrites `** 0.5` to `sqrt`, which rounds differently
        radial = tf.sqrt(squared_distances)
    else:
        radial = squared_distances if order == 2 else squared_distances ** (order / 2)
    if order % 2 == 0:
        radial *= tf.math.log(squared_distances) / 2
    ones = tf.ones_like(radial[..., :1])
    return tf.concat([radial, queries * ones, ones], axis=2)
