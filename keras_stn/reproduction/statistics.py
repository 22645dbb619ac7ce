"""The confidence interval of a row, and the convergence test of a trial."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from keras_stn.evaluation import Score

_NORMAL_QUANTILE = 1.96

_MIN_HISTORY_LENGTH = 5
_ERROR_TOLERANCE = 0.1
_LOSS_TOLERANCE = 0.02
_MAX_TRAINING_ERROR = 0.5


class Estimate(NamedTuple):
    """A mean, and the bounds of its 95% confidence interval."""

    mean: float
    low: float
    high: float


def estimate_mean(values: np.ndarray, baseline_values: np.ndarray | None = None) -> Estimate:
    """Estimates the mean of per-image values, or of their paired differences from a baseline.

    The interval combines two terms in quadrature. The term for the choice of test images is the
    Wilson interval for a rate, and the normal interval otherwise. The term for the choice of seeds
    is Student's interval.

    Args:
        values: Non-negative values of shape `(seeds, images)`. Booleans give percentages.
        baseline_values: Values of the same shape and type to subtract.

    Returns:
        The mean and its 95% confidence interval.

    Examples:
        >>> np.round(estimate_mean(np.arange(1000)[None] < 50), 2)
        array([5.  , 3.81, 6.53])
    """
    is_boolean, is_difference = values.dtype == bool, baseline_values is not None
    values = values.astype("float64")
    if baseline_values is not None:
        values = values - baseline_values
    seed_count, image_count = values.shape
    mean = float(values.mean())

    if is_boolean and not is_difference:
        wilson_interval = Score("", round(mean * image_count), image_count).interval
        margins = np.abs(np.subtract(wilson_interval, mean))
    else:
        standard_error = values.mean(axis=0).std() / math.sqrt(max(1, image_count - 1))
        margins = np.full(2, _NORMAL_QUANTILE * standard_error)
    if seed_count > 1:
        standard_error = values.mean(axis=1).std(ddof=1) / math.sqrt(seed_count)
        margins = np.hypot(margins, _compute_t_quantile(seed_count - 1) * standard_error)

    low, high = mean - float(margins[0]), mean + float(margins[1])
    if not is_difference:
        low = max(low, 0.0)
        high = min(high, 1.0) if is_boolean else high
    scale = 100 if is_boolean else 1
    return Estimate(scale * mean, scale * low, scale * high)


def has_converged(history: Sequence[Mapping[str, float]], test_error: float | None) -> bool:
    """Compares the last fifth of training with the fifth that starts at the midpoint.

    A classifier has converged if its training error changed by less than 10% of `test_error`. That
    error must also be below 0.5, since a model whose aligner has lost the object is stationary too.
    Any other model has converged if its loss changed by less than 2%, a tighter tolerance because
    much of a loss may be irreducible.

    Args:
        history: The logs at each checkpoint. Fewer than five never count as converged.
        test_error: A classifier's test error rate, or `None` for any other model.

    Returns:
        Whether training had converged.
    """
    if len(history) < _MIN_HISTORY_LENGTH:
        return False
    curve = [logs["loss"] if test_error is None else 1 - logs["accuracy"] for logs in history]
    midpoint, window_length = len(curve) // 2, round(len(curve) / 5)
    final_value = float(np.mean(curve[-window_length:]))
    change = abs(float(np.mean(curve[midpoint : midpoint + window_length])) - final_value)
    if test_error is None:
        return change < _LOSS_TOLERANCE * final_value
    return change < _ERROR_TOLERANCE * test_error and final_value < _MAX_TRAINING_ERROR


def _compute_t_quantile(degrees_of_freedom: int) -> float:
    """The 97.5% quantile of Student's t distribution.

    With n degrees of freedom, the density of `arctan(t / sqrt(n))` is proportional to `cos^(n-1)`.
    """
    angles = np.linspace(0, np.pi / 2, 100_000)
    cumulative_mass = np.cumsum(np.cos(angles) ** (degrees_of_freedom - 1))
    angle = np.interp(0.95 * cumulative_mass[-1], cumulative_mass, angles)
    return math.sqrt(degrees_of_freedom) * math.tan(angle)
