"""Temperature scaling, which converts scores to calibrated probabilities."""

from typing import Any

from keras import ops

from keras_stn.layers.base import GeometryLayer
from keras_stn.serialization import register_serializable
from keras_stn.validation import Shape, Tensor


@register_serializable
class Temperature(GeometryLayer):
    """Computes `softmax(scores * factor)` in float32.

    Attributes:
        factor: The inverse temperature: a non-trainable scalar weight that calibration sets. Its
            name is a storage key.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.factor = self.add_weight((), "ones", trainable=False, name="factor")

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def call(self, scores: Tensor) -> Tensor:
        return ops.softmax(ops.cast(scores, "float32") * self.factor)
