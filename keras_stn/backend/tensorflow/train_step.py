"""One optimizer step with a gradient tape, and functions traced for an input signature."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf
from tensorflow.python.eager import record

from keras_stn.backend.portable.train_step import apply_gradients
from keras_stn.validation import Shape, Tensor


def minimize[Auxiliary](
    optimizer: keras.Optimizer,
    loss_function: Callable[[], tuple[Tensor, Auxiliary]],
    variables: Sequence[keras.Variable],
    *,
    loss_weight: Tensor = 1.0,
    scaled_variables: Sequence[keras.Variable] = (),
    step_ratio: Tensor = 1.0,
) -> Auxiliary:
    """Takes one optimizer step on the loss that `loss_function` computes.

    Args:
        optimizer: The optimizer. Its loss scale is applied under mixed precision.
        loss_function: Returns `(loss, auxiliary)`, where `loss` is a scalar.
        variables: The variables to update. One that the loss does not depend on is skipped, so
            weight decay does not apply to it.
        loss_weight: A factor on the loss. Replicas sum their gradients, so each passes its
            `ReplicaBatch.batch_fraction`.
        scaled_variables: The variables whose update is multiplied by `step_ratio`.
        step_ratio: The learning rate of `scaled_variables` divided by the optimizer's.

    Returns:
        The `auxiliary` result of `loss_function`.
    """
    with tf.GradientTape() as tape:
        loss, auxiliary = loss_function()
        objective = optimizer.scale_loss(loss * loss_weight)
    gradients = tape.gradient(objective, variables)
    apply_gradients(optimizer, gradients, variables, scaled_variables, step_ratio)
    return auxiliary


def stop_gradient_recording() -> contextlib.AbstractContextManager[None]:
    """Returns a context that pauses the tape, for a part of a loss that needs no gradient."""
    return record.stop_recording()


def trace_with_signature(
    function: Callable[..., Any], inputs: Mapping[str, tuple[Shape, str]]
) -> Any:
    """Wraps `function` in a `tf.function` that is traced once, for a fixed input signature.

    Args:
        function: A function of tensors.
        inputs: The `(shape, dtype)` of each argument of `function`, by name and in order.

    Returns:
        The `tf.function`.
    """
    specs = [tf.TensorSpec(shape, dtype, name=name) for name, (shape, dtype) in inputs.items()]
    return tf.function(function, input_signature=specs, autograph=False)
