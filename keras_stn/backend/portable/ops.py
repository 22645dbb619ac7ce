"""Tensor operations."""

import math

import keras
from keras import ops

from keras_stn.validation import Tensor


def is_float32(values: Tensor) -> bool:
    """Returns whether `values` is already a float32 tensor of the backend."""
    return ops.is_tensor(values) and keras.backend.standardize_dtype(values.dtype) == "float32"


def get_shape(tensor: Tensor) -> list[Tensor]:
    """Returns an `int` for each static dimension, and a scalar tensor for each dynamic one."""
    return list(ops.shape(tensor))


def take(values: Tensor, indices: Tensor, axis: int) -> Tensor:
    """Returns the slices of `values` at the non-negative `indices` along `axis`."""
    return ops.take(values, indices, axis=axis)


def batch_gather(values: Tensor, indices: Tensor, axis: int = 1) -> Tensor:
    """Gathers along `axis`, with separate indices for each position in the axes before it.

    Args:
        values: `(*batch_shape, length, *item_shape)`.
        indices: Integers from 0 to `length - 1`, `(*batch_shape, *index_shape)`.
        axis: The rank of `batch_shape`.

    Returns:
        `(*batch_shape, *index_shape, *item_shape)`.
    """
    batch_shape, item_shape = get_shape(values)[:axis], get_shape(values)[axis + 1 :]
    index_shape = get_shape(indices)[axis:]
    flat_shape = (*batch_shape, math.prod(index_shape), *[1] * len(item_shape))
    items = ops.take_along_axis(values, ops.reshape(indices, flat_shape), axis=axis)
    return ops.reshape(items, (*batch_shape, *index_shape, *item_shape))


def gather_pixels(images: Tensor, indices: Tensor) -> Tensor:
    """Returns the pixels at row-major `indices`, `(batch, ...)`, as `(batch, ..., channels)`."""
    _, height, width, channel_count = get_shape(images)
    return batch_gather(ops.reshape(images, (-1, height * width, channel_count)), indices)


def flatten_grid(grid: Tensor) -> Tensor:
    """Reshapes `(batch, rows, columns)` to `(batch, rows * columns)`."""
    _, row_count, column_count = get_shape(grid)
    return ops.reshape(grid, (-1, row_count * column_count))


def where(condition: Tensor, true_values: Tensor, false_values: Tensor) -> Tensor:
    """Selects `true_values` where `condition` holds and `false_values` elsewhere. All broadcast."""
    return ops.where(condition, true_values, false_values)


def argmax(values: Tensor, axis: int = 1) -> Tensor:
    """Returns the int32 index of the maximum along `axis`."""
    return ops.argmax(values, axis=axis)


def argmin(values: Tensor, axis: int = 1) -> Tensor:
    """Returns the int32 index of the minimum along `axis`."""
    return ops.argmin(values, axis=axis)


def fused_batch_norm(
    features: Tensor, scale: Tensor, offset: Tensor, epsilon: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Normalizes each channel with the statistics of the batch.

    Args:
        features: `(batch, height, width, channels)`.
        scale: `(channels,)`, multiplies the normalized features.
        offset: `(channels,)`, is added last.
        epsilon: Is added to the variance before the division.

    Returns:
        The normalized features in their input dtype, and the float32 mean and unbiased variance
        of each channel. The normalization itself uses the biased variance.
    """
    float_features = ops.cast(features, "float32")
    mean, variance = ops.moments(float_features, axes=[0, 1, 2])
    outputs = ops.batch_normalization(float_features, mean, variance, -1, offset, scale, epsilon)
    sample_count = ops.cast(math.prod(get_shape(features)[:3]), "float32")
    unbiased_variance = variance * sample_count / ops.maximum(sample_count - 1, 1.0)
    return ops.cast(outputs, features.dtype), mean, unbiased_variance


def dropout(rows: Tensor, rate: float, seed_generator: keras.random.SeedGenerator) -> Tensor:
    """Zeroes each value with probability `rate`, and scales the others to keep the mean.

    Args:
        rows: `(batch, width)`.
        rate: The probability of a zero, at least 0 and less than 1.
        seed_generator: Advances once. The implementations draw different masks from one seed.

    Returns:
        `(batch, width)`.
    """
    return keras.random.dropout(rows, rate, seed=seed_generator)


def clip_row_gradients(rows: Tensor, max_norm: Tensor) -> Tensor:
    """Returns `rows` unchanged, and clips the L2 norm of each row's gradient.

    Args:
        rows: `(batch, width)`.
        max_norm: A scalar, or `(batch, 1)`. It receives no gradient.

    Returns:
        `(batch, width)`.
    """

    @ops.custom_gradient
    def apply_identity(rows: Tensor, max_norm: Tensor) -> Tensor:
        # PyTorch passes the inputs and `upstream=`. The other backends pass only the gradient.
        def clip_gradient(*args: Tensor, upstream: Tensor = None) -> tuple[Tensor, Tensor]:
            if upstream is None:
                (upstream,) = args
            norms = ops.norm(upstream, axis=1, keepdims=True)
            factors = ops.where(norms > max_norm, max_norm / norms, 1.0)
            return upstream * factors, ops.zeros_like(max_norm)

        return ops.copy(rows), clip_gradient

    return apply_identity(rows, ops.cast(max_norm, rows.dtype))
