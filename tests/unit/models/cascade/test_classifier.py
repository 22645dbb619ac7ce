import logging

import keras
import numpy as np
import pytest
from keras import layers
from numpy.testing import assert_allclose

from keras_stn import Aligner, Cascade

from support.factories import build_small_model
from support.smooth_images import make_smooth_images

IMAGES = make_smooth_images()
PROBABILITIES = np.array([0.7, 0.1, 0.1, 0.1])


def build_constant_cascade(activation, *last_layers):
    """Builds a cascade whose classifier has a static input size and predicts `PROBABILITIES`."""
    head = layers.Dense(4, activation)
    classifier = keras.Sequential([keras.Input((9, 9, 3)), layers.Flatten(), head, *last_layers])
    model = build_small_model(stages=1, classifier=classifier)
    head.set_weights([np.zeros((243, 4)), np.log(PROBABILITIES)])
    return model


@pytest.mark.parametrize("activation", [None, "softmax"])
def test_cascade_applies_exactly_one_softmax(activation):
    assert_allclose(build_constant_cascade(activation)(IMAGES)[0], PROBABILITIES, atol=1e-6)


@pytest.mark.parametrize("activation", [None, "softmax"])
def test_scale_scores_multiplies_the_logits(activation):
    model = build_constant_cascade(activation)
    model.scale_scores(2)
    assert_allclose(model(IMAGES)[0], PROBABILITIES**2 / np.sum(PROBABILITIES**2), atol=1e-6)


def test_scale_scores_skips_a_classifier_that_does_not_end_in_a_dense_layer(caplog):
    model = build_constant_cascade(None, layers.Softmax(name="last"))
    with caplog.at_level(logging.INFO, "keras_stn"):
        model.scale_scores(2)
    assert_allclose(model(IMAGES)[0], PROBABILITIES, atol=1e-6)
    assert "ends in the layer 'last'" in caplog.text


def test_cascade_rejects_a_classifier_that_outputs_a_feature_map():
    with pytest.raises(ValueError, match="classifier's output"):
        build_small_model(classifier=layers.Conv2D(4, 1))


def test_cascade_rejects_a_classifier_that_is_not_a_layer():
    with pytest.raises(TypeError, match="classifier is a function, expected a Keras layer"):
        Cascade((20, 24, 3), Aligner([]), lambda views: views)


def test_cascade_rejects_too_few_class_names():
    with pytest.raises(ValueError, match="class_names has 1 names, expected 4"):
        build_small_model(class_names=["a"])
