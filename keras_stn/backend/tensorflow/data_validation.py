"""Validation of the pixel range inside a `tf.data` pipeline."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from keras_stn.inference.pixel_range import validate_pixel_range
from keras_stn.validation import Tensor


def is_concrete_array(value: object) -> bool:
    """Returns whether `value` is a NumPy array or an eager tensor, whose values can be read."""
    return isinstance(value, np.ndarray | tf.Tensor) and not tf.is_symbolic_tensor(value)


@contextlib.contextmanager
def validate_dataset(dataset: Any, find_images: Callable[[Any], Any]) -> Iterator[Any]:
    """Yields a dataset that validates the pixel range of its first batch when that is read.

    Reading a batch in advance would skip it in a stateful dataset, or change the shuffle order.

    Args:
        dataset: A batched `tf.data.Dataset`.
        find_images: Returns the images of a batch, or their spec from an `element_spec`.

    Yields:
        The dataset to read in place of `dataset`.

    Raises:
        ValueError: If the `with` block reads the dataset and the images are rescaled.
    """
    image_spec = find_images(dataset.element_spec)
    if not isinstance(image_spec, tf.TensorSpec) or not image_spec.dtype.is_floating:
        yield dataset
        return
    errors: list[ValueError] = []
    try:
        yield _add_range_assertion(dataset, find_images, errors)
    except tf.errors.OpError:
        if errors:
            raise errors[0] from None
        raise


def _add_range_assertion(
    dataset: tf.data.Dataset, find_images: Callable[[Any], Any], errors: list[ValueError]
) -> tf.data.Dataset:
    """Asserts on the first batch. An op can raise only `OpError`, so `errors` gets the cause."""

    def record_error(extremes: np.ndarray) -> bool:
        try:
            validate_pixel_range("images", extremes)
        except ValueError as error:
            errors.append(error)
        return not errors

    def validate_batch(index: Tensor, batch: Any) -> Any:
        def check_extremes() -> Tensor:
            images = tf.cast(find_images(batch), "float32")
            extremes = tf.stack([tf.reduce_min(images), tf.reduce_max(images)])
            return tf.reshape(tf.numpy_function(record_error, [extremes], tf.bool), ())

        is_valid = tf.cond(index == 0, check_extremes, lambda: tf.constant(True))
        with tf.control_dependencies([tf.Assert(is_valid, ["images are not in 0..255"])]):
            return tf.nest.map_structure(tf.identity, batch)

    return dataset.enumerate().map(tf.autograph.experimental.do_not_convert(validate_batch))
