"""The bilinear sampler, as implementations of `keras_stn.backend.sampler_spec.SamplerSpec`.

`BilinearSamplerSpec.sample` is the complete sampler. Its two subclasses differ only in how they
compute the sampling points. Specs are frozen and hashable, because the backend caches compiled
kernels by spec.
"""

import abc
import functools
from collections.abc import Hashable
from dataclasses import dataclass, field
from numbers import Real

from keras import ops

from keras_stn import backend
from keras_stn.geometry import homography, interpolation
from keras_stn.geometry.coordinates import compute_pixel_centers, compute_size_ratio
from keras_stn.geometry.families import MatrixFamily, TransformFamily
from keras_stn.geometry.spline import ThinPlateSpline
from keras_stn.validation import Tensor


@dataclass(frozen=True, kw_only=True)
class BilinearSamplerSpec(abc.ABC):
    """The settings and steps that all bilinear sampling shares.

    Attributes:
        input_size: `(height, width)` of the images.
        output_size: `(height, width)` of the result.
        fill_mode: One of `FILL_MODES`.
        fill_value: The value outside the images if `fill_mode` is `"constant"`.
    """

    input_size: tuple[Tensor, ...]
    output_size: tuple[Tensor, ...]
    fill_mode: str
    fill_value: float

    split_coordinate = staticmethod(interpolation.split_index_and_weight)
    interpolate = staticmethod(interpolation.sample_padded_images)

    def __post_init__(self) -> None:
        interpolation.validate_fill_mode(self.fill_mode)

    @property
    def is_static(self) -> bool:
        settings = (*self.input_size, *self.output_size, self.fill_value)
        return all(isinstance(setting, Real) for setting in settings)

    @property
    def is_cacheable(self) -> bool:
        return True

    def sample(self, images: Tensor, *operands: Tensor) -> Tensor:
        """Samples `images` with standard ops, which are differentiable and can be exported."""
        padded_images = self.pad_images(images)
        x, y = self.compute_padded_coordinates(*operands, use_xla=False)
        gather_pixels = functools.partial(backend.gather_pixels, padded_images)
        values, _, _ = self.interpolate(gather_pixels, padded_images, x, y)
        # An export must not read the batch size, which would prevent TFLite's memory planning.
        return ops.reshape(values, (-1, *self.output_size, backend.get_shape(images)[3]))

    def pad_images(self, images: Tensor) -> Tensor:
        """Adds one pixel of fill on each side."""
        return interpolation.pad_images(images, self.fill_mode, self.fill_value)

    def compute_padded_coordinates(self, *operands: Tensor, use_xla: bool) -> tuple[Tensor, Tensor]:
        """Returns `x` and `y`, each `(batch, points)`, as pixel indices of the padded images."""
        x, y = map(backend.flatten_grid, self.compute_coordinates(*operands, use_xla=use_xla))
        height, width = self.input_size
        return (
            interpolation.to_padded_coordinates(x, width, self.fill_mode),
            interpolation.to_padded_coordinates(y, height, self.fill_mode),
        )

    @abc.abstractmethod
    def compute_coordinates(self, *operands: Tensor, use_xla: bool) -> tuple[Tensor, Tensor]:
        """Returns the normalized `x` and `y` of the output pixels: rank 3, in row-major order.

        With `use_xla`, the ops are part of a compiled kernel, and need not be exportable.
        """


@dataclass(frozen=True, kw_only=True)
class PointSamplerSpec(BilinearSamplerSpec):
    """Samples at explicit points. The only operand is `(batch, rows, columns, 2)`."""

    def compute_coordinates(self, *operands: Tensor, use_xla: bool) -> tuple[Tensor, Tensor]:
        (points,) = operands
        return points[..., 0], points[..., 1]


@dataclass(frozen=True, kw_only=True)
class GridSamplerSpec(BilinearSamplerSpec):
    """Samples at a regular grid mapped by a transform. The first operand is its parameters.

    Attributes:
        extent: The grid covers `-extent..extent`.
        optional_operand_names: The names of the other operands: any of `"frame"` and `"aspect"`,
            as in `warp`.
        family: The transform family.
        family_key: Represents `family` in comparisons. `None` disables the kernel cache.
    """

    extent: float
    optional_operand_names: tuple[str, ...]
    family: TransformFamily = field(compare=False)
    family_key: Hashable

    @property
    def is_static(self) -> bool:
        return super().is_static and isinstance(self.extent, Real)

    @property
    def is_cacheable(self) -> bool:
        return self.family_key is not None

    def compute_coordinates(self, *operands: Tensor, use_xla: bool) -> tuple[Tensor, Tensor]:
        params = operands[0]
        optional_operands = dict(zip(self.optional_operand_names, operands[1:], strict=True))
        base_homography, aspect = optional_operands.get("frame"), optional_operands.get("aspect")
        if aspect is None:
            aspect = compute_size_ratio(*self.input_size)
        height, width = self.output_size
        grid_x = compute_pixel_centers(width) * self.extent
        grid_y = compute_pixel_centers(height) * self.extent

        if isinstance(self.family, MatrixFamily):
            matrix = self.family.to_matrix(params, aspect)
            if base_homography is not None:
                matrix = homography.multiply_matrices(base_homography, matrix)
            if use_xla:
                return backend.project_grid(matrix, grid_x, grid_y)
            x, y = grid_x[None, None, :], grid_y[None, :, None]
            return homography.project_coordinates(matrix, x, y)

        if use_xla and type(self.family) is ThinPlateSpline:  # a subclass may map differently
            x, y = self.family.map_flat_grid(params, grid_x, grid_y)
        else:
            x, y = self.family.map_grid(params, grid_x, grid_y, aspect)
        if base_homography is None:
            return x, y
        return homography.project_coordinates(base_homography, x, y)
