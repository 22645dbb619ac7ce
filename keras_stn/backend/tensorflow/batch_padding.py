"""Padding of a batch of one image, which avoids oneDNN's reference convolution.

For one image and a kernel that is a variable, TensorFlow requests a weight layout that only
oneDNN's AVX-512 kernels read. With AVX2, oneDNN then runs unvectorized code, which is over 100
times as slow. On such a CPU, a network receives a second copy of a single image, and the outputs
for the copy are discarded.
"""

import contextlib
import contextvars
import functools
import os
from collections.abc import Callable, Iterator

import cv2
import tensorflow as tf
from tensorflow.python.util._pywrap_util_port import IsMklEnabled

from keras_stn.validation import Tensor

# Values of OpenCV's `CpuFeatures`, which its Python module does not define.
_CPU_AVX2 = 11
_CPU_AVX_512F = 13
_MIN_BATCH_SIZE = 2

_padding_override = contextvars.ContextVar[bool | None]("batch_padding", default=None)


@contextlib.contextmanager
def set_batch_padding(is_enabled: bool) -> Iterator[None]:
    """Replaces the detection of this process's CPU and oneDNN settings with `is_enabled`."""
    token = _padding_override.set(is_enabled)
    try:
        yield
    finally:
        _padding_override.reset(token)


def call_network(network: Callable[..., Tensor], inputs: Tensor, training: bool | None) -> Tensor:
    """Calls `network` on at least two rows where one row would be slower."""
    first_input = tf.nest.flatten(inputs)[0]
    static_row_count = first_input.shape[0]
    if static_row_count not in (1, None) or not _is_padding_enabled():
        return network(inputs, training=training)
    row_count = static_row_count or tf.shape(first_input)[0]

    def pad_rows(rows: Tensor) -> Tensor:
        copies = rows if static_row_count else rows[: tf.maximum(_MIN_BATCH_SIZE - row_count, 0)]
        return tf.concat([rows, copies], axis=0)

    outputs = network(tf.nest.map_structure(pad_rows, inputs), training=training)
    return tf.nest.map_structure(lambda rows: rows[:row_count], outputs)


def _is_padding_enabled() -> bool:
    override = _padding_override.get()
    return _uses_onednn_with_avx2() if override is None else override


@functools.cache
def _uses_onednn_with_avx2() -> bool:
    """Returns whether this process runs convolutions in oneDNN, with AVX2 but not AVX-512."""
    if not IsMklEnabled() or tf.config.list_physical_devices("GPU"):
        return False
    has_avx512 = cv2.checkHardwareSupport(_CPU_AVX_512F) and not _is_avx512_disabled()
    return cv2.checkHardwareSupport(_CPU_AVX2) and not has_avx512


def _is_avx512_disabled() -> bool:
    """Returns whether the environment limits oneDNN to an instruction set below AVX-512."""
    max_isa = os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA", "")
    max_isa = max_isa.upper()
    return max_isa.startswith(("SSE", "AVX")) and not max_isa.startswith(("AVX512", "AVX10"))
