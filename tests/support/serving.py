"""Runs and inspects SavedModels as TensorFlow Serving would."""

from pathlib import Path

import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow_serving.apis.predict_pb2 import PredictResponse
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from support.subprocesses import run_python

REST_DTYPES = {
    *("bool", "string", "float32", "float64"),
    *("int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"),
}
"""The only types that Serving's REST API maps to JSON."""


def run_in_session_loader(version_directory, *requests):
    """Returns the outputs of `(signature, inputs)` requests, run in a new process."""
    return run_all_in_session_loader({version_directory: requests})[version_directory]


def run_all_in_session_loader(requests_by_directory):
    """Runs several SavedModels in one new process. Returns a list of outputs for each directory."""
    for directory, requests in requests_by_directory.items():
        _write_requests(directory / "assets.extra" / "requests", requests)
    run_python(Path(__file__).with_name("session_loader.py"), *requests_by_directory)
    # The responses to the warmup requests come first.
    return {
        directory: _read_responses(directory / "assets.extra" / "responses")[-len(requests) :]
        for directory, requests in requests_by_directory.items()
    }


def assert_rest_compatible(version_directory):
    """Asserts that every signature follows the documented rules of Serving's REST API."""
    content = (version_directory / "saved_model.pb").read_bytes()
    (meta_graph,) = SavedModel.FromString(content).meta_graphs
    assert list(meta_graph.meta_info_def.tags) == ["serve"]
    for name in set(meta_graph.signature_def) - {"__saved_model_init_op"}:
        signature = meta_graph.signature_def[name]
        assert signature.method_name == "tensorflow/serving/predict"

        # The row format requires a common batch axis. An output may leave a static one unknown.
        batch_size = 1 if name == "live" else -1
        assert _get_batch_sizes(signature.inputs) == {batch_size}
        assert _get_batch_sizes(signature.outputs) <= {-1, batch_size}

        for key, tensor_info in {**signature.inputs, **signature.outputs}.items():
            assert tf.as_dtype(tensor_info.dtype).name in REST_DTYPES
            # A string is encoded in base64 only if its name ends in `_bytes`.
            assert (tensor_info.dtype == tf.string) == (key.endswith("_bytes") or key == "label")


def _get_batch_sizes(tensor_infos):
    return {tensor_info.tensor_shape.dim[0].size for tensor_info in tensor_infos.values()}


def _write_requests(path, requests):
    with tf.io.TFRecordWriter(str(path)) as writer:
        for signature_name, inputs in requests:
            request = {
                "model_spec": {"signature_name": signature_name},
                "inputs": {name: tf.make_tensor_proto(values) for name, values in inputs.items()},
            }
            writer.write(PredictionLog(predict_log={"request": request}).SerializeToString())


def _read_responses(path):
    records = tf.data.TFRecordDataset(str(path)).as_numpy_iterator()
    responses = [PredictResponse.FromString(record).outputs for record in records]
    return [{name: tf.make_ndarray(outputs[name]) for name in outputs} for outputs in responses]
