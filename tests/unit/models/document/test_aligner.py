import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logit

from keras_stn import DocumentAligner, from_preset, rectify

from support.document_images import DOCUMENT_CORNERS, DOCUMENT_IMAGE
from support.factories import randomize_weights
from support.grappler import without_grappler  # noqa: F401
from support.markers import mark_slow
from support.subprocesses import run_python

IMAGES = np.array([DOCUMENT_IMAGE])
PREDICT_PROGRAM = """
import keras, numpy as np, keras_stn
images, expected = np.load("data.npz").values()
actual = keras.saving.load_model("model.keras").predict(images)["corners"]
np.testing.assert_allclose(actual, expected, atol=0.3)
"""


@pytest.fixture(scope="module")
def preset():
    return from_preset("document_aligner")


@pytest.fixture(scope="module")
def stage_outputs(preset):
    return {name: values[0] for name, values in preset.align(IMAGES, stages=True).items()}


@pytest.fixture(scope="module")
def initial_warp_outputs(preset):
    """The outputs from corners that are 15 pixels off, and from three unusable sets."""
    unusable_corners = [DOCUMENT_CORNERS * factor for factor in (np.nan, 1e30, 0)]
    initial_warp = np.float32([DOCUMENT_CORNERS[::-1] + 15, *unusable_corners])
    return preset.align(IMAGES.repeat(4, axis=0), initial_warp)


@pytest.fixture(scope="module")
def baseline():
    keras.utils.set_random_seed(0)
    return randomize_weights(DocumentAligner(stages=["page", "edges"], fusion=None))


def test_align_returns_the_corners_of_each_stage(stage_outputs):
    errors = np.abs(stage_outputs["corners"] - DOCUMENT_CORNERS).max(axis=(1, 2))
    assert len(errors) == 6
    assert errors[-1] < min(2, errors[1])


def test_homography_maps_the_aligned_corners_to_the_input(stage_outputs):
    aligned_corners = np.array([[0, 0, 1], [256, 0, 1], [256, 256, 1], [0, 256, 1]])
    points = aligned_corners @ stage_outputs["homography"][-1].T
    assert_allclose(points[:, :2] / points[:, 2:], stage_outputs["corners"][-1], atol=0.01)


def test_aligned_image_matches_rectify(stage_outputs):
    expected = rectify(DOCUMENT_IMAGE, stage_outputs["corners"][-1], "256x256")
    assert np.abs(stage_outputs["aligned"][-1] - expected).mean() < 5


def test_initial_warp_is_refined(initial_warp_outputs):
    assert_allclose(initial_warp_outputs["corners"][0], DOCUMENT_CORNERS, atol=2)


def test_unusable_initial_warp_lowers_only_its_confidence(initial_warp_outputs):
    assert initial_warp_outputs["confidence"][0] > 0.9
    assert (initial_warp_outputs["confidence"][1:] < 0.3).all()


@pytest.mark.parametrize(
    ("initial_warp", "message"),
    [
        (np.zeros((1, 8)), r"initial_warp has shape \(1, 8\), expected \(batch, 4, 2\)"),
        (np.zeros((2, 4, 2)), "initial_warp has a batch of 2"),
    ],
)
def test_align_rejects_an_invalid_initial_warp(preset, initial_warp, message):
    with pytest.raises(ValueError, match=message):
        preset.align(IMAGES, initial_warp)


def test_run_calls_a_signature_by_name(baseline):
    actual = baseline.run("corners", images=IMAGES)
    assert_allclose(actual["corners"], baseline(IMAGES)["corners"], atol=0.3)
    assert_array_equal(baseline.run("corners", images=IMAGES)["corners"], actual["corners"])


def test_scale_confidence_transforms_the_logit(baseline):
    model = DocumentAligner(stages=["page"], fusion=None)
    model.copy_weights_from(baseline)
    initial_logit = logit(model(IMAGES)["confidence"])
    model.scale_confidence(2.0, -0.5)
    assert_allclose(logit(model(IMAGES)["confidence"]), 2 * initial_logit - 0.5, atol=1e-4)


def test_baseline_has_no_fusion_weights(baseline):
    assert not any("fusion" in weight.path for weight in baseline.weights)


def test_config_keeps_the_baseline_architecture(baseline):
    config = baseline.get_config()
    assert (config["stages"], config["fusion"]) == (["page", "edges"], None)


@pytest.mark.slow
def test_baseline_loads_in_a_new_process(baseline, tmp_path):
    baseline.save(tmp_path / "model.keras")
    np.savez(tmp_path / "data.npz", IMAGES, baseline(IMAGES)["corners"])
    run_python("-c", PREDICT_PROGRAM, cwd=tmp_path)


@pytest.mark.parametrize("policy_name", ["mixed_float16", mark_slow("mixed_bfloat16")])
def test_corners_stay_float32_in_a_mixed_precision_functional_model(policy_name, policy, preset):
    policy(policy_name)
    model, inputs = DocumentAligner(), keras.Input((None, None, 3))
    model.copy_weights_from(preset)
    corners = keras.Model(inputs, model(inputs)["corners"])(IMAGES)
    assert corners.dtype == "float32"
    assert_allclose(corners[0], DOCUMENT_CORNERS, atol=2)
