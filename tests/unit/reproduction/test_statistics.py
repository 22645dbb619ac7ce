import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from keras_stn.reproduction.statistics import estimate_mean, has_converged

ERRORS, IS_CHANGED = np.random.default_rng(0).random((2, 1, 5000)) < [[[0.3]], [[0.01]]]


@pytest.mark.parametrize("seed_count", [2, 3, 12])
def test_interval_over_seeds_is_student_interval(seed_count):
    means = np.random.default_rng(0).normal(50, 1, seed_count)
    expected = stats.ttest_1samp(means, 0).confidence_interval()
    assert_allclose(estimate_mean(np.tile(means[:, None], 9)), [means.mean(), *expected], rtol=1e-3)


def test_interval_of_rate_is_wilson_interval():
    expected = stats.binomtest(ERRORS.sum(), 5000).proportion_ci(method="wilson")
    assert_allclose(estimate_mean(ERRORS)[1:], np.multiply(expected, 100), atol=1e-3)


def test_interval_of_difference_is_paired():
    baseline_errors = ERRORS ^ IS_CHANGED
    expected = stats.ttest_rel(100.0 * ERRORS[0], 100.0 * baseline_errors[0]).confidence_interval()
    assert_allclose(estimate_mean(ERRORS, baseline_errors)[1:], expected, atol=1e-3)


@pytest.mark.parametrize(
    ("training_errors", "expected"),
    [
        pytest.param([0.5, 0.1] + [0.021] * 6 + [0.02] * 2, True, id="plateau"),
        pytest.param(np.geomspace(0.5, 0.02, 10), False, id="decreasing"),
        pytest.param([0.9] * 10, False, id="chance level"),
        pytest.param([0.02] * 4, False, id="too short"),
    ],
)
def test_classifier_convergence_requires_long_low_plateau(training_errors, expected):
    history = [{"accuracy": 1 - error} for error in training_errors]
    assert has_converged(history, test_error=0.03) == expected


@pytest.mark.parametrize(("time_constants", "expected"), [(3, False), (12, True)])
def test_loss_convergence_requires_plateau_at_its_floor(time_constants, expected):
    losses = 3 + 4 * np.exp(-np.linspace(0, time_constants, 10))
    assert has_converged([{"loss": loss} for loss in losses], test_error=None) == expected
