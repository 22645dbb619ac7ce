"""Exports a model as a TFLite file that has only built-in ops."""

import tempfile
from pathlib import Path

import numpy as np
import numpy.typing as npt
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

from keras_stn import backend
from keras_stn.backend.tensorflow.tflite_converter import ConversionError, convert_saved_model
from keras_stn.export.flatbuffer_editor import strip_tensor_annotations
from keras_stn.export.probe_images import ImageCollection, convert_to_uint8, select_check_images
from keras_stn.export.quantization import (
    ActivationRanges,
    measure_activation_ranges,
    quantize_to_float16,
    quantize_to_int8,
)
from keras_stn.export.signatures import SignatureSet, validate_exportable
from keras_stn.export.verification import ExportError, verify_export, verify_quantized_export
from keras_stn.inference.pixel_range import validate_pixel_range
from keras_stn.inference.tflite_model import TFLiteModel, attach_metadata, is_export
from keras_stn.io.atomic_write import translate_disk_errors, write_atomically
from keras_stn.io.manifest import preserve_file
from keras_stn.io.paths import PathArg
from keras_stn.models import PoseModel
from keras_stn.models.cloning import clone_model
from keras_stn.serialization import serialize_object
from keras_stn.validation import Size, normalize_size, validate_integer

PRECISIONS = "float32", "float16", "int8"


def export_tflite(
    model: PoseModel,
    path: PathArg,
    aligner_only: bool = False,
    check_images: npt.ArrayLike | None = None,
    precision: str = "float32",
    calibration_images: ImageCollection | None = None,
    batch_size: int | None = None,
    input_size: Size | None = None,
) -> Path:
    """Exports a model as a TFLite file, with its class names and preprocessing config.

    The file is run in LiteRT and compared with the Keras model before it is moved into place.

    Args:
        model: Any keras-stn model. A mixed-precision model is converted to float32 first.
        path: The `.tflite` file to write. An existing file is replaced, and is backed up first
            unless it is an export of this library.
        aligner_only: Whether to omit the `probabilities` output, and a cascade's classifier.
        check_images: The 0..255 images to compare on, shape `(batch, height, width, channels)`.
            Defaults to some of `calibration_images`, or else to generated images.
        precision: The precision of convolutions and dense layers: `"float32"`, `"float16"` or
            `"int8"`. The geometry is always computed in float32.
        calibration_images: For `"int8"`, a few hundred representative 0..255 images, each of shape
            `(height, width, channels)`.
        batch_size: A static batch size, which mobile GPU delegates require. Defaults to a dynamic
            one.
        input_size: A static `(height, width)`, for a model that takes images of any size.

    Returns:
        The path of the file.

    Raises:
        ExportError: If the model has an op that TFLite lacks, or the file differs from the model.
        TypeError: If `model` is not a keras-stn model.
        ValueError: If another argument is invalid.
    """
    path = Path(path)
    if path.suffix.lower() != ".tflite" or path.is_dir():
        raise ValueError(f"path is {path}, expected a file name ending in .tflite")
    _validate_precision(precision, calibration_images)
    model = _resolve_input_shape(model, batch_size, input_size)
    signatures = SignatureSet(model, aligner_only, batch_size, for_tflite=True)
    images = select_check_images(signatures, check_images, calibration_images)

    with write_atomically(path) as temporary_path:
        flatbuffer = convert_to_flatbuffer(signatures)
        float32_model = _write_and_load(flatbuffer, temporary_path)
        verify_export(signatures, float32_model.run, images)
        if precision == "float16":
            quantize_to_float16(flatbuffer)
        elif precision == "int8":
            assert calibration_images is not None  # by _validate_precision
            ranges = _calibrate(signatures, flatbuffer, calibration_images)
            quantize_to_int8(flatbuffer, ranges)
        if precision != "float32":
            quantized_model = _write_and_load(flatbuffer, temporary_path)
            verify_quantized_export(quantized_model.run, float32_model.run, images, precision)
        attach_metadata(temporary_path, signatures.metadata)
        if path.exists() and path.stat().st_size and not is_export(path):
            preserve_file(path)
    return path


def convert_to_flatbuffer(signatures: SignatureSet) -> schema.ModelT:
    """Converts `signatures` to an editable float32 TFLite model, or raises `ExportError`."""
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        with translate_disk_errors(directory, tf.errors.OpError), backend.set_batch_padding(False):
            functions = signatures.trace_functions()
            signatures.write_saved_model(directory, functions)
        try:
            content = convert_saved_model(directory, list(functions))
        except ConversionError as error:
            raise ExportError(_describe_conversion_error(error)) from error
    flatbuffer = flatbuffer_utils.read_model_from_bytearray(bytearray(content))
    strip_tensor_annotations(flatbuffer)
    return flatbuffer


def _validate_precision(precision: str, calibration_images: ImageCollection | None) -> None:
    if precision not in PRECISIONS:
        raise ValueError(f"precision is {precision!r}, expected one of {', '.join(PRECISIONS)}")
    if precision != "int8":
        return
    if calibration_images is None or not len(calibration_images):
        raise ValueError(
            "precision='int8' requires calibration_images, expected a few hundred representative "
            "images"
        )
    # The images may differ in size, so they cannot be stacked.
    extremes = [(np.min(image), np.max(image)) for image in calibration_images]
    validate_pixel_range("calibration_images", extremes)


def _resolve_input_shape(
    model: PoseModel, batch_size: int | None, input_size: Size | None
) -> PoseModel:
    """Returns `model`, or a copy for `input_size`. A static batch requires a static image size."""
    validate_exportable(model)
    if input_size is not None:
        model = _clone_with_input_size(model, normalize_size("input_size", input_size))
    if batch_size is not None:
        validate_integer("batch_size", batch_size)
        if None in model.input_shape[1:]:
            raise ValueError(
                f"batch_size is {batch_size}, but the model takes images of any size: static "
                "shapes require input_size too"
            )
    return model


def _clone_with_input_size(model: PoseModel, input_size: tuple[int, int]) -> PoseModel:
    _, height, width, channels = model.input_shape
    if height not in (None, input_size[0]) or width not in (None, input_size[1]):
        raise ValueError(f"input_size is {input_size}, expected the model's {(height, width)}")
    config = serialize_object(model)
    config["config"]["input_shape"] = (*input_size, channels)
    return clone_model(model, config)


def _calibrate(
    signatures: SignatureSet, flatbuffer: schema.ModelT, images: ImageCollection
) -> ActivationRanges:
    """Measures the activation ranges of `flatbuffer`'s layers, on one image at a time."""
    if signatures.loops_over_images:
        # The interpreter cannot read tensors inside a loop. A batch of one needs no loop.
        signatures = SignatureSet(signatures.model, signatures.aligner_only, batch_size=1)
        flatbuffer = convert_to_flatbuffer(signatures)
    batches = (convert_to_uint8([image] * (signatures.batch_size or 1)) for image in images)
    return measure_activation_ranges(flatbuffer, batches)


def _write_and_load(flatbuffer: schema.ModelT, path: Path) -> TFLiteModel:
    path.write_bytes(flatbuffer_utils.convert_object_to_bytearray(flatbuffer))
    return TFLiteModel(path)


def _describe_conversion_error(error: ConversionError) -> str:
    if not error.unsupported_ops:
        return f"the TFLite converter rejected the model: {error}"
    message = f"the model requires ops that TFLite lacks: {', '.join(error.unsupported_ops)}"
    if any("Grad" in name or "Backprop" in name for name in error.unsupported_ops):
        message += '. A search without gradients converts: model.with_search(refine="probe")'
    return message
