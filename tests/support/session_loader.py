"""Runs SavedModels through the C API's session loader, which is what TensorFlow Serving calls.

    python session_loader.py MODEL [MODEL ...]

For each model it replays the warmup requests, and then those of an optional file `requests` beside
them. It writes each result as a `PredictResponse` to a file `responses` in the same directory.

Neither Keras nor keras-stn is imported, and TensorFlow's Python API only parses the messages.
"""

import ctypes
import math
import sys
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef
from tensorflow_serving.apis.predict_pb2 import PredictResponse
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

LIBRARY = ctypes.CDLL(str(Path(tf.__file__).parent / "libtensorflow_cc.so.2"))
STRING_SIZE = 24
"""`sizeof(TF_TString)`."""


class Buffer(ctypes.Structure):
    """`TF_Buffer`."""

    _fields_ = (("data", c_void_p), ("length", c_size_t), ("deallocator", c_void_p))


class Output(ctypes.Structure):
    """`TF_Output`, which identifies a tensor of the graph."""

    _fields_ = (("operation", c_void_p), ("index", c_int))


def call_api(name, *arguments, return_type=c_void_p):
    """Calls `TF_<name>`. A returned pointer is wrapped, or ctypes would pass it on as an int."""
    function = getattr(LIBRARY, f"TF_{name}")
    function.restype = return_type
    result = function(*arguments)
    return c_void_p(result) if return_type is c_void_p else result


def call_api_with_status(name, *arguments):
    """Calls a function whose last argument is a `TF_Status`, and exits if it reports an error."""
    status = call_api("NewStatus")
    result = call_api(name, *arguments, status)
    if call_api("GetCode", status, return_type=c_int):
        sys.exit(call_api("Message", status, return_type=c_char_p).decode())
    return result


def get_string_pointer(tensor, index):
    return c_void_p(call_api("TensorData", tensor).value + STRING_SIZE * index)


def convert_to_tensor(proto):
    values = tf.make_ndarray(proto)
    is_string = values.dtype == object
    byte_count = STRING_SIZE * values.size if is_string else values.nbytes
    shape = (c_int64 * values.ndim)(*values.shape)
    tensor = call_api("AllocateTensor", proto.dtype, shape, values.ndim, c_size_t(byte_count))
    if not is_string:
        ctypes.memmove(call_api("TensorData", tensor), values.tobytes(), byte_count)
        return tensor
    for index, content in enumerate(values):
        pointer = get_string_pointer(tensor, index)
        call_api("StringInit", pointer)
        call_api("StringCopy", pointer, content, c_size_t(len(content)))
    return tensor


def read_string(pointer):
    length = call_api("StringGetSize", pointer, return_type=c_size_t)
    return ctypes.string_at(call_api("StringGetDataPointer", pointer), length)


def convert_to_proto(tensor):
    rank = call_api("NumDims", tensor, return_type=c_int)
    shape = [call_api("Dim", tensor, axis, return_type=c_int64) for axis in range(rank)]
    dtype = tf.as_dtype(call_api("TensorType", tensor, return_type=c_int))
    if dtype == tf.string:
        strings = [read_string(get_string_pointer(tensor, index)) for index in range(shape[0])]
        return tf.make_tensor_proto(strings)
    content = ctypes.string_at(call_api("TensorData", tensor), dtype.size * math.prod(shape))
    return tf.make_tensor_proto(np.frombuffer(content, dtype.as_numpy_dtype).reshape(shape))


class Session:
    """A loaded SavedModel."""

    def __init__(self, directory):
        self._graph = call_api("NewGraph")
        buffer = call_api("NewBuffer", return_type=ctypes.POINTER(Buffer))
        options, run_options = call_api("NewSessionOptions"), None
        tags = (c_char_p * 1)(b"serve")
        arguments = options, run_options, bytes(directory), tags, len(tags), self._graph, buffer
        self._session = call_api_with_status("LoadSessionFromSavedModel", *arguments)
        meta_graph = ctypes.string_at(buffer.contents.data, buffer.contents.length)
        self._signatures = MetaGraphDef.FromString(meta_graph).signature_def

    def predict(self, request):
        signature = self._signatures[request.model_spec.signature_name]
        input_names, output_names = sorted(signature.inputs), sorted(signature.outputs)
        input_tensors = [convert_to_tensor(request.inputs[name]) for name in input_names]
        output_tensors = (c_void_p * len(output_names))()
        feeds = (
            self._find_graph_outputs([signature.inputs[name] for name in input_names]),
            (c_void_p * len(input_names))(*input_tensors),
            len(input_names),
        )
        fetches = (
            self._find_graph_outputs([signature.outputs[name] for name in output_names]),
            output_tensors,
            len(output_names),
        )
        run_options, targets, run_metadata = None, (None, 0), None
        call_api_with_status(
            "SessionRun", self._session, run_options, *feeds, *fetches, *targets, run_metadata
        )
        outputs = {
            name: convert_to_proto(c_void_p(tensor))
            for name, tensor in zip(output_names, output_tensors, strict=True)
        }
        return PredictResponse(model_spec=request.model_spec, outputs=outputs)

    def _find_graph_outputs(self, tensor_infos):
        outputs = []
        for tensor_info in tensor_infos:
            operation_name, index = tensor_info.name.encode().split(b":")
            operation = call_api("GraphOperationByName", self._graph, operation_name)
            outputs.append(Output(operation, int(index)))
        return (Output * len(outputs))(*outputs)


def replay_requests(directory):
    session = Session(directory)
    assets = directory / "assets.extra"
    request_files = [assets / "tf_serving_warmup_requests", *assets.glob("requests")]
    with tf.io.TFRecordWriter(str(assets / "responses")) as writer:
        for record in tf.data.TFRecordDataset(list(map(str, request_files))).as_numpy_iterator():
            request = PredictionLog.FromString(record).predict_log.request
            writer.write(session.predict(request).SerializeToString())


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        replay_requests(Path(argument))
