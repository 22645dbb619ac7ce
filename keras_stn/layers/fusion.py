"""The fusion block of DeSTNet."""

from typing import Any, cast

import keras
from keras import ops

from keras_stn import backend
from keras_stn.layers.base import GeometryLayer
from keras_stn.serialization import register_serializable
from keras_stn.validation import Shape, Tensor, validate_integer, validate_shape


@register_serializable
class DenseFusion(GeometryLayer):
    """Fuses the parameter predictions of all stages so far into one update.

    The predictions are concatenated, expanded by one dense layer and contracted by another, both
    with tanh. Before training, zero predictions give a zero update, which is the identity.

    Call it with a list of predictions, each `(batch, num_params)`, oldest first. It returns
    float32, `(batch, num_params)`, under any dtype policy.

    Args:
        expansion_rate: The number of hidden units for each input value. `None` selects the
            bottleneck variant, which has no hidden layer.
        dropout: The fraction of hidden units that are dropped in training. The paper uses 0.1.
            It has no effect on the bottleneck variant.
        residual: Whether to add the block's output to the newest prediction. The layer then starts
            by returning that prediction, and tanh does not bound the update.
        **kwargs: Arguments of `keras.Layer`, such as `name`.

    Raises:
        ValueError: If `expansion_rate` is not a positive integer or `None`, or if `dropout` is not
            at least 0 and less than 1.

    Examples:
        >>> DenseFusion(expansion_rate=4)([ops.zeros((2, 8)), ops.zeros((2, 8))]).shape
        TensorShape([2, 8])
    """

    def __init__(
        self,
        expansion_rate: int | None = 256,
        dropout: float = 0.0,
        residual: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if expansion_rate is not None:
            validate_integer("expansion_rate", expansion_rate)
        if not 0 <= dropout < 1:
            raise ValueError(f"dropout is {dropout!r}, expected at least 0 and less than 1")
        self.expansion_rate = expansion_rate
        self.dropout = dropout
        self.residual = residual

    def build(self, input_shape: list[Shape]) -> None:
        if not input_shape or not all(isinstance(shape, list | tuple) for shape in input_shape):
            raise ValueError(f"the input has shape {input_shape}, expected a list of predictions")
        param_count = cast(int, input_shape[0][-1])
        for stage_index, shape in enumerate(input_shape):
            validate_shape(f"prediction {stage_index}", shape, ("batch", param_count))
        width = param_count * len(input_shape)
        # The attribute names of the sublayers, and their order, are storage keys.
        if self.expansion_rate:
            self.expansion = _build_dense(width, width * self.expansion_rate, "expansion")
            # It is never called. It holds the seed generator for `backend.dropout`.
            self.drop = keras.layers.Dropout(self.dropout, dtype="float32")
            width *= self.expansion_rate
        # The head of a `PSTN` starts at zero. With no residual connection, a zero kernel here
        # would block every gradient.
        initializer = "zeros" if self.residual else "glorot_uniform"
        self.contraction = _build_dense(width, param_count, "contraction", initializer)

    def compute_output_spec(self, inputs: list[Tensor], training: bool | None = None) -> Tensor:
        return keras.KerasTensor(inputs[0].shape, "float32")

    def compute_output_shape(self, input_shape: list[Shape]) -> Shape:
        return input_shape[0]

    def call(self, inputs: list[Tensor], training: bool | None = None) -> Tensor:
        predictions = [ops.cast(prediction, "float32") for prediction in inputs]
        features = ops.concatenate(predictions, axis=1)
        if self.expansion_rate:
            features = self.expansion(features)
            if training and self.dropout:
                features = backend.dropout(features, self.dropout, self.drop.seed_generator)
        update = self.contraction(features)
        return predictions[-1] + update if self.residual else update

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "expansion_rate": self.expansion_rate,
            "dropout": self.dropout,
            "residual": self.residual,
        }


def _build_dense(
    input_width: int, output_width: int, name: str, initializer: str = "glorot_uniform"
) -> keras.layers.Dense:
    layer = keras.layers.Dense(
        output_width, "tanh", kernel_initializer=initializer, dtype="float32", name=name
    )
    layer.build((None, input_width))
    return layer
