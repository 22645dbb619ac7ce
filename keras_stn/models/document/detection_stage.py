"""The `find` stage, which detects a document anywhere in the image."""

from typing import Any

import numpy as np
from keras import ops

from keras_stn import backend
from keras_stn.geometry.homography import IMAGE_CORNERS, convert_to_float32
from keras_stn.geometry.nearest_sampling import resize_nearest
from keras_stn.geometry.quadrilaterals import (
    compute_half_axes,
    compute_relative_errors,
    stack_cyclic_shifts,
)
from keras_stn.layers.preprocessing import standardize_images
from keras_stn.models.document.corner_stage import (
    COORDINATE_COUNT,
    CornerStage,
    StageOutput,
    compute_cell_centers,
    compute_smooth_l1,
)
from keras_stn.models.document.networks import PyramidChannels, build_feature_pyramid
from keras_stn.validation import Tensor

_VIEW_SIZE = 192
_CELL_CENTERS = compute_cell_centers(_VIEW_SIZE)

_DIAMOND_CORNERS = (IMAGE_CORNERS + np.roll(IMAGE_CORNERS, -1, 0)) / 2**0.5
_ANCHOR_SHAPES = np.stack([IMAGE_CORNERS, _DIAMOND_CORNERS]).astype("float32")
"""An upright square, and one rotated by 45 degrees. With both, neither anchor has to predict a
document at the angle where its corner order is ambiguous."""
_ANCHOR_COUNT = len(_ANCHOR_SHAPES)
_ANCHOR_SCALE = 0.5
"""An anchor's half side, and the unit of its predicted offsets, in normalized coordinates."""
_LOGIT_INDEX = COORDINATE_COUNT
"""Each anchor predicts its corners' coordinates, followed by one heat map logit."""

# The target heat map is a Gaussian about the document's center. Its deviation along each axis is
# a fraction of the half side plus a minimum, which covers documents narrower than a cell.
_HEAT_MAP_DEVIATION_FRACTION = 0.25
_HEAT_MAP_MIN_DEVIATION = 0.03
_ANCHOR_MATCH_SHARPNESS = 25
"""The inverse temperature of the softmax that assigns a document to the anchor shapes."""
_SMOOTH_L1_BETA = 0.03
_CORNER_LOSS_WEIGHT = 5
_HEAT_MAP_LOSS_WEIGHT = 0.4
_HALF_SIDE_EPSILON = 1e-6
_DIRECTION_EPSILON = 1e-8


class Finder(CornerStage):
    """The detection stage: a heat map over the image, whose highest anchor gives all corners.

    Its `cell_predictions` are `(batch, cells * anchors, 9)`: the corners in normalized image
    coordinates, and the logit. The class name is a storage key.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.network = build_feature_pyramid(
            _VIEW_SIZE,
            PyramidChannels(16, 32, 64, 80),
            coarse_block_count=2,
            outputs_per_cell=_ANCHOR_COUNT * (COORDINATE_COUNT + 1),
            has_mask=False,
            name="finder_network",
        )
        self.built = True

    def predict_update(
        self, images: Tensor, quad_homography: Tensor, search_radius: float, training: bool | None
    ) -> StageOutput:
        # This stage is always first, so quad coordinates are normalized image coordinates.
        views = standardize_images(resize_nearest(images, (_VIEW_SIZE, _VIEW_SIZE)))
        cell_outputs, _ = backend.call_network(self.network, views, training)
        predictions = _decode_anchor_predictions(cell_outputs)
        best = backend.batch_gather(predictions, backend.argmax(predictions[:, :, _LOGIT_INDEX]))
        update = (best[:, :COORDINATE_COUNT] - IMAGE_CORNERS.ravel()) / search_radius
        return StageOutput(update, predictions)

    def compute_auxiliary_loss(
        self, output: StageOutput, target_corners: Tensor, search_radius: float
    ) -> Tensor:
        grid_shape = -1, len(_CELL_CENTERS), _ANCHOR_COUNT
        cell_weights = _compute_target_heat_map(target_corners)
        anchor_weights, anchor_targets = _match_anchors(target_corners)
        weights = cell_weights[:, :, None] * anchor_weights[:, None]

        corners = ops.reshape(output.cell_predictions[:, :, :COORDINATE_COUNT], (*grid_shape, 4, 2))
        errors = [
            compute_relative_errors(corners[:, :, anchor], anchor_targets[:, anchor])
            for anchor in range(_ANCHOR_COUNT)
        ]
        corner_losses = ops.log1p(compute_smooth_l1(ops.stack(errors, axis=2), _SMOOTH_L1_BETA))
        corner_losses = ops.mean(corner_losses, axis=(3, 4))

        log_heat_map = ops.log_softmax(output.cell_predictions[:, :, _LOGIT_INDEX])
        log_heat_map = ops.reshape(log_heat_map, grid_shape)
        losses = _CORNER_LOSS_WEIGHT * corner_losses - _HEAT_MAP_LOSS_WEIGHT * log_heat_map
        return ops.sum(weights * losses, axis=(1, 2))


def _decode_anchor_predictions(cell_outputs: Tensor) -> Tensor:
    """Adds the predicted offsets to the anchors' corners, and leaves the logits unchanged."""
    shape = -1, len(_CELL_CENTERS) * _ANCHOR_COUNT, COORDINATE_COUNT + 1
    anchor_corners = _CELL_CENTERS[:, None, None] + _ANCHOR_SCALE * _ANCHOR_SHAPES
    biases = np.pad(anchor_corners.reshape(-1, COORDINATE_COUNT), ((0, 0), (0, 1)))
    scales = np.array([_ANCHOR_SCALE] * COORDINATE_COUNT + [1], "float32")
    return ops.reshape(cell_outputs, shape) * scales + biases


def _compute_target_heat_map(target_corners: Tensor) -> Tensor:
    """Returns a distribution over the cells, `(batch, cells)`, that peaks at the document."""
    half_axes = ops.stack(compute_half_axes(target_corners), axis=1)
    half_sides = ops.sqrt(ops.sum(half_axes * half_axes, axis=2) + _HALF_SIDE_EPSILON)[:, None]
    offsets = _CELL_CENTERS - ops.mean(target_corners, axis=1, keepdims=True)
    offsets_along_axes = ops.sum(offsets[:, :, None] * half_axes[:, None], axis=3) / half_sides
    deviations = _HEAT_MAP_DEVIATION_FRACTION * half_sides + _HEAT_MAP_MIN_DEVIATION
    return ops.softmax(-0.5 * ops.sum(ops.square(offsets_along_axes / deviations), axis=2))


def _match_anchors(target_corners: Tensor) -> tuple[Tensor, Tensor]:
    """Matches the document to each anchor shape by the directions of their sides.

    Returns:
        The weight of each anchor shape, `(batch, anchors)`, and the cyclic shift of
        `target_corners` that matches it best, `(batch, anchors, 4, 2)`.
    """
    shifts = stack_cyclic_shifts(target_corners)
    target_directions = _normalize_vectors(ops.roll(shifts, -1, 2) - shifts)
    anchor_directions = _normalize_vectors(np.roll(_ANCHOR_SHAPES, -1, 1) - _ANCHOR_SHAPES)
    cosines = ops.sum(target_directions[:, None] * anchor_directions[:, None], axis=4)
    similarities = ops.mean(cosines, axis=3)  # (batch, anchors, shifts)
    weights = ops.softmax(_ANCHOR_MATCH_SHARPNESS * ops.max(similarities, axis=2))
    return weights, backend.batch_gather(shifts, backend.argmax(similarities, axis=2))


def _normalize_vectors(vectors: Tensor) -> Tensor:
    vectors = convert_to_float32(vectors)
    squared_norms = ops.sum(vectors * vectors, axis=-1, keepdims=True)
    return vectors * ops.rsqrt(squared_norms + _DIRECTION_EPSILON)
