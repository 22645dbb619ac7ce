"""The records that a model's `compute_training_loss` returns."""

from typing import Any, NamedTuple

from keras_stn.validation import Tensor


class MetricInputs(NamedTuple):
    """The arguments of the compiled loss and metrics, each a nested structure of tensors.

    Attributes:
        inputs: The model's inputs, Keras's `x`.
        targets: The targets, Keras's `y`.
        predictions: The model's outputs, Keras's `y_pred`.
        sample_weight: The weight of each row, or `None`.
    """

    inputs: Any
    targets: Any
    predictions: Any
    sample_weight: Any


class StepLoss(NamedTuple):
    """The loss of one replica's batch.

    Attributes:
        objective: The scalar to minimize: the mean over the batch, with every auxiliary term.
        logged_loss: The scalar that is reported as `loss`.
        metric_inputs: The arguments of the compiled metrics, or `None` if the model has updated its
            own metrics.
    """

    objective: Tensor
    logged_loss: Tensor
    metric_inputs: MetricInputs | None = None
