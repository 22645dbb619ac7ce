"""Gradients inside a forward pass, with replacements for some of TensorFlow's gradient functions.

Importing this module registers the replacements under new names. They apply only to the ops that
`compute_gradient` creates.
"""

from collections.abc import Callable

import tensorflow as tf
from tensorflow.python.ops import nn_grad

from keras_stn.backend.tensorflow.convolution_gradient import (
    compute_convolution_gradients,
    has_fast_input_gradient,
)
from keras_stn.backend.tensorflow.xla_sampler import is_xla_sampler_enabled
from keras_stn.validation import Tensor

_EXPORTABLE_OVERRIDES = {"Relu": "KerasStnRelu", "StridedSlice": "KerasStnStridedSlice"}
"""TFLite has no `ReluGrad` or `StridedSliceGrad`, so these gradients use its built-in ops."""
_XLA_OVERRIDES = {"Conv2D": "KerasStnConv2D"}
"""Gives the first convolution of any network, not only this package's, the fast input gradient."""
_SLICE_MASK_NAMES = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


def compute_gradient(
    function: Callable[[Tensor], tuple[Tensor, Tensor]], inputs: Tensor
) -> tuple[Tensor, Tensor]:
    """Calls `function` once, and needs a graph.

    The gradient converts to TFLite, except where the XLA sampler is enabled.
    """
    graph = tf.compat.v1.get_default_graph()
    first_operation_index = len(graph.get_operations())
    overrides = _XLA_OVERRIDES if is_xla_sampler_enabled() else _EXPORTABLE_OVERRIDES
    with graph.gradient_override_map(overrides):
        objective, auxiliary_output = function(inputs)
    gradient = tf.gradients(objective, inputs, unconnected_gradients="zero")[0]
    for operation in graph.get_operations()[first_operation_index:]:
        if operation.type in _EXPORTABLE_OVERRIDES | _XLA_OVERRIDES:
            operation._clear_attr("_gradient_op_type")  # a SavedModel cannot store the override
    return gradient, auxiliary_output


@tf.RegisterGradient(_EXPORTABLE_OVERRIDES["Relu"])
def _compute_relu_gradient(operation: tf.Operation, upstream: Tensor) -> Tensor:
    return upstream * tf.cast(operation.outputs[0] > 0, upstream.dtype)


@tf.RegisterGradient(_EXPORTABLE_OVERRIDES["StridedSlice"])
def _compute_slice_gradient(operation: tf.Operation, upstream: Tensor) -> list[Tensor]:
    """Applies the slice to the flat indices of its input, and scatters `upstream` to them."""
    inputs, *bounds = operation.inputs
    masks = {name: operation.get_attr(name) for name in _SLICE_MASK_NAMES}
    all_indices = tf.reshape(tf.range(tf.size(inputs)), tf.shape(inputs))
    indices = tf.strided_slice(all_indices, *bounds, **masks)
    flat_gradient = tf.scatter_nd(
        tf.reshape(indices, (-1, 1)), tf.reshape(upstream, (-1,)), [tf.size(inputs)]
    )
    return [tf.reshape(flat_gradient, tf.shape(inputs)), None, None, None]


@tf.RegisterGradient(_XLA_OVERRIDES["Conv2D"])
def _compute_conv2d_gradients(operation: tf.Operation, upstream: Tensor) -> list[Tensor]:
    inputs, kernel = operation.inputs
    padding = operation.get_attr("padding").decode()
    is_supported = (
        operation.get_attr("data_format") == b"NHWC"
        and max(operation.get_attr("dilations")) == 1
        and padding != "EXPLICIT"
    )
    if is_supported and has_fast_input_gradient(inputs, kernel):
        strides = operation.get_attr("strides")[1:3]
        return compute_convolution_gradients(inputs, kernel, strides, padding, upstream)
    return nn_grad._Conv2DGrad(operation, upstream)
