"""Layers that sample images or feature maps through a transform."""

from typing import Any

from keras import ops

from keras_stn.geometry import get_family, warp
from keras_stn.geometry.interpolation import validate_fill_mode
from keras_stn.geometry.registry import FamilyLike
from keras_stn.layers.base import GeometryLayer, is_pair
from keras_stn.serialization import register_serializable, serialize_object
from keras_stn.validation import (
    Shape,
    Size,
    Tensor,
    normalize_optional_size,
    validate_image_shape,
    validate_integer,
    validate_shape,
)


@register_serializable
class Warp(GeometryLayer):
    """Samples images through a transform of any family, with gradients to both.

    Call it with `[images, params]`. `images` is `(batch, height, width, channels)`, and may be
    feature maps. `params` is `(batch, family.num_params)`, and zeros are the identity. It returns
    `(batch, *output_size, channels)` in the value range of `images`. The sampling is in float32,
    and the result is cast to the layer's compute dtype.

    Args:
        family: A `TransformFamily`, or its name in `keras_stn.geometry.FAMILIES`.
        output_size: `(height, width)`, or one integer for both. Defaults to the input size.
        fill_mode: How the image extends beyond its edges: `"constant"`, `"nearest"`, `"reflect"`
            or `"wrap"`.
        fill_value: The value outside the image if `fill_mode` is `"constant"`.
        antialias: Averages several samples for each output pixel. `True` takes one sample for each
            input pixel that it covers at the identity. An integer `k` takes `k` × `k` samples.
        **kwargs: Arguments of `keras.Layer`, such as `name` and `dtype`.

    Raises:
        ValueError: If a setting is invalid.

    Examples:
        >>> layer = Warp("rotation", output_size=(8, 6))
        >>> layer([ops.ones((2, 20, 30, 3)), ops.zeros((2, 1))]).shape
        TensorShape([2, 8, 6, 3])
    """

    def __init__(
        self,
        family: FamilyLike = "affine",
        output_size: Size | None = None,
        fill_mode: str = "constant",
        fill_value: float = 0.0,
        antialias: bool | int = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        validate_fill_mode(fill_mode)
        if not isinstance(antialias, bool):
            validate_integer("antialias", antialias, minimum=0)
        self.family = get_family(family)
        self.output_size = normalize_optional_size("output_size", output_size)
        self.fill_mode = fill_mode
        self.fill_value = float(fill_value)
        self.antialias = antialias

    def build(self, input_shape: list[Shape]) -> None:
        self.compute_output_shape(input_shape)  # validates the shapes

    def compute_output_shape(self, input_shape: list[Shape]) -> Shape:
        if not is_pair(input_shape):
            raise ValueError(f"the input has shape {input_shape}, expected [images, params]")
        images_shape, params_shape = input_shape
        validate_image_shape(images_shape)
        validate_shape("params", params_shape, ("batch", self.family.num_params))
        batch_size, height, width, channel_count = images_shape
        return (batch_size, *(self.output_size or (height, width)), channel_count)

    def call(self, inputs: list[Tensor]) -> Tensor:
        images, params = inputs
        warped_images = warp(
            images,
            params,
            family=self.family,
            output_size=self.output_size,
            fill_mode=self.fill_mode,
            fill_value=self.fill_value,
            antialias=self.antialias,
        )
        return ops.cast(warped_images, self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "family": serialize_object(self.family),
            "output_size": self.output_size,
            "fill_mode": self.fill_mode,
            "fill_value": self.fill_value,
            "antialias": self.antialias,
        }


@register_serializable
class PerspectiveWarp(Warp):
    """A `Warp` through a homography that is given by the offsets of the four corners.

    Call it with `[images, params]`. `params` is `(batch, 8)`, in normalized units, clockwise from
    the top left: `(tl_dx, tl_dy, tr_dx, tr_dy, br_dx, br_dy, bl_dx, bl_dy)`. It returns
    `(batch, *output_size, channels)`.

    Args:
        output_size: `(height, width)`, or one integer for both. Defaults to the input size.
        fill_mode: How the image extends beyond its edges: `"constant"`, `"nearest"`, `"reflect"`
            or `"wrap"`.
        fill_value: The value outside the image if `fill_mode` is `"constant"`.
        antialias: Averages several samples for each output pixel. `True` takes one sample for each
            input pixel that it covers at the identity. An integer `k` takes `k` × `k` samples.
        **kwargs: Arguments of `keras.Layer`, such as `name` and `dtype`.

    Raises:
        ValueError: If a setting is invalid.

    Examples:
        >>> center_crop = ops.array([[0.5, 0.5, -0.5, 0.5, -0.5, -0.5, 0.5, -0.5]])
        >>> images = ops.reshape(ops.arange(16.0), (1, 4, 4, 1))
        >>> PerspectiveWarp(output_size=(2, 2))([images, center_crop]).numpy().ravel()
        array([ 5.,  6.,  9., 10.], dtype=float32)
    """

    def __init__(
        self,
        output_size: Size | None = None,
        fill_mode: str = "constant",
        fill_value: float = 0.0,
        antialias: bool | int = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            "perspective",
            output_size=output_size,
            fill_mode=fill_mode,
            fill_value=fill_value,
            antialias=antialias,
            **kwargs,
        )

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        del config["family"]
        return config
