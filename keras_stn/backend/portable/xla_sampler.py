"""Execution of the bilinear sampler. The portable implementation compiles nothing."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

from keras_stn.backend.sampler_spec import SamplerSpec
from keras_stn.validation import Tensor


@contextlib.contextmanager
def enable_xla_sampler() -> Iterator[None]:
    """Allows compiled kernels in the graphs that are traced inside. Never export such a graph."""
    yield


def should_compile(images: Tensor) -> bool:
    """Returns whether work on `images` may go through `compile_with_xla` at this point."""
    return False


def compile_with_xla(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Returns a function with the same results, compiled for each input shape if possible."""
    return function


def run_sampler(images: Tensor, operands: Sequence[Tensor], spec: SamplerSpec) -> Tensor:
    """Samples `images`, with gradients to them and to `operands`.

    Args:
        images: float32, `(batch, height, width, channels)`.
        operands: The float32 tensors from which `spec` computes the sampling coordinates.
        spec: The sampler's settings and steps.

    Returns:
        float32, `(batch, *spec.output_size, channels)`.
    """
    return spec.sample(images, *operands)
