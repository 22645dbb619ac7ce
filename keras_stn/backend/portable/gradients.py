"""Gradients inside a forward pass, as a gradient search needs them."""

from collections.abc import Callable

from keras import ops

from keras_stn.validation import Tensor


def compute_gradient(
    function: Callable[[Tensor], tuple[Tensor, Tensor]], inputs: Tensor
) -> tuple[Tensor, Tensor]:
    """Differentiates `function` at `inputs`. Call it from a traced function or method.

    Args:
        function: Maps `inputs` to an objective and an auxiliary output. The portable
            implementation calls it twice, because `ops.grad` has no auxiliary output.
        inputs: A float tensor.

    Returns:
        The gradient of the objective's sum, with the shape of `inputs`, and the auxiliary output.
        The gradient is zero if the objective does not depend on `inputs`.
    """
    gradient = ops.grad(lambda inputs: function(inputs)[0])(inputs)
    return gradient, function(inputs)[1]
