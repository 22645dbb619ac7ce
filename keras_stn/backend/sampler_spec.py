"""The steps of the bilinear sampler, as the backend receives them from `keras_stn.geometry`."""

from collections.abc import Callable
from typing import Protocol

from keras_stn.validation import Tensor


class SamplerSpec(Protocol):
    """One configuration of the bilinear sampler. Equal specs share their compiled kernels.

    `sample` is the complete sampler. The other methods are its steps, which a fast path may
    compile and differentiate separately. The operands are the tensors that determine where to
    sample: explicit points, or transform parameters.
    """

    @property
    def output_size(self) -> tuple[Tensor, ...]:
        """`(height, width)` of the result."""

    @property
    def is_static(self) -> bool:
        """Whether every setting is a Python value, which compilation requires."""

    @property
    def is_cacheable(self) -> bool:
        """Whether equality with another spec implies the same computation."""

    def __hash__(self) -> int: ...

    def sample(self, images: Tensor, *operands: Tensor) -> Tensor:
        """Runs all steps without XLA. Returns `(batch, *output_size, channels)`."""

    def pad_images(self, images: Tensor) -> Tensor:
        """Adds one pixel of fill on each side."""

    def compute_padded_coordinates(self, *operands: Tensor, use_xla: bool) -> tuple[Tensor, Tensor]:
        """Returns `x` and `y`, each `(batch, points)`, as pixel indices of the padded images."""

    def split_coordinate(self, coordinate: Tensor, padded_length: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the index of the first of two neighbors, and the weight of the second."""

    def interpolate(
        self, gather_pixels: Callable[[Tensor], Tensor], padded_images: Tensor, x: Tensor, y: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the values at `x` and `y`, and their derivatives with respect to `x` and `y`.

        `gather_pixels` maps row-major pixel indices, `(batch, points)`, to the pixels of
        `padded_images`. It and each result have the shape `(batch, points, channels)`.
        """
