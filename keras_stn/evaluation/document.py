"""Metrics of a document aligner: the corner error, its area under the curve, and Jaccard index."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple, Self

import cv2
import numpy as np
import numpy.typing as npt

from keras_stn.annotations.corner_labels import CornerLabel
from keras_stn.data.documents import load_documents, select_test_labels
from keras_stn.data.splits import TRAINING_IMAGES
from keras_stn.inference.quadrilateral import UNIT_SQUARE, compute_unit_square_homography, is_convex
from keras_stn.io.images import read_pixels
from keras_stn.io.paths import PathArg
from keras_stn.rectification.detection import Detection, Runner, detect_document

AUC_LIMIT = 0.04
"""The corner error up to which the cumulative error curve is integrated."""
_DEFAULT_GROUP = "photos"
"""The `condition` of images without a group. It is stored in `run.json`."""
_RECTIFIED_SIDE = 1000
"""The side of the square that the true quadrilateral is mapped to for OpenCV's intersection."""


class DocumentCase(NamedTuple):
    """An image to evaluate.

    Attributes:
        name: The name that figures show.
        group: The name of the subset that the image is scored in, or `""`.
        load_pixels: Loads the RGB image on demand, so that a test set is never all in memory.
        corners: The true corners in pixels, shape `(4, 2)`. They are NaN if there is no document.
    """

    name: str
    group: str
    load_pixels: Callable[[], np.ndarray]
    corners: np.ndarray

    @classmethod
    def from_label(cls, label: CornerLabel) -> Self:
        """Returns the case of a labeled image file."""
        load_pixels = partial(read_pixels, label.image_source)
        return cls(label.image_source.name, label.group, load_pixels, label.corners)


class DocumentResult(NamedTuple):
    """The prediction and the metrics for one image.

    Attributes:
        case: The evaluated image.
        detection: The predicted corners and confidence.
        error: The result of `compute_corner_error`, or NaN if the image has no document.
        jaccard: The result of `compute_jaccard`, or NaN if the image has no document.
    """

    case: DocumentCase
    detection: Detection
    error: float
    jaccard: float

    @property
    def has_document(self) -> bool:
        """Whether the image is labeled with a document."""
        return not np.isnan(self.error)


class CornerScore(NamedTuple):
    """The metrics of a document aligner on one group of images.

    The four means and medians cover all images with a document, regardless of the confidence. They
    are 0 if there is no such image.

    Attributes:
        condition: The name of the group.
        total: The number of images with a document.
        error: The mean corner error, as a fraction of the document's diagonal.
        median_error: The median of the corner errors.
        auc: The area under the cumulative error curve up to an error of 0.04, from 0 to 1.
        jaccard: The mean Jaccard index (intersection over union), from 0 to 1.
        missed: The false negatives: documents whose confidence is below the cropping threshold.
        empty: The number of images without a document.
        false_alarms: The false positives: `empty` images whose confidence reaches the threshold.
    """

    # The field names are storage keys in `run.json`.
    condition: str
    total: int
    error: float
    median_error: float
    auc: float
    jaccard: float
    missed: int
    empty: int
    false_alarms: int

    @property
    def confusion(self) -> None:
        """`None`, because a document aligner has no classes."""
        return None

    def format_result(self) -> str:
        """Returns the metrics as one line of text, without those that have no images."""
        parts = []
        if self.total:
            parts += [
                f"corner error {self.error:.2%} (median {self.median_error:.2%})",
                f"AUC@{AUC_LIMIT} {self.auc:.3f}",
                f"Jaccard {self.jaccard:.4f}",
                f"{self.missed} of {self.total} below the confidence threshold",
            ]
        if self.empty:
            parts.append(f"{self.false_alarms} of {self.empty} empty photos above it")
        return ", ".join(parts)

    def __str__(self) -> str:
        return f"{self.condition}: {self.format_result()}"


def evaluate_corners(model: Runner, data: PathArg) -> list[CornerScore]:
    """Measures the corner accuracy of a document aligner on labeled images.

    It evaluates the test split, or else the validation split, or else all images. Images that the
    model's metadata records as training images are excluded.

    Args:
        model: A `DocumentAligner`.
        data: A directory, zip archive or annotation file with corner labels.

    Returns:
        One `CornerScore` for each directory of labels.

    Raises:
        ValueError: If `data` has no labeled images, or only images that the model was trained on.
    """
    return summarize_results(evaluate_cases(model, load_test_cases(data, model)))


def load_test_cases(data: PathArg | None, model: object = None) -> list[DocumentCase]:
    """Returns the cases of `data`'s evaluation split, without `model`'s training images."""
    if data is None:
        raise ValueError("data is missing: expected a directory of images with corner labels")
    training_records = getattr(model, "metadata", {}).get(TRAINING_IMAGES, ())
    labels = select_test_labels(load_documents(data), training_records)
    return [DocumentCase.from_label(label) for label in labels]


def evaluate_cases(model: Runner, cases: Iterable[DocumentCase]) -> list[DocumentResult]:
    """Detects the document in each case, and compares its corners with the true ones."""
    results = []
    for case in cases:
        detection = detect_document(model, case.load_pixels())
        error = jaccard = np.nan
        if np.isfinite(case.corners).all():
            error = compute_corner_error(detection.corners, case.corners)
            jaccard = compute_jaccard(detection.corners, case.corners)
        results.append(DocumentResult(case, detection, error, jaccard))
    return results


def group_results(results: Iterable[DocumentResult]) -> dict[str, list[DocumentResult]]:
    """Returns the results by the name of their group, in order of first occurrence."""
    groups: dict[str, list[DocumentResult]] = {}
    for result in results:
        groups.setdefault(result.case.group or _DEFAULT_GROUP, []).append(result)
    return groups


def summarize_results(results: Sequence[DocumentResult]) -> list[CornerScore]:
    """Returns one score for each group of cases."""
    return [_summarize_group(name, members) for name, members in group_results(results).items()]


def _summarize_group(name: str, results: Sequence[DocumentResult]) -> CornerScore:
    positives = [result for result in results if result.has_document]
    negatives = [result for result in results if not result.has_document]
    errors = [result.error for result in positives]
    jaccard_indices = [result.jaccard for result in positives]
    return CornerScore(
        condition=name,
        total=len(positives),
        error=float(np.mean(errors)) if positives else 0.0,
        median_error=float(np.median(errors)) if positives else 0.0,
        auc=compute_auc(errors) if positives else 0.0,
        jaccard=float(np.mean(jaccard_indices)) if positives else 0.0,
        missed=sum(not result.detection.is_document for result in positives),
        empty=len(negatives),
        false_alarms=sum(bool(result.detection.is_document) for result in negatives),
    )


def compute_corner_error(corners: np.ndarray, ground_truth: np.ndarray) -> float:
    """Returns the mean corner distance at the best cyclic shift, over the mean true diagonal.

    Both arguments have shape `(4, 2)` and the same winding.
    """
    mean_distances = [
        np.linalg.norm(np.roll(corners, shift, axis=0) - ground_truth, axis=1).mean()
        for shift in range(4)
    ]
    mean_diagonal = np.linalg.norm(ground_truth[:2] - ground_truth[2:], axis=1).mean()
    return float(min(mean_distances) / mean_diagonal)


def compute_jaccard(corners: np.ndarray, ground_truth: np.ndarray) -> float:
    """Returns the intersection over union of two `(4, 2)` quadrilaterals, as SmartDoc defines it.

    Both are first mapped by the homography that rectifies `ground_truth`. The result is 0 if
    `corners` is not convex, or reaches past the horizon of the page's plane.
    """
    homogeneous_corners = np.column_stack([corners, np.ones(4)])
    points = np.linalg.solve(compute_unit_square_homography(ground_truth), homogeneous_corners.T).T
    if not is_convex(corners) or (points[:, 2] <= 0).any():
        return 0.0
    predicted_quad = np.array(_RECTIFIED_SIDE * points[:, :2] / points[:, 2:], "float32")
    true_square = np.array(_RECTIFIED_SIDE * UNIT_SQUARE, "float32")
    intersection, _ = cv2.intersectConvexConvex(predicted_quad, true_square)
    union = cv2.contourArea(predicted_quad) + _RECTIFIED_SIDE**2 - intersection
    return float(intersection / union)


def compute_auc(errors: npt.ArrayLike, limit: float = AUC_LIMIT) -> float:
    """Returns the area under the cumulative error curve up to `limit`, normalized to 0..1."""
    return float(np.mean(np.maximum(0, 1 - np.divide(errors, limit))))
