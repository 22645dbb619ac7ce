"""Rewrites layers to store their kernels in float16 or int8, or to compute in int8."""

# The generated schema declares every field optional, but the converter sets all that are read here.
# mypy: no-strict-optional

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.schema_py_generated import BuiltinOperator, TensorType

from keras_stn.export.flatbuffer_editor import (
    FlatbufferEditor,
    Quantization,
    read_float_constant,
)
from keras_stn.export.quantization.calibration import ActivationRanges, LayerRanges, ValueRange
from keras_stn.export.quantization.layers import KernelLayer, find_quantizable_layers

# The operator versions that support each combination of tensor types.
_QUANTIZE_VERSION = 1
_DEQUANTIZE_INT8_VERSION = 2
_DEQUANTIZE_FLOAT16_VERSION = 3
_DEQUANTIZE_PER_CHANNEL_VERSION = 5
_INT8_CONVOLUTION_VERSION = 3
_INT8_FULLY_CONNECTED_VERSION = 12

_INT8_MIN, _INT8_MAX = -128, 127
_MAX_BIAS = 2e9
"""Just inside the range of int32."""
_MIN_ACTIVATION_RANGE = 1e-6
_MIN_CHANNEL_PEAK_RATIO, _MIN_CHANNEL_PEAK = 1e-3, 1e-12
"""A floor on each channel's scale. Without it, the bias of a dead channel would overflow int32."""
_MIN_WEIGHT_ONLY_KERNEL_SIZE = 4096
_NO_BIAS = -1
"""The tensor index of an optional input that is absent."""


def quantize_to_float16(model: schema.ModelT) -> None:
    """Stores the kernels of `model` in float16, in place. All layers still compute in float32."""
    editor = FlatbufferEditor(model)
    for layer in find_quantizable_layers(model):
        values = layer.kernel.astype("float16")
        kernel_index = editor.add_tensor(
            layer.subgraph, layer.operator.inputs[1], TensorType.FLOAT16, values
        )
        _dequantize_kernel(editor, layer, kernel_index, _DEQUANTIZE_FLOAT16_VERSION)
    editor.remove_unused_data()


def quantize_to_int8(model: schema.ModelT, ranges: ActivationRanges) -> None:
    """Makes the hidden layers of `model` that have `ranges` compute in int8, in place.

    Other large convolutions, such as those of a search's gradient, only store int8 kernels.
    """
    editor = FlatbufferEditor(model)
    rewriter = _Int8Rewriter(editor)
    for layer in find_quantizable_layers(model):
        if layer.is_hidden and layer.kernel_digest in ranges:
            rewriter.rewrite_layer(layer, ranges[layer.kernel_digest])
        elif layer.kernel.size >= _MIN_WEIGHT_ONLY_KERNEL_SIZE:
            kernel_index, _ = _add_int8_kernel(editor, layer)
            _dequantize_kernel(editor, layer, kernel_index, _DEQUANTIZE_PER_CHANNEL_VERSION)
    editor.remove_unused_data()


class _Int8Rewriter:
    """Wraps layers in quantization and dequantization. Consecutive layers pass int8 directly."""

    def __init__(self, editor: FlatbufferEditor) -> None:
        self._editor = editor
        # For a subgraph's ID and a float32 tensor's index, the int8 tensor with the same values.
        self._int8_indices: dict[tuple[int, int], int] = {}

    def rewrite_layer(self, layer: KernelLayer, ranges: LayerRanges) -> None:
        editor, subgraph, operator = self._editor, layer.subgraph, layer.operator
        float_input, _, bias = operator.inputs
        (float_output,) = operator.outputs

        int8_input = self._quantize_input(layer, float_input, ranges.input)
        kernel, kernel_scales = _add_int8_kernel(editor, layer)
        if bias != _NO_BIAS:
            input_scale = subgraph.tensors[int8_input].quantization.scale[0]
            bias = self._add_int32_bias(subgraph, bias, kernel_scales * input_scale)
        int8_output = self._add_int8_activation(subgraph, float_output, ranges.output)

        is_dense = layer.builtin_code == BuiltinOperator.FULLY_CONNECTED
        version = _INT8_FULLY_CONNECTED_VERSION if is_dense else _INT8_CONVOLUTION_VERSION
        operator.opcodeIndex = editor.register_opcode(layer.builtin_code, version)
        operator.inputs = [int8_input, kernel, bias]
        operator.outputs = [int8_output]
        dequantize = editor.create_unary_operator(
            BuiltinOperator.DEQUANTIZE, _DEQUANTIZE_INT8_VERSION, int8_output, float_output
        )
        subgraph.operators.insert(subgraph.operators.index(operator) + 1, dequantize)

    def _quantize_input(self, layer: KernelLayer, float_index: int, value_range: ValueRange) -> int:
        """Returns the int8 form of a layer's input, adding an operator unless it already exists."""
        subgraph = layer.subgraph
        if (id(subgraph), float_index) not in self._int8_indices:
            int8_index = self._add_int8_activation(subgraph, float_index, value_range)
            quantize = self._editor.create_unary_operator(
                BuiltinOperator.QUANTIZE, _QUANTIZE_VERSION, float_index, int8_index
            )
            subgraph.operators.insert(subgraph.operators.index(layer.operator), quantize)
        return self._int8_indices[id(subgraph), float_index]

    def _add_int8_activation(
        self, subgraph: schema.SubGraphT, float_index: int, value_range: ValueRange
    ) -> int:
        low, high = value_range
        scale = max(high - low, _MIN_ACTIVATION_RANGE) / (_INT8_MAX - _INT8_MIN)
        quantization = Quantization([scale], zero_point=round(_INT8_MIN - low / scale))
        int8_index = self._editor.add_tensor(
            subgraph, float_index, TensorType.INT8, quantization=quantization
        )
        self._int8_indices[id(subgraph), float_index] = int8_index
        return int8_index

    def _add_int32_bias(
        self, subgraph: schema.SubGraphT, float_index: int, scales: np.ndarray
    ) -> int:
        bias = read_float_constant(self._editor.model, subgraph.tensors[float_index])
        values = np.round(bias / scales).clip(-_MAX_BIAS, _MAX_BIAS).astype("int32")
        return self._editor.add_tensor(
            subgraph, float_index, TensorType.INT32, values, Quantization(scales)
        )


def _add_int8_kernel(editor: FlatbufferEditor, layer: KernelLayer) -> tuple[int, np.ndarray]:
    """Adds the kernel with a symmetric scale per output channel. Returns its index and scales."""
    axis = layer.output_channel_axis
    other_axes = tuple(index for index in range(layer.kernel.ndim) if index != axis)
    peaks = np.abs(layer.kernel).max(other_axes, keepdims=True)
    min_peak = _MIN_CHANNEL_PEAK_RATIO * peaks.max() + _MIN_CHANNEL_PEAK
    scales = np.maximum(peaks, min_peak) / _INT8_MAX
    values = np.round(layer.kernel / scales).astype("int8")
    quantization = Quantization(scales.ravel(), axis)
    index = editor.add_tensor(
        layer.subgraph, layer.operator.inputs[1], TensorType.INT8, values, quantization
    )
    return index, scales.ravel()


def _dequantize_kernel(
    editor: FlatbufferEditor, layer: KernelLayer, quantized_index: int, version: int
) -> None:
    """Makes `layer` read its float32 kernel from the dequantization of another tensor."""
    first_input, original_index, *other_inputs = layer.operator.inputs
    float_index = editor.add_tensor(layer.subgraph, original_index, TensorType.FLOAT32)
    dequantize = editor.create_unary_operator(
        BuiltinOperator.DEQUANTIZE, version, quantized_index, float_index
    )
    layer.subgraph.operators.insert(0, dequantize)
    layer.operator.inputs = [first_input, float_index, *other_inputs]
