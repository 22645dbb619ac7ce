import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

from keras_stn.layers.preprocessing import ColourScaling, DualView, ViewNormalization

VIEWS = np.random.default_rng(0).integers(0, 256, (2, 4, 5, 3), "uint8")
MEANS, VARIANCES = (reduce(VIEWS, (1, 2, 3), keepdims=True) for reduce in (np.mean, np.var))
STANDARDIZED_VIEWS = (VIEWS - MEANS) / np.sqrt(VARIANCES + 1)
MATRIX, OFFSET = [[1, 2, 0], [0, 1, 0], [3, 0, -1]], [4, 5, 6]


@pytest.mark.parametrize(
    ("layer", "expected"),
    [
        (ViewNormalization("standardize"), STANDARDIZED_VIEWS),
        (ViewNormalization("unit"), VIEWS / 255),
        (ViewNormalization(None), VIEWS),
        (DualView(), np.concatenate([STANDARDIZED_VIEWS, VIEWS / 127.5 - 1], axis=3)),
        (ColourScaling(MATRIX, OFFSET), VIEWS @ MATRIX + OFFSET),
    ],
    ids=["standardize", "unit", "none", "dual_view", "color_scaling"],
)
def test_layer_rebuilt_from_config_matches_numpy(layer, expected):
    inputs = keras.Input(VIEWS.shape[1:])
    model = keras.Model(inputs, type(layer).from_config(layer.get_config())(inputs))
    assert model.output_shape[1:] == expected.shape[1:]
    assert_allclose(model(VIEWS), expected, atol=1e-5)


def test_color_scaling_repeats_grayscale_channel():
    expected = VIEWS[..., [0, 0, 0]] @ MATRIX + OFFSET
    assert_allclose(ColourScaling(MATRIX, OFFSET)(VIEWS[..., :1]), expected)


def test_view_normalization_rejects_unknown_mode():
    with pytest.raises(ValueError, match="normalization is 'whiten', expected one of"):
        ViewNormalization("whiten")
