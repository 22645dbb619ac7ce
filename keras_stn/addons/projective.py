"""Warps by rows `[a0, a1, a2, b0, b1, b2, c0, c1]` of a matrix from output to input pixels."""

import functools
from collections.abc import Sequence

import tensorflow as tf

from keras_stn.addons.arguments import (
    convert_to_float,
    convert_to_row_batch,
    ensure_shape,
    expand_to_image_batch,
    restore_image_rank,
)
from keras_stn.addons.interpolation import sample_bilinear, sample_nearest
from keras_stn.backend.tensorflow.ops import get_shape
from keras_stn.geometry import homography
from keras_stn.geometry.interpolation import validate_fill_mode
from keras_stn.validation import Tensor


def transform(
    images: Tensor,
    transforms: Tensor,
    interpolation: str = "nearest",
    fill_mode: str = "constant",
    output_shape: Tensor = None,
    name: str | None = None,
    fill_value: Tensor = 0.0,
) -> Tensor:
    """Applies projective transforms to images.

    A row `[a0, a1, a2, b0, b1, b2, c0, c1]` maps the output pixel `(x, y)` to the input pixel
    `((a0 x + a1 y + a2) / k, (b0 x + b1 y + b2) / k)`, where `k = c0 x + c1 y + 1`.

    Args:
        images: `(batch, height, width, channels)`, or one image with or without the channel axis.
        transforms: `(8,)`, `(1, 8)` or `(batch, 8)`.
        interpolation: `"nearest"` or `"bilinear"`. With `"nearest"`, the gradient of the transform
            is the bilinear gradient at the selected pixel.
        fill_mode: How the image extends beyond its edges: `"constant"`, `"nearest"`, `"reflect"`
            or `"wrap"`.
        output_shape: `(height, width)`. Defaults to the input size.
        name: The name scope of the ops.
        fill_value: The value outside the image if `fill_mode` is `"constant"`.

    Returns:
        The transformed images, with the rank and dtype of `images`.

    Raises:
        TypeError: If `images` has neither an integer nor a float dtype.
        ValueError: If a static shape, `interpolation` or `fill_mode` is invalid.

    Examples:
        >>> transform(tf.constant([[1, 2, 3]]), [1, 0, 1, 0, 1, 0, 0, 0]).numpy()
        array([[2, 3, 0]], dtype=int32)
    """
    interpolation, fill_mode = interpolation.lower(), fill_mode.lower()
    if interpolation not in ("nearest", "bilinear"):
        raise ValueError(f"interpolation is {interpolation!r}, expected nearest or bilinear")
    validate_fill_mode(fill_mode)
    with tf.name_scope(name or "transform"):
        images = tf.convert_to_tensor(images)
        batch = expand_to_image_batch("images", images)
        batch_size, height, width, channel_count = get_shape(batch)
        output_size = (height, width) if output_shape is None else _parse_size(output_shape)
        transforms = convert_to_row_batch("transforms", transforms, (8,))
        row_count = transforms.shape[0]
        if batch.shape[0] is not None and row_count not in (None, 1, batch_size):
            raise ValueError(f"transforms has {row_count} rows, expected 1 or {batch_size}")
        fill_value = ensure_shape("fill_value", convert_to_float(fill_value), ())
        x, y, at_infinity = _project_grid(transforms, *output_size)
        if fill_mode != "constant":
            x = _map_into_image(x, width, fill_mode, interpolation)
            y = _map_into_image(y, height, fill_mode, interpolation)
        if interpolation == "nearest":
            values = sample_nearest(batch, x, y, fill_value)
        else:
            values = sample_bilinear(batch, x, y, fill_value)
        values = tf.where(at_infinity[..., None], tf.cast(fill_value, images.dtype), values)
        warped = tf.reshape(values, (batch_size, *output_size, channel_count))
        return restore_image_rank(warped, images)


def rotate(
    images: Tensor,
    angles: Tensor,
    interpolation: str = "nearest",
    fill_mode: str = "constant",
    name: str | None = None,
    fill_value: Tensor = 0.0,
) -> Tensor:
    """Rotates images counterclockwise about their centers.

    Args:
        images: `(batch, height, width, channels)`, or one image with or without the channel axis.
        angles: A scalar or `(batch,)`, in radians.
        interpolation: `"nearest"` or `"bilinear"`. With `"nearest"`, the gradient of the transform
            is the bilinear gradient at the selected pixel.
        fill_mode: How the image extends beyond its edges: `"constant"`, `"nearest"`, `"reflect"`
            or `"wrap"`.
        name: The name scope of the ops.
        fill_value: The value outside the image if `fill_mode` is `"constant"`.

    Returns:
        The rotated images, with the shape and dtype of `images`.
    """
    images = tf.convert_to_tensor(images)
    _, height, width, _ = get_shape(expand_to_image_batch("images", images))
    transforms = angles_to_projective_transforms(angles, height, width)
    return transform(
        images, transforms, interpolation, fill_mode, name=name or "rotate", fill_value=fill_value
    )


def translate(
    images: Tensor,
    translations: Tensor,
    interpolation: str = "nearest",
    fill_mode: str = "constant",
    name: str | None = None,
    fill_value: Tensor = 0.0,
) -> Tensor:
    """Translates images.

    Args:
        images: `(batch, height, width, channels)`, or one image with or without the channel axis.
        translations: `(2,)` or `(batch, 2)`, as `(dx, dy)` in pixels.
        interpolation: `"nearest"` or `"bilinear"`. With `"nearest"`, the gradient of the transform
            is the bilinear gradient at the selected pixel.
        fill_mode: How the image extends beyond its edges: `"constant"`, `"nearest"`, `"reflect"`
            or `"wrap"`.
        name: The name scope of the ops.
        fill_value: The value outside the image if `fill_mode` is `"constant"`.

    Returns:
        The translated images, with the shape and dtype of `images`.
    """
    transforms = translations_to_projective_transforms(translations)
    return transform(
        images,
        transforms,
        interpolation,
        fill_mode,
        name=name or "translate",
        fill_value=fill_value,
    )


def translate_xy(image: Tensor, translate_to: Tensor, replace: Tensor) -> Tensor:
    """Translates one image, with nearest-neighbor interpolation.

    Args:
        image: `(height, width, channels)`.
        translate_to: `(dx, dy)` in pixels.
        replace: The value of pixels that map outside `image`: a scalar, or one for each channel.

    Returns:
        The translated image, with the shape and dtype of `image`.

    Examples:
        >>> translate_xy([[[1], [2], [3]]], [1, 0], replace=9).numpy().ravel()
        array([9, 1, 2], dtype=int32)
    """
    translation = ensure_shape("translate_to", convert_to_float(translate_to), (2,))
    return _transform_with_fill(image, translations_to_projective_transforms(translation), replace)


def shear_x(image: Tensor, level: Tensor, replace: Tensor) -> Tensor:
    """Shears one image horizontally, with nearest-neighbor interpolation.

    Args:
        image: `(height, width, channels)`.
        level: A scalar. Each row shifts left by `level` times its index, in pixels.
        replace: The value of pixels that map outside `image`: a scalar, or one for each channel.

    Returns:
        The sheared image, with the shape and dtype of `image`.
    """
    level = ensure_shape("level", convert_to_float(level), ())
    return _transform_with_fill(image, tf.stack([1, level, 0, 0, 1, 0, 0, 0]), replace)


def shear_y(image: Tensor, level: Tensor, replace: Tensor) -> Tensor:
    """Shears one image vertically, with nearest-neighbor interpolation.

    Args:
        image: `(height, width, channels)`.
        level: A scalar. Each column shifts up by `level` times its index, in pixels.
        replace: The value of pixels that map outside `image`: a scalar, or one for each channel.

    Returns:
        The sheared image, with the shape and dtype of `image`.
    """
    level = ensure_shape("level", convert_to_float(level), ())
    return _transform_with_fill(image, tf.stack([1, 0, 0, level, 1, 0, 0, 0]), replace)


def compose_transforms(transforms: Sequence[Tensor], name: str | None = None) -> Tensor:
    """Composes projective transforms.

    Args:
        transforms: A sequence of `(8,)`, `(1, 8)` or `(batch, 8)`, in the format of `transform`.
        name: The name scope of the ops.

    Returns:
        float32, `(batch, 8)`. Applying it to images equals applying `transforms` in order.

    Raises:
        ValueError: If `transforms` is empty.
    """
    if not len(transforms):
        raise ValueError("transforms is empty, expected at least one")
    with tf.name_scope(name or "compose_transforms"):
        matrices = [_convert_to_matrices(rows) for rows in transforms]
        product = homography.normalize_homography(
            functools.reduce(homography.multiply_matrices, matrices)
        )
        return tf.reshape(product, (-1, 9))[:, :8]


def angles_to_projective_transforms(
    angles: Tensor, image_height: Tensor, image_width: Tensor, name: str | None = None
) -> Tensor:
    """Computes the transforms that `rotate` applies.

    Args:
        angles: A scalar or `(batch,)`, in radians counterclockwise.
        image_height: The height in pixels: a scalar or `(batch,)`.
        image_width: The width in pixels: a scalar or `(batch,)`.
        name: The name scope of the ops.

    Returns:
        float32, `(batch, 8)`, in the format of `transform`.
    """
    with tf.name_scope(name or "angles_to_projective_transforms"):
        angles = convert_to_row_batch("angles", angles, ())
        cos, sin, zero = tf.cos(angles), tf.sin(angles), tf.zeros_like(angles)
        center_x = (convert_to_row_batch("image_width", image_width, ()) - 1) / 2
        center_y = (convert_to_row_batch("image_height", image_height, ()) - 1) / 2
        offset_x = center_x - (cos * center_x - sin * center_y)
        offset_y = center_y - (sin * center_x + cos * center_y)
        return tf.stack([cos, -sin, offset_x, sin, cos, offset_y, zero, zero], axis=1)


def translations_to_projective_transforms(translations: Tensor, name: str | None = None) -> Tensor:
    """Computes the transforms that `translate` applies.

    Args:
        translations: `(2,)` or `(batch, 2)`, as `(dx, dy)` in pixels.
        name: The name scope of the ops.

    Returns:
        float32, `(batch, 8)`, in the format of `transform`.
    """
    with tf.name_scope(name or "translations_to_projective_transforms"):
        dx, dy = tf.unstack(convert_to_row_batch("translations", translations, (2,)), axis=1)
        one, zero = tf.ones_like(dx), tf.zeros_like(dx)
        return tf.stack([one, zero, -dx, zero, one, -dy, zero, zero], axis=1)


def _transform_with_fill(image: Tensor, transforms: Tensor, replace: Tensor) -> Tensor:
    """Applies `transform` to one image, with `replace` as a per-channel fill value."""
    image = ensure_shape("image", image, ("height", "width", "channels"))
    alpha = tf.ones_like(image[..., :1])
    warped = transform(tf.concat([image, alpha], axis=2), transforms)
    fill_values = tf.broadcast_to(tf.cast(replace, image.dtype), get_shape(image)[2:])
    return tf.where(warped[..., -1:] > 0, warped[..., :-1], fill_values)


def _parse_size(output_shape: Tensor) -> Sequence[Tensor]:
    """Returns the height and width in `output_shape`, each as an `int` if it is static."""
    size = tf.convert_to_tensor(output_shape, "int32")
    static_size = tf.get_static_value(size, partial=True)
    dynamic_size = tf.unstack(ensure_shape("output_shape", size, (2,)))
    if static_size is None:
        return dynamic_size
    return [
        dynamic_size[axis] if side is None else int(side) for axis, side in enumerate(static_size)
    ]


def _convert_to_matrices(transforms: Tensor) -> Tensor:
    rows = convert_to_row_batch("transforms", transforms, (8,))
    return tf.reshape(tf.pad(rows, ((0, 0), (0, 1)), constant_values=1), (-1, 3, 3))


def _project_grid(
    transforms: Tensor, height: Tensor, width: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns each output pixel's input `x` and `y`, and whether its denominator is 0.

    The operations are in the order of TensorFlow's projective op, because a different rounding
    error selects a different nearest pixel.
    """
    indices = tf.range(height * width)
    x, y = tf.cast(indices % width, "float32"), tf.cast(indices // width, "float32")
    a0, a1, a2, b0, b1, b2, c0, c1 = tf.split(transforms, 8, axis=1)
    denominator = c0 * x + c1 * y + 1
    at_infinity = tf.equal(denominator, 0)
    denominator = tf.where(at_infinity, 1.0, denominator)
    return (a0 * x + a1 * y + a2) / denominator, (b0 * x + b1 * y + b2) / denominator, at_infinity


def _map_into_image(coordinate: Tensor, size: Tensor, fill_mode: str, interpolation: str) -> Tensor:
    """Maps `coordinate` into `0..size - 1` as TensorFlow's projective op does for `fill_mode`."""
    size = tf.cast(size, "float32")
    last = size - 1
    if fill_mode == "reflect":
        phase = tf.where(coordinate < 0, -coordinate - 1, coordinate) % (2 * size)
        coordinate = tf.where(phase < size, phase, 2 * size - phase - 1)
    elif fill_mode == "wrap":
        # The op counts periods of `size - 1` pixels, but shifts by `size` for each period.
        periods = tf.floor(tf.math.divide_no_nan(tf.abs(coordinate), last))
        periods = tf.where(coordinate < 0, -periods - 1, tf.where(coordinate > last, periods, 0))
        coordinate -= size * periods
    # The neighbor after index `last` is `fill_value`, which must not enter the gradient.
    threshold = last - 0.5 if interpolation == "nearest" else last
    return tf.where(coordinate >= threshold, last, tf.where(coordinate < 0, 0.0, coordinate))
