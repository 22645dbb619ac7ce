"""The built-in presets: their files, their recorded errors and their predictions."""

import itertools
import json
import shutil

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image, ImageDraw, ImageFont

from keras_stn import RECIPES, evaluate, from_preset, load_dataset
from keras_stn.data import DATASETS
from keras_stn.inference.artifacts import open_model_directory
from keras_stn.inference.preprocessing import Framing
from keras_stn.inference.tflite_model import TFLiteModel
from keras_stn.training.registry import read_recipe

from support.blob_images import compute_angle_distance
from support.factories import build_small_model
from support.markers import mark_slow
from support.smooth_images import make_smooth_images

CASCADE_PRESETS = "destnet_gtsrb", "destnet_mnist"
DEFORMABLE_PRESETS = "deformable_mnist1000", "deformable_mnist_rot"
CLASSIFIER_PRESETS = *CASCADE_PRESETS, *DEFORMABLE_PRESETS


def load_test_split(name, data_directory):
    dataset = RECIPES[name].dataset
    source = data_directory / ("gtsrb.zip" if dataset == "gtsrb" else "mnist.npz")
    return load_dataset(dataset, source, "test")


def open_tflite_model(name, thread_count=1):
    return TFLiteModel(open_model_directory(name).tflite_path, thread_count)


def read_recorded_error_counts(name):
    scores = open_model_directory(name).metadata["results"]["scores"]
    return [score["wrong"] for score in scores if "wrong" in score]  # an angle score has no count


@pytest.fixture
def preset_copy(tmp_path):
    return shutil.copytree(open_model_directory("destnet_mnist").directory, tmp_path / "copy")


@pytest.fixture(scope="module")
def model_file_with_code(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.keras"
    layers = [keras.layers.Lambda(lambda x: x), keras.layers.Flatten(), keras.layers.Dense(4)]
    build_small_model(classifier=keras.Sequential(layers)).save(path)
    return path


@pytest.mark.parametrize("name", CLASSIFIER_PRESETS)
def test_preset_is_smaller_than_3_megabytes(name):
    files = open_model_directory(name).directory.iterdir()
    assert sum(file.stat().st_size for file in files) < 3e6


@pytest.mark.parametrize("name", CLASSIFIER_PRESETS)
def test_preset_has_model_card(name):
    assert (open_model_directory(name).directory / "README.md").exists()


@pytest.mark.parametrize("name", CLASSIFIER_PRESETS)
def test_preset_recipe_equals_registered_recipe(name):
    stored_recipe = read_recipe(open_model_directory(name).metadata["recipe"])
    assert stored_recipe.to_dict() == RECIPES[name].to_dict()


@pytest.mark.parametrize("name", CLASSIFIER_PRESETS)
def test_keras_preset_matches_tflite_file(name):
    model = from_preset(name)
    images = make_smooth_images(4, *model.input_shape[1:])
    assert_allclose(open_tflite_model(name)(images)["probabilities"], model(images), atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASCADE_PRESETS)
def test_keras_preset_reproduces_recorded_error_counts(name, shared_data):
    sigma = DATASETS[RECIPES[name].dataset].sigma
    scores = evaluate(from_preset(name), load_test_split(name, shared_data), sigma)
    assert_allclose([score.wrong for score in scores], read_recorded_error_counts(name), atol=2)


@pytest.mark.parametrize(
    "name", ["destnet_mnist", *map(mark_slow, ["destnet_gtsrb", *DEFORMABLE_PRESETS])]
)
def test_tflite_file_reproduces_recorded_error_count(name, shared_data):
    test, model = load_test_split(name, shared_data), open_tflite_model(name, thread_count=2)
    batches = np.array_split(test.images, len(test) // 100)
    predictions = np.concatenate([model(batch)["probabilities"].argmax(1) for batch in batches])
    unperturbed_index = -1 if name in CASCADE_PRESETS else 0
    expected = read_recorded_error_counts(name)[unperturbed_index]
    assert np.sum(predictions != test.labels) == pytest.approx(expected, abs=2)


@pytest.mark.parametrize("name", ["destnet_mnist", *DEFORMABLE_PRESETS])
def test_digit_preset_classifies_generated_digits(name):
    """Unlike the recorded errors, this needs no real data.

    A typeset 1 resembles a handwritten 7, and a rotated 9 a 6, so they are left out.
    """
    preprocess, images = Framing(**open_model_directory(name).metadata["framing"]), []
    for font_size, digit in itertools.product((200, 230, 260), "02345678"):
        image = Image.new("L", (280, 280))
        font = ImageFont.load_default(font_size)
        ImageDraw.Draw(image).text((145, 145), digit, 255, font, "mm", stroke_width=4)
        images.append(preprocess(image))
    predictions = open_tflite_model(name)(np.stack(images))["probabilities"].argmax(axis=1)
    assert predictions.tolist() == [0, *range(2, 9)] * 3


def test_rotation_preset_estimates_pose_of_drawn_digit():
    seven = Image.new("L", (280, 280))
    ImageDraw.Draw(seven).line([(75, 85), (195, 85), (130, 255)], 255, 26)
    angles = [0, 60, 150, -100]
    images = np.stack([seven.rotate(angle).resize((28, 28)) for angle in angles])[..., None]
    outputs = open_tflite_model("deformable_mnist_rot")(images)
    assert outputs["probabilities"].argmax(axis=1).tolist() == [7] * 4
    assert compute_angle_distance(outputs["angle"], angles).max() < 25


def test_sign_preset_classifies_generated_pictograms():
    signs = load_dataset("drawn_signs", split="test").take(slice(140))
    signs = signs.take(signs.labels >= 6)  # classes 0 to 5 are speed limits in another typeface
    gtsrb_labels = np.array([14, 17, 13, 18, 12, 35, 34, 33])[signs.labels - 6]
    predictions = from_preset("destnet_gtsrb")(signs.images).numpy().argmax(axis=1)
    assert np.mean(predictions == gtsrb_labels) > 0.85


def test_from_preset_rejects_checksum_mismatch(preset_copy):
    weights_path = preset_copy / "weights.npz"
    weights_path.write_bytes(weights_path.read_bytes()[:-1])
    with pytest.raises(ValueError, match=r"weights\.npz is damaged"):
        from_preset(preset_copy)


def test_from_preset_rejects_newer_format(preset_copy):
    (preset_copy / "preset.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(ValueError, match=r"format 99.*upgrade"):
        from_preset(preset_copy)


def test_from_preset_lists_presets_for_unknown_name():
    message = r"expected a preset \(.*destnet_gtsrb, destnet_mnist"
    with pytest.raises(FileNotFoundError, match=message):
        from_preset("destnet_gtsbr")


def test_from_preset_rejects_file_with_code(model_file_with_code):
    with pytest.raises(ValueError, match="arbitrary code"):
        from_preset(model_file_with_code)


def test_from_preset_rejects_truncated_file(model_file_with_code, tmp_path):
    path = tmp_path / "truncated_copy.keras"
    path.write_bytes(model_file_with_code.read_bytes()[:3000])
    with pytest.raises(ValueError, match="is truncated"):
        from_preset(path)
