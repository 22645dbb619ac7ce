"""The losses of a deformable classifier. Equation and section numbers are the paper's."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_stn import backend
from keras_stn.geometry import TransformFamily
from keras_stn.models.deformable.poses import split_pose
from keras_stn.models.deformable.search_algorithm import SCORE_BOUND
from keras_stn.serialization import register_serializable
from keras_stn.validation import Tensor

SCORE_LOSSES = ("hinge", "one_against_rest", "softmax")
_MARGIN = 1


@register_serializable
class ScoreLoss(keras.losses.Loss):
    """A classification loss on raw scores (equation 9 and section 7 of the paper).

    Call it with labels, which are class indices or one-hot rows, and `(batch, num_classes)` scores.

    Args:
        kind: The loss function. `"hinge"` is zero if the true class's score exceeds every other
            by 1. `"one_against_rest"` is zero if it is above 1, and every other below -1.
            `"softmax"` is the cross-entropy.
        label_smoothing: As in Keras's cross-entropy. It applies only to `"softmax"`.
        **kwargs: Arguments of `keras.losses.Loss`, such as `reduction` and `name`.

    Raises:
        ValueError: If `kind` is unknown.

    Examples:
        >>> float(ScoreLoss("hinge")(ops.array([0]), ops.array([[-2.0, -2.5, -4.0]])))
        0.5
    """

    def __init__(self, kind: str = "hinge", label_smoothing: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**{"name": kind, **kwargs, "dtype": "float32"})
        if kind not in SCORE_LOSSES:
            raise ValueError(f"kind is {kind!r}, expected one of {', '.join(SCORE_LOSSES)}")
        self.kind = kind
        self.label_smoothing = label_smoothing

    def call(self, labels: Tensor, scores: Tensor) -> Tensor:
        num_classes = scores.shape[1]
        one_hot = ops.one_hot(backend.convert_to_class_indices(labels, num_classes), num_classes)
        if self.kind == "softmax":
            return keras.losses.categorical_crossentropy(
                one_hot, scores, from_logits=True, label_smoothing=self.label_smoothing
            )
        if self.kind == "one_against_rest":
            signs = 2 * one_hot - 1
            return ops.sum(ops.relu(_MARGIN - signs * scores), axis=1)
        # The first term of equation 9.
        true_scores = ops.sum(one_hot * scores, axis=1)
        best_other_scores = ops.max(backend.where(one_hot > 0, -SCORE_BOUND, scores), axis=1)
        return ops.relu(_MARGIN + best_other_scores - true_scores)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "kind": self.kind, "label_smoothing": self.label_smoothing}


def sum_squared_kernels(weights: Sequence[keras.Variable]) -> Tensor:
    """Returns the second term of equation 9 without its λ. Biases and scales are left out."""
    return sum(ops.sum(ops.square(weight)) for weight in weights if len(weight.shape) > 1)


def compute_pose_loss(
    best_view_scores: Tensor,
    negative_view_scores: Tensor,
    labels: Tensor,
    class_weights: Sequence[float],
    sample_weight: Tensor | None,
) -> Tensor:
    """Computes a logistic loss that ranks the true class's best view above a rotated copy.

    Args:
        best_view_scores: The scores of the true class's best view, `(batch, num_classes)`.
        negative_view_scores: The scores of the rotated copy, `(batch, num_classes)`.
        labels: Class indices, `(batch,)`.
        class_weights: One weight, or one for each class.
        sample_weight: The weight of each image.

    Returns:
        The mean over the batch.
    """
    losses = ops.softplus(backend.batch_gather(negative_view_scores - best_view_scores, labels))
    weights = np.resize(np.asarray(class_weights, "float32"), best_view_scores.shape[1])
    losses = losses * ops.take(weights, labels)
    if sample_weight is not None:
        losses = losses * ops.reshape(ops.cast(sample_weight, "float32"), (-1,))
    return ops.mean(losses)


def compute_score_ascent_loss(proposals: Tensor, score_gradients: Tensor) -> Tensor:
    """Computes a loss whose gradient raises each class's score at its proposal (section 4).

    The loss is linear in `proposals`, so the classifier takes no part in the backward pass.

    Args:
        proposals: `(batch, num_classes, num_params)`.
        score_gradients: The gradient of each class's score at its proposal, as a constant,
            `(batch, num_classes, pose_size)`.

    Returns:
        The mean over the batch and the classes.
    """
    param_gradients, _ = split_pose(score_gradients)
    return -ops.mean(ops.sum(proposals * param_gradients, axis=2))


def compute_imitation_loss(
    proposals: Tensor,
    target_poses: Tensor,
    labels: Tensor,
    family: TransformFamily,
    aspect_ratio: Tensor,
) -> Tensor:
    """Computes the squared distance between the proposed landmarks and the search's.

    The true class has as much extra weight as all classes together. A mirrored target is skipped,
    because a proposal cannot represent it.

    Args:
        proposals: `(batch, num_classes, num_params)`.
        target_poses: The poses that the search found, `(batch, num_classes, pose_size)`.
        labels: Class indices, `(batch,)`.
        family: The transform family.
        aspect_ratio: The images' width over their height.

    Returns:
        The mean over the batch.
    """

    def map_landmarks(params: Tensor) -> Tensor:
        rows = ops.reshape(params, (-1, family.num_params))
        return family.map_points(rows, family.landmarks[None], aspect_ratio)

    num_classes = proposals.shape[1]
    target_params, mirror_flags = split_pose(target_poses)
    errors = map_landmarks(proposals) - map_landmarks(target_params)
    distances = ops.reshape(ops.mean(ops.square(errors), axis=(1, 2)), (-1, num_classes))
    class_weights = ops.one_hot(labels, num_classes) + 1 / num_classes
    return ops.mean(ops.sum(distances * class_weights * (1 - mirror_flags[:, :, 0]), axis=1))
