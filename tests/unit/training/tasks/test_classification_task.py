import dataclasses

import keras
import numpy as np
import pytest

from keras_stn import RECIPES, Recipe, Unaligned
from keras_stn.data import DATASETS, LabelledImages
from keras_stn.data.splits import selection
from keras_stn.training.registry import create_task
from keras_stn.training.tasks import classification
from keras_stn.training.tasks.cascade import CascadeTask

from support.smooth_images import make_smooth_images
from support.training_runs import MINIMAL_DATA, MINIMAL_RECIPE, make_random_images, make_splits

IMAGES, LABELS = make_smooth_images(200, 24, 24), np.arange(200) % 2
TRAIN, VALIDATION, TEST = (
    (IMAGES[rows], LABELS[rows]) for rows in np.split(np.arange(200), [160, 180])
)


class RecordingModel:
    """Stands for a model that was trained on `splits`."""

    factor = None

    def __init__(self, splits):
        self.training_images = {image.tobytes() for image in np.asarray(splits.training.images)}

    def scale_scores(self, factor):
        self.factor = factor


@pytest.mark.parametrize(
    ("data", "large_size", "training_count"),
    [
        (TRAIN, 5000, 136),
        ({"train": TRAIN, "test": TEST}, 5000, 160),
        ({"train": TRAIN, "test": TEST}, 100, 154),
        ({"train": TRAIN, "validation": VALIDATION, "test": TEST}, 5000, 160),
    ],
    ids=["held out", "auxiliary run", "large", "validation split"],
)
def test_calibration_uses_neither_training_nor_test_images(
    data, large_size, training_count, monkeypatch
):
    def check_batches(predictor, batches):
        images = {image.tobytes() for batch, _ in batches for image in batch.numpy()}
        test_images = {image.tobytes() for image in TEST[0]}
        assert images and not images & (predictor.training_images | test_images)
        return 0.7

    monkeypatch.setattr(classification, "fit_temperature", check_batches)
    monkeypatch.setattr(selection, "LARGE_DATASET_SIZE", large_size)
    splits = create_task("destnet").load_splits(data)
    model = RecordingModel(splits)
    create_task(splits.recipe).calibrate_model(model, splits, RecordingModel)
    assert (model.factor, len(splits.training)) == (0.7, training_count)


@pytest.fixture
def two_digits():
    """A task on a public dataset, and splits with one image in each of two classes."""
    task = create_task(Recipe("digits", "mnist", protocol="source", batch_size=1024))
    data = LabelledImages(np.zeros((2, 44, 44, 1), "uint8"), np.arange(2), np.arange(2))
    return task, make_splits(task, data)


def test_calibration_of_a_large_public_dataset_uses_training_batches(two_digits, monkeypatch):
    task, splits = two_digits
    monkeypatch.setattr(classification, "LARGE_DATASET_SIZE", 2)
    monkeypatch.setattr(classification, "fit_temperature", lambda _, batches: len(list(batches)))
    model = RecordingModel(splits)
    task.calibrate_model(model, splits, pytest.fail)
    assert model.factor == 2  # the number of batches in 2,048 images


def test_calibration_is_skipped_if_no_group_can_be_held_out(two_digits):
    task, splits = two_digits
    model = RecordingModel(splits)
    task.calibrate_model(model, splits, pytest.fail)
    assert model.factor is None


@pytest.mark.parametrize(
    ("given_splits", "validation", "expected_sizes"),
    [
        (("train", "test"), 0, (20, "test", 4, None)),
        (("train", "test"), 0.2, (16, "validation", 4, 4)),
        (("train", "test", "validation", "upright"), 0, (20, "test", 4, 6)),
        (("train", "test", "validation", "upright"), 0.2, (20, "validation", 6, 6)),
    ],
)
def test_public_splits_follow_the_validation_setting(
    given_splits, validation, expected_sizes, monkeypatch
):
    def load_dataset(name, source, split):
        count = {"train": 20, "test": 4, "validation": 6, "upright": 30}[split]
        return LabelledImages(IMAGES[:count], LABELS[:count], np.arange(count))

    monkeypatch.setitem(
        DATASETS, "mnist", dataclasses.replace(DATASETS["mnist"], splits=given_splits)
    )
    monkeypatch.setattr(classification, "load_dataset", load_dataset)
    splits = create_task(RECIPES["mnist"].override({"validation": validation})).load_splits(None)
    calibration_size = splits.calibration and len(splits.calibration)
    sizes = len(splits.training), splits.split_name, len(splits.held_out), calibration_size
    assert sizes == expected_sizes
    assert set(splits.upright.groups) == set(splits.training.groups)


@pytest.mark.parametrize(
    ("recipe_name", "has_noise"), [("mnist", True), ("deformable_mnist1000", False)]
)
def test_public_calibration_batches_have_the_noise_of_the_headline_error(recipe_name, has_noise):
    task = create_task(recipe_name)
    data = make_random_images(task.dataset_spec)
    images, _ = next(iter(task.build_calibration_batches(data)))
    assert np.array_equal(images, data.images) != has_noise


def test_initial_model_of_another_family_is_rejected():
    task = create_task(RECIPES["deformable"].override({"start": "destnet_mnist"}))
    with pytest.raises(ValueError, match="start is a DeSTNet, expected a DeformableClassifier"):
        task.load_splits(MINIMAL_DATA)


def test_unregistered_custom_layer_is_rejected_before_training():
    class UnregisteredLayer(keras.layers.Flatten):
        pass

    network = {"classifier": keras.Sequential([UnregisteredLayer()], name="custom")}
    splits = create_task(MINIMAL_RECIPE.override({"network": network})).load_splits(MINIMAL_DATA)
    with pytest.raises(ValueError, match="the network custom could not be loaded once saved"):
        create_task(splits.recipe).build_model()


@pytest.mark.parametrize(
    ("input_shape", "metadata", "expected_dataset"),
    [
        ((44, 44, 1), {}, "mnist"),
        ((44, 44, 1), {"framing": {"shape": [44, 44, 1]}}, "own"),
        ((40, 40, 1), {}, "own"),
    ],
)
def test_infer_recipe_matches_a_dataset_by_shape(input_shape, metadata, expected_dataset):
    model = Unaligned(input_shape, 10, classifier="P P", metadata=metadata)
    assert CascadeTask.infer_recipe(model).dataset == expected_dataset
