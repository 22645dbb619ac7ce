"""Metrics with one value per test image, as confidence intervals and paired differences need."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_stn.data import LabelledImages
from keras_stn.evaluation import ClassScore, angle_errors
from keras_stn.evaluation.cascade import build_perturbed_batches
from keras_stn.evaluation.deformable import fold_angle_errors
from keras_stn.evaluation.document import AUC_LIMIT, DocumentCase, evaluate_cases
from keras_stn.evaluation.plots.cascade import compute_class_moments
from keras_stn.models import Cascade, DeformableClassifier, DocumentAligner, PoseModel
from keras_stn.training.tasks.base import Task
from keras_stn.training.tasks.cascade import CascadeTask

type Outcomes = dict[str, np.ndarray]
"""The arrays of a trial's `outcomes.npz`."""

# Storage keys in `outcomes.npz`, as are the names of a task's evaluation conditions.
ERROR_KEY = "error"
AUC_KEY = "auc"
MEANS_KEY = "means"
VARIANCES_KEY = "variances"
FULL_CIRCLE_KEY = "full circle"
HALF_CIRCLE_KEY = "mod 180°"

_MOMENT_IMAGE_COUNT = 4000


class PerImageMetric(NamedTuple):
    """How a trial's model is evaluated.

    Attributes:
        storage_key: Enters the checksum in a trial's directory name. Changing it orphans every
            stored trial that used the metric.
        compute_outcomes: A function of the task, its trained model and its held-out data.
    """

    storage_key: str
    compute_outcomes: Callable[[Any, Any, Any], Outcomes]


def compute_errors(task: Task, model: PoseModel, data: LabelledImages) -> Outcomes:
    """Whether each image is misclassified, per condition. `ERROR_KEY` repeats the first one."""
    scores = [score for score in task.evaluate_model(model, data) if isinstance(score, ClassScore)]
    errors = {score.condition: score.predictions != data.labels for score in scores}
    return {ERROR_KEY: errors[scores[0].condition], **errors}


def compute_accuracy(task: Task, model: PoseModel, data: LabelledImages) -> Outcomes:
    """Whether each image is classified correctly, under the keys of `compute_errors`."""
    return {key: ~errors for key, errors in compute_errors(task, model, data).items()}


def compute_errors_and_moments(task: CascadeTask, model: Cascade, data: LabelledImages) -> Outcomes:
    """`compute_errors`, and each class's mean and variance images before and after alignment."""
    perturbation = task.perturbation
    subset = data.sample(_MOMENT_IMAGE_COUNT, every_class=True)
    batches = build_perturbed_batches(
        subset, perturbation.sigma, perturbation.window, perturbation.protocol
    )
    _, means, variances = compute_class_moments(model, batches)
    return {**compute_errors(task, model, data), MEANS_KEY: means, VARIANCES_KEY: variances}


def compute_search_angle_errors(
    task: Task, model: DeformableClassifier, data: LabelledImages
) -> Outcomes:
    """The error in degrees of the angle that the search estimates, for each image with an angle."""
    return build_angle_outcomes(angle_errors(model, data))


def build_angle_outcomes(errors: np.ndarray) -> Outcomes:
    """Angle errors in degrees, over the full circle and modulo 180°."""
    return {FULL_CIRCLE_KEY: errors, HALF_CIRCLE_KEY: fold_angle_errors(errors)}


def compute_corner_errors(
    task: Task, model: DocumentAligner, cases: Sequence[DocumentCase]
) -> Outcomes:
    """The corner error of each image that has a document, and its contribution to the AUC."""
    errors = np.array([result.error for result in evaluate_cases(model, cases)])
    errors = errors[~np.isnan(errors)]
    return {ERROR_KEY: errors, AUC_KEY: np.maximum(0, 1 - errors / AUC_LIMIT)}


ERRORS = PerImageMetric("mistakes", compute_errors)
ACCURACY = PerImageMetric("successes", compute_accuracy)
ERRORS_AND_MOMENTS = PerImageMetric("mistakes_and_moments", compute_errors_and_moments)
SEARCH_ANGLE_ERRORS = PerImageMetric("angles", compute_search_angle_errors)
CORNER_ERRORS = PerImageMetric("corners", compute_corner_errors)
