from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binomtest

from keras_stn.data import LabelledImages
from keras_stn.evaluation import ClassScore, Score
from keras_stn.evaluation.classification import validate_evaluation_data

MODEL = SimpleNamespace(class_names=["a", "b", "c"], num_classes=3)


def make_data(labels):
    return LabelledImages(np.zeros((len(labels), 4, 4, 1), "uint8"), np.array(labels), None)


@pytest.mark.parametrize("error_count", [0, 7, 200])
def test_score_interval_matches_scipy_wilson_interval(error_count):
    expected = binomtest(error_count, 200).proportion_ci(method="wilson")
    assert_allclose(Score("", error_count, 200).interval, expected, atol=1e-5)


def test_score_str_aligns_columns():
    expected = "clean" + 29 * " " + "  2.50%  (5 of 200; 95% interval 1.07% to 5.72%)"
    assert str(Score("clean", 5, 200)) == expected


def test_class_score_stores_only_fields_of_score():
    score = ClassScore.from_predictions("clean", np.array([0, 2, 2]), make_data([0, 1, 2]), MODEL)
    assert score._asdict() == {"condition": "clean", "wrong": 1, "total": 3}


def test_class_score_keeps_predictions():
    score = ClassScore.from_predictions("clean", np.array([0, 2, 2]), make_data([0, 1, 2]), MODEL)
    assert_array_equal(score.predictions, [0, 2, 2])
    assert score.confusion.rows[1].confused_with == "c"


@pytest.mark.parametrize(
    ("labels", "message"),
    [([], "data has no images"), ([0, 3], "class index 3, expected less than .* num_classes=3")],
)
def test_validate_evaluation_data_rejects_invalid_data(labels, message):
    with pytest.raises(ValueError, match=message):
        validate_evaluation_data(MODEL, make_data(labels))
