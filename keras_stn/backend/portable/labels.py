"""Conversion and validation of class labels."""

import keras
from keras import ops

from keras_stn.validation import Shape, Tensor


def convert_to_class_indices(labels: Tensor, class_count: int) -> Tensor:
    """Converts sparse or one-hot labels to class indices.

    Args:
        labels: Class indices, `(batch,)` or `(batch, 1)`, or one-hot rows, `(batch, class_count)`.
        class_count: The number of classes.

    Returns:
        int32, `(batch,)`.

    Raises:
        ValueError: If `labels` has another shape or is not numeric, or if a value is not a class
            index. `keras.ops` has no assertion, so values are not checked inside a trace.
    """
    labels = ops.convert_to_tensor(labels)
    if is_one_hot_shape(labels.shape, class_count):
        return ops.argmax(labels, axis=1)
    validate_sparse_labels(labels.shape, keras.backend.standardize_dtype(labels.dtype), class_count)
    labels = ops.reshape(ops.cast(labels, "float32"), (-1,))
    is_invalid = ops.not_equal(labels, ops.clip(ops.floor(labels), 0, class_count - 1))
    try:
        has_invalid_label = bool(ops.any(is_invalid))
    except TypeError:  # a traced tensor has no value; TensorFlow and JAX both raise a subclass
        has_invalid_label = False
    if has_invalid_label:
        first_invalid_label = float(labels[ops.argmax(ops.cast(is_invalid, "int32"))])
        raise ValueError(f"a label is {first_invalid_label:g}, {format_label_range(class_count)}")
    return ops.cast(labels, "int32")


def is_one_hot_shape(shape: Shape, class_count: int) -> bool:
    """Returns whether `shape` is `(batch, class_count)`."""
    return len(shape) == 2 and shape[1] == class_count


def validate_sparse_labels(shape: Shape, dtype: str, class_count: int) -> None:
    """Checks that labels of this `shape` and `dtype` hold one number for each sample."""
    shape = tuple(shape)
    if shape[1:] not in ((), (1,), (None,)):
        raise ValueError(f"labels has shape {shape}, expected (batch,) or (batch, {class_count})")
    if dtype == "string":
        raise ValueError(f"labels has dtype {dtype}, expected class indices")


def format_label_range(class_count: int) -> str:
    """Returns the end of the error message for a label that is out of range."""
    return f"expected a class index from 0 to {class_count - 1}"
