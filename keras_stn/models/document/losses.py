"""The losses of a `DocumentAligner`, and the initial corners of its stages in training.

Distances are in half sides of the document or of the current quadrilateral.
"""

import keras
from keras import ops

from keras_stn import backend
from keras_stn.backend.training import ReplicaBatch
from keras_stn.geometry import homography
from keras_stn.geometry.coordinates import to_normalized_coordinates
from keras_stn.geometry.homography import IMAGE_CORNERS
from keras_stn.geometry.quadrilaterals import (
    compute_quad_homography,
    compute_relative_errors,
    match_corner_order,
    order_clockwise,
    to_quad_coordinates,
)
from keras_stn.models.document.corner_cascade import StageResult
from keras_stn.models.document.corner_stage import CornerStage, compute_smooth_l1
from keras_stn.models.document.detection_stage import Finder
from keras_stn.models.document.networks import ORIENTATION_COUNT
from keras_stn.models.document.page_stage import PageStage
from keras_stn.validation import Tensor

DETECTION_THRESHOLD = 0.2
"""Corners count as a detection of the document if their mean error is below this distance."""
_PLACEHOLDER_CORNERS = IMAGE_CORNERS / 2
"""Keeps the losses finite for an image with no document, before they are masked."""

# A sample contributes to a refinement stage's loss only if every corner's initial offset is below
# this multiple of the stage's search radius.
_PAGE_MAX_OFFSET = 2.0
_EDGE_MAX_OFFSET = 1.5
_FINDER_MAX_ERROR = 3 * DETECTION_THRESHOLD
"""Beyond this error, `Finder` has selected a cell whose corners do not describe the document."""
_SMOOTH_L1_BETA = 0.02
_CORNER_LOSS_WEIGHT = 2
_CONFIDENCE_LOSS_WEIGHT = 0.3

_RESAMPLING_PROBABILITY = 0.3
"""How often a refinement stage starts near the true corners."""
_NEGATIVE_PROBABILITY = 0.04
"""How often a page stage starts from the corners of another image's document."""
# The deviations of the noise on resampled corners: of each corner, of all four, and of the size.
_CORNER_NOISE = 0.7
_TRANSLATION_NOISE = 0.5
_SCALE_NOISE = 0.4
# Each sample's noise is scaled by a uniform fraction of the search radius.
_MIN_NOISE_FRACTION = 0.04
_NOISE_FRACTION_RANGE = 0.56


class CornerTargets:
    """The true corners of a batch.

    In training they determine where some stages sample the image, but they are never an input of
    a network.

    Args:
        corners: `(batch, 4, 2)` in pixels, in either winding order, and NaN for an image with no
            document.
        images: The images that `corners` belong to.

    Attributes:
        has_document: `(batch,)` Booleans.
        corners: `(batch, 4, 2)` in normalized coordinates, clockwise and finite.
    """

    def __init__(self, corners: Tensor, images: Tensor) -> None:
        corners = to_normalized_coordinates(corners, images)
        self.has_document = ops.all(ops.isfinite(corners), axis=(1, 2))
        self.corners = order_clockwise(
            _select_quads(self.has_document, corners, _PLACEHOLDER_CORNERS)
        )

    def compute_errors(self, corners: Tensor) -> Tensor:
        """Returns the mean distance of normalized `corners` from the true ones, `(batch,)`."""
        errors = compute_relative_errors(corners, match_corner_order(self.corners, corners))
        return ops.mean(ops.sqrt(ops.sum(errors * errors, axis=2)), axis=1)

    def is_detected(self, corners: Tensor, threshold: float = DETECTION_THRESHOLD) -> Tensor:
        """Returns whether there is a document, and the error of `corners` is below `threshold`."""
        return self.has_document & (self.compute_errors(ops.stop_gradient(corners)) < threshold)

    def is_within_offset(self, corners: Tensor, max_offset: float) -> Tensor:
        """Returns whether each true corner is within `max_offset` of its match in `corners`."""
        true_corners = to_quad_coordinates(corners, match_corner_order(self.corners, corners))
        return ops.all(ops.abs(true_corners - IMAGE_CORNERS) < max_offset, axis=(1, 2))


def compute_stage_loss(targets: CornerTargets, result: StageResult) -> Tensor:
    """Returns the sum of a stage's corner, auxiliary and confidence losses, `(batch,)`."""
    if isinstance(result.stage, Finder):
        true_corners = match_corner_order(targets.corners, result.output_corners)
        errors = compute_relative_errors(result.output_corners, true_corners)
        is_near = targets.is_detected(result.output_corners, _FINDER_MAX_ERROR)
        errors = _select_quads(is_near, errors, 0.0)
        loss_mask = targets.has_document
    else:
        true_corners = match_corner_order(targets.corners, result.input_corners)
        errors = compute_relative_errors(result.output_corners, true_corners) / result.search_radius
        max_offset = _PAGE_MAX_OFFSET if isinstance(result.stage, PageStage) else _EDGE_MAX_OFFSET
        is_near = targets.is_within_offset(result.input_corners, max_offset * result.search_radius)
        loss_mask = targets.has_document & is_near

    # The inputs are masked as well as the losses: a masked infinity would give a NaN gradient.
    quad_mask = loss_mask[:, None, None]
    errors = backend.where(quad_mask, errors, 0.0)
    quad_targets = to_quad_coordinates(result.input_corners, true_corners)
    quad_targets = backend.where(quad_mask, quad_targets, IMAGE_CORNERS)

    corner_losses = ops.mean(compute_smooth_l1(errors, _SMOOTH_L1_BETA), axis=(1, 2))
    auxiliary_losses = result.stage.compute_auxiliary_loss(
        result.output, quad_targets, result.search_radius
    )
    losses = backend.where(loss_mask, _CORNER_LOSS_WEIGHT * corner_losses + auxiliary_losses, 0.0)
    if result.output.confidence_logit is None:
        return losses
    return losses + _CONFIDENCE_LOSS_WEIGHT * _compute_confidence_loss(targets, result)


def _compute_confidence_loss(targets: CornerTargets, result: StageResult) -> Tensor:
    labels = ops.cast(targets.is_detected(result.output_corners), "float32")
    return ops.binary_crossentropy(labels, result.output.confidence_logit, from_logits=True)


def compute_orientation_loss(log_probabilities: Tensor, labels: Tensor) -> Tensor:
    """Returns the mean cross-entropy of `(batch, 4)` log probabilities, given class indices."""
    one_hot = ops.one_hot(labels, ORIENTATION_COUNT)
    return -ops.mean(ops.sum(log_probabilities * one_hot, axis=1))


def sample_initial_corners(
    targets: CornerTargets,
    batch: ReplicaBatch,
    seed_generator: keras.random.SeedGenerator,
    stage: CornerStage,
    search_radius: float,
    corners: Tensor,
) -> tuple[Tensor, Tensor]:
    """Replaces some of the corners that a stage starts from in training.

    Some samples start near the true corners instead of the previous stage's. A stage then trains
    on the larger errors of real images and of a moving camera, and a later stage learns while an
    earlier one still fails. A few start from another image's document, and are the negative
    examples of the confidence.

    With its first three arguments bound, this is a `CornerSampler`.

    Args:
        targets: The true corners.
        batch: This replica's rows of the batch.
        seed_generator: The source of random numbers.
        stage: The stage that runs next.
        search_radius: That stage's search radius.
        corners: The previous stage's normalized corners, `(batch, 4, 2)`.

    Returns:
        The corners to start from, and a float mask, `(batch,)`, that is 1 where they are unchanged.
    """
    if isinstance(stage, Finder):
        return corners, ops.ones_like(corners[:, 0, 0])
    uniform_samples = batch.sample_random(keras.random.uniform, (2,), seed_generator)
    selection_sample, noise_sample = ops.unstack(uniform_samples, axis=1)
    noise_fractions = _MIN_NOISE_FRACTION + _NOISE_FRACTION_RANGE * noise_sample
    offsets = _sample_corner_noise(batch, seed_generator) * search_radius
    quad_corners = IMAGE_CORNERS + offsets * noise_fractions[:, None, None]
    true_homography = compute_quad_homography(match_corner_order(targets.corners, corners))
    replacements = homography.transform_points(true_homography, quad_corners)

    if isinstance(stage, PageStage):
        is_replaced = selection_sample < _RESAMPLING_PROBABILITY + _NEGATIVE_PROBABILITY
        negatives = batch.get_local_rows(ops.roll(batch.all_gather(targets.corners), 1, 0))
        is_negative = selection_sample < _NEGATIVE_PROBABILITY
        replacements = _select_quads(is_negative, negatives, replacements)
    else:
        is_outside_strips = ~targets.is_within_offset(corners, search_radius)
        is_replaced = (selection_sample < _RESAMPLING_PROBABILITY) | is_outside_strips
    return _select_quads(is_replaced, replacements, corners), ops.cast(~is_replaced, "float32")


def _sample_corner_noise(batch: ReplicaBatch, seed_generator: keras.random.SeedGenerator) -> Tensor:
    """Returns correlated Gaussian offsets of the four corners, `(batch, 4, 2)`."""
    normal_samples = batch.sample_random(keras.random.normal, (6, 2), seed_generator)
    return (
        _CORNER_NOISE * normal_samples[:, :4]
        + _TRANSLATION_NOISE * normal_samples[:, 4:5]
        + _SCALE_NOISE * IMAGE_CORNERS * normal_samples[:, 5:]
    )


def _select_quads(condition: Tensor, if_true: Tensor, if_false: Tensor) -> Tensor:
    """Selects `(batch, 4, 2)` values by a `(batch,)` condition."""
    return backend.where(condition[:, None, None], if_true, if_false)
