import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from keras_stn.evaluation import class_statistics, stage_strip
from keras_stn.evaluation.plots import cascade
from keras_stn.evaluation.plots.cascade import ClassMoments, compute_class_moments

from support.factories import build_small_model, randomize_weights
from support.smooth_images import make_smooth_images

IMAGES = make_smooth_images(6)


@pytest.fixture(scope="module")
def model():
    keras.utils.set_random_seed(0)
    return randomize_weights(build_small_model(stages=1, class_names=list("abcd")))


def test_stage_strip_marks_incorrect_prediction_in_red(model):
    first, second = np.argmax(model(IMAGES[:2]), axis=1)
    other_class = (second + 1) % 4
    figure = stage_strip(model, IMAGES[:2], [first, other_class])
    titles = [(axes.get_title(), axes.title.get_color()) for axes in figure.axes[:2]]
    names = model.class_names
    assert titles == [
        (names[first], "black"),
        (f"{names[second]}\nnot {names[other_class]}", "red"),
    ]


def test_class_moments_match_numpy(model):
    labels = np.array([0, 3, 0, 3, 3, 0])
    moments = compute_class_moments(model, [(IMAGES[:3], labels[:3]), (IMAGES[3:], labels[3:])])
    views = model.align(IMAGES, stages=True)["aligned"]
    views = (views - views.mean((2, 3, 4), keepdims=True)) / views.std((2, 3, 4), keepdims=True)
    assert_array_equal(moments.classes, [0, 3])
    assert_allclose(moments.means[:, 1], views[labels == 3].mean(axis=0), atol=0.05)
    expected_variances = views[labels == 3].var(axis=0).mean(axis=-1, keepdims=True)
    assert_allclose(moments.variances[:, 1], expected_variances, rtol=0.05, atol=1e-3)


def test_class_statistics_wraps_after_15_classes(model, monkeypatch):
    tiles = np.random.default_rng(0).random((2, 17, 3, 3, 1))
    moments = ClassMoments(np.arange(17) % 4, tiles, tiles.copy())
    monkeypatch.setattr(cascade, "compute_class_moments", lambda *_: moments)
    panels = class_statistics(model, []).axes
    assert [axes.images[0].get_array().shape for axes in panels] == [(12, 45, 3), (12, 6, 3)]
    assert [label.get_text() for label in panels[1].get_xticklabels()] == ["d", "a"]
