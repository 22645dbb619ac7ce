"""Converts an image of any size and bit depth to a model's input."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from keras_stn.inference.array_ops import NUMPY_OPS, ArrayOps, Numeric
from keras_stn.io.images import (
    DecodedImage,
    ImageSource,
    open_displayed_image,
    open_full_depth_image,
    split_source,
)
from keras_stn.io.intensity import MAX_8_BIT, MAX_16_BIT, convert_to_8_bit_image

LUMA_WEIGHTS = np.array([[0.299], [0.587], [0.114]], "float32")
"""Converts RGB to grayscale as Pillow does (ITU-R BT.601)."""
BACKGROUND_MARGIN = 0.2
"""Paper is unevenly lit, so this fraction of the range from background to peak also maps to 0."""
MAX_DETECTION_SIDE = 1100
"""Larger images are downscaled before document detection, since its stages would alias."""
_JPEG_OVERSAMPLING = 4
"""A JPEG is decoded at the smallest scale that leaves it this many times the model's input size."""


class ResizeGeometry(NamedTuple):
    """The size to which an image is resized, and the padding that completes the model's input.

    All values are pixels: Python integers, or integer-valued scalars of the input tensors' dtype.

    Attributes:
        height: The height of the resized image.
        width: The width of the resized image.
        top: The padding above it.
        bottom: The padding below it.
        left: The padding to its left.
        right: The padding to its right.
    """

    height: Numeric
    width: Numeric
    top: Numeric
    bottom: Numeric
    left: Numeric
    right: Numeric


@dataclass(frozen=True)
class Framing:
    """A model's preprocessing config. Calling it converts one image to the model's input.

    The field names are storage keys of `.keras` files, run metadata and exports.

    Attributes:
        shape: The model's input shape, `(height, width, channels)`. A side that is `None` takes
            the image's own length.
        margin: The padding on each side, in pixels. The image is resized to `shape` minus the
            padding, which is filled with its background. An image of exactly the input size is
            assumed to include the margin.
        light_on_dark: Polarity normalization: whether to invert images with a light background,
            such as ink on paper.
        black_ground: Contrast stretching: whether to map the background to 0 and the peak to 255,
            for models that do not standardize their input. It implies `keep_aspect`.
        keep_aspect: Whether to pad to the input's aspect ratio with the image's median value,
            since stretching the image would change its angles.
        levels: The intensity range: the 16-bit values that the model maps to 0 and 255. If it is
            set, inputs are uint16, and an 8-bit image is rescaled to this range.
    """

    shape: tuple[int, int, int]
    margin: int = 0
    light_on_dark: bool = False
    black_ground: bool = False
    keep_aspect: bool = False
    levels: Sequence[int] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(self.shape))  # JSON stores it as a list.

    @property
    def min_decode_size(self) -> int | None:
        """The shortest side at which a JPEG may be decoded, or `None` for its full size."""
        return None if None in self.shape else _JPEG_OVERSAMPLING * max(self.shape[:2])

    def open(self, source: ImageSource) -> DecodedImage:
        """Decodes `source` at the resolution and bit depth that this config requires."""
        file, frame_index = split_source(source)
        decode_image = open_full_depth_image if self.levels else open_displayed_image
        with file.open("rb") as stream:
            return decode_image(stream, str(source), self.min_decode_size, frame_index)

    def __call__(self, photo: DecodedImage) -> np.ndarray:
        """Resizes, normalizes and pads one image.

        Args:
            photo: A Pillow image, or uint16 pixels of shape `(height, width, 1 or 3)`.

        Returns:
            An array of shape `self.shape`: uint16 if `levels` is set, and otherwise uint8.

        Raises:
            ValueError: If the model takes neither 1 nor 3 channels.
        """
        channel_count = self.shape[2]
        if channel_count not in (1, 3):
            raise ValueError(
                f"the model takes {channel_count} channels, expected 1 or 3 to read image files"
            )
        image_size = photo.shape[:2] if isinstance(photo, np.ndarray) else photo.size[::-1]
        geometry = compute_resize_geometry(self, image_size[0], image_size[1])
        pixels = self._resize_image(photo, (geometry.width, geometry.height))
        # The median is the background, and a darker foreground lowers the mean below it.
        if self.light_on_dark and np.median(pixels) > pixels.mean():
            pixels = MAX_8_BIT - pixels
        if self.black_ground:
            stretched = stretch_contrast(pixels, float(np.median(pixels)), float(pixels.max()))
            pixels = stretched.clip(0).round().astype("uint8")
        return self._pad_image(pixels, geometry)

    def scale_levels(self, values: Numeric) -> Numeric:
        """Maps float 16-bit `values` from `levels` to 0..255, without clipping."""
        low, high = self.levels or (0, MAX_16_BIT)
        return (values - low) * (MAX_8_BIT / (high - low))

    def scale_to_levels(self, values: Numeric) -> Numeric:
        """Maps `values` from 0..255 to `levels`, without rounding. It inverts `scale_levels`."""
        low, high = self.levels or (0, MAX_16_BIT)
        return low + values * ((high - low) / MAX_8_BIT)

    def _resize_image(self, image: DecodedImage, size: tuple[int, int]) -> np.ndarray:
        """Resizes to `(width, height)`, with the model's channel count and bit depth."""
        channel_count = self.shape[2]
        if isinstance(image, np.ndarray):
            if self.levels:
                return _resize_16_bit_pixels(image, size, channel_count)
            image = convert_to_8_bit_image(image)
        image = image.convert("L" if channel_count == 1 else "RGB")
        pixels = np.atleast_3d(np.asarray(image.resize(size, Image.Resampling.BICUBIC)))
        if self.levels:
            return np.round(self.scale_to_levels(pixels)).astype("uint16")
        return pixels

    def _pad_image(self, pixels: np.ndarray, geometry: ResizeGeometry) -> np.ndarray:
        height, width, top, bottom, left, right = geometry
        padded_shape = top + height + bottom, left + width + right, pixels.shape[2]
        if padded_shape == pixels.shape:
            return pixels
        background = 0 if self.black_ground else np.median(pixels)
        padded = np.full(padded_shape, background, pixels.dtype)
        padded[top : top + height, left : left + width] = pixels
        return padded


def compute_resize_geometry(
    config: Framing, image_height: Numeric, image_width: Numeric, ops: ArrayOps = NUMPY_OPS
) -> ResizeGeometry:
    """Computes how `config` resizes and pads an image.

    Args:
        config: The model's preprocessing config.
        image_height: The image's height in pixels: an integer, or a float64 scalar tensor.
        image_width: The image's width, of the same type.
        ops: The operations for that type.

    Returns:
        The resized size and the padding, which add up to the model's input size.

    Examples:
        >>> compute_resize_geometry(Framing((28, 28, 1), margin=4, keep_aspect=True), 50, 100)
        ResizeGeometry(height=10, width=20, top=9, bottom=9, left=4, right=4)
    """
    input_height = config.shape[0] or image_height
    input_width = config.shape[1] or image_width
    has_input_size = (image_height == input_height) & (image_width == input_width)
    height = ops.where(has_input_size, image_height, input_height - 2 * config.margin)
    width = ops.where(has_input_size, image_width, input_width - 2 * config.margin)
    if config.keep_aspect or config.black_ground:
        scale = ops.minimum(height / image_height, width / image_width)
        height = ops.maximum(ops.round(scale * image_height), 1)
        width = ops.maximum(ops.round(scale * image_width), 1)
    top, left = (input_height - height) // 2, (input_width - width) // 2
    bottom, right = input_height - height - top, input_width - width - left
    return ResizeGeometry(height, width, top, bottom, left, right)


def stretch_contrast(
    pixels: Numeric, background: Numeric, peak: Numeric, ops: ArrayOps = NUMPY_OPS
) -> Numeric:
    """Maps the background to 0 and the peak to 255, as `Framing.black_ground` specifies.

    Args:
        pixels: The image, of any shape.
        background: Its median value, as a float. Unless that is already 0, the black level is
            raised above it by `BACKGROUND_MARGIN`.
        peak: Its maximum value, as a float.
        ops: The operations for these types.

    Returns:
        Unrounded floats of the same shape. Those darker than the black level are negative.
    """
    raised_level = background + BACKGROUND_MARGIN * (peak - background)
    black_level = ops.where(background > 0, raised_level, background)
    return (pixels - black_level) * MAX_8_BIT / ops.maximum(peak - black_level, 1)


def compute_block_size(
    height: Numeric, width: Numeric, max_side: int = MAX_DETECTION_SIDE, ops: ArrayOps = NUMPY_OPS
) -> Numeric:
    """Computes the integer factor by which to downscale an image, by averaging square blocks.

    Args:
        height: The image's height in pixels: an integer, or an integer scalar tensor.
        width: The image's width, of the same type.
        max_side: The maximum length of the downscaled image's longer side.
        ops: The operations for that type.

    Returns:
        The smallest factor that satisfies `max_side`, but at most the image's shorter side.

    Examples:
        >>> compute_block_size(3000, 4000), compute_block_size(2, 4000)
        (4, 2)
    """
    block_size = (ops.maximum(height, width) + max_side - 1) // max_side
    return ops.maximum(ops.minimum(block_size, ops.minimum(height, width)), 1)


def downscale_image(pixels: np.ndarray, max_side: int) -> tuple[np.ndarray, int]:
    """Averages square blocks of pixels. Rows and columns that fill no block are dropped.

    Args:
        pixels: An array of shape `(height, width)` or `(height, width, channels)`.
        max_side: The maximum length of the result's longer side.

    Returns:
        The downscaled copy, and the block size, by which its coordinates map back to `pixels`.
    """
    import cv2  # Imported on first use, since `predict` starts faster without it.

    block_size = compute_block_size(pixels.shape[0], pixels.shape[1], max_side)
    height, width = pixels.shape[0] // block_size, pixels.shape[1] // block_size
    cropped = pixels[: height * block_size, : width * block_size]
    if block_size > 2 and block_size % 2 == 0:
        # OpenCV downscales by 2 several times faster than by any other factor.
        cropped = cv2.resize(cropped, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(cropped, (width, height), interpolation=cv2.INTER_AREA), block_size


def _resize_16_bit_pixels(
    pixels: np.ndarray, size: tuple[int, int], channel_count: int
) -> np.ndarray:
    """Resizes each channel as float32, since Pillow has no 16-bit color mode."""
    channels = [Image.fromarray(channel.astype("float32")) for channel in np.moveaxis(pixels, 2, 0)]
    resized = np.dstack(
        [np.asarray(channel.resize(size, Image.Resampling.BICUBIC)) for channel in channels]
    )
    if channel_count == 1 and resized.shape[2] == 3:
        resized = resized @ LUMA_WEIGHTS
    resized = resized.clip(pixels.min(), pixels.max()).round().astype("uint16")
    return np.broadcast_to(resized, (*resized.shape[:2], channel_count)).copy()
