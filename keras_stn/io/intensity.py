"""Converts the value ranges and the transparency of image files to opaque integer pixels."""

import numpy as np
from PIL import Image

MAX_8_BIT, MAX_16_BIT = 255, 65535
BIT_DEPTHS = 8, 10, 12, 14, 16
"""The bit depths that cameras and scanners store in 16-bit files."""
LIGHT_LEVEL = 192
"""Content whose luminance is nowhere below this would be invisible on a white background."""
OPAQUE_FRACTION = 0.8
"""Pixels with this fraction of the maximum alpha are content. Others are its antialiased edge."""
_MAX_OVERSHOOT = 0.1
"""Resampling moves floats outside their range by up to this fraction of it."""
_MIN_8_BIT_PEAK = 16
"""Floats whose maximum is between 1 and this could be on either the 0..1 or the 0..255 scale."""
_WIDENING_FACTORS = 256, 257
"""The factors by which software converts 8-bit values to 16 bits."""


def convert_to_integers(values: np.ndarray) -> np.ndarray:
    """Converts pixels to an unsigned dtype that is inferred from their range.

    Args:
        values: Float, 32-bit integer or uint16 pixels, of any shape.

    Returns:
        uint8 for floats in 0..1 or 0..255, and uint16 for other values up to 65535.

    Raises:
        ValueError: If the range is none of these.

    Examples:
        >>> convert_to_integers(np.float32([0, 0.2, 1]))
        array([  0,  51, 255], dtype=uint8)
    """
    if values.dtype.kind == "u" and values.itemsize == 2:
        return values.astype("uint16", copy=False)
    low, high = float(values.min()), float(values.max())
    if values.dtype.kind != "f":
        if low >= 0 and high <= MAX_16_BIT:
            return values.astype("uint16")
    elif low >= -_MAX_OVERSHOOT * high:
        if high <= 1 + _MAX_OVERSHOOT:
            return np.round(values.clip(0, 1) * MAX_8_BIT).astype("uint8")
        if _MIN_8_BIT_PEAK <= high <= MAX_8_BIT * (1 + _MAX_OVERSHOOT):
            return np.round(values.clip(0, MAX_8_BIT)).astype("uint8")
        if MAX_8_BIT < high <= MAX_16_BIT:
            return np.round(values.clip(0)).astype("uint16")
    raise ValueError(
        f"its values run from {low:g} to {high:g}, expected a range of 0..1, 0..255 or 0..65535"
    )


def infer_bit_depth(values: np.ndarray) -> int:
    """Returns the smallest of `BIT_DEPTHS` that can represent uint16 `values`.

    An 8-bit image that was widened to 16 bits has a depth of 16, however dark it is. It is
    recognized by having only multiples of 256 or of 257.

    Examples:
        >>> infer_bit_depth(np.uint16([0, 4000])), infer_bit_depth(np.uint16([0, 257]))
        (12, 16)
    """
    peak = int(values.max())
    bit_depth = next(bit_depth for bit_depth in BIT_DEPTHS if peak < 2**bit_depth)
    if bit_depth < 16 and any(not (values % factor).any() for factor in _WIDENING_FACTORS):
        return 16
    return bit_depth


def convert_to_8_bit_image(values: np.ndarray) -> Image.Image:
    """Converts uint16 pixels, `(height, width, 1 or 3)`, from their inferred bit depth."""
    pixels = (values >> (infer_bit_depth(values) - 8)).astype("uint8")
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def remove_transparency(image: Image.Image) -> Image.Image:
    """Composites `image` on white, or on black if all its content is too light to show on white."""
    if not image.has_transparency_data:
        return image
    image = image.convert("RGBA")
    alpha, luminance = np.asarray(image.getchannel("A")), np.asarray(image.convert("L"))
    is_content = alpha >= np.ceil(OPAQUE_FRACTION * alpha.max())
    is_light = alpha.any() and luminance[is_content].min() >= LIGHT_LEVEL
    background = Image.new("RGBA", image.size, "black" if is_light else "white")
    return Image.alpha_composite(background, image)
