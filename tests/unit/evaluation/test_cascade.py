import keras
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from keras_stn import Unaligned, evaluate
from keras_stn.data import LabelledImages
from keras_stn.evaluation.cascade import build_perturbed_batches

from support.smooth_images import make_smooth_images

DATA = LabelledImages(make_smooth_images(24), np.arange(24) % 4, np.arange(24))


@pytest.fixture(scope="module")
def model():
    keras.utils.set_random_seed(0)
    return Unaligned((20, 24, 3), 4, classifier="conv3-3 P", window=(14, 16))


@pytest.fixture(scope="module")
def baked_scores(model):
    return {score.condition: score for score in evaluate(model, DATA, sigma=0.2)}


def test_evaluate_baked_protocol_scores_both_fills(baked_scores):
    expected = ["baked, sigma 20%, reflect fill", "baked, sigma 20%, constant fill", "unperturbed"]
    assert list(baked_scores) == expected


def test_evaluate_predictions_match_model_on_each_condition(model, baked_scores):
    ((perturbed, _),) = build_perturbed_batches(DATA, 0.2, (14, 16), "baked", "constant")
    perturbed_predictions = baked_scores["baked, sigma 20%, constant fill"].predictions
    clean_predictions = baked_scores["unperturbed"].predictions
    assert_array_equal(perturbed_predictions, np.argmax(model(perturbed), axis=1))
    assert_array_equal(clean_predictions, np.argmax(model(DATA.images), axis=1))
    assert (perturbed_predictions != clean_predictions).any()


def test_evaluate_source_protocol_has_one_perturbed_condition(model):
    scores = evaluate(model, DATA, protocol="source")
    assert [score.condition for score in scores] == ["source, sigma 10%", "unperturbed"]


def test_evaluate_rejects_other_model_families():
    with pytest.raises(TypeError, match="model is a Sequential, expected a cascade"):
        evaluate(keras.Sequential(), DATA)
