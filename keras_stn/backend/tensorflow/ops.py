"""TensorFlow's ops, called directly where `keras.ops` adds many ops around them or has none."""

import functools

import keras
import tensorflow as tf

from keras_stn.validation import Tensor

_INT16_VALUE_COUNT = 2**16
_INT16_MIN = -(2**15)


def is_float32(values: Tensor) -> bool:
    """Checks the type directly, which is faster in eager mode than a no-op `ops.cast`."""
    return isinstance(values, tf.Tensor) and values.dtype is tf.float32


def get_shape(tensor: Tensor) -> list[Tensor]:
    """Adds no op to the graph for a static dimension."""
    return [
        tf.shape(tensor)[axis] if size is None else size for axis, size in enumerate(tensor.shape)
    ]


def take(values: Tensor, indices: Tensor, axis: int) -> Tensor:
    """Omits the ops that `ops.take` adds for negative indices."""
    return tf.gather(values, indices, axis=axis)


def batch_gather(values: Tensor, indices: Tensor, axis: int = 1) -> Tensor:
    """Gathers in one op, with no broadcast of `indices`."""
    return tf.gather(values, indices, axis=axis, batch_dims=axis)


def gather_pixels(images: Tensor, indices: Tensor) -> Tensor:
    """Does not read the batch size, which would prevent TFLite's static memory planning."""
    _, height, width, channel_count = get_shape(images)
    return tf.gather(tf.reshape(images, (-1, height * width, channel_count)), indices, batch_dims=1)


def flatten_grid(grid: Tensor) -> Tensor:
    """Does not read the batch size, as in `gather_pixels`."""
    _, row_count, column_count = get_shape(grid)
    return tf.reshape(grid, (-1, row_count * column_count))


def where(condition: Tensor, true_values: Tensor, false_values: Tensor) -> Tensor:
    """Keeps the static shape, which `tf.where` loses when the batch size is unknown."""
    operands = [tf.convert_to_tensor(value) for value in (condition, true_values, false_values)]
    result = tf.where(*operands)
    shapes = [operand.shape for operand in operands]
    result.set_shape(functools.reduce(tf.broadcast_static_shape, shapes))
    return result


def argmax(values: Tensor, axis: int = 1) -> Tensor:
    """Omits the ops that `ops.argmax` adds for the sign of zero."""
    return tf.argmax(values, axis, output_type="int32")


def argmin(values: Tensor, axis: int = 1) -> Tensor:
    """Replaces `argmax(-values)`, on which Grappler fails and then skips the entire graph."""
    return tf.argmin(values, axis, output_type="int32")


def fused_batch_norm(
    features: Tensor, scale: Tensor, offset: Tensor, epsilon: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Computes the statistics and the normalization in one kernel."""
    scale, offset = tf.convert_to_tensor(scale), tf.convert_to_tensor(offset)
    return tf.compat.v1.nn.fused_batch_norm(features, scale, offset, epsilon=epsilon)


def dropout(rows: Tensor, rate: float, seed_generator: keras.random.SeedGenerator) -> Tensor:
    """Draws 16 bits for each value. Keras's 32 bits cost more than the adjacent dense layers."""
    batch_size, width = get_shape(rows)
    word_count = -(-width // 2)  # ceiling division
    words = tf.random.stateless_uniform(
        (batch_size, word_count), seed_generator.next(), minval=None, maxval=None, dtype="uint32"
    )
    samples = flatten_grid(tf.bitcast(words, "int16"))[:, :width]
    dropped_count = min(round(rate * _INT16_VALUE_COUNT), _INT16_VALUE_COUNT - 1)
    keep_mask = tf.cast(samples >= _INT16_MIN + dropped_count, rows.dtype)
    keep_probability = 1 - dropped_count / _INT16_VALUE_COUNT
    return rows * (keep_mask / keep_probability)


def clip_row_gradients(rows: Tensor, max_norm: Tensor) -> Tensor:
    """Captures `max_norm` in the gradient function, so that it is not an input of the op."""

    @tf.custom_gradient
    def apply_identity(rows: Tensor) -> Tensor:
        def clip_gradient(upstream: Tensor) -> Tensor:
            norms = tf.norm(upstream, axis=1, keepdims=True)
            return upstream * tf.where(norms > max_norm, max_norm / norms, 1.0)

        return tf.identity(rows), clip_gradient

    return apply_identity(rows)
