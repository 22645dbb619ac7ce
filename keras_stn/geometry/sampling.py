"""Differentiable bilinear sampling, at explicit points or through a transform."""

from collections.abc import Hashable

from keras import ops

from keras_stn import backend
from keras_stn.geometry.families import TransformFamily
from keras_stn.geometry.homography import convert_to_float32
from keras_stn.geometry.registry import FAMILIES, FamilyLike, get_family
from keras_stn.geometry.sampler_specs import GridSamplerSpec, PointSamplerSpec
from keras_stn.validation import (
    Size,
    Tensor,
    normalize_optional_size,
    validate_batch_size,
    validate_image_shape,
    validate_integer,
    validate_shape,
)


def sample(
    images: Tensor, points: Tensor, fill_mode: str = "constant", fill_value: float = 0.0
) -> Tensor:
    """Samples images bilinearly at normalized points, with gradients to both.

    Args:
        images: `(batch, height, width, channels)`, integers or floats.
        points: `(batch, rows, columns, 2)` as `(x, y)`. -1 and 1 are the image's outer edges.
        fill_mode: How the image extends beyond its edges: `"constant"`, `"nearest"`, `"reflect"`
            or `"wrap"`.
        fill_value: The value outside the image if `fill_mode` is `"constant"`.

    Returns:
        float32, `(batch, rows, columns, channels)`, in the value range of `images`.

    Raises:
        TypeError: If `images` has neither an integer nor a float dtype.
        ValueError: If a shape or `fill_mode` is invalid.

    Examples:
        >>> sample(ops.array([[[[10.0], [20.0]]]]), ops.zeros((1, 1, 1, 2))).numpy().item()
        15.0
    """
    images, points = convert_images(images), convert_to_float32(points)
    validate_shape("points", points.shape, ("batch", "rows", "columns", 2))
    validate_batch_size("points", points.shape, images.shape)
    spec = PointSamplerSpec(
        input_size=tuple(backend.get_shape(images)[1:3]),
        output_size=tuple(backend.get_shape(points)[1:3]),
        fill_mode=fill_mode,
        fill_value=fill_value,
    )
    return backend.run_sampler(images, [points], spec)


def warp(
    images: Tensor,
    params: Tensor,
    family: FamilyLike = "perspective",
    output_size: Size | None = None,
    fill_mode: str = "constant",
    fill_value: float = 0.0,
    antialias: bool | int = False,
    *,
    frame: Tensor | None = None,
    aspect: Tensor | None = None,
    extent: float = 1.0,
) -> Tensor:
    """Samples each image once through its transform, with gradients to the image and the transform.

    NaN, infinite and folded transforms give finite pixels, and do not affect the other images.

    Args:
        images: `(batch, height, width, channels)`, integers or floats.
        params: `(batch, family.num_params)`. A transform maps output points to input points, and
            zeros are the identity.
        family: A `TransformFamily`, or its name in `FAMILIES`.
        output_size: `(height, width)`, or one integer for both. Defaults to the input size.
        fill_mode: How the image extends beyond its edges: `"constant"`, `"nearest"`, `"reflect"`
            or `"wrap"`.
        fill_value: The value outside the image if `fill_mode` is `"constant"`.
        antialias: Averages several samples for each output pixel. `True` takes one sample for each
            input pixel that it covers at the identity. An integer `k` takes `k` × `k` samples.
        frame: A base homography, `(batch or 1, 3, 3)`, that is applied after the transform. It maps
            the coordinates in which the transform operates, such as a window's, to the normalized
            coordinates of the image.
        aspect: The width divided by the height of the region in which the transform operates.
            Defaults to that of the image.
        extent: The output covers `-extent..extent`, so a value above 1 includes a margin.

    Returns:
        float32, `(batch, *output_size, channels)`, in the value range of `images`.

    Raises:
        TypeError: If `images` has neither an integer nor a float dtype.
        ValueError: If a shape or a setting is invalid.

    Examples:
        >>> images = ops.array([[[[1.0], [2.0]]]])
        >>> warp(images, ops.array([[1.0, 0.0]]), "translation").numpy().ravel()
        array([2., 0.], dtype=float32)
    """
    family, images, params = get_family(family), convert_images(images), convert_to_float32(params)
    validate_shape("params", params.shape, ("batch", family.num_params))
    validate_batch_size("params", params.shape, images.shape)
    _, height, width, channel_count = backend.get_shape(images)
    output_size = normalize_optional_size("output_size", output_size) or (height, width)
    y_factor, x_factor = _compute_supersampling_factors(antialias, (height, width), output_size)
    optional_operands = {
        name: convert_to_float32(operand)
        for name, operand in (("frame", frame), ("aspect", aspect))
        if operand is not None
    }
    spec = GridSamplerSpec(
        input_size=(height, width),
        output_size=(output_size[0] * y_factor, output_size[1] * x_factor),
        fill_mode=fill_mode,
        fill_value=fill_value,
        extent=extent,
        optional_operand_names=tuple(optional_operands),
        family=family,
        family_key=_make_family_key(family),
    )
    samples = backend.run_sampler(images, [params, *optional_operands.values()], spec)
    if not antialias:
        return samples
    row_length = output_size[1] * x_factor * channel_count
    row_means = ops.mean(ops.reshape(samples, (-1, y_factor, row_length)), axis=1)
    block_means = ops.mean(ops.reshape(row_means, (-1, x_factor, channel_count)), axis=1)
    return ops.reshape(block_means, (-1, *output_size, channel_count))


def convert_images(images: Tensor) -> Tensor:
    """Validates the dtype and shape of a batch of images, and converts it to float32."""
    dtype = getattr(images, "dtype", "float32")
    dtype_name = getattr(dtype, "name", None) or str(dtype)  # PyTorch's dtypes have no name
    if "float" not in dtype_name and "int" not in dtype_name:
        raise TypeError(f"images has dtype {dtype_name}, expected integers or floats")
    images = convert_to_float32(images)
    validate_image_shape(images.shape)
    return images


def _compute_supersampling_factors(
    antialias: bool | int, input_size: tuple[Tensor, Tensor], output_size: tuple[Tensor, Tensor]
) -> tuple[Tensor, Tensor]:
    """Returns the number of samples for each output pixel, vertically and horizontally."""
    if antialias is True:  # ceiling divisions
        return -(-input_size[0] // output_size[0]), -(-input_size[1] // output_size[1])
    factor = antialias or 1
    validate_integer("antialias", factor)
    return factor, factor


def _make_family_key(family: TransformFamily) -> Hashable:
    """Returns the cache key of a built-in family. A custom one may have any state, so has none."""
    if type(family) not in FAMILIES.values():
        return None
    return type(family).__name__, family.landmarks.tobytes()
