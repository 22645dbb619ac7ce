from types import SimpleNamespace

import numpy as np
from numpy.testing import assert_allclose, assert_equal

from keras_stn.data import LabelledImages
from keras_stn.evaluation import ClassScore
from keras_stn.reproduction import per_image_metrics


def test_accuracy_has_one_array_per_condition():
    data = LabelledImages(np.zeros((2, 4, 4, 1), "uint8"), np.array([0, 1]), np.arange(2))
    model = SimpleNamespace(class_names=("a", "b"))
    scores = [
        ClassScore.from_predictions("clean", np.array([0, 1]), data, model),
        ClassScore.from_predictions("cluttered", np.array([1, 1]), data, model),
    ]
    task = SimpleNamespace(evaluate_model=lambda model, data: scores)
    expected = {"error": [True, True], "clean": [True, True], "cluttered": [False, True]}
    assert_equal(per_image_metrics.compute_accuracy(task, model, data), expected)


def test_search_angle_errors_are_also_folded(monkeypatch):
    monkeypatch.setattr(per_image_metrics, "angle_errors", lambda *_: np.array([10.0, 170.0]))
    outcomes = per_image_metrics.compute_search_angle_errors(None, None, None)
    assert_equal(outcomes, {"full circle": [10, 170], "mod 180°": [10, 10]})


def test_corner_errors_omit_images_without_document(monkeypatch):
    results = [SimpleNamespace(error=error) for error in (0.01, np.nan, 0.5)]
    monkeypatch.setattr(per_image_metrics, "evaluate_cases", lambda *_: results)
    outcomes = per_image_metrics.compute_corner_errors(None, None, [])
    assert_allclose([outcomes["error"], outcomes["auc"]], [[0.01, 0.5], [0.75, 0]])
