"""The mixin that gives a model named classes."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Self

import keras
import numpy as np

from keras_stn.models.cloning import clone_with_new_head
from keras_stn.models.export_spec import ExportSpec
from keras_stn.validation import Shape, Tensor


class PoseClassifier:
    """A mixin for a `PoseModel` whose output is class probabilities.

    It precedes `PoseModel` in the base classes. It does not inherit from it, because Keras cannot
    make a functional model of a class that reaches `keras.Model` by two paths.

    Attributes:
        num_classes: The number of classes.
        class_names: The label of each class.
    """

    num_classes: int
    class_names: list[str]

    # Provided by `PoseModel`.
    output_shape: Shape
    align: Callable[..., dict[str, np.ndarray]]
    __call__: Callable[..., Tensor]

    def set_class_names(
        self, class_names: Sequence[str] | None, expected_count: int | None = None
    ) -> None:
        """Sets `num_classes` from the output shape, and `class_names`.

        Args:
            class_names: The label of each class, or `None` for the class indices.
            expected_count: The constructor's `num_classes` argument, if it was given.

        Raises:
            ValueError: If either argument disagrees with the number of outputs.
        """
        self.num_classes = int(self.output_shape[1] or 0)
        self.class_names = [str(name) for name in class_names or range(self.num_classes)]
        if len(self.class_names) != self.num_classes:
            raise ValueError(
                f"class_names has {len(self.class_names)} names, expected {self.num_classes}"
            )
        if expected_count not in (None, self.num_classes):
            raise ValueError(
                f"the classifier has {self.num_classes} outputs, expected "
                f"num_classes={expected_count}"
            )

    def with_classes(self, class_names: Sequence[str]) -> Self:
        """Returns an uncompiled copy of the model, to fine-tune on other classes.

        Args:
            class_names: The label of each class of the copy.

        Returns:
            A model with its own weights. Unless `class_names` are this model's, the last dense
            layer and the other per-class weights are reinitialized.

        Raises:
            ValueError: If there are fewer than 2 classes, or the classifier does not end in a dense
                layer.
        """
        return clone_with_new_head(self, [str(name) for name in class_names])

    def get_class_specific_weights(self) -> list[keras.Variable]:
        """Returns the weights that `with_classes` reinitializes besides the last dense layer's."""
        return []

    def scale_scores(self, factor: float) -> None:
        """Calibrates the probabilities by temperature scaling. The argmax is unchanged.

        Args:
            factor: The positive factor on the logits.
        """
        raise NotImplementedError

    def compute_reference_outputs(
        self, images: np.ndarray, classify: bool = True
    ) -> dict[str, Tensor]:
        """Returns the outputs of `align` and, if `classify`, `probabilities`."""
        outputs = self.align(images)
        if classify:
            outputs["probabilities"] = self(images, training=False)
        return outputs

    def get_export_spec(self, aligner_only: bool = False) -> ExportSpec:
        """Returns the model's export spec, with the class names."""
        spec = super().get_export_spec(aligner_only)  # type: ignore[misc]
        return dataclasses.replace(spec, class_names=tuple(self.class_names))

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()  # type: ignore[misc]
        return {**config, "class_names": list(self.class_names)}
