"""Metrics of deformable classifiers: the error rate, with and without clutter, and angle errors."""

from typing import NamedTuple

import numpy as np

from keras_stn import backend
from keras_stn.data import LabelledImages, flanking_digits, random_patches
from keras_stn.data.clutter import mask_to_center
from keras_stn.evaluation.classification import (
    CONDITION_WIDTH,
    TEST_SEED,
    ClassScore,
    Score,
    validate_evaluation_data,
)
from keras_stn.models import DeformableClassifier, SupportClassifier
from keras_stn.validation import Tensor

_SEARCH_BATCH_SIZE = 250
_CLUTTER_BATCH_SIZE = 100


class AngleScore(NamedTuple):
    """The mean absolute error of the estimated rotation angles.

    Attributes:
        condition: A description of the metric, such as `"angle, full circle"`.
        degrees: The mean absolute error, in degrees.
        total: The number of evaluated images.
    """

    # The field names are storage keys in `run.json`.
    condition: str
    degrees: float
    total: int

    @property
    def error(self) -> float:
        """The same value as `degrees`, under the name that all scores share."""
        return self.degrees

    @property
    def confusion(self) -> None:
        """`None`, because angles are not classes."""
        return None

    def format_result(self) -> str:
        """Returns the mean error, right-aligned, with the number of images."""
        return f"{self.degrees:6.2f}°  (mean of {self.total})"

    def __str__(self) -> str:
        return self.condition.ljust(CONDITION_WIDTH) + self.format_result()


def compute_angle_difference(predicted: np.ndarray, ground_truth: np.ndarray) -> np.ndarray:
    """Returns the absolute differences of angles in degrees, from 0 to 180.

    Examples:
        >>> compute_angle_difference(np.array([170.0, 10.0]), np.array([-170.0, 40.0]))
        array([20., 30.])
    """
    return np.abs((predicted - ground_truth + 180) % 360 - 180)


def fold_angle_errors(errors: np.ndarray) -> np.ndarray:
    """Returns angle errors modulo 180°, which do not distinguish an object's front and back."""
    return np.minimum(errors, 180 - errors)


def compute_angle_scores(errors: np.ndarray) -> list[AngleScore]:
    """Returns the mean of angle `errors` modulo 180°, and then over the full circle."""
    return [
        AngleScore("angle, mod 180°", float(fold_angle_errors(errors).mean()), len(errors)),
        AngleScore("angle, full circle", float(errors.mean()), len(errors)),
    ]


def angle_errors(model: DeformableClassifier, data: LabelledImages) -> np.ndarray:
    """Computes the absolute error of the estimated angle of each image that has a true angle.

    The estimate is the angle of the predicted class's pose. If only one class has angles, the
    others are background classes, and every image is aligned as that class.

    Args:
        model: A classifier whose transform family includes rotation.
        data: Images with `angles` in degrees. Those whose angle is NaN are excluded.

    Returns:
        The errors in degrees, from 0 to 180, shape `(num_images_with_angle,)`.

    Raises:
        ValueError: If `data.angles` is `None`.
    """
    if data.angles is None:
        raise ValueError("data has no angles, expected an angle in degrees for each image")
    has_angle = np.isfinite(data.angles)
    subset = data.take(has_angle)
    classes = np.unique(subset.labels)
    outputs = model.align(subset.images, classes[0] if len(classes) == 1 else None)
    return compute_angle_difference(outputs["angle"], data.angles[has_angle])


def evaluate_search(
    model: DeformableClassifier | SupportClassifier, data: LabelledImages
) -> list[Score | AngleScore]:
    """Measures the error rate of a classifier with and without its pose search.

    Args:
        model: The classifier. A `SupportClassifier` is evaluated only with the search.
        data: Images at the model's input size, from `load_dataset` or `load_images`.

    Returns:
        A `ClassScore` with the search and one without it. If `data` has angles and the model
        estimates them, two `AngleScore`s follow: modulo 180°, and over the full circle.

    Raises:
        ValueError: If `data` is empty, is not in 0..255, or has a class that the model lacks.
    """
    validate_evaluation_data(model, data)
    outputs = _predict_classes_and_angles(model, data.images)
    scores: list[Score | AngleScore] = [
        ClassScore.from_predictions("with the search", outputs["class_index"], data, model)
    ]
    if isinstance(model, SupportClassifier):
        return scores

    predictions = _predict_classes(model.without_search(), data.images)
    scores.append(ClassScore.from_predictions("with the search off", predictions, data, model))
    if data.angles is None or not model.search.finds_angles:
        return scores

    if np.isnan(data.angles).any():
        errors = angle_errors(model, data)
    else:
        errors = compute_angle_difference(outputs["angle"], data.angles)
    return [*scores, *compute_angle_scores(errors)]


def evaluate_clutter(model: SupportClassifier, data: LabelledImages) -> list[Score]:
    """Measures the error rates of a support classifier and three ablations on cluttered images.

    The ablations are the masked views without the second stage, the deformable classifier without
    masks, and the deformable classifier on the center of each image.

    Args:
        model: The classifier.
        data: Images without clutter. The clutter is generated with a fixed seed.

    Returns:
        Twelve `ClassScore`s: the model and its ablations with flanking digits, then with random
        patches, and then without clutter.

    Raises:
        ValueError: If `data` is empty, is not in 0..255, or has a class that the model lacks.
    """
    validate_evaluation_data(model, data)
    # The names of the variants and of the clutter types are storage keys in trial results.
    single_stage_model = SupportClassifier(model.deformable, None, model.head.mask)
    heads = {"two stages": model.head, "masked only": single_stage_model.head}
    images_by_clutter = {
        "flanking": flanking_digits(data.images, seed=TEST_SEED),
        "random": random_patches(data.images, seed=TEST_SEED),
        "clean": data.images,
    }

    @backend.trace_with_xla_sampler
    def predict_with_heads(images: Tensor) -> dict[str, Tensor]:
        # The search takes most of the time, so both heads score the views of a single search.
        masked_views = model.head.compute_masked_views(images).views
        return {
            name: backend.argmax(head.compute_scores(masked_views, training=False))
            for name, head in heads.items()
        }

    scores: list[Score] = []
    for clutter, images in images_by_clutter.items():
        variants = model.map_batches(predict_with_heads, [images], _CLUTTER_BATCH_SIZE)
        variants["unmasked"] = _predict_classes(model.deformable, images)
        variants["centre crop"] = _predict_classes(model.deformable, mask_to_center(images))
        scores += [
            ClassScore.from_predictions(f"{clutter}, {variant}", predictions, data, model)
            for variant, predictions in variants.items()
        ]
    return scores


def _predict_classes(model: DeformableClassifier, images: np.ndarray) -> np.ndarray:
    def predict_batch(batch: Tensor) -> np.ndarray:
        return model.predict_on_batch(batch).argmax(axis=1)

    return model.map_batches(predict_batch, [images], _SEARCH_BATCH_SIZE)


def _predict_classes_and_angles(
    model: DeformableClassifier | SupportClassifier, images: np.ndarray
) -> dict[str, np.ndarray]:
    """Returns each image's `class_index` and, if the model estimates one, its `angle`."""
    serve = model.build_serving_function("probabilities", "angle")

    def predict_batch(batch: Tensor) -> dict[str, Tensor]:
        outputs = serve(batch)
        # Reduced per batch, because the probabilities of a large dataset would not fit in memory.
        class_indices = np.argmax(outputs.pop("probabilities"), axis=1)
        return {"class_index": class_indices, **outputs}

    return model.map_batches(predict_batch, [images], _SEARCH_BATCH_SIZE)
