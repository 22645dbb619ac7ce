"""Interpolation with Addons' arithmetic, which determines where NaN and infinity propagate.

`keras_stn.geometry` selects other neighbors at the edges, blends by differences and converts to
float32, so its results differ for non-finite values and 64-bit dtypes.

`images` is `(batch, height, width, channels)`. `x` and `y` are pixel coordinates of shape
`(batch or 1, points)`. Results are `(batch, points, channels)`, in the dtype of `images`.
"""

from collections.abc import Callable

import tensorflow as tf

from keras_stn.backend.tensorflow.ops import get_shape
from keras_stn.validation import Tensor


def get_compute_dtype(tensor: Tensor) -> tf.DType:
    """Returns float64 for a float64 `tensor`, and float32 for any other."""
    return tf.float64 if tensor.dtype == tf.float64 else tf.float32


def sample_nearest(images: Tensor, x: Tensor, y: Tensor, fill_value: Tensor) -> Tensor:
    """Copies the nearest pixel, or `fill_value` outside the image.

    The gradient to `x` and `y` is the forward difference at that pixel, or 0 if it is not finite.
    """
    read_pixels = _make_padded_reader(images, fill_value)
    column, row = _round_half_away_from_zero(x), _round_half_away_from_zero(y)
    pixels = values = read_pixels(column, row)
    if not images.dtype.is_floating:
        return values
    for coordinate, neighbor in (x, (column + 1, row)), (y, (column, row + 1)):
        difference = _zero_non_finite(read_pixels(*neighbor) - pixels)
        # The value of `offset` is 0 and its derivative is 1.
        offset = _zero_non_finite(coordinate - tf.stop_gradient(coordinate))
        values += difference * tf.cast(offset, images.dtype)[..., None]
    return values


def sample_bilinear(images: Tensor, x: Tensor, y: Tensor, fill_value: Tensor) -> Tensor:
    """Computes the weighted sum of four neighbors, in the dtype of `x` and `y`.

    Neighbors outside the image are `fill_value`.
    """
    read_pixels = _make_padded_reader(images, fill_value)
    left, top = tf.stop_gradient(tf.floor(x)), tf.stop_gradient(tf.floor(y))
    right, bottom = left + 1, top + 1
    weight_shape = get_shape(images)[0], get_shape(x)[1], 1
    left_weight, right_weight, top_weight, bottom_weight = (
        tf.broadcast_to(weight[..., None], weight_shape)
        for weight in (right - x, x - left, bottom - y, y - top)
    )

    def interpolate_row(row: Tensor) -> Tensor:
        first, second = (tf.cast(read_pixels(column, row), x.dtype) for column in (left, right))
        return _apply_weight(first, left_weight) + _apply_weight(second, right_weight)

    values = _apply_weight(interpolate_row(top), top_weight)
    return tf.cast(values + _apply_weight(interpolate_row(bottom), bottom_weight), images.dtype)


def sample_bilinear_clamped(images: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Interpolates in the nearest 2×2 block of pixels that is inside the image."""
    _, height, width, _ = get_shape(images)
    dtype = get_compute_dtype(images)
    left, right, x_weight = _find_neighbors(x, width, dtype)
    top, bottom, y_weight = _find_neighbors(y, height, dtype)

    def interpolate_row(row: Tensor) -> Tensor:
        first, second = (
            tf.cast(_gather_pixels(images, column, row), dtype) for column in (left, right)
        )
        return first + (second - first) * x_weight

    top_values, bottom_values = interpolate_row(top), interpolate_row(bottom)
    return tf.cast(top_values + (bottom_values - top_values) * y_weight, images.dtype)


def _find_neighbors(
    coordinate: Tensor, size: Tensor, dtype: tf.DType
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns two adjacent indices below `size`, and the weight of the second in `dtype`."""
    first = _clamp_to_index(coordinate, tf.maximum(size - 2, 0))
    weight = tf.clip_by_value(coordinate - tf.cast(first, coordinate.dtype), 0, 1)
    return first, tf.minimum(first + 1, size - 1), tf.cast(weight, dtype)[..., None]


def _make_padded_reader(images: Tensor, fill_value: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
    """Returns a function from integral floats `column` and `row` to pixels or `fill_value`."""
    _, height, width, _ = get_shape(images)
    paddings = (0, 0), (1, 1), (1, 1), (0, 0)
    padded = tf.pad(images, paddings, constant_values=tf.cast(fill_value, images.dtype))
    return lambda column, row: _gather_pixels(
        padded, _clamp_to_index(column + 1, width + 1), _clamp_to_index(row + 1, height + 1)
    )


def _gather_pixels(images: Tensor, column: Tensor, row: Tensor) -> Tensor:
    batch_size, height, width, channel_count = get_shape(images)
    indices = tf.broadcast_to(row * width + column, (batch_size, get_shape(row)[1]))
    pixels = tf.reshape(images, (batch_size, height * width, channel_count))
    return tf.gather(pixels, indices, batch_dims=1)


def _clamp_to_index(coordinate: Tensor, max_index: Tensor) -> Tensor:
    """Truncates `coordinate` to an int32 in `0..max_index`. NaN becomes 0."""
    clamped = tf.minimum(coordinate, tf.cast(max_index, coordinate.dtype))
    return tf.cast(tf.where(coordinate > 0, clamped, 0), "int32")


@tf.custom_gradient
def _apply_weight(values: Tensor, weight: Tensor) -> tuple[Tensor, Callable[..., Tensor]]:
    """Multiplies. Where the upstream gradient is 0, non-finite `values` add 0 to the gradient."""

    def compute_gradients(upstream: Tensor) -> tuple[Tensor, Tensor]:
        products = tf.math.multiply_no_nan(values, upstream)
        return upstream * weight, tf.reduce_sum(products, 2, keepdims=True)

    return values * weight, compute_gradients


def _round_half_away_from_zero(coordinate: Tensor) -> Tensor:
    """`tf.round` rounds halves to even, and `floor(coordinate + 0.5)` rounds 0.49999997 to 1."""
    coordinate = tf.stop_gradient(coordinate)
    floor = tf.floor(tf.abs(coordinate))
    return tf.sign(coordinate) * tf.where(tf.abs(coordinate) - floor < 0.5, floor, floor + 1)


def _zero_non_finite(values: Tensor) -> Tensor:
    return tf.where(tf.math.is_finite(values), values, tf.zeros((), values.dtype))
