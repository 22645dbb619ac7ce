"""Layers that convert images of 0..255 to the value range that a network expects."""

from typing import Any

import numpy as np
from keras import ops

from keras_stn.layers.base import GeometryLayer
from keras_stn.serialization import register_serializable
from keras_stn.validation import Shape, Tensor

NORMALIZATIONS = ("standardize", "unit", None)

_MAX_PIXEL_VALUE = 255
_VARIANCE_EPSILON = 1.0
"""One squared gray level, which keeps a constant image and its gradient finite."""


def standardize_images(images: Tensor) -> Tensor:
    """Scales each image of 0..255 to mean 0 and variance 1 over all channels, in float32."""
    images = ops.cast(images, "float32")
    centered_images = images - ops.mean(images, axis=(1, 2, 3), keepdims=True)
    variance = ops.mean(centered_images * centered_images, axis=(1, 2, 3), keepdims=True)
    return centered_images * ops.rsqrt(variance + _VARIANCE_EPSILON)


@register_serializable
class ViewNormalization(GeometryLayer):
    """Normalizes views (warped images) of 0..255, `(batch, height, width, channels)`, in float32.

    Args:
        mode: `"standardize"` scales each view to mean 0 and variance 1. `"unit"` divides by 255.
            `None` keeps the values, for a network that rescales its input.
        **kwargs: Arguments of `keras.Layer`, such as `name`.
    """

    def __init__(self, mode: str | None = "standardize", **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        if mode not in NORMALIZATIONS:
            raise ValueError(f"normalization is {mode!r}, expected one of {NORMALIZATIONS}")
        self.mode = mode

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def call(self, views: Tensor) -> Tensor:
        views = ops.cast(views, "float32")
        if self.mode == "standardize":
            return standardize_images(views)
        if self.mode == "unit":
            return views / _MAX_PIXEL_VALUE
        return views

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "mode": self.mode}


@register_serializable
class DualView(ViewNormalization):
    """Concatenates the channels of the normalized view with those of the view scaled to -1..1.

    Standardization alone would remove the brightness, which distinguishes some datasets' classes.
    """

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        channel_count = input_shape[3]
        return (*input_shape[:3], None if channel_count is None else 2 * channel_count)

    def call(self, views: Tensor) -> Tensor:
        views = ops.cast(views, "float32")
        return ops.concatenate([super().call(views), views / (_MAX_PIXEL_VALUE / 2) - 1], axis=3)


@register_serializable
class ColourScaling(GeometryLayer):  # the class name is a storage key
    """Computes `views @ matrix + offset` in float32. A grayscale view counts as three channels.

    Args:
        matrix: `(3, 3)`, with one row for each input channel.
        offset: `(3,)`.
        **kwargs: Arguments of `keras.Layer`, such as `name`.
    """

    def __init__(self, matrix: list[list[float]], offset: list[float], **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self._matrix = np.array(matrix, "float32")
        self._offset = np.array(offset, "float32")

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:3], 3)

    def call(self, views: Tensor) -> Tensor:
        views = ops.cast(views, "float32")
        last_channel = views.shape[3] - 1
        # A quantized export would treat a matrix product as a dense layer.
        channel_terms = (
            views[..., min(channel, last_channel), None] * self._matrix[channel]
            for channel in range(3)
        )
        return sum(channel_terms) + self._offset

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "matrix": np.asarray(self._matrix).tolist(),
            "offset": np.asarray(self._offset).tolist(),
        }
