"""Conversion of class labels, with a range check that also runs inside a graph."""

import tensorflow as tf

from keras_stn.backend.portable.labels import (
    format_label_range,
    is_one_hot_shape,
    validate_sparse_labels,
)
from keras_stn.backend.tensorflow.ops import argmax
from keras_stn.validation import Tensor


def convert_to_class_indices(labels: Tensor, class_count: int) -> Tensor:
    """Adds an assertion, so that a graph raises `InvalidArgumentError` for an invalid label."""
    labels = tf.convert_to_tensor(labels)
    if is_one_hot_shape(labels.shape, class_count):
        return argmax(labels)
    validate_sparse_labels(labels.shape, labels.dtype.name, class_count)
    labels = tf.reshape(tf.cast(labels, "float32"), (-1,))
    is_invalid = tf.not_equal(labels, tf.clip_by_value(tf.floor(labels), 0, class_count - 1))
    expectation = format_label_range(class_count)
    if tf.executing_eagerly() and tf.reduce_any(is_invalid):
        raise ValueError(f"a label is {float(labels[is_invalid][0]):g}, {expectation}")
    assertion = tf.Assert(
        ~tf.reduce_any(is_invalid), [f"a label is out of range, {expectation}:", labels[is_invalid]]
    )
    with tf.control_dependencies([assertion]):
        return tf.cast(labels, "int32")
