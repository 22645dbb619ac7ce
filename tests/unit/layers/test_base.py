import keras
import pytest

from keras_stn.layers.base import count_features, outputs_probabilities


def test_count_features_flattens_output():
    assert count_features(keras.layers.Conv2D(2, 3), "trunk", (None, 5, 6, 1)) == 3 * 4 * 2


@pytest.mark.parametrize(
    ("activation", "expected"), [("softmax", True), ("sigmoid", False), (None, False)]
)
def test_outputs_probabilities_detects_softmax(activation, expected):
    layers = [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(3, activation)]
    assert outputs_probabilities(keras.Sequential(layers), (None, None, None, 2)) == expected
