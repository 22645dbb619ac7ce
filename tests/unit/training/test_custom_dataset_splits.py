"""How a classification task reports the splits that `keras_stn.data.splits` selects."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from keras_stn import RECIPES
from keras_stn.data.splits import TRAINING_IMAGES
from keras_stn.inference.preprocessing import Framing
from keras_stn.training.custom_splits import load_evaluation_data
from keras_stn.training.registry import create_task

from support.custom_datasets import (
    get_array_indices,
    recompress_image,
    write_class_directories,
    write_label_table,
)
from support.smooth_images import make_smooth_images

IMAGES, LABELS = make_smooth_images(60, 40, 40), np.arange(60) % 2
IMBALANCED_DATA = np.zeros((440, 8, 8)), np.repeat([0, 1], [400, 40])


def load_splits(source, **settings):
    return create_task(RECIPES["destnet"].override(settings)).load_splits(source)


def load_evaluation_data_after_training(splits, source):
    """Returns what `evaluate` scores for a model that was trained on `splits`."""
    model = SimpleNamespace(
        class_names=["0", "1"],
        framing=Framing(**splits.recipe.seen["framing"]),
        metadata={TRAINING_IMAGES: splits.training_records},
    )
    return load_evaluation_data(splits.recipe, model, source)


def test_splits_come_from_directory_names(tmp_path):
    write_class_directories(tmp_path / "Train")
    shutil.copytree(tmp_path / "Train", tmp_path / "val")
    splits = load_splits(tmp_path)
    assert (len(splits.training), len(splits.held_out)) == (12, 12)
    assert splits.split_name == "validation"


def test_groups_come_from_table_column(tmp_path):
    write_class_directories(tmp_path)
    table = write_label_table(tmp_path, "image,label,group", "{path},{label},object {pair}")
    splits = load_splits(table)
    assert np.bincount(splits.held_out.labels).tolist() == [2, 2, 2]
    assert not set(splits.held_out.groups) & set(splits.training.groups)


def test_epochs_determine_step_count():
    splits = load_splits(IMBALANCED_DATA, epochs=32)
    assert splits.recipe.steps == np.ceil(32 * len(splits.training) / 64)


def test_steps_override_epochs():
    assert load_splits(IMBALANCED_DATA, steps=3).recipe.steps == 3


def test_training_batches_balance_classes():
    splits = load_splits(IMBALANCED_DATA, epochs=32)
    batches = create_task(splits.recipe).build_training_batches(splits.training).take(10)
    class_counts = sum(target["labels"].numpy().sum(axis=0) for _, target in batches)
    assert class_counts[1] == pytest.approx(class_counts[0], rel=0.1)


def test_heading_notes_leak_if_every_image_is_duplicate():
    assert "OPTIMISTIC" in load_splits((IMAGES[LABELS], LABELS)).heading


@pytest.mark.parametrize("copy_image", [np.copy, recompress_image])
def test_evaluation_excludes_training_images_after_data_changes(copy_image):
    splits = load_splits((IMAGES[:59], LABELS[:59]))
    reversed_data = [copy_image(image) for image in IMAGES[::-1]], LABELS[::-1]
    evaluation = load_evaluation_data_after_training(splits, reversed_data)
    evaluated_indices = 59 - get_array_indices(evaluation.held_out)
    assert set(evaluated_indices) == {*get_array_indices(splits.held_out), 59}
    assert "unseen split" in evaluation.heading
    assert "trained on" in evaluation.skipped[0]


def test_evaluation_rejects_data_with_only_training_images():
    training_data = IMAGES[:40], LABELS[:40]
    splits = load_splits({"train": training_data, "test": (IMAGES[40:], LABELS[40:])})
    with pytest.raises(ValueError, match="was trained on every image"):
        load_evaluation_data_after_training(splits, training_data)
