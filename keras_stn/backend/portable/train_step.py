"""One optimizer step, written with `keras.ops`."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
from keras import ops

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
    """Takes one optimizer step, as `keras_stn.backend.tensorflow.train_step.minimize` does.

    `ops.grad` imposes two differences. It has no auxiliary output, so `loss_function` runs twice:
    statelessly for the gradients, then with its state updates. It also returns zeros for a variable
    that the loss does not depend on, so weight decay applies to that variable.
    """

    def compute_objective(values: list[Tensor]) -> Tensor:
        with keras.StatelessScope(list(zip(variables, values, strict=True))):
            loss, _ = loss_function()
            return optimizer.scale_loss(loss * loss_weight)

    gradients = ops.grad(compute_objective)([variable.value for variable in variables])
    _, auxiliary = loss_function()
    apply_gradients(optimizer, gradients, variables, scaled_variables, step_ratio)
    return auxiliary


def apply_gradients(
    optimizer: keras.Optimizer,
    gradients: Sequence[Tensor | None],
    variables: Sequence[keras.Variable],
    scaled_variables: Sequence[keras.Variable],
    step_ratio: Tensor,
) -> None:
    """Applies `gradients`, and multiplies the update of `scaled_variables` by `step_ratio`.

    The update is scaled after the optimizer has run, because Adam is invariant to the scale of a
    gradient. A variable whose gradient is `None` is skipped, so weight decay does not apply to it.
    """
    if not ops.is_tensor(step_ratio) and step_ratio == 1:
        scaled_variables = ()
    previous_values = [ops.copy(variable.value) for variable in scaled_variables]
    gradients_and_variables = [
        (gradient, variable)
        for gradient, variable in zip(gradients, variables, strict=True)
        if gradient is not None
    ]
    if gradients_and_variables:
        optimizer.apply_gradients(gradients_and_variables)
    for variable, previous_value in zip(scaled_variables, previous_values, strict=True):
        variable.assign(previous_value + step_ratio * (variable - previous_value))


def update_loss_metric(model: keras.Model, loss: Tensor, row_count: Tensor) -> None:
    """Adds a batch's mean loss to the `loss` metric, for which Keras has no public accessor."""
    model._loss_tracker.update_state(loss, sample_weight=row_count)


def stop_gradient_recording() -> contextlib.AbstractContextManager[None]:
    """Returns a context with no effect: the portable `minimize` has no tape to pause."""
    return contextlib.nullcontext()


def trace_with_signature(
    function: Callable[..., Any], inputs: Mapping[str, tuple[Shape, str]]
) -> Any:
    """Returns `function`, which runs eagerly for any shapes and dtypes."""
    return function


def is_called_by_fit(evaluate_arguments: dict[str, Any]) -> bool:
    """Returns whether these keyword arguments of `evaluate` come from the validation in `fit`."""
    return bool(evaluate_arguments.get("_use_cached_eval_dataset"))
