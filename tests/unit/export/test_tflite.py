import dataclasses
import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.tools.flatbuffer_utils import convert_object_to_bytearray
from numpy.testing import assert_allclose

from keras_stn import STN, DeSTNet, PerspectiveWarp, export_tflite
from keras_stn.backend.tensorflow.tflite_converter import ConversionError
from keras_stn.export import ExportError, tflite
from keras_stn.export.signatures import SignatureSet
from keras_stn.geometry import FAMILIES
from keras_stn.inference.tflite_model import TFLiteModel

from support.export_cases import (
    CASCADE_IMAGES,
    assert_matches_cascade,
    build_model_that_differs_in_graph,
)
from support.factories import build_small_model, randomize_weights
from support.smooth_images import make_smooth_images

FILL_MODES = "constant", "nearest", "reflect", "wrap"


def run_default_signature(path, images=CASCADE_IMAGES):
    return Interpreter(str(path)).get_signature_runner("serving_default")(images=images)


@pytest.fixture(scope="module")
def family_models():
    keras.utils.set_random_seed(0)
    models = {}
    for family, fill_mode in zip(FAMILIES, itertools.cycle(FILL_MODES)):
        # A second stage adds the fusion of two predictions, which is the same for every family.
        stages = 2 if family == "perspective" else 1
        model = build_small_model(family=family, fill_mode=fill_mode, stages=stages)
        models[family] = randomize_weights(model)
    return models


@pytest.fixture(scope="module")
def all_families_flatbuffer(family_models):
    """One conversion of a graph that has the outputs of every model, as `<family>.<output>`."""

    def compute_outputs(images):
        return {
            f"{family}.{name}": values
            for family, model in family_models.items()
            for name, values in model.get_export_spec().compute_outputs(images).items()
        }

    signatures = SignatureSet(family_models["perspective"], for_tflite=True)
    signatures.spec = dataclasses.replace(signatures.spec, compute_outputs=compute_outputs)
    return bytes(convert_object_to_bytearray(tflite.convert_to_flatbuffer(signatures)))


def test_conversion_uses_only_built_in_ops(all_families_flatbuffer):
    assert b"Flex" not in all_families_flatbuffer


@pytest.mark.parametrize("family", FAMILIES)
def test_conversion_matches_keras_at_dynamic_batch_size(
    family, family_models, all_families_flatbuffer
):
    run = Interpreter(model_content=all_families_flatbuffer).get_signature_runner()
    prefix = f"{family}."
    outputs, first_image_outputs = (
        {
            name.removeprefix(prefix): values
            for name, values in run(images=images).items()
            if name.startswith(prefix)
        }
        for images in (CASCADE_IMAGES, CASCADE_IMAGES[:1])
    )
    assert_matches_cascade(outputs, family_models[family])
    for name, values in outputs.items():
        assert_allclose(first_image_outputs[name], values[:1], atol=1e-3, err_msg=name)


def test_export_tflite_aligner_only_omits_classifier(tmp_path):
    model = randomize_weights(build_small_model(stages=1, classifier="FC(300)"))
    path = export_tflite(model, tmp_path / "aligner.tflite", aligner_only=True)
    assert_matches_cascade(run_default_signature(path), model, aligner_only=True)
    assert path.stat().st_size < 4 * model.classifier.count_params() / 5


@pytest.mark.slow
def test_export_tflite_keeps_image_size_dynamic(tmp_path):
    model = build_small_model(STN, (None, None, 3), window=None, output_size=12)
    path = export_tflite(randomize_weights(model, 0.003), tmp_path / "model.tflite")
    for images in CASCADE_IMAGES, make_smooth_images(2, 40, 30):
        assert_matches_cascade(run_default_signature(path, images), model, images)


def test_export_tflite_stores_no_sampling_grid(tmp_path):
    options = {"localiser": "GAP", "classifier": "GAP FC(30000)", "output_size": 600}
    model = randomize_weights(DeSTNet((600, 600, 1), 4, stages=1, glimpse_size=8, **options))
    file_size = export_tflite(model, tmp_path / "model.tflite").stat().st_size
    assert file_size < 1.1 * 4 * model.count_params()


def test_export_tflite_converts_mixed_precision_to_float32(tmp_path, policy):
    float32_model = randomize_weights(build_small_model(stages=1))
    policy("mixed_bfloat16")
    model = build_small_model(stages=1)
    model.set_weights(float32_model.get_weights())
    path = export_tflite(model, tmp_path / "model.tflite")
    assert_matches_cascade(run_default_signature(path), float32_model)


@pytest.fixture(scope="module")
def static_export(tmp_path_factory):
    """A model of 16-bit images of any size, exported at one shape over another program's file."""
    keras.utils.set_random_seed(0)
    metadata = {"framing": {"shape": (None, None, 3), "levels": (1000, 1000 + 8 * 255)}}
    model = build_small_model(
        input_shape=(None, None, 3), stages=1, window=None, output_size=12, metadata=metadata
    )
    path = tmp_path_factory.mktemp("static") / "model.tflite"
    path.write_text("foreign content")
    export_tflite(randomize_weights(model, 0.003), path, batch_size=2, input_size=(20, 24))
    return model, path


@pytest.mark.parametrize("signature", ["serving_default", "serving_16bit"])
def test_export_tflite_sets_static_input_shape(static_export, signature):
    _, path = static_export
    assert TFLiteModel(path).get_input_shape(signature) == (2, 20, 24, 3)


def test_16_bit_signature_takes_raw_values(static_export):
    model, path = static_export
    assert_matches_cascade(TFLiteModel(path)(1000 + 8 * CASCADE_IMAGES.astype("uint16")), model)


def test_export_tflite_backs_up_foreign_file(static_export):
    _, path = static_export
    (backup,) = (file for file in path.parent.rglob("*") if file.is_file() and file != path)
    assert backup.read_text() == "foreign content"


@pytest.fixture(scope="module")
def run_converted_warp():
    warp = PerspectiveWarp(fill_mode="reflect")
    function = tf.function(lambda images, params: warp([images, params]), autograph=False)
    specs = tf.TensorSpec((2, 20, 24, 3)), tf.TensorSpec((2, 8))
    converter = tf.lite.TFLiteConverter.from_concrete_functions(
        [function.get_concrete_function(*specs)], warp
    )
    return Interpreter(model_content=converter.convert()).get_signature_runner()


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_converted_warp_stays_in_bounds_for_extreme_params(value, run_converted_warp):
    params = np.float32([[value] * 8, [0] * 8])
    (warped,) = run_converted_warp(images=np.float32(CASCADE_IMAGES[:2]), params=params).values()
    assert np.isfinite(warped).all()
    assert_allclose(warped[1], CASCADE_IMAGES[1], atol=0.01)


def test_export_tflite_mismatch_leaves_existing_file_unchanged(tmp_path):
    path = tmp_path / "old.tflite"
    path.write_text("old")
    with pytest.raises(ExportError, match="probabilities differs"):
        export_tflite(build_model_that_differs_in_graph(), path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


@pytest.fixture(scope="module")
def small_model():
    return build_small_model(stages=1)


@pytest.mark.parametrize(
    ("unsupported_ops", "message"),
    [([], "converter rejected the model: diagnostic$"), (["Erf", "Qr"], "lacks: Erf, Qr$")],
)
def test_export_tflite_reports_conversion_error(
    unsupported_ops, message, small_model, tmp_path, monkeypatch
):
    def raise_conversion_error(*_):
        raise ConversionError("diagnostic", unsupported_ops)

    monkeypatch.setattr(SignatureSet, "write_saved_model", lambda *_: None)
    monkeypatch.setattr(tflite, "convert_saved_model", raise_conversion_error)
    with pytest.raises(ExportError, match=message):
        export_tflite(small_model, tmp_path / "model.tflite")


def test_export_tflite_rejects_other_file_suffix(small_model, tmp_path):
    (tmp_path / "model.keras").touch()
    with pytest.raises(ValueError, match=r"ending in \.tflite"):
        export_tflite(small_model, tmp_path / "model.keras")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"precision": "int4"}, "precision is 'int4', expected one of"),
        ({"precision": "int8"}, "precision='int8' requires calibration_images"),
        ({"precision": "int8", "calibration_images": []}, "requires calibration_images"),
        ({"batch_size": 0}, "batch_size is 0"),
        ({"input_size": (20, 25)}, r"input_size is \(20, 25\), expected the model's \(20, 24\)"),
        ({"check_images": CASCADE_IMAGES / 255}, "check_images"),
    ],
)
def test_export_tflite_rejects_invalid_arguments(arguments, message, small_model, tmp_path):
    with pytest.raises(ValueError, match=message):
        export_tflite(small_model, tmp_path / "model.tflite", **arguments)


def test_export_tflite_static_batch_requires_static_image_size(static_export, tmp_path):
    model, _ = static_export
    with pytest.raises(ValueError, match="require input_size too"):
        export_tflite(model, tmp_path / "model.tflite", batch_size=1)


def test_export_tflite_rejects_plain_keras_model(tmp_path):
    with pytest.raises(TypeError, match="model is a Sequential, expected a keras-stn model"):
        export_tflite(keras.Sequential(), tmp_path / "model.tflite", input_size=8)
