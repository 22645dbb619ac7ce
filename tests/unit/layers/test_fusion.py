import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from keras_stn import DenseFusion

from support.factories import randomize_weights

PREDICTIONS = list(np.random.default_rng(0).normal(0, 0.1, (3, 2, 8)).astype("float32"))


def test_fusion_expands_then_contracts():
    fusion = DenseFusion(expansion_rate=5)
    fusion(PREDICTIONS)
    weights = randomize_weights(fusion, 0.1).get_weights()
    expansion_kernel, expansion_bias, contraction_kernel, contraction_bias = weights
    assert expansion_kernel.shape == (8 * 3, 8 * 3 * 5)
    assert contraction_kernel.shape == (8 * 3 * 5, 8)
    hidden = np.tanh(np.hstack(PREDICTIONS) @ expansion_kernel + expansion_bias)
    expected = np.tanh(hidden @ contraction_kernel + contraction_bias)
    assert_allclose(fusion(PREDICTIONS), expected, atol=1e-6)


def test_output_shape_is_shape_of_one_prediction():
    assert DenseFusion().compute_output_shape([(None, 8)] * 3) == (None, 8)


def test_residual_fusion_starts_as_newest_prediction():
    assert_array_equal(DenseFusion(2, residual=True)(PREDICTIONS), PREDICTIONS[-1])


@pytest.mark.parametrize("training", [False, True])
def test_dropout_applies_only_in_training(training):
    fusion = DenseFusion(2, dropout=0.5)
    first, second = (fusion(PREDICTIONS, training=training) for _ in range(2))
    assert np.array_equal(first, second) != training


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: DenseFusion()(PREDICTIONS[0]), "a list of predictions"),
        (lambda: DenseFusion()([np.zeros((3, 8)), np.zeros((3, 6))]), "prediction 1 has shape"),
        (lambda: DenseFusion(0), "expansion_rate is 0"),
        (lambda: DenseFusion(dropout=1), "dropout is 1"),
    ],
)
def test_fusion_rejects_invalid_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
