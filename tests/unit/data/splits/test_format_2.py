"""Stored runs resume on these splits, so their exact indices are tested."""

import numpy as np
import pytest

from keras_stn import load_images
from keras_stn.data.splits import (
    LEAK_NOTE,
    select_format_2_classifier_split,
    select_format_2_document_split,
)

from support.smooth_images import make_smooth_images

IMAGES, LABELS = make_smooth_images(20, 24, 24), np.arange(20) % 2
OVERLAPPING_SPLITS = {"train": (IMAGES[:15], LABELS[:15]), "test": (IMAGES[10:], LABELS[10:])}


def test_classifier_split_equals_hold_out():
    dataset = load_images((IMAGES, LABELS))
    split = select_format_2_classifier_split(dataset, 0.3)
    expected_training, expected_held_out = dataset.splits["train"].hold_out(0.3)
    assert list(dataset.select_images(split.training).names) == list(expected_training.names)
    for selection in split.evaluation.images, split.calibration:
        assert list(dataset.select_images(selection).names) == list(expected_held_out.names)


def test_classifier_split_excludes_copies_from_test_split_and_not_from_training():
    split = select_format_2_classifier_split(load_images(OVERLAPPING_SPLITS), 0)
    assert split.training.indices.tolist() == list(range(15))
    assert split.evaluation.images.indices.tolist() == list(range(5, 10))
    assert split.calibration is None


def test_document_split_keeps_given_splits_unchanged():
    split = select_format_2_document_split(load_images(OVERLAPPING_SPLITS), 0)
    assert split.training.indices.tolist() == list(range(15))
    assert split.evaluation.images.indices.tolist() == list(range(10))


@pytest.mark.parametrize(("distinct_count", "leak_note"), [(20, ""), (4, LEAK_NOTE)])
def test_document_split_holds_out_start_of_permutation(distinct_count, leak_note):
    rows = np.arange(20) % distinct_count
    split = select_format_2_document_split(load_images((IMAGES[rows], LABELS[rows])), 0)
    order = np.random.default_rng(0).permutation(20).tolist()
    assert split.evaluation.images.indices.tolist() == order[:3]
    assert split.training.indices.tolist() == order[3:]
    assert split.evaluation.leak_note == leak_note
