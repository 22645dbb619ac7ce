"""Reads and edits the object form of a TFLite flatbuffer."""

# The generated schema declares every field optional, but the converter sets all that are read here.
# mypy: no-strict-optional

import copy
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.schema_py_generated import BuiltinOperator, TensorType

_EMPTY_BUFFER = 0
"""By the schema's convention, the buffer index of every tensor that is not a constant."""


class Quantization(NamedTuple):
    """The mapping `real_value = scale * (integer_value - zero_point)` of a tensor.

    Attributes:
        scales: One scale for the whole tensor, or one for each entry of `axis`.
        axis: The axis that has its own scales.
        zero_point: The integer that represents 0.
    """

    scales: npt.ArrayLike
    axis: int = 0
    zero_point: int = 0


class FlatbufferEditor:
    """Adds tensors and operators to a model, in place.

    Args:
        model: The model to edit.
    """

    def __init__(self, model: schema.ModelT) -> None:
        self.model = model
        self._buffer_indices: dict[bytes, int] = {}

    def add_tensor(
        self,
        subgraph: schema.SubGraphT,
        template_index: int,
        tensor_type: int,
        values: np.ndarray | None = None,
        quantization: Quantization | None = None,
    ) -> int:
        """Appends a tensor to `subgraph`.

        Args:
            subgraph: The subgraph to extend.
            template_index: The index of the tensor whose shape the new one takes.
            tensor_type: Its `TensorType`.
            values: The values of a constant. Constants with equal values share one buffer.
            quantization: The quantization of an integer tensor.

        Returns:
            The index of the new tensor.
        """
        index = len(subgraph.tensors)
        tensor = copy.copy(subgraph.tensors[template_index])
        tensor.name = str(index)
        tensor.type = tensor_type
        tensor.buffer = _EMPTY_BUFFER if values is None else self._add_buffer(values.tobytes())
        if quantization is not None:
            scales = np.asarray(quantization.scales, "float32")
            tensor.quantization = schema.QuantizationParametersT(
                scale=scales,
                zeroPoint=np.full(len(scales), quantization.zero_point, "int64"),
                quantizedDimension=quantization.axis,
            )
        subgraph.tensors.append(tensor)
        return index

    def create_unary_operator(
        self, builtin_code: int, version: int, input_index: int, output_index: int
    ) -> schema.OperatorT:
        """Returns an operator from one tensor to another, for the caller to insert."""
        opcode_index = self.register_opcode(builtin_code, version)
        return schema.OperatorT(
            opcodeIndex=opcode_index, inputs=[input_index], outputs=[output_index]
        )

    def register_opcode(self, builtin_code: int, version: int) -> int:
        """Returns the index of an operator version in the model's table, adding it if needed."""
        opcodes = self.model.operatorCodes
        for index, opcode in enumerate(opcodes):
            if (opcode.builtinCode, opcode.version) == (builtin_code, version):
                return index
        opcodes.append(
            schema.OperatorCodeT(
                builtinCode=builtin_code, deprecatedBuiltinCode=builtin_code, version=version
            )
        )
        return len(opcodes) - 1

    def remove_unused_data(self) -> None:
        """Removes the dequantizations that no operator reads, and the replaced float32 kernels."""
        used_buffers = {entry.buffer for entry in self.model.metadata or ()}
        for subgraph in self.model.subgraphs:
            self._prune_subgraph(subgraph)
            used_buffers.update(tensor.buffer for tensor in subgraph.tensors)
        for index, buffer in enumerate(self.model.buffers):
            if index not in used_buffers:
                buffer.data = None

    def _prune_subgraph(self, subgraph: schema.SubGraphT) -> None:
        """Unused tensors are emptied and not deleted, so that tensor indices stay valid."""
        consumed = set(subgraph.outputs).union(*(op.inputs for op in subgraph.operators))
        subgraph.operators = [
            operator
            for operator in subgraph.operators
            if get_builtin_code(self.model, operator) != BuiltinOperator.DEQUANTIZE
            or operator.outputs[0] in consumed
        ]
        used = consumed.union(subgraph.inputs, *(op.outputs for op in subgraph.operators))
        for index, tensor in enumerate(subgraph.tensors):
            if index not in used:
                tensor.buffer = _EMPTY_BUFFER
                tensor.shape = []
                tensor.shapeSignature = None

    def _add_buffer(self, content: bytes) -> int:
        if content not in self._buffer_indices:
            self._buffer_indices[content] = len(self.model.buffers)
            self.model.buffers.append(schema.BufferT(data=np.frombuffer(content, "uint8")))
        return self._buffer_indices[content]


def get_builtin_code(model: schema.ModelT, operator: schema.OperatorT) -> int:
    """Returns the `BuiltinOperator` of `operator`."""
    return model.operatorCodes[operator.opcodeIndex].builtinCode


def read_float_constant(model: schema.ModelT, tensor: schema.TensorT) -> np.ndarray | None:
    """Returns the values of a float32 constant, or `None` if `tensor` is anything else."""
    data = model.buffers[tensor.buffer].data
    if data is None or tensor.type != TensorType.FLOAT32:
        return None
    return np.frombuffer(bytes(data), "float32").reshape(tensor.shape)


def strip_tensor_annotations(model: schema.ModelT) -> None:
    """Shortens the names of intermediate tensors, and removes empty quantization tables.

    The converter names a tensor after every op that was fused into it. In a deep cascade, those
    names and the tables are a fifth of the file.
    """
    for subgraph in model.subgraphs:
        interface_indices = {*subgraph.inputs, *subgraph.outputs}
        for index, tensor in enumerate(subgraph.tensors):
            if index not in interface_indices:
                tensor.name = str(index)
            if tensor.quantization is not None and tensor.quantization.scale is None:
                tensor.quantization = None
