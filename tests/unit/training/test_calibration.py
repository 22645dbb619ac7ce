import keras
import numpy as np
import pytest
from scipy.special import expit, softmax

from keras_stn.training.calibration import fit_platt_scaling, fit_temperature


@pytest.mark.parametrize("factor", [0.3, 1.0, 2.5])
def test_fit_temperature_recovers_the_factor_that_generated_the_labels(factor):
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (30_000, 4)).astype("float32")
    labels = rng.multinomial(1, softmax(factor * logits.astype("float64"), axis=1))
    actual = fit_temperature(lambda inputs, training: keras.ops.softmax(inputs), [(logits, labels)])
    assert actual == pytest.approx(factor, rel=0.05)


def test_fit_platt_scaling_recovers_the_map_that_generated_the_outcomes():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 3, 4000)
    is_positive = rng.uniform(size=4000) < expit(0.6 * logits - 1)
    assert fit_platt_scaling(logits, is_positive) == pytest.approx((0.6, -1), abs=0.11)
