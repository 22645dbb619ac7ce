"""Graph tracing with `tf.function`, and chunked execution that converts to TFLite."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import record

from keras_stn.backend.portable.tracing import RowFunction
from keras_stn.backend.tensorflow.xla_sampler import enable_xla_sampler
from keras_stn.validation import Tensor

_MAX_UNROLLED_CHUNKS = 16


def init_scope() -> contextlib.AbstractContextManager[None]:
    """Lifts ops out of any `tf.function` that is being traced."""
    return tf.init_scope()


def trace_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps `function` in a `tf.function` that relaxes shapes, to limit retracing."""
    return tf.function(function, reduce_retracing=True, autograph=False)


def trace_with_xla_sampler(function: Callable[..., Any]) -> Callable[..., Any]:
    """Applies `trace_function` with compiled warps. Never export the result."""

    @functools.wraps(function)
    def call_with_xla_sampler(*args: Any) -> Any:
        with enable_xla_sampler():
            return function(*args)

    return trace_function(call_with_xla_sampler)


def trace_without_gradient(method: Callable[..., Any]) -> Callable[..., Any]:
    """Always runs `method` in a graph, which `compute_gradient` needs, and hides it from tapes."""
    traced_method = trace_with_xla_sampler(method)

    @functools.wraps(method)
    def call_without_gradient(self: object, *args: Any) -> Any:
        with record.stop_recording():
            # Inside a graph, `method` is inlined, so that an export never reuses a trace with XLA.
            unbound_method = traced_method if tf.executing_eagerly() else method
            outputs = unbound_method.__get__(self, type(self))(*args)
        return tf.nest.map_structure(tf.stop_gradient, outputs)

    return call_without_gradient


def map_in_chunks(function: RowFunction, chunk_size: int) -> RowFunction:
    """Traces `function` once for each input shape, however often the result is called.

    A few chunks of a static row count are unrolled, because TFLite accepts no loop whose chunks
    differ in size. Any other row count uses a `tf.while_loop`.
    """
    traced_function = tf.function(function, autograph=False)

    @tf.function(autograph=False)
    def call_in_loop(*inputs: Tensor) -> list[Tensor]:
        specs = [tf.TensorSpec((None, *tensor.shape[1:]), tensor.dtype) for tensor in inputs]
        return _map_in_loop(traced_function.get_concrete_function(*specs), inputs, chunk_size)

    def call_in_chunks(*inputs: Tensor) -> list[Tensor]:
        row_count = inputs[0].shape[0]
        if not row_count or row_count > _MAX_UNROLLED_CHUNKS * chunk_size:
            return call_in_loop(*inputs)
        return _map_unrolled(traced_function, inputs, chunk_size)

    return call_in_chunks


def _map_unrolled(function: RowFunction, inputs: Sequence[Tensor], chunk_size: int) -> list[Tensor]:
    chunk_outputs: list[Sequence[Tensor]] = []
    for start in range(0, inputs[0].shape[0], chunk_size):
        # Without the dependency, all chunks could run concurrently and hold memory together.
        with tf.control_dependencies(chunk_outputs[-1] if chunk_outputs else []):
            chunk = [tensor[start : start + chunk_size] for tensor in inputs]
            chunk_outputs.append(function(*chunk))
    return [tf.concat(chunks, axis=0) for chunks in zip(*chunk_outputs, strict=True)]


def _map_in_loop(
    function: tf.types.experimental.ConcreteFunction, inputs: Sequence[Tensor], chunk_size: int
) -> list[Tensor]:
    output_widths = [output.shape[1] for output in function.structured_outputs]
    # An empty batch runs one empty chunk, so that there is something to concatenate.
    chunk_count = tf.maximum(-(-tf.shape(inputs[0])[0] // chunk_size), 1)

    def process_chunk(index: Tensor, arrays: list[tf.TensorArray]) -> tuple[Tensor, list[Tensor]]:
        chunk = [tensor[index * chunk_size : (index + 1) * chunk_size] for tensor in inputs]
        outputs = zip(arrays, function(*chunk), strict=True)
        return index + 1, [array.write(index, output) for array, output in outputs]

    empty_arrays = [
        tf.TensorArray("float32", chunk_count, infer_shape=False, element_shape=(None, width))
        for width in output_widths
    ]
    _, arrays = tf.while_loop(
        lambda index, _: index < chunk_count,
        process_chunk,
        (0, empty_arrays),
        parallel_iterations=1,
    )
    return [
        tf.ensure_shape(array.concat(), (inputs[0].shape[0], width))
        for array, width in zip(arrays, output_widths, strict=True)
    ]
