"""Calibrates a trained model's probabilities: temperature scaling and Platt scaling."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from keras_stn import backend
from keras_stn.models import DocumentAligner, PoseModel
from keras_stn.models.document.losses import CornerTargets

_LOGIT_FACTORS = np.geomspace(1 / 16, 8, 113)
_LOG_FACTOR_PRIOR_STDDEV = 0.25
"""The Gaussian prior on the factor's logarithm keeps a fit to a few dozen images near 1."""
_LOG_EPSILON = 1e-30

_PLATT_SCALES = np.geomspace(0.4, 2.5, 41)
_PLATT_SHIFTS = np.linspace(-2, 2, 41)
# These priors keep the fit near the identity when almost every detection is correct.
_LOG_SCALE_PRIOR_WEIGHT = 10
_SHIFT_PRIOR_WEIGHT = 2


def fit_temperature(model: PoseModel, batches: Iterable[tuple[Any, Any]]) -> float:
    """Finds the factor on the logits that minimizes the cross-entropy, with a prior at 1.

    Args:
        model: A trained classifier.
        batches: Pairs of inputs and targets. The targets are class indices or one-hot labels, or a
            dict with either under `"labels"`.

    Returns:
        The inverse temperature, between 1/16 and 8.
    """
    losses = np.log(_LOGIT_FACTORS) ** 2 / (2 * _LOG_FACTOR_PRIOR_STDDEV**2)
    predict = backend.trace_with_xla_sampler(lambda inputs: model(inputs, training=False))
    for inputs, targets in batches:
        labels = np.asarray(targets["labels"] if isinstance(targets, dict) else targets)
        if labels.ndim == 2:
            labels = labels.argmax(axis=1)
        logits = np.log(np.asarray(predict(inputs), "float64") + _LOG_EPSILON)
        true_logit_sum = logits[np.arange(len(labels)), labels].sum()
        for index, factor in enumerate(_LOGIT_FACTORS):
            log_normalizers = np.logaddexp.reduce(factor * logits, axis=1)
            losses[index] += log_normalizers.sum() - factor * true_logit_sum
    return float(_LOGIT_FACTORS[losses.argmin()])


def fit_platt_scaling(logits: np.ndarray, is_positive: np.ndarray) -> tuple[float, float]:
    """Finds the affine map of binary logits that minimizes the log loss, with a prior at identity.

    Args:
        logits: The uncalibrated logits, of shape `(count,)`.
        is_positive: The true outcomes, of the same shape.

    Returns:
        The scale and the shift.
    """
    scales, shifts = np.meshgrid(_PLATT_SCALES, _PLATT_SHIFTS)
    calibrated_logits = scales[..., None] * logits.astype("float64") + shifts[..., None]
    margins = np.where(is_positive, calibrated_logits, -calibrated_logits)
    losses = np.logaddexp(0, -margins).sum(axis=2)
    losses += _LOG_SCALE_PRIOR_WEIGHT * np.log(scales) ** 2
    losses += _SHIFT_PRIOR_WEIGHT * shifts**2
    best_index = losses.argmin()
    return scales.flat[best_index], shifts.flat[best_index]


def calibrate_confidence(model: DocumentAligner, batches: tf.data.Dataset) -> None:
    """Applies Platt scaling to a document aligner's confidence.

    Args:
        model: The model. It runs as in inference, without training's resampled initial corners.
        batches: Batches from `scene_batches` that it was not trained on.
    """

    @tf.function(autograph=False)
    def evaluate_batch(images: tf.Tensor, corners: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        stage_results = model.aligner.run_stages(images, training=False)
        predicted_corners = stage_results[-1].output_corners
        is_detected = CornerTargets(corners, images).is_detected(predicted_corners)
        return model.aligner.get_confidence_logit(stage_results), is_detected

    results = [evaluate_batch(images, targets["corners"]) for images, targets in batches]
    logits, is_detected = (np.concatenate(column) for column in zip(*results, strict=True))
    model.scale_confidence(*fit_platt_scaling(logits, is_detected))
