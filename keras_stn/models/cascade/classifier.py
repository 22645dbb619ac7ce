"""The cascade classifier: an aligner, then a classification network."""

import logging
from collections.abc import Sequence
from typing import Any

import keras

from keras_stn.layers.base import outputs_probabilities
from keras_stn.layers.preprocessing import ViewNormalization
from keras_stn.models.backbones import iterate_leaf_layers
from keras_stn.models.cascade.aligned_model import AlignedModel, validate_network
from keras_stn.models.cascade.aligner import Aligner
from keras_stn.models.input_validation import create_image_input
from keras_stn.models.pose_classifier import PoseClassifier
from keras_stn.serialization import register_serializable, serialize_object
from keras_stn.validation import Shape, Tensor, validate_integer, validate_shape

logger = logging.getLogger(__name__)

_LOGIT_ACTIVATIONS = keras.activations.linear, keras.activations.softmax


@register_serializable
class Cascade(PoseClassifier, AlignedModel):
    """An `Aligner` in front of a classifier. `DeSTNet` and the other variants build both parts.

    The input is `images`, `(batch, height, width, channels)` in 0..255, or a dict of `images` and
    `initial_warp`. The output is class probabilities, `(batch, classes)`. The target is `labels`,
    or the dict of `labels` and `perturbation` that `keras_stn.perturb` yields, which also
    supervises the corners of each stage.

    Args:
        input_shape: `(height, width, channels)`. Height and width may be `None`.
        aligner: An `Aligner`.
        classifier: A layer or model that outputs one logit or probability for each class. It
            receives the aligned images, normalized as the aligner's glimpses are.
        class_names: The label of each class. It defaults to the class indices.
        metadata: JSON-serializable values to save with the model, such as its recipe.
        name: The name of the model.
        trainable: Sets `trainable` on every layer. `None` leaves each layer as it is.

    Raises:
        TypeError: If `classifier` is not a Keras layer or model.
        ValueError: If the output of `classifier` is not `(batch, classes)` with at least 2
            classes, or `class_names` has another length.
    """

    layer_config_keys = ("aligner", "classifier")

    def __init__(
        self,
        input_shape: Shape,
        aligner: Aligner,
        classifier: keras.Layer,
        class_names: Sequence[str] | None = None,
        metadata: dict[str, Any] | None = None,
        name: str | None = None,
        trainable: bool | None = None,
    ) -> None:
        images = create_image_input(input_shape)
        validate_network("classifier", classifier)
        normalize = ViewNormalization(aligner.normalize.mode, name="normalization")
        views = normalize(aligner(images))
        scores = classifier(views)
        validate_shape("the classifier's output", scores.shape, ("batch", "classes"))
        validate_integer("the classifier's number of outputs", scores.shape[1], minimum=2)
        activation = None if outputs_probabilities(classifier, views.shape) else "softmax"
        to_probabilities = keras.layers.Activation(
            activation, dtype="float32", name="probabilities"
        )
        super().__init__(images, to_probabilities(scores), aligner, metadata, name, trainable)
        self.normalize = normalize
        self.classifier = classifier
        self.to_probabilities = to_probabilities
        self.set_class_names(class_names)

    def get_downstream_network(self) -> keras.Layer:
        return self.classifier

    def name_outputs(self, outputs: Tensor) -> dict[str, Tensor]:
        return {"probabilities": outputs}

    def scale_scores(self, factor: float) -> None:
        """Calibrates the probabilities by scaling the weights of the classifier's last layer.

        That is exact only for a dense layer with a linear or softmax activation. Any other
        classifier is left unchanged.

        Args:
            factor: The positive factor on the logits.
        """
        *_, last_layer = iterate_leaf_layers(self.classifier)
        is_dense = isinstance(last_layer, keras.layers.Dense)
        if not is_dense or last_layer.activation not in _LOGIT_ACTIVATIONS:
            logger.info(
                "The probabilities are not calibrated: the classifier ends in the layer %r, "
                "expected a dense layer with a linear or softmax activation.",
                last_layer.name,
            )
            return
        for weight in last_layer.weights:
            weight.assign(weight * factor)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "classifier": serialize_object(self.classifier)}
