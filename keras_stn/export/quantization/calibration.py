"""Measures the activation ranges that int8 layers need."""

# The generated schema declares every field optional, but the converter sets all that are read here.
# mypy: no-strict-optional

import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.tools import flatbuffer_utils

from keras_stn.export.quantization.layers import find_quantizable_layers
from keras_stn.export.signatures import DEFAULT_SIGNATURE

_COVERED_QUANTILE = 0.99
"""A range covers the extremes of this fraction of the batches, so that no outlier determines it."""


class ValueRange(NamedTuple):
    """The lowest and the highest value of a tensor."""

    low: float
    high: float


class LayerRanges(NamedTuple):
    """The ranges of a layer's input and output. Both include 0."""

    input: ValueRange
    output: ValueRange


type ActivationRanges = dict[bytes, LayerRanges]
"""The ranges of each hidden layer, by its `kernel_digest`."""


def measure_activation_ranges(
    model: schema.ModelT, image_batches: Iterable[np.ndarray]
) -> ActivationRanges:
    """Runs the default signature, and records the ranges of its hidden layers.

    Args:
        model: A float32 model. Layers inside a loop are not measured.
        image_batches: Representative uint8 inputs.

    Returns:
        The ranges. Stages that share a kernel share their ranges.
    """
    interpreter = _create_interpreter(model)
    run = interpreter.get_signature_runner(DEFAULT_SIGNATURE)
    (subgraph_index,) = (
        signature.subgraphIndex
        for signature in model.signatureDefs
        if signature.signatureKey == DEFAULT_SIGNATURE.encode()
    )
    layers = [
        layer
        for layer in find_quantizable_layers(model)
        if layer.is_hidden and layer.subgraph is model.subgraphs[subgraph_index]
    ]

    def read_range(tensor_index: int) -> ValueRange:
        values = interpreter.get_tensor(tensor_index, subgraph_index)
        return ValueRange(values.min(), values.max())

    input_ranges, output_ranges = defaultdict(list), defaultdict(list)
    for images in image_batches:
        run(images=images)
        for layer in layers:
            input_ranges[layer.kernel_digest].append(read_range(layer.operator.inputs[0]))
            output_ranges[layer.kernel_digest].append(read_range(layer.operator.outputs[0]))
    return {
        digest: LayerRanges(_merge_ranges(ranges), _merge_ranges(output_ranges[digest]))
        for digest, ranges in input_ranges.items()
    }


def _create_interpreter(model: schema.ModelT) -> Interpreter:
    """Returns an interpreter whose intermediate tensors can be read after a run."""
    content = bytes(flatbuffer_utils.convert_object_to_bytearray(model))
    # LiteRT warns about the memory that the preserved tensors take.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return Interpreter(model_content=content, experimental_preserve_all_tensors=True)


def _merge_ranges(ranges: Sequence[ValueRange]) -> ValueRange:
    """Returns a range that covers most of `ranges`, and 0, which int8 must represent exactly."""
    magnitudes = [(-low, high) for low, high in ranges]
    below_zero, above_zero = np.quantile(magnitudes, _COVERED_QUANTILE, axis=0).clip(0).tolist()
    return ValueRange(-below_zero, above_zero)
