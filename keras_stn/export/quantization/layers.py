"""Finds the operators of a TFLite model whose kernels can be quantized."""

# The generated schema declares every field optional, but the converter sets all that are read here.
# mypy: no-strict-optional

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.schema_py_generated import ActivationFunctionType, BuiltinOperator

from keras_stn.export.flatbuffer_editor import get_builtin_code, read_float_constant

_OUTPUT_CHANNEL_AXES = {
    BuiltinOperator.CONV_2D: 0,
    BuiltinOperator.DEPTHWISE_CONV_2D: 3,
    BuiltinOperator.FULLY_CONNECTED: 0,
    BuiltinOperator.TRANSPOSE_CONV: 0,
}
"""The operators that have a kernel as their second input, and its axis of output channels."""
_HIDDEN_ACTIVATIONS = ActivationFunctionType.RELU, ActivationFunctionType.RELU6
_MAX_FUSION_INPUTS = 256
"""A dense layer with at most this many inputs may be fusing transforms, so it stays float32."""


@dataclass
class KernelLayer:
    """A convolution or a dense layer with a constant float32 kernel.

    Attributes:
        subgraph: The subgraph that contains the operator.
        operator: The operator.
        builtin_code: Its `BuiltinOperator`.
        kernel: The values of its kernel.
    """

    subgraph: schema.SubGraphT
    operator: schema.OperatorT
    builtin_code: int
    kernel: np.ndarray

    @cached_property
    def kernel_digest(self) -> bytes:
        """Identifies the layer across subgraphs and across conversions of the same model."""
        return hashlib.sha256(self.kernel.tobytes()).digest()

    @property
    def output_channel_axis(self) -> int:
        """The axis of `kernel` that has one entry for each output channel."""
        return _OUTPUT_CHANNEL_AXES[self.builtin_code]

    @property
    def is_hidden(self) -> bool:
        """Whether the layer has a fused ReLU."""
        activation = getattr(self.operator.builtinOptions, "fusedActivationFunction", None)
        return activation in _HIDDEN_ACTIVATIONS


def find_quantizable_layers(model: schema.ModelT) -> Iterator[KernelLayer]:
    """Yields all convolutions and the wide hidden dense layers. Callers may insert operators."""
    for subgraph in model.subgraphs:
        for operator in list(subgraph.operators):
            builtin_code = get_builtin_code(model, operator)
            if builtin_code not in _OUTPUT_CHANNEL_AXES:
                continue
            kernel = read_float_constant(model, subgraph.tensors[operator.inputs[1]])
            if kernel is None:
                continue
            layer = KernelLayer(subgraph, operator, builtin_code, kernel)
            is_convolution = builtin_code != BuiltinOperator.FULLY_CONNECTED
            if is_convolution or (layer.is_hidden and kernel.shape[1] > _MAX_FUSION_INPUTS):
                yield layer
