"""The support of each class: the region that its object covers in the reference pose."""

from typing import Any

import numpy as np
import numpy.typing as npt
from keras import ops

from keras_stn.layers.base import GeometryLayer
from keras_stn.serialization import register_serializable
from keras_stn.validation import (
    Shape,
    Tensor,
    validate_integer,
    validate_non_negative,
    validate_shape,
)


@register_serializable
class SupportMask(GeometryLayer):
    """Replaces each class's view outside that class's support with the background color.

    It is for objects on a uniform background. Call it with one view for each class,
    `(batch, num_classes, height, width, channels)`; the output has the same shape. It masks nothing
    until `adapt` has been called.

    Args:
        threshold: A pixel is in the support if the template differs from the background there by
            more than this fraction of its largest difference.
        grow: The radius, in pixels, by which each support is dilated.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name`.

    Raises:
        ValueError: If `threshold` is not in [0, 1), or `grow` is not a non-negative integer.

    Examples:
        >>> mask = SupportMask()
        >>> mask.adapt(np.reshape([[0, 90, 0, 0], [0, 0, 40, 0]], (2, 1, 4, 1)))
        >>> mask(np.full((1, 2, 1, 4, 1), 7.0)).numpy().reshape(2, 4)
        array([[0., 7., 0., 0.],
               [0., 0., 7., 0.]], dtype=float32)
    """

    def __init__(self, threshold: float = 0.05, grow: int = 0, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        validate_non_negative("threshold", threshold)
        if threshold >= 1:
            raise ValueError(f"threshold is {threshold!r}, expected a fraction below 1")
        validate_integer("grow", grow, minimum=0)
        self.threshold = threshold
        self.grow = grow

    def build(self, input_shape: Shape) -> None:
        validate_shape("views", input_shape, ("batch", "classes", "height", "width", "channels"))
        shape = (*input_shape[1:4], 1)
        self.supports = self.add_weight(shape, "ones", trainable=False, name="supports")
        # The background color. The name is a storage key.
        self.ground = self.add_weight(input_shape[4:], "zeros", trainable=False, name="ground")

    def adapt(self, templates: npt.ArrayLike) -> None:
        """Estimates the supports, and the background color from the left and right columns.

        Args:
            templates: The mean aligned image of each class, `(num_classes, height, width,
                channels)`.

        Raises:
            ValueError: If the layer was built for another shape.
        """
        templates = np.asarray(templates, "float32")
        validate_shape("templates", templates.shape, ("classes", "height", "width", "channels"))
        if not self.built:
            self.build((None, *templates.shape))
        validate_shape("templates", templates.shape, (*self.supports.shape[:3], *self.ground.shape))
        background = np.median(templates[:, :, [0, -1]], axis=(0, 1, 2))
        contrast = np.abs(templates - background).max(axis=3, keepdims=True)
        is_foreground = contrast > self.threshold * contrast.max(axis=(1, 2), keepdims=True)
        dilated = ops.max_pool(
            is_foreground.astype("float32"), 2 * self.grow + 1, strides=1, padding="same"
        )
        self.supports.assign(dilated)
        self.ground.assign(background)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def call(self, views: Tensor) -> Tensor:
        return self.ground + (ops.cast(views, "float32") - self.ground) * self.supports

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "threshold": self.threshold, "grow": self.grow}
