"""Keeps the start-up messages of TensorFlow and LiteRT off the terminal, but not their errors.

`keras-stn --help` imports this module, so the slower imports are inside its functions.
"""

import contextlib
import importlib
import os
import re
import sys
from collections.abc import Callable, Iterator
from types import ModuleType

_STDERR_DESCRIPTOR = 2
_ERROR_LOG_LEVEL = "2"
"""The `TF_CPP_MIN_LOG_LEVEL` that hides INFO and WARNING, and shows ERROR and FATAL."""

_NVIDIA_DEVICE_FILE = "/dev/nvidiactl"
_RECORD_START = re.compile(r"^(?=[IWEF]\d{4} |WARNING: )", re.MULTILINE)
_ROUTINE_RECORD = re.compile(
    r"[IW]\d{4} |WARNING: All log messages before absl::InitializeLog|.*oneDNN supports DT_UINT8"
)
_CUDA_RECORD = re.compile(r"cuda|gpu libraries", re.IGNORECASE)
_XNNPACK_LINE = "INFO: Created TensorFlow Lite XNNPACK delegate for CPU.\n"


def start_tensorflow_quietly() -> None:
    """Imports TensorFlow and LiteRT without their routine messages. For scripts, not libraries.

    It sets `TF_CPP_MIN_LOG_LEVEL` to 2, so TensorFlow's errors are still shown. A failure to
    initialize CUDA is shown only on a machine with an NVIDIA GPU. It does nothing if that variable
    is already set, or if TensorFlow is already imported.
    """
    if "tensorflow" in sys.modules or "TF_CPP_MIN_LOG_LEVEL" in os.environ:
        return
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = _ERROR_LOG_LEVEL
    has_gpu = _has_visible_gpu()
    # Some records are written before the level is read. Listing the devices initializes CUDA,
    # which logs an error on every machine that has no GPU.
    with _filter_stderr(lambda text: _remove_routine_records(text, has_gpu)):
        tensorflow = importlib.import_module("tensorflow")
        gpus = tensorflow.config.list_physical_devices("GPU")
        if not gpus:
            _trigger_onednn_notice(tensorflow)
    with hide_xnnpack_message():
        _trigger_xnnpack_message()
    if has_gpu and not gpus:  # TensorFlow reports missing CUDA libraries below the ERROR level
        import logging

        logging.getLogger(__name__).warning(
            "This machine has an NVIDIA GPU, but TensorFlow cannot use it and runs on the CPU. "
            "Set TF_CPP_MIN_LOG_LEVEL=0 to see the cause."
        )


def hide_xnnpack_message() -> contextlib.AbstractContextManager[None]:
    """Drops the line that LiteRT writes to stderr when a process opens its first model."""
    return _filter_stderr(lambda text: text.replace(_XNNPACK_LINE, ""))


def _trigger_onednn_notice(tf: ModuleType) -> None:
    """Runs a uint8 graph, so that a later one logs nothing.

    On a CPU without AVX-512, the first such graph of a process logs at the ERROR level that oneDNN
    leaves it to Eigen. A session is used because the eager runtime must stay uninitialized until
    the distribution strategy exists.
    """
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        images = tf.compat.v1.placeholder("uint8", (1, 1))
        session.run(tf.transpose(tf.concat([images, images], axis=0)), {images: [[0]]})


def _trigger_xnnpack_message() -> None:
    """Opens a preset, so that LiteRT logs nothing when an export is verified later."""
    from keras_stn.inference.artifacts import open_model_directory
    from keras_stn.inference.tflite_model import TFLiteModel

    TFLiteModel(open_model_directory("destnet_mnist").tflite_path)


def _has_visible_gpu() -> bool:
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return os.access(_NVIDIA_DEVICE_FILE, os.F_OK) and not is_hidden


def _remove_routine_records(text: str, has_gpu: bool) -> str:
    """Keeps errors and unrecognized text. Records about CUDA are kept only if `has_gpu`."""

    def is_relevant(record: str) -> bool:
        if _CUDA_RECORD.search(record):
            return has_gpu
        return not _ROUTINE_RECORD.match(record)

    return "".join(filter(is_relevant, _RECORD_START.split(text)))


@contextlib.contextmanager
def _filter_stderr(filter_text: Callable[[str], str]) -> Iterator[None]:
    """Captures the stderr descriptor, and then writes `filter_text` of what it received.

    Native code bypasses `sys.stderr`, so the descriptor itself is redirected. If the block raises,
    nothing is filtered, since any line may explain the failure.
    """
    import tempfile

    sys.stderr.flush()
    original_descriptor = os.dup(_STDERR_DESCRIPTOR)
    has_failed = False
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as capture_file:
        os.dup2(capture_file.fileno(), _STDERR_DESCRIPTOR)
        try:
            yield
        except Exception:
            has_failed = True
            raise
        finally:
            sys.stderr.flush()
            os.dup2(original_descriptor, _STDERR_DESCRIPTOR)
            os.close(original_descriptor)
            capture_file.seek(0)
            text = capture_file.read()
            sys.stderr.write(text if has_failed else filter_text(text))
