"""Scores against NumPy and angles that are known by construction."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from keras_stn import DeformableClassifier
from keras_stn.data import LabelledImages
from keras_stn.evaluation import Confusion, angle_errors, angle_histogram, evaluate_search

from support.blob_images import build_template_classifier, make_rotated_blobs


def test_confusion_matches_a_numpy_histogram():
    labels, predictions = np.random.default_rng(0).integers(0, 4, (2, 200))
    expected = np.histogram2d(labels, predictions, range(5))[0]
    confusion = Confusion(labels, predictions, "abcd")
    assert_array_equal(confusion.matrix, expected)
    recalls = [row.recall for row in confusion.rows]
    assert_allclose(recalls, expected.diagonal() / expected.sum(axis=1))


@pytest.fixture(scope="module")
def model_and_offset_angles():
    """A model that finds the true angles, and data whose angles have known offsets."""
    images, labels, angles = make_rotated_blobs(6)
    data = LabelledImages(images, labels, labels, angles + np.array([0, 350, 180, -170, 20, 0]))
    options = {"normalization": None, "refine": "probe"}
    model = DeformableClassifier((24, 24, 1), classifier=build_template_classifier(), **options)
    return model, data


def test_angle_scores_take_the_shorter_arc_modulo_180_and_360(model_and_offset_angles):
    with_search, _, modulo_180, modulo_360 = evaluate_search(*model_and_offset_angles)
    assert with_search.wrong == 0
    assert_allclose([modulo_180.degrees, modulo_360.degrees], [40 / 6, 380 / 6], atol=1)


def test_angle_histogram_counts_reversed_images(model_and_offset_angles):
    bars = angle_histogram(angle_errors(*model_and_offset_angles)).axes[0].patches
    assert sum(bar.get_height() for bar in bars if bar.get_x() > 160) == 2
