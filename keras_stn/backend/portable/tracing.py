"""Graph tracing and chunked execution. The portable implementation traces nothing."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import ops

from keras_stn.validation import Tensor

type RowFunction = Callable[..., Sequence[Tensor]]
"""Maps tensors with the same number of rows to float32 matrices with that number of rows."""


def init_scope() -> contextlib.AbstractContextManager[None]:
    """Returns a context whose ops run eagerly, even while `trace_function` is tracing."""
    return contextlib.nullcontext()


def trace_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a function or method with the same results, which runs as a graph if possible."""
    return function


def trace_with_xla_sampler(function: Callable[..., Any]) -> Callable[..., Any]:
    """Applies `trace_function` inside `enable_xla_sampler`.

    The result takes positional arguments only, and must never be exported.
    """
    return function


def trace_without_gradient(method: Callable[..., Any]) -> Callable[..., Any]:
    """Decorates a method that may call `compute_gradient`, and stops its results' gradients.

    The method takes positional arguments only, and returns any nested structure of tensors.
    """

    @functools.wraps(method)
    def call_without_gradient(self: object, *args: Any) -> Any:
        return keras.tree.map_structure(ops.stop_gradient, method(self, *args))

    return call_without_gradient


def map_in_chunks(function: RowFunction, chunk_size: int) -> RowFunction:
    """Bounds the memory of a function that treats each row independently.

    Args:
        function: Maps tensors with the same number of rows to a sequence of float32 matrices.
        chunk_size: The maximum number of rows in one call of `function`. The portable
            implementation can enforce it only for a static number of rows.

    Returns:
        A function with the same arguments and results.
    """

    def call_in_chunks(*inputs: Tensor) -> list[Tensor]:
        row_count = inputs[0].shape[0]
        if not row_count:
            return list(function(*inputs))
        chunk_outputs = [
            function(*(tensor[start : start + chunk_size] for tensor in inputs))
            for start in range(0, row_count, chunk_size)
        ]
        return [ops.concatenate(chunks, axis=0) for chunks in zip(*chunk_outputs, strict=True)]

    return call_in_chunks
