"""Exports a model as a SavedModel, in the directory layout that TensorFlow Serving polls."""

import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import numpy.typing as npt
import tensorflow as tf
from PIL import Image
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from keras_stn import backend
from keras_stn.export.probe_images import select_check_images
from keras_stn.export.serving_bytes import BYTES_INPUT, BYTES_SIGNATURE, build_bytes_function
from keras_stn.export.signatures import DEFAULT_SIGNATURE, SignatureSet
from keras_stn.export.verification import verify_export
from keras_stn.inference.tflite_model import METADATA_FILE
from keras_stn.io.atomic_write import (
    translate_disk_errors,
    validate_output_directory,
    write_atomically,
    write_json,
)
from keras_stn.io.locks import lock_directory
from keras_stn.io.paths import PathArg
from keras_stn.models import PoseModel
from keras_stn.validation import Tensor

type _Requests = dict[str, Mapping[str, np.ndarray]]
"""The inputs of one request to each signature, by signature name."""

# TensorFlow Serving defines both names.
_EXTRA_ASSETS_DIRECTORY = "assets.extra"
_WARMUP_FILE = "tf_serving_warmup_requests"
_IMAGE_FILE_CHANNEL_COUNTS = 1, 3


def export_saved_model(
    model: PoseModel,
    path: PathArg,
    aligner_only: bool = False,
    check_images: npt.ArrayLike | None = None,
    aligned_bytes: bool = True,
) -> Path:
    """Exports a model as the next SavedModel version, `path/<version>/`.

    The export is reloaded and compared with the Keras model before it is moved into place, so a
    running server never sees an incomplete or faulty version. Its `assets.extra` directory has
    warmup requests for each signature, and the class names and preprocessing config.

    Args:
        model: Any keras-stn model. A mixed-precision model is exported in float32.
        path: The directory of versions. Existing versions are not modified.
        aligner_only: Whether to omit the `probabilities` output, and a cascade's classifier.
        check_images: The 0..255 images to compare on, shape `(batch, height, width, channels)`.
            Defaults to generated images.
        aligned_bytes: Whether the `serving_bytes` signature encodes and returns the aligned image.

    Returns:
        The directory of the new version.

    Raises:
        ExportError: If the export does not run, or differs from the model.
        TypeError: If `model` is not a keras-stn model.
        NotADirectoryError: If `path` is a file.
        ValueError: If `path` has the suffix of a file format, or `check_images` are not in 0..255.
    """
    signatures = SignatureSet(model, aligner_only)
    path = Path(path)
    validate_output_directory(path, "SavedModel versions")
    images = select_check_images(signatures, check_images)
    with lock_directory(path):
        versions = [int(entry.name) for entry in path.glob("*") if entry.name.isdecimal()]
        version_directory = path / str(max(versions, default=0) + 1)
        with (
            write_atomically(version_directory) as temporary_path,
            translate_disk_errors(version_directory, tf.errors.OpError),
        ):
            _write_version(signatures, temporary_path, images, aligned_bytes)
    return version_directory


def _write_version(
    signatures: SignatureSet, directory: Path, images: np.ndarray, returns_aligned_bytes: bool
) -> None:
    """Writes and verifies the SavedModel, and adds its extra assets."""
    requests = _make_requests(signatures, images[:1])
    with backend.set_batch_padding(True):  # the server may have oneDNN enabled
        functions = signatures.trace_functions()
        if signatures.model.input_shape[3] in _IMAGE_FILE_CHANNEL_COUNTS:
            functions[BYTES_SIGNATURE] = build_bytes_function(
                signatures, dict(functions), returns_aligned_bytes
            )
            requests[BYTES_SIGNATURE] = {BYTES_INPUT: _encode_as_jpeg_and_png(images[0])}
        signatures.write_saved_model(directory, functions)

    loaded = tf.saved_model.load(str(directory))

    def run_loaded(signature: str, **inputs: np.ndarray) -> Mapping[str, Tensor]:
        return loaded.signatures[signature](**inputs)

    verify_export(signatures, run_loaded, images)
    if BYTES_SIGNATURE in requests:  # it has no counterpart in Keras, so it only has to run
        run_loaded(BYTES_SIGNATURE, **requests[BYTES_SIGNATURE])

    write_json(directory / _EXTRA_ASSETS_DIRECTORY / METADATA_FILE, signatures.metadata)
    _write_warmup_requests(directory / _EXTRA_ASSETS_DIRECTORY / _WARMUP_FILE, requests)


def _make_requests(signatures: SignatureSet, images: np.ndarray) -> _Requests:
    requests: _Requests = {
        name: endpoint.examples(images)[0] for name, endpoint in signatures.extra_endpoints.items()
    }
    requests[DEFAULT_SIGNATURE] = {"images": images}
    return requests


def _encode_as_jpeg_and_png(pixels: np.ndarray) -> np.ndarray:
    """Returns a batch of two files, so that a request runs both decoders."""
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    contents = []
    for image_format in "JPEG", "PNG":
        buffer = io.BytesIO()
        image.save(buffer, image_format)
        contents.append(buffer.getvalue())
    return np.array(contents, object)  # a fixed-width bytes dtype would strip trailing zeros


def _write_warmup_requests(path: Path, requests: _Requests) -> None:
    """Serving replays these before it accepts traffic, so no client waits for initialization."""
    with tf.io.TFRecordWriter(str(path)) as writer:
        for signature_name, inputs in requests.items():
            log = PredictionLog()
            request = log.predict_log.request
            request.model_spec.signature_name = signature_name
            for input_name, values in inputs.items():
                request.inputs[input_name].CopyFrom(tf.make_tensor_proto(np.asarray(values)))
            writer.write(log.SerializeToString())
