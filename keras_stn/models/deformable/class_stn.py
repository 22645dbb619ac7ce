"""The class-based spatial transformer (section 4 of the Deformable Classifiers paper)."""

from typing import Any

import keras
from keras import ops

from keras_stn import backend
from keras_stn.geometry import Rotation, get_family
from keras_stn.geometry.registry import FamilyLike
from keras_stn.layers.base import GeometryLayer, count_features
from keras_stn.layers.preprocessing import ViewNormalization
from keras_stn.serialization import deserialize_object, register_serializable, serialize_object
from keras_stn.validation import Shape, Tensor, validate_image_shape, validate_integer


@register_serializable
class ClassSTN(GeometryLayer):
    """Predicts one transform for each class, with one head for each class on a shared trunk.

    Call it with `images`, `(batch, height, width, channels)`. It returns float32 parameters,
    `(batch, num_classes, family.num_params)`, which are initially zero: the identity. As the
    `proposer` of a `DeformableClassifier`, it is trained in alternation with the classifier.

    Args:
        trunk: Any Keras layer or model from images to features, which are flattened.
        num_classes: The number of heads.
        family: A `TransformFamily` or its name.
        normalization: How 0..255 images are scaled: `"standardize"`, `"unit"`, or `None` to keep
            their values.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    Raises:
        TypeError: If `trunk` is not a Keras layer or model.
        ValueError: If `num_classes` is less than 2.

    Examples:
        >>> ClassSTN(keras.layers.Conv2D(4, 3), 10, "affine")(ops.ones((2, 8, 8, 1))).shape
        TensorShape([2, 10, 6])
    """

    def __init__(
        self,
        trunk: keras.Layer,
        num_classes: int,
        family: FamilyLike = "rotation",
        normalization: str | None = "standardize",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.trunk = deserialize_object(trunk)
        if not isinstance(self.trunk, keras.Layer):
            raise TypeError(f"trunk is {trunk!r}, expected a Keras layer or model")
        validate_integer("num_classes", num_classes, minimum=2)
        self.num_classes = num_classes
        self.family = get_family(family)
        self.normalize = ViewNormalization(normalization)
        # An angle is discontinuous at one point of the circle, which a network cannot fit. A
        # rotation is therefore predicted as a direction vector.
        self._head_size = 2 if isinstance(self.family, Rotation) else self.family.num_params
        self.heads = keras.layers.Dense(
            num_classes * self._head_size, kernel_initializer="zeros", dtype="float32", name="heads"
        )

    def build(self, input_shape: Shape) -> None:
        validate_image_shape(input_shape)
        self.heads.build((None, count_features(self.trunk, "trunk", input_shape)))

    def compute_output_spec(self, images: Tensor, training: bool | None = None) -> Tensor:
        shape = images.shape[0], self.num_classes, self.family.num_params
        return keras.KerasTensor(shape, "float32")

    def call(self, images: Tensor, training: bool | None = None) -> Tensor:
        features = backend.call_network(self.trunk, self.normalize(images), training)
        outputs = self.heads(ops.reshape(features, (-1, self.heads.kernel.shape[0])))
        outputs = ops.reshape(outputs, (-1, self.num_classes, self._head_size))
        if isinstance(self.family, Rotation):
            return ops.arctan2(outputs[:, :, :1], 1 + outputs[:, :, 1:])
        return outputs

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "trunk": serialize_object(self.trunk),
            "num_classes": self.num_classes,
            "family": serialize_object(self.family),
            "normalization": self.normalize.mode,
        }
