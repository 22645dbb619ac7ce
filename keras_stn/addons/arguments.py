"""Conversion and validation of arguments whose rank or dimensions may be unknown in a graph."""

from collections.abc import Sequence

import tensorflow as tf

from keras_stn.validation import Tensor, validate_shape


def convert_to_float(value: Tensor, dtype: tf.DType | str = "float32") -> Tensor:
    """Converts `value` of any numeric type to a tensor of `dtype`."""
    return tf.cast(tf.convert_to_tensor(value, dtype_hint=dtype), dtype)


def ensure_shape(name: str, value: Tensor, expected: Sequence[int | str]) -> Tensor:
    """Returns `value` as a tensor with the static shape `expected`, where a string is any size.

    A static mismatch raises `ValueError`. Unknown dimensions are validated when the graph runs.
    """
    tensor = tf.convert_to_tensor(value)
    if tensor.shape.rank is not None:
        validate_shape(name, tensor.shape, expected)
    shape = tf.TensorShape([size if isinstance(size, int) else None for size in expected])
    return tensor if tensor.shape.is_subtype_of(shape) else tf.ensure_shape(tensor, shape, name)


def ensure_images(name: str, images: Tensor) -> Tensor:
    """Returns `images` as a numeric `(batch, height, width, channels)` tensor."""
    images = ensure_shape(name, images, ("batch", "height", "width", "channels"))
    if not (images.dtype.is_floating or images.dtype.is_integer):
        raise TypeError(f"{name} has dtype {images.dtype.name}, expected integers or floats")
    if 0 in images.shape[1:]:
        raise ValueError(f"{name} has shape {images.shape}, expected at least one pixel")
    return images


def convert_to_row_batch(name: str, value: Tensor, row_shape: tuple[int, ...]) -> Tensor:
    """Converts one row of `row_shape`, or a batch of rows, to float32 `(batch, *row_shape)`."""
    rows = convert_to_float(value)
    if rows.shape.rank is None:
        added_axis = tf.ones([tf.cast(tf.rank(rows) == len(row_shape), "int32")], "int32")
        rows = tf.reshape(rows, tf.concat([added_axis, tf.shape(rows)], 0))
    elif rows.shape.rank == len(row_shape):
        rows = rows[None]
    return ensure_shape(name, rows, ("batch", *row_shape))


def expand_to_image_batch(name: str, images: Tensor) -> Tensor:
    """Adds a batch axis to `images` of rank 2 or 3, and a channel axis to those of rank 2."""
    rank = images.shape.rank
    if rank is None:
        message = f"{name} must have a rank of 2, 3 or 4"
        with tf.control_dependencies(
            [tf.debugging.assert_rank_in(images, (2, 3, 4), message=message)]
        ):
            start = tf.cast(tf.rank(images) == 4, "int32")
            padded_shape = tf.pad(tf.shape(images), [(1, 1)], constant_values=1)
            images = tf.reshape(images, tf.slice(padded_shape, [start], [4]))
    elif rank not in (2, 3, 4):
        raise ValueError(f"{name} has shape {images.shape}, expected a rank of 2, 3 or 4")
    elif rank < 4:
        images = images[None] if rank == 3 else images[None, ..., None]
    return ensure_images(name, images)


def restore_image_rank(batch: Tensor, original: Tensor) -> Tensor:
    """Removes from `batch` the axes that `expand_to_image_batch` added to `original`."""
    rank = original.shape.rank
    if rank is None:
        start = tf.cast(tf.rank(original) < 4, "int32")
        return tf.reshape(batch, tf.shape(batch)[start : start + tf.rank(original)])
    return batch if rank == 4 else tf.squeeze(batch, (0,) if rank == 3 else (0, 3))
