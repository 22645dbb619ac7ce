"""Sends JPEG or PNG files to TensorFlow Serving's gRPC API, and prints one line of JSON for each.

python export/grpc_client.py sign.jpg [--url localhost:8500] [--aligned DIR]

It requires `tensorflow-serving-api`, and `rest_client.py` in the same directory.
"""

from typing import Any

import grpc
import tensorflow as tf
from rest_client import SIGNATURE_NAME, TIMEOUT_SECONDS, main
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

MAX_RESPONSE_BYTES = 2**28
"""A rectified page can exceed gRPC's default limit of 4 MiB."""


def predict(address: str, model_name: str, content: bytes) -> dict[str, Any]:
    """Returns the model's outputs for one image file. Raises `OSError` if the request fails."""
    request = PredictRequest(model_spec={"name": model_name, "signature_name": SIGNATURE_NAME})
    request.inputs["image_bytes"].CopyFrom(tf.make_tensor_proto([content]))
    channel_options = [("grpc.max_receive_message_length", MAX_RESPONSE_BYTES)]
    try:
        with grpc.insecure_channel(address, channel_options) as channel:
            tensors = PredictionServiceStub(channel).Predict(request, TIMEOUT_SECONDS).outputs
    except grpc.RpcError as error:
        raise OSError(error.details()) from error
    outputs = {name: tf.make_ndarray(tensors[name]).tolist()[0] for name in sorted(tensors)}
    if "label" in outputs:
        outputs["label"] = outputs["label"].decode()
    return outputs


if __name__ == "__main__":
    main(predict, "localhost:8500")
