import numpy as np
import pytest

from keras_stn import load_images
from keras_stn.training import custom_splits
from keras_stn.training.registry import create_task

from support.training_runs import MINIMAL_DATA

IMAGES, LABELS = MINIMAL_DATA


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"test": MINIMAL_DATA}, "has only a test split, and no train"),
        ((IMAGES, np.zeros(20, int)), 'has the one class "0", expected at least two'),
        ((IMAGES, np.arange(20) % 4), "has 4 classes, expected at most 3"),
        (
            {"train": (IMAGES[:10], LABELS[:10]), "test": (IMAGES[10:], LABELS[10:] + 1)},
            'the class "2" has no image to train on',
        ),
    ],
)
def test_load_splits_rejects_data_that_cannot_be_trained_on(data, message, monkeypatch):
    monkeypatch.setattr(custom_splits, "_MAX_CLASS_COUNT", 3)
    with pytest.raises(ValueError, match=message):
        create_task("destnet").load_splits(data)


def test_class_summary_is_truncated(monkeypatch):
    monkeypatch.setattr(custom_splits, "_MAX_LISTED_CLASS_COUNT", 1)
    summary = create_task("destnet").load_splits(MINIMAL_DATA).class_summary
    assert summary.splitlines()[1:] == ["  0: 10 train", "  and 1 more"]


def test_build_model_requires_loaded_data():
    with pytest.raises(ValueError, match="seen=None, expected the metadata of its data"):
        create_task("destnet").build_model()


def test_load_splits_keeps_the_preprocessing_of_loaded_images():
    splits = create_task("destnet").load_splits(load_images(MINIMAL_DATA, size=12))
    assert splits.training.images.shape[1:3] == (12, 12)
