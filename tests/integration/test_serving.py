"""Serves SavedModels through TensorFlow Serving's loader, and the clients through stub servers."""

import base64
import dataclasses
import http.server
import io
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import grpc
import keras
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from numpy.testing import assert_allclose
from PIL import Image
from tensorflow_serving.apis import prediction_service_pb2_grpc as prediction_service
from tensorflow_serving.apis.predict_pb2 import PredictResponse
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

from keras_stn import export_saved_model
from keras_stn.inference.preprocessing import Framing
from keras_stn.io.images import open_displayed_image

from support.deployment import DEPLOYMENT_DIRECTORY, import_deployment_script
from support.export_cases import (
    CASCADE_IMAGES,
    SEARCH_IMAGES,
    SEARCH_MODEL_BUILDERS,
    assert_matches_cascade,
    assert_matches_search,
)
from support.factories import build_small_model, randomize_weights
from support.image_files import encode_image
from support.serving import assert_rest_compatible, run_all_in_session_loader
from support.smooth_images import make_smooth_images
from support.subprocesses import run_python

grpc_client = import_deployment_script("grpc_client")
rest_client = import_deployment_script("rest_client")

CLASS_NAMES = ["=1+1", 'a,"b"', "<script>", "знак"]
FRAMING = Framing((20, 24, 3), keep_aspect=True)
WIDE_PIXELS = make_smooth_images(1, 60, 120)[0]
TALL_PIXELS = make_smooth_images(1, 400, 240, seed=3)[0]
FILES = [encode_image(WIDE_PIXELS, "PNG", 6), encode_image(TALL_PIXELS, "JPEG", 3, quality=98)]
CLIENT_FILE = encode_image(WIDE_PIXELS, "JPEG", 6, quality=95)
SEARCH_REQUEST = "serving_default", {"images": SEARCH_IMAGES}


@pytest.fixture(scope="module")
def cascade(tmp_path_factory):
    keras.utils.set_random_seed(0)
    model = build_small_model(
        localiser="block3-4/2",
        classifier="block3-4/2 drop(0.5)",
        class_names=CLASS_NAMES,
        metadata={"framing": dataclasses.asdict(FRAMING)},
    )
    randomize_weights(model).compile("sgd", "sparse_categorical_crossentropy")
    # Training traces the XLA kernels, which must not end up in the export.
    model.train_on_batch(CASCADE_IMAGES, np.arange(5) % 4)
    directory = export_saved_model(model, tmp_path_factory.mktemp("cascade") / "served")
    return SimpleNamespace(model=model, directory=directory)


@pytest.fixture(scope="module")
def search(tmp_path_factory):
    keras.utils.set_random_seed(0)
    model = SEARCH_MODEL_BUILDERS["spline"]()
    directory = export_saved_model(
        model, tmp_path_factory.mktemp("search"), check_images=SEARCH_IMAGES
    )
    return SimpleNamespace(model=model, directory=directory)


@pytest.fixture(scope="module")
def responses(cascade, search):
    """The outputs of both exports, from one process that imports neither Keras nor keras-stn."""
    cascade_requests = [
        ("serving_default", {"images": CASCADE_IMAGES}),
        ("serving_bytes", {"image_bytes": FILES}),
    ]
    outputs = run_all_in_session_loader(
        {cascade.directory: cascade_requests, search.directory: [SEARCH_REQUEST]}
    )
    cascade_outputs, bytes_outputs = outputs[cascade.directory]
    (search_outputs,) = outputs[search.directory]
    return SimpleNamespace(cascade=cascade_outputs, bytes=bytes_outputs, search=search_outputs)


@pytest.fixture(scope="module")
def expected_file_outputs(cascade):
    """The Keras model's outputs for `FILES`, in the pixels of its input."""
    images = np.stack([FRAMING(open_displayed_image(io.BytesIO(file), "")) for file in FILES])
    return cascade.model.align(images) | {"probabilities": cascade.model(images)}


def assert_has_no_xla(version_directory):
    assert b"Xla" not in (version_directory / "saved_model.pb").read_bytes()


def test_first_export_is_version_1(cascade):
    assert cascade.directory.parts[-2:] == ("served", "1")


def test_exports_contain_no_xla(cascade, search):
    assert_has_no_xla(cascade.directory)
    assert_has_no_xla(search.directory)


def test_served_cascade_matches_keras(cascade, responses):
    assert_matches_cascade(responses.cascade, cascade.model)


def test_served_search_matches_keras(search, responses):
    assert_matches_search(responses.search, search.model)


@pytest.mark.slow
def test_other_served_searches_match_keras(tmp_path):
    models_by_directory = {}
    for name in "gradient", "proposer_and_probe", "support":
        model = SEARCH_MODEL_BUILDERS[name]()
        models_by_directory[export_saved_model(model, tmp_path / name)] = model
    outputs = run_all_in_session_loader(dict.fromkeys(models_by_directory, (SEARCH_REQUEST,)))
    for directory, model in models_by_directory.items():
        assert_has_no_xla(directory)
        assert_matches_search(*outputs[directory], model)


def test_serving_bytes_probabilities_match_keras(responses, expected_file_outputs):
    expected = expected_file_outputs["probabilities"]
    assert_allclose(responses.bytes["probabilities"], expected, atol=0.02)


def test_serving_bytes_label_is_most_probable_class_name(responses):
    expected = [CLASS_NAMES[index] for index in responses.bytes["probabilities"].argmax(axis=1)]
    assert [label.decode() for label in responses.bytes["label"]] == expected


def test_serving_bytes_corners_are_in_source_pixels(responses, expected_file_outputs):
    # The 120×60 image fills the width of the 24×20 input, and the 240×400 image its height.
    wide_corners, tall_corners = expected_file_outputs["corners"]
    assert_allclose(responses.bytes["corners"][0], (wide_corners - (0, 4)) * 5, atol=0.3)
    assert_allclose(responses.bytes["corners"][1], (tall_corners - (6, 0)) * 20, atol=1.5)


def test_serving_bytes_homography_maps_aligned_image_to_source(responses):
    bottom_right = responses.bytes["homography"] @ [16, 14, 1]
    expected = responses.bytes["corners"][:, 2]
    assert_allclose(bottom_right[:, :2] / bottom_right[:, 2:], expected, atol=0.01)


def test_serving_bytes_encodes_aligned_image(responses, expected_file_outputs):
    aligned = [Image.open(io.BytesIO(content)) for content in responses.bytes["aligned_bytes"]]
    assert_allclose(np.array(aligned), expected_file_outputs["aligned"], atol=5)


def test_export_metadata_has_class_names(cascade):
    metadata = json.loads((cascade.directory / "assets.extra/keras_stn.json").read_text())
    assert metadata["class_names"] == CLASS_NAMES


def test_signatures_are_rest_compatible(cascade):
    assert_rest_compatible(cascade.directory)


def test_compose_file_mounts_base_path_of_model_config():
    config_text = (DEPLOYMENT_DIRECTORY / "models.config").read_text()
    (model_config,) = text_format.Parse(config_text, ModelServerConfig()).model_config_list.config
    assert f":{model_config.base_path}:ro" in (DEPLOYMENT_DIRECTORY / "compose.yaml").read_text()


@pytest.fixture(scope="module")
def loaded(cascade):
    return tf.saved_model.load(str(cascade.directory))


@pytest.fixture(scope="module")
def rest_url(loaded):
    """The URL of a stub of Serving's REST API on the loopback interface."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path != "/v1/models/model:predict":
                self.send_json(404, {"error": "Servable not found"})
                return
            files = [base64.b64decode(row["image_bytes"]["b64"]) for row in body["instances"]]
            outputs = loaded.signatures[body["signature_name"]](image_bytes=tf.constant(files))
            row = {name: values.numpy().tolist()[0] for name, values in outputs.items()}
            row["label"] = row["label"].decode()
            row["aligned_bytes"] = {"b64": base64.b64encode(row["aligned_bytes"]).decode()}
            self.send_json(200, {"predictions": [row]})

        def send_json(self, status, content):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def grpc_address(loaded):
    """The address of a stub of Serving's gRPC API on the loopback interface."""

    class Servicer(prediction_service.PredictionServiceServicer):
        def Predict(self, request, context):
            if request.model_spec.name != "model":
                context.abort(grpc.StatusCode.NOT_FOUND, "Servable not found")
            inputs = {name: tf.make_ndarray(proto) for name, proto in request.inputs.items()}
            outputs = loaded.signatures[request.model_spec.signature_name](**inputs)
            protos = {name: tf.make_tensor_proto(values) for name, values in outputs.items()}
            return PredictResponse(outputs=protos)

    server = grpc.server(ThreadPoolExecutor(1))
    prediction_service.add_PredictionServiceServicer_to_server(Servicer(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    yield f"127.0.0.1:{port}"
    server.stop(None)


def test_grpc_client_returns_model_outputs(cascade, grpc_address):
    outputs = grpc_client.predict(grpc_address, "model", CLIENT_FILE)
    expected = cascade.model(FRAMING(Image.fromarray(WIDE_PIXELS))[None])[0]
    assert_allclose(outputs["probabilities"], expected, atol=0.03)


def test_rest_client_matches_grpc_client(rest_url, grpc_address, tmp_path):
    (tmp_path / "image.jpg").write_bytes(CLIENT_FILE)
    arguments = "image.jpg", "--url", rest_url, "--aligned", "out"
    # With -I and -S, the script can import only the standard library.
    script = DEPLOYMENT_DIRECTORY / "rest_client.py"
    process = run_python("-I", "-S", script, *arguments, cwd=tmp_path)
    expected = grpc_client.predict(grpc_address, "model", CLIENT_FILE)
    assert (tmp_path / "out" / "image.png").read_bytes() == expected.pop("aligned_bytes")
    assert json.loads(process.stdout) == {"image": "image.jpg", **expected}


@pytest.mark.parametrize(
    ("client", "address_fixture"),
    [(rest_client, "rest_url"), (grpc_client, "grpc_address")],
    ids=["REST", "gRPC"],
)
def test_client_exits_with_server_error(client, address_fixture, request, tmp_path, monkeypatch):
    (tmp_path / "image.jpg").write_bytes(CLIENT_FILE)
    monkeypatch.setattr(sys, "argv", ["client", str(tmp_path / "image.jpg"), "--model", "absent"])
    with pytest.raises(SystemExit, match=r"error: .*image\.jpg: .*Servable not found"):
        rest_client.main(client.predict, request.getfixturevalue(address_fixture))


def test_client_never_overwrites_aligned_image(tmp_path):
    (tmp_path / "image.jpg").write_text("original")
    with pytest.raises(FileExistsError):
        rest_client.save_aligned_image(CLIENT_FILE, tmp_path, "image")
    assert (tmp_path / "image.jpg").read_text() == "original"
