"""The p-STN: a localizer that returns transform parameters, not a warped image."""

from typing import Any

import keras
from keras import ops

from keras_stn import backend
from keras_stn.geometry import get_family, warp
from keras_stn.geometry.registry import FamilyLike
from keras_stn.layers.base import GeometryLayer, count_features, is_pair
from keras_stn.serialization import deserialize_object, register_serializable, serialize_object
from keras_stn.validation import Shape, Size, Tensor, normalize_optional_size, validate_image_shape


@register_serializable
class PSTN(GeometryLayer):
    """Predicts an update of transform parameters from a view. It is initialized to predict zero.

    The input is `images`, `(batch, height, width, channels)`, or `[images, params]` to view the
    images through the current transform. The output is float32, `(batch, family.num_params)`.

    Args:
        localiser: The localizer: a layer or model from images to features, which are flattened.
        family: A `TransformFamily` or its name.
        view_size: `(height, width)` of the view that is sampled from `[images, params]`. It
            defaults to the size of the images.
        **kwargs: The arguments of `keras.Layer`.

    Raises:
        TypeError: If `localiser` is not a Keras layer or model.

    Examples:
        >>> pstn = PSTN(keras.layers.Conv2D(4, 3, strides=2), "similarity")
        >>> pstn(ops.ones((1, 12, 12, 3))).numpy()
        array([[0., 0., 0., 0.]], dtype=float32)
    """

    def __init__(
        self,
        localiser: keras.Layer,
        family: FamilyLike = "perspective",
        view_size: Size | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        # `localiser` and `head` are storage keys.
        self.localiser = deserialize_object(localiser)
        if not isinstance(self.localiser, keras.Layer):
            raise TypeError(f"localiser is {localiser!r}, expected a Keras layer or model")
        self.family = get_family(family)
        self.view_size = normalize_optional_size("view_size", view_size)
        self.head = keras.layers.Dense(
            self.family.num_params, kernel_initializer="zeros", dtype="float32", name="head"
        )

    def build(self, input_shape: Shape | list[Shape]) -> None:
        view_shape = _get_images(input_shape)
        validate_image_shape(view_shape)
        if is_pair(input_shape) and self.view_size:
            view_shape = (view_shape[0], *self.view_size, view_shape[3])
        error_hint = ", or give view_size and call with [images, params]"
        feature_count = count_features(self.localiser, "localiser", view_shape, error_hint)
        self.head.build((None, feature_count))

    def compute_output_spec(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        batch_size = _get_images(inputs).shape[0]
        return keras.KerasTensor((batch_size, self.family.num_params), "float32")

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        views = inputs
        if is_pair(inputs):
            images, params = inputs
            views = warp(images, params, self.family, self.view_size)
        features = backend.call_network(self.localiser, ops.cast(views, "float32"), training)
        return self.head(ops.reshape(features, (-1, self.head.kernel.shape[0])))

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "localiser": serialize_object(self.localiser),
            "family": serialize_object(self.family),
            "view_size": self.view_size,
        }


def _get_images(inputs: Any) -> Any:
    """Returns the images of the layer's inputs, or their shape from the inputs' shapes."""
    return inputs[0] if is_pair(inputs) else inputs
