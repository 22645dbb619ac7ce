"""The inputs of an `AlignedModel`. `test_aligned_model_training.py` covers its training step."""

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

from support.cascade_variants import WINDOW_CORNERS, align_eagerly
from support.factories import build_small_model, randomize_weights
from support.grappler import without_grappler  # noqa: F401
from support.smooth_images import make_smooth_images

IMAGES = make_smooth_images()


@pytest.fixture(scope="module")
def model():
    keras.utils.set_random_seed(0)
    return randomize_weights(build_small_model())


def test_align_starts_from_corners_in_pixels():
    corners = WINDOW_CORNERS + np.random.default_rng(0).normal(0, 1, (3, 4, 2))
    outputs = build_small_model().align(IMAGES, corners, batch_size=2)
    assert_allclose(outputs["corners"], corners, atol=1e-3)


def test_align_with_stages_goes_from_the_window_to_the_final_pose(model):
    corners = model.align(IMAGES, stages=True)["corners"]
    assert_allclose(corners[:, 0], [WINDOW_CORNERS] * 3, atol=1e-4)
    assert_allclose(corners[:, -1], align_eagerly(model, IMAGES)["corners"], atol=1e-4)


def test_uint8_and_float_images_give_the_same_probabilities(model):
    probabilities = model.predict(IMAGES, verbose=0)
    assert_allclose(probabilities.sum(axis=1), 1, atol=1e-6)
    assert_allclose(model(IMAGES.astype("float64")), probabilities, atol=1e-5)


def test_model_is_a_layer_of_a_functional_model(model):
    inputs = {
        "images": keras.Input((20, 24, 3), name="images"),
        "initial_warp": keras.Input((8,), name="initial_warp"),
    }
    data = {"images": IMAGES, "initial_warp": np.full((3, 8), 0.2, "float32")}
    assert_allclose(keras.Model(inputs, model(inputs))(data), model(data), atol=1e-6)


def test_aligner_only_export_tracks_only_the_aligner(model):
    assert model.get_export_spec(aligner_only=True).tracked_layer is model.aligner
    assert model.get_export_spec().tracked_layer is model


@pytest.mark.parametrize(
    ("inputs", "message"),
    [(IMAGES[:, :18], r"expected \(batch, 20, 24, 3\)"), ({"image": IMAGES}, "the keys")],
)
def test_call_rejects_invalid_inputs(model, inputs, message):
    with pytest.raises(ValueError, match=message):
        model(inputs)


@pytest.mark.parametrize(
    ("images", "initial_warp", "message"),
    [
        (IMAGES[0], None, "images has shape"),
        (IMAGES, np.zeros((3, 6)), "initial_warp has shape"),
        (IMAGES, np.zeros((2, 8)), "initial_warp has a batch of 2"),
    ],
)
def test_align_rejects_invalid_arguments(model, images, initial_warp, message):
    with pytest.raises(ValueError, match=message):
        model.align(images, initial_warp)
