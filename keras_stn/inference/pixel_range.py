"""Detects images that were scaled to 0..1 or standardized, since models take 0..255."""

import numpy as np
import numpy.typing as npt

from keras_stn.inference.array_ops import Numeric

_MAX_UNIT_VALUE = 1.1
"""Resampling makes images in 0..1 overshoot 1 slightly."""
_MAX_STANDARDIZED_VALUE = 5.0


def is_rescaled(low: Numeric, high: Numeric) -> Numeric:
    """Returns whether a batch was rescaled from 0..255.

    Args:
        low: The batch's minimum, as a number or a scalar tensor.
        high: The batch's maximum, of the same type.

    Returns:
        A Boolean of that type. It is false for a constant batch with an integer value.

    Examples:
        >>> is_rescaled(0, 0.9), is_rescaled(-2.1, 2.6), is_rescaled(0, 0), is_rescaled(0, 9)
        (True, True, False, False)
    """
    is_unit_scaled = high <= _MAX_UNIT_VALUE
    is_standardized = (low < 0) & (high <= _MAX_STANDARDIZED_VALUE)
    is_not_blank = (low < high) | (high % 1 != 0)
    return (is_unit_scaled | is_standardized) & is_not_blank


def validate_extremes(name: str, low: float, high: float) -> None:
    """Raises `ValueError` if the minimum and maximum of the images `name` show rescaling."""
    if is_rescaled(low, high):
        raise ValueError(
            f"the values of {name} run from {low:.3g} to {high:.3g}, expected 0 to 255: pass the "
            "pixels without rescaling, or multiply them by 255"
        )


def validate_pixel_range(name: str, images: npt.ArrayLike) -> None:
    """Raises `ValueError` if float `images` were rescaled. Small integers are only dark pixels."""
    pixels = np.asarray(images)
    if pixels.size and "float" in pixels.dtype.name:  # The name also matches bfloat16.
        validate_extremes(name, float(pixels.min()), float(pixels.max()))
