"""Classification error rates, which the cascade and deformable families share."""

import math
from typing import NamedTuple, Self

import numpy as np

from keras_stn.data import LabelledImages
from keras_stn.evaluation.confusion import Confusion
from keras_stn.models import PoseClassifier
from keras_stn.models.input_validation import validate_images

# The seed and the batch size together determine the test perturbations. Changing either one
# changes every reported error rate.
TEST_SEED = 2018
TEST_BATCH_SIZE = 250

CONDITION_WIDTH = 34
"""The number of characters that `condition` is padded to, so that printed scores line up."""
_Z_95 = 1.96
"""The standard normal quantile of a two-sided 95% confidence interval."""


class Score(NamedTuple):
    """A classification error rate under one test condition.

    Attributes:
        condition: A description of the test condition, such as `"unperturbed"`.
        wrong: The number of misclassified images.
        total: The number of evaluated images.

    Examples:
        >>> Score("unperturbed", 5, 200).error
        0.025
    """

    # The field names are storage keys in `run.json`.
    condition: str
    wrong: int
    total: int

    @property
    def error(self) -> float:
        """The error rate, from 0 to 1."""
        return self.wrong / self.total

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% Wilson interval of `error`, which assumes that the images are independent."""
        center = self.wrong + _Z_95 * _Z_95 / 2
        half_width = _Z_95 * math.sqrt(self.wrong * (1 - self.error) + _Z_95 * _Z_95 / 4)
        denominator = self.total + _Z_95 * _Z_95
        return max(0.0, (center - half_width) / denominator), (center + half_width) / denominator

    @property
    def confusion(self) -> Confusion | None:
        """`None`, because only a `ClassScore` keeps the prediction for each image."""
        return None

    def format_result(self) -> str:
        """Returns the error rate, right-aligned, with its counts and confidence interval."""
        lower_bound, upper_bound = self.interval
        return (
            f"{self.error:7.2%}  ({self.wrong} of {self.total}; "
            f"95% interval {lower_bound:.2%} to {upper_bound:.2%})"
        )

    def __str__(self) -> str:
        return self.condition.ljust(CONDITION_WIDTH) + self.format_result()


class ClassScore(Score):
    """A `Score` that also keeps the predicted class of each image."""

    _confusion: Confusion

    @classmethod
    def from_predictions(
        cls, condition: str, predictions: np.ndarray, data: LabelledImages, model: PoseClassifier
    ) -> Self:
        """Scores predicted classes against the labels of `data`.

        Args:
            condition: A description of the test condition.
            predictions: The predicted class indices, shape `(num_images,)`.
            data: The evaluated images, in the order of `predictions`.
            model: The classifier, which provides the class names.

        Returns:
            The score, with its confusion matrix.
        """
        error_count = int((predictions != data.labels).sum())
        score = cls(condition, error_count, len(data))
        score._confusion = Confusion(data.labels, predictions, model.class_names)
        return score

    @property
    def confusion(self) -> Confusion:
        """The confusion matrix and the recall of each class."""
        return self._confusion

    @property
    def predictions(self) -> np.ndarray:
        """The predicted class indices, shape `(num_images,)`."""
        return self._confusion.predictions


def validate_evaluation_data(model: PoseClassifier, data: LabelledImages) -> None:
    """Raises `ValueError` unless `data` has 0..255 images of classes that `model` predicts."""
    if not len(data):
        raise ValueError("data has no images, expected at least one")
    validate_images(data.images)
    if data.labels.max() >= model.num_classes:
        raise ValueError(
            f"data has class index {data.labels.max()}, expected less than the model's "
            f"num_classes={model.num_classes}"
        )
