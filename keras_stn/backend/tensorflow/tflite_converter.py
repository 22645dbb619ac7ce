"""TensorFlow's TFLite converter, with the private option and the error type that exports need."""

from collections.abc import Sequence
from pathlib import Path

import tensorflow as tf
from tensorflow.compiler.mlir.lite.metrics.converter_error_data_pb2 import ConverterErrorData
from tensorflow.lite.python.convert_phase import ConverterError

_UNSUPPORTED_OP_ERROR_CODES = (
    ConverterErrorData.ERROR_NEEDS_FLEX_OPS,
    ConverterErrorData.ERROR_NEEDS_CUSTOM_OPS,
)


class ConversionError(Exception):
    """The converter rejected a model.

    Attributes:
        unsupported_ops: The sorted names of the ops without a built-in TFLite kernel, such as
            `"MaxPoolGrad"`. It is empty if the conversion failed for another reason.
    """

    def __init__(self, message: str, unsupported_ops: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.unsupported_ops = unsupported_ops


def convert_saved_model(directory: Path, signature_names: Sequence[str]) -> bytes:
    """Converts a SavedModel to a float32 TFLite flatbuffer that has only built-in ops.

    Args:
        directory: The SavedModel directory.
        signature_names: The signatures to convert.

    Returns:
        The content of the `.tflite` file.

    Raises:
        ConversionError: If the converter rejects the model.
    """
    converter = tf.lite.TFLiteConverter.from_saved_model(str(directory), list(signature_names))
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    # Without this option, each loop iteration copies the results of all previous iterations.
    converter._experimental_enable_dynamic_update_slice = True
    try:
        return converter.convert()
    except ConverterError as error:
        unsupported_ops = {
            record.operator.name.removeprefix("tf.")
            for record in error.errors
            if record.error_code in _UNSUPPORTED_OP_ERROR_CODES
        }
        raise ConversionError(str(error), sorted(unsupported_ops)) from error
