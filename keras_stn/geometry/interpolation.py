"""The steps of bilinear sampling: pad, locate, gather and interpolate.

Padded coordinates are pixel indices of the padded image: 0 is the center of the padding pixel,
and 1 is the center of the first image pixel.
"""

from collections.abc import Callable, Sequence

from keras import ops

from keras_stn import backend
from keras_stn.validation import Tensor

FILL_MODES = ("constant", "nearest", "reflect", "wrap")


def validate_fill_mode(fill_mode: str) -> None:
    """Checks that `fill_mode` is in `FILL_MODES`."""
    if fill_mode not in FILL_MODES:
        raise ValueError(f"fill_mode is {fill_mode!r}, expected one of {', '.join(FILL_MODES)}")


def pad_images(images: Tensor, fill_mode: str, fill_value: float) -> Tensor:
    """Adds one pixel of fill on each side, so that no neighbor needs a separate bounds check."""
    if fill_mode == "constant":
        return ops.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0)), constant_values=fill_value)
    first, last = slice(None, 1), slice(-1, None)
    before, after = (last, first) if fill_mode == "wrap" else (first, last)
    images = ops.concatenate([images[:, before], images, images[:, after]], axis=1)
    return ops.concatenate([images[:, :, before], images, images[:, :, after]], axis=2)


def to_padded_coordinates(coordinate: Tensor, length: Tensor, fill_mode: str) -> Tensor:
    """Converts normalized coordinates on an axis of `length` pixels to padded coordinates.

    The result is within `0..length + 1` for every input, including NaN and infinity.
    """
    length = ops.cast(length, "float32")
    if fill_mode == "wrap":  # period 2
        coordinate = coordinate - 2 * ops.floor(coordinate * 0.5 + 0.5)
    elif fill_mode == "reflect":  # a triangle wave of period 4
        coordinate = 1 - ops.abs(coordinate - 4 * ops.floor(coordinate * 0.25 + 0.25) - 1)
    coordinate = coordinate * (length / 2) + (length + 1) / 2
    # `ops.clip` would keep NaN, which casts to an index far out of range.
    return ops.where(coordinate > 0, ops.minimum(coordinate, length + 1), 0.0)


def split_index_and_weight(coordinate: Tensor, padded_length: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the int32 index of the first of two neighbors, and the weight of the second."""
    max_index = ops.cast(padded_length - 2, "float32")
    index = ops.floor(ops.minimum(ops.stop_gradient(coordinate), max_index))
    return ops.cast(index, "int32"), coordinate - index


def sample_padded_images(
    gather_pixels: Callable[[Tensor], Tensor], padded_images: Tensor, x: Tensor, y: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Gathers the four neighbors of each point, and interpolates between them.

    Args:
        gather_pixels: Maps row-major indices, `(batch, points)`, to pixels of `padded_images`.
        padded_images: The result of `pad_images`.
        x: Padded coordinates, `(batch, points)`.
        y: The same for the other axis.

    Returns:
        The results of `interpolate_bilinear`, each `(batch, points, channels)`.
    """
    _, height, width, _ = backend.get_shape(padded_images)
    column, x_weight = split_index_and_weight(x, width)
    row, y_weight = split_index_and_weight(y, height)
    top_left_index = row * width + column
    neighbors = [gather_pixels(top_left_index + offset) for offset in (0, 1, width, width + 1)]
    x_weight, y_weight = ops.expand_dims(x_weight, 2), ops.expand_dims(y_weight, 2)
    return interpolate_bilinear(neighbors, x_weight, y_weight)


def interpolate_bilinear(
    neighbors: Sequence[Tensor], x_weight: Tensor, y_weight: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Interpolates between four pixels.

    Args:
        neighbors: The top-left, top-right, bottom-left and bottom-right pixels.
        x_weight: The weight of the right pixels, from 0 to 1.
        y_weight: The weight of the bottom pixels, from 0 to 1.

    Returns:
        The values, and their derivatives with respect to `x` and to `y`. At integer coordinates
        the derivatives are one-sided, so they do not vanish at the identity transform.
    """
    top_left, top_right, bottom_left, bottom_right = neighbors
    top_difference, bottom_difference = top_right - top_left, bottom_right - bottom_left
    top = top_left + top_difference * x_weight
    y_derivative = bottom_left + bottom_difference * x_weight - top
    values = top + y_derivative * y_weight
    x_derivative = top_difference + (bottom_difference - top_difference) * y_weight
    return values, x_derivative, y_derivative
