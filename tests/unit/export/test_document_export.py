"""The document preset's TFLite file, and the verification of a document export."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from keras_stn import RECIPES, from_preset
from keras_stn.export.probe_images import select_check_images
from keras_stn.export.signatures import SignatureSet
from keras_stn.export.verification import ExportError, verify_export
from keras_stn.inference.artifacts import open_model_directory
from keras_stn.rectification.detection import detect_document
from keras_stn.rectification.pipeline import open_aligner
from keras_stn.training.registry import read_recipe

from support.document_images import DOCUMENT_IMAGE
from support.grappler import without_grappler  # noqa: F401
from support.markers import mark_slow

IMAGES = np.array([DOCUMENT_IMAGE])


@pytest.fixture(scope="module")
def preset():
    return from_preset("document_aligner")


@pytest.fixture(scope="module")
def tflite_model():
    return open_aligner("document_aligner")


@pytest.fixture(scope="module")
def signatures(preset):
    return SignatureSet(preset, aligner_only=False)


@pytest.fixture(scope="module")
def check_images(signatures):
    return select_check_images(signatures)


def test_preset_tflite_file_is_at_most_3_megabytes():
    assert open_model_directory("document_aligner").tflite_path.stat().st_size <= 3e6


def test_preset_has_a_model_card():
    assert (open_model_directory("document_aligner").directory / "README.md").exists()


def test_preset_was_trained_with_the_document_scenes_recipe():
    recipe = read_recipe(open_model_directory("document_aligner").metadata["recipe"])
    assert recipe.to_dict() == RECIPES["document_scenes"].to_dict()


def test_preset_tflite_file_matches_the_keras_model(preset, tflite_model):
    outputs = tflite_model(IMAGES)
    assert set(outputs) == {"aligned", "corners", "homography", "confidence"}
    assert_allclose(outputs["corners"], preset(IMAGES)["corners"], atol=0.3)


@pytest.mark.slow
def test_verification_accepts_rounding_errors(signatures, tflite_model, check_images):
    verify_export(signatures, tflite_model.run, check_images)


def test_verification_rejects_a_shift_of_two_pixels_in_live(signatures, tflite_model, check_images):
    def run_faulty_export(signature, **inputs):
        outputs = tflite_model.run(signature, **inputs)
        return {**outputs, "corners": outputs["corners"] + 2} if signature == "live" else outputs

    with pytest.raises(ExportError, match="corners differs"):
        verify_export(signatures, run_faulty_export, check_images[:8])


@pytest.mark.parametrize("error", [mark_slow(2.0), np.nan])
def test_verification_rejects_one_faulty_image(signatures, tflite_model, check_images, error):
    def run_faulty_export(signature, **inputs):
        outputs = tflite_model.run(signature, **inputs)
        outputs["corners"][5:6] += error
        return outputs

    with pytest.raises(ExportError, match=r"corners (differs|is not finite)"):
        verify_export(signatures, run_faulty_export, check_images[:8])


def test_large_noisy_image_matches_detection_on_a_downscaled_copy(preset, tflite_model):
    """The noise is a checkerboard, which hides the page from single pixels and averages to 0."""
    low_contrast_image = 100 + np.asarray(DOCUMENT_IMAGE.resize((4000, 3000)), "int16") // 5
    noise = np.tile(np.int16([[100, -100], [-100, 100]]), (1500, 2000))[..., None]
    images = (low_contrast_image + noise).astype("uint8")[None]
    expected = detect_document(tflite_model, images[0]).corners
    live_outputs = tflite_model.run("live", images=images, previous=np.float32([expected + 20]))
    for outputs in preset.align(images), tflite_model(images), live_outputs:
        assert_allclose(outputs["corners"][0], expected, atol=5)
        assert outputs["confidence"][0] > 0.9
