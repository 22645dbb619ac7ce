"""An aligner in front of a user's model."""

from typing import Any

import keras
import numpy as np

from keras_stn.models.cascade.aligned_model import AlignedModel, validate_network
from keras_stn.models.cascade.aligner import Aligner
from keras_stn.models.input_validation import create_image_input
from keras_stn.serialization import register_serializable, serialize_object
from keras_stn.validation import Shape, Tensor


@register_serializable
class WithAligner(AlignedModel):
    """An `Aligner` in front of any Keras model of images, trained by that model's loss.

    The outputs and the targets are those of `model`. `compile`, `align`, the initial warp and
    corner supervision are as for `Cascade`.

    Args:
        input_shape: `(height, width, channels)`. Height and width may be `None`.
        aligner: An `Aligner` whose `output_size` is the input size of `model`.
        model: A layer or model. It receives the aligned images without normalization. If it is
            frozen, only the aligner is trained.
        metadata: JSON-serializable values to save with the model.
        name: The name of the model.
        trainable: Sets `trainable` on every layer. `None` leaves each layer as it is.

    Raises:
        TypeError: If `aligner` is not an `Aligner`, or `model` is not a Keras layer or model.

    Examples:
        >>> aligner = Aligner([keras.layers.Conv2D(4, 5, strides=4)], "affine", output_size=(8, 24))
        >>> WithAligner((16, 32, 1), aligner, keras.layers.Conv2D(2, 3)).output_shape
        (None, 6, 22, 2)
    """

    layer_config_keys = ("aligner", "model")

    def __init__(
        self,
        input_shape: Shape,
        aligner: Aligner,
        model: keras.Layer,
        metadata: dict[str, Any] | None = None,
        name: str | None = None,
        trainable: bool | None = None,
    ) -> None:
        images = create_image_input(input_shape)
        if not isinstance(aligner, Aligner):
            raise TypeError(f"aligner is a {type(aligner).__name__}, expected an Aligner")
        validate_network("model", model)
        outputs = model(aligner(images))
        super().__init__(images, outputs, aligner, metadata, name, trainable)
        self.model = model

    def get_downstream_network(self) -> keras.Layer:
        return self.model

    def name_outputs(self, outputs: Any) -> dict[str, Tensor]:
        """Names a single output `outputs`, and nested ones by their path, as in `outputs_0`."""
        return {
            "_".join(["outputs", *map(str, path)]): values
            for path, values in keras.tree.flatten_with_path(outputs)
        }

    def compute_reference_outputs(
        self, images: np.ndarray, classify: bool = True
    ) -> dict[str, Tensor]:
        outputs = self.align(images)
        if classify:
            outputs |= self.name_outputs(self(images, training=False))
        return outputs

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "model": serialize_object(self.model)}
