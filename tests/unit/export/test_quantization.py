import copy

import keras
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from numpy.testing import assert_allclose

from keras_stn import DocumentAligner, export_tflite, from_preset
from keras_stn.cli import main
from keras_stn.export import tflite
from keras_stn.export.quantization import quantize_to_int8
from keras_stn.export.signatures import SignatureSet
from keras_stn.inference.tflite_model import TFLiteModel

from support.blob_images import make_rotated_blobs
from support.document_images import DOCUMENT_CORNERS, DOCUMENT_IMAGE
from support.export_cases import build_search_model
from support.factories import build_small_model, randomize_weights
from support.smooth_images import make_smooth_images

IMAGES = make_smooth_images(40)
UNQUANTIZED_BYTES = 150_000
"""An upper bound on the size of the graph and of the float32 heads."""


def list_input_dtypes(path, *op_names):
    """Returns the dtype of the first input of each operator that has one of `op_names`."""
    interpreter = Interpreter(str(path))
    dtypes = {tensor["index"]: tensor["dtype"] for tensor in interpreter.get_tensor_details()}
    operators = [op for op in interpreter._get_ops_details() if op["op_name"] in op_names]
    return [dtypes[operator["inputs"][0]].__name__ for operator in operators]


@pytest.fixture(scope="module")
def model():
    keras.utils.set_random_seed(0)
    networks = {"localiser": "block3-8/2 block3-8", "classifier": "block3-64/2 block3-64/2 FC(200)"}
    model = build_small_model(stages=1, family="thin_plate_spline", **networks)
    return randomize_weights(model, 0.003)


@pytest.fixture(scope="module")
def float32_flatbuffer(model):
    return tflite.convert_to_flatbuffer(SignatureSet(model, for_tflite=True))


@pytest.fixture(scope="module")
def paths(model, float32_flatbuffer, tmp_path_factory):
    """The export at each reduced precision. Both quantize a copy of the same conversion."""
    directory = tmp_path_factory.mktemp("quantized")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tflite, "convert_to_flatbuffer", lambda _: copy.deepcopy(float32_flatbuffer))
        return {
            precision: export_tflite(
                model,
                directory / f"{precision}.tflite",
                precision=precision,
                calibration_images=IMAGES[:30],
            )
            for precision in ("float16", "int8")
        }


@pytest.mark.parametrize(("precision", "bytes_per_weight"), [("float16", 2), ("int8", 1)])
def test_quantization_reduces_file_size(precision, bytes_per_weight, model, paths):
    max_size = bytes_per_weight * model.count_params() + UNQUANTIZED_BYTES
    assert paths[precision].stat().st_size < max_size


@pytest.mark.parametrize(("precision", "tolerance"), [("float16", 0.002), ("int8", 0.04)])
def test_quantized_outputs_are_close_to_keras(precision, tolerance, model, paths):
    expected = model.align(IMAGES) | {"probabilities": model(IMAGES)}
    assert np.ptp(expected["corners"], axis=0).max() > 0.1  # a constant pose would not pass
    actual = TFLiteModel(paths[precision])(IMAGES)
    for name in "probabilities", "corners":
        assert_allclose(actual[name], expected[name], atol=tolerance)


def test_int8_computes_hidden_layers_in_int8(paths):
    assert list_input_dtypes(paths["int8"], "CONV_2D") == ["int8"] * 4
    assert list_input_dtypes(paths["int8"], "FULLY_CONNECTED").count("int8") == 1


def test_int8_keeps_geometry_in_float32(paths):
    geometry_ops = "MUL", "ADD", "DIV", "GATHER", "BATCH_MATMUL", "SOFTMAX"
    assert "int8" not in list_input_dtypes(paths["int8"], *geometry_ops)


def test_int8_without_ranges_only_stores_large_kernels_in_int8(model, float32_flatbuffer, tmp_path):
    flatbuffer, path = copy.deepcopy(float32_flatbuffer), tmp_path / "model.tflite"
    quantize_to_int8(flatbuffer, ranges={})
    path.write_bytes(tflite.flatbuffer_utils.convert_object_to_bytearray(flatbuffer))
    assert list_input_dtypes(path, "CONV_2D") == ["float32"] * 4
    assert list_input_dtypes(path, "DEQUANTIZE") == ["int8"] * 2
    assert_allclose(TFLiteModel(path)(IMAGES)["probabilities"], model(IMAGES), atol=0.04)


@pytest.mark.slow
def test_int8_quantizes_layers_inside_search_loop(tmp_path):
    images = make_rotated_blobs(12)[0].astype("uint8")
    model = build_search_model("block5-4/2", starts=2, steps=0)
    path = export_tflite(model, tmp_path / "m.tflite", precision="int8", calibration_images=images)
    max_difference = np.abs(TFLiteModel(path)(images)["probabilities"] - model(images)).max()
    assert 1e-5 < max_difference < 0.05


@pytest.mark.slow
def test_int8_document_aligner_has_static_shapes(tmp_path):
    model = DocumentAligner(stages=["find", "page"])
    model.copy_weights_from(from_preset("document_aligner"))
    model_path, path = tmp_path / "model.keras", tmp_path / "model.tflite"
    model.save(model_path)
    DOCUMENT_IMAGE.save(tmp_path / "image.jpg")
    options = ["--precision=int8", f"--data={tmp_path}", "--batch-size=1", "--input-size=400x300"]
    main(["export", str(model_path), str(path), *options])

    tflite_model = TFLiteModel(path)
    assert tflite_model.get_input_shape("corners") == (1, 300, 400, 3)
    for tensor in Interpreter(str(path)).get_tensor_details():
        assert -1 not in tensor["shape_signature"]
    outputs = tflite_model.run("corners", images=np.array([DOCUMENT_IMAGE.reduce(2)]))
    assert_allclose(outputs["corners"][0], DOCUMENT_CORNERS / 2, atol=4)
