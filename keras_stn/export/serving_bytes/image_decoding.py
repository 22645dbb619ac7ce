"""Decodes JPEG and PNG files in a graph, with the results that `keras_stn.io.images` gives."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from keras_stn.export.graph_ops import map_rows
from keras_stn.export.serving_bytes.image_metadata import (
    DisplayMetadata,
    is_jpeg,
    is_png,
    read_jpeg_metadata,
    read_orientation,
    read_png_header,
    read_png_metadata,
)
from keras_stn.inference.preprocessing import LUMA_WEIGHTS
from keras_stn.io.image_metadata import PIXEL_ASPECT_LIMITS
from keras_stn.io.intensity import BIT_DEPTHS, LIGHT_LEVEL, MAX_8_BIT, OPAQUE_FRACTION
from keras_stn.rectification.page import MAX_PIXELS
from keras_stn.validation import Tensor

_PARALLEL_FILES = 4
_JPEG_REDUCTION_RATIOS = 1, 2, 4, 8

# An EXIF orientation is displayed by an optional transposition, followed by flips.
_FIRST_TRANSPOSED_ORIENTATION = 5
_VERTICAL_FLIP_ORIENTATIONS = 3, 4, 7, 8
_HORIZONTAL_FLIP_ORIENTATIONS = 2, 3, 6, 7


class DecodedImage(NamedTuple):
    """An opaque RGB image in its displayed orientation.

    Attributes:
        pixels: Shape `(height, width, 3)`, uint8, or uint16 with `keep_16_bits`. A JPEG may have
            been decoded at a reduced size.
        is_16_bit: Whether the file has 16 bits per sample.
        size: The int32 `(height, width)` of the oriented image at its full size.
        stretch: The float64 factors for the height and the width that make the pixels square.
    """

    pixels: Tensor
    is_16_bit: Tensor
    size: Tensor
    stretch: Tensor


class _StoredImage(NamedTuple):
    """The first three fields of `DecodedImage` before `metadata` is applied."""

    pixels: Tensor
    is_16_bit: Tensor
    size: Tensor
    metadata: DisplayMetadata


def map_files[Outputs](function: Callable[[Tensor], Outputs], contents: Tensor) -> Outputs:
    """Applies `function` to each encoded file of a batch, a few files concurrently."""
    return map_rows(function, contents, _PARALLEL_FILES)


def decode_image(
    content: Tensor, min_side: int | None = None, keep_16_bits: bool = False
) -> DecodedImage:
    """Decodes a file as `open_displayed_image` does, but does not resample non-square pixels.

    Args:
        content: A scalar string tensor that holds a JPEG or PNG file.
        min_side: If given, a JPEG is decoded at the smallest scale whose shorter side is at least
            this long.
        keep_16_bits: Whether to return uint16 pixels, as `open_full_depth_image` does. The values
            of an 8-bit file are not rescaled.

    Returns:
        The image. The graph raises `InvalidArgumentError`, before it decodes any pixel, if the file
        has another format or more than `MAX_PIXELS` pixels.
    """
    has_png_format = is_png(content)
    format_check = tf.Assert(
        has_png_format | is_jpeg(content), ["image_bytes is not a JPEG or PNG file"]
    )
    with tf.control_dependencies([format_check]):
        stored = tf.cond(
            has_png_format,
            lambda: _decode_png(content, keep_16_bits),
            lambda: _decode_jpeg(content, min_side, keep_16_bits),
        )

    orientation = read_orientation(stored.metadata)
    axes = tf.where(orientation >= _FIRST_TRANSPOSED_ORIENTATION, [1, 0, 2], [0, 1, 2])
    flip_orientations = [_VERTICAL_FLIP_ORIENTATIONS, _HORIZONTAL_FLIP_ORIENTATIONS]
    flip_axes = tf.boolean_mask([0, 1], tf.reduce_any(orientation == flip_orientations, axis=1))
    pixels = tf.reverse(tf.transpose(stored.pixels, axes), flip_axes)
    return DecodedImage(
        pixels=tf.ensure_shape(pixels, (None, None, 3)),
        is_16_bit=stored.is_16_bit,
        size=tf.gather(stored.size, axes[:2]),
        stretch=tf.gather(_compute_stretch(stored.metadata.densities), axes[:2]),
    )


def _decode_jpeg(content: Tensor, min_side: int | None, keep_16_bits: bool) -> _StoredImage:
    size = _validate_size(tf.io.extract_jpeg_shape(content, "int64")[:2])
    ratios = _JPEG_REDUCTION_RATIOS if min_side else _JPEG_REDUCTION_RATIOS[:1]
    decoders = [
        partial(tf.io.decode_jpeg, content, channels=3, ratio=ratio, dct_method="INTEGER_ACCURATE")
        for ratio in ratios
    ]
    # The index depends on `size` even with one decoder, so decoding waits for the size check.
    is_large_enough = tf.reduce_min(size) >= np.array(ratios[1:], "int32") * (min_side or 0)
    pixels = tf.switch_case(tf.reduce_sum(tf.cast(is_large_enough, "int32")), decoders)
    if keep_16_bits:
        pixels = tf.cast(pixels, "uint16")
    return _StoredImage(pixels, tf.constant(False), size, read_jpeg_metadata(content))


def _decode_png(content: Tensor, keep_16_bits: bool) -> _StoredImage:
    header = read_png_header(content)
    size = _validate_size(header.size)
    dtype = "uint16" if keep_16_bits else "uint8"

    def decode_16_bit() -> Tensor:
        values = tf.io.decode_png(content, channels=3, dtype=tf.uint16)
        return values if keep_16_bits else _convert_to_8_bits(values)

    def decode_transparent() -> Tensor:
        return tf.cast(_remove_transparency(tf.io.decode_png(content, channels=4)), dtype)

    def decode_opaque() -> Tensor:
        # With `channels=4`, TensorFlow fills the alpha channel incorrectly below 8 bits per sample.
        return tf.cast(tf.io.decode_png(content, channels=3), dtype)

    needs_16_bits = header.is_16_bit & (~header.has_alpha | keep_16_bits)
    cases = [(needs_16_bits, decode_16_bit), (header.has_alpha, decode_transparent)]
    with tf.control_dependencies([size]):
        pixels = tf.case(cases, default=decode_opaque)
    return _StoredImage(pixels, header.is_16_bit, size, read_png_metadata(content))


def _validate_size(size: Tensor) -> Tensor:
    """Returns an int64 `(height, width)` as int32, after asserting that it is within the limit."""
    pixel_count = tf.reduce_prod(tf.cast(size, "float64"))
    message = f"the image has over {MAX_PIXELS:,} pixels:"
    with tf.control_dependencies([tf.Assert(pixel_count <= MAX_PIXELS, [message, size])]):
        return tf.cast(size, "int32")


def _compute_stretch(densities: Tensor) -> Tensor:
    """Returns the `(height, width)` factors that make pixels with `(x, y)` densities square."""
    # The axis with the lower density is stretched: the height, if the x density is the higher one.
    stretch = tf.cast(densities, "float64") / tf.cast(tf.reduce_min(densities), "float64")
    pixel_aspect = tf.reduce_max(stretch)
    min_aspect, max_aspect = PIXEL_ASPECT_LIMITS
    return tf.where((pixel_aspect > min_aspect) & (pixel_aspect < max_aspect), stretch, 1)


def _convert_to_8_bits(values: Tensor) -> Tensor:
    """The graph form of `intensity.convert_to_8_bit_image`."""
    values = tf.cast(values, "int32")
    divisors = 2 ** (np.array(BIT_DEPTHS, "int32") - 8)
    smallest_divisor = tf.reduce_min(
        tf.where(tf.reduce_max(values) < 256 * divisors, divisors, 256)
    )
    # An 8-bit image that was widened to 16 bits has only multiples of 256 or of 257.
    is_widened = tf.reduce_all(values % 256 == 0) | tf.reduce_all(values % 257 == 0)
    return tf.cast(values // tf.where(is_widened, 256, smallest_divisor), "uint8")


def _remove_transparency(rgba: Tensor) -> Tensor:
    """The graph form of `intensity.remove_transparency`."""
    white, black = float(MAX_8_BIT), 0.0
    colors, alpha = tf.split(tf.cast(rgba, "float32"), [3, 1], axis=2)
    luminance = tf.round(tf.tensordot(colors, LUMA_WEIGHTS, 1))
    is_content = alpha >= OPAQUE_FRACTION * tf.reduce_max(alpha)
    is_light = tf.reduce_min(tf.where(is_content, luminance, white)) >= LIGHT_LEVEL
    background = tf.where((tf.reduce_max(alpha) > 0) & is_light, black, white)
    return tf.round(background + (colors - background) * alpha / MAX_8_BIT)
