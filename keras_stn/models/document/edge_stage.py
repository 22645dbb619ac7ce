"""The `edges` stage, which refines the corners by fitting a line to each side."""

from typing import Any

import numpy as np
from keras import ops

from keras_stn.geometry.homography import IMAGE_CORNERS
from keras_stn.models.document.corner_stage import (
    COORDINATE_COUNT,
    CornerStage,
    StageOutput,
    compute_axis_centers,
)
from keras_stn.models.document.networks import STRIP_CELL_COUNT, build_edge_network
from keras_stn.validation import Tensor

_INWARD_NORMALS = np.array([[0, 1], [-1, 0], [0, -1], [1, 0]], "float32")
"""Of the top, right, bottom and left sides. Side i runs from corner i to corner i + 1."""
_STRIP_HALF_LENGTH = 1.1
_POSITIONS_ACROSS = compute_axis_centers(STRIP_CELL_COUNT)
"""The cells' inward offsets from the current side, in units of the search radius."""
_POSITIONS_ALONG = _POSITIONS_ACROSS * _STRIP_HALF_LENGTH
"""The columns' positions along the side, whose corners are at -1 and 1."""
_ENDPOINT_INDICES = [7, 0, 2, 1, 3, 4, 6, 5]
"""Which of the sides' 8 endpoints determines each corner's x and y. A corner ends one side and
starts the next, and each of the two determines the coordinate along its normal."""

_MAX_COLUMN_LOGIT = 6
_ZERO_OFFSET_WEIGHT = 0.1
"""The total weight of two pseudo-observations of no offset, one at each end of a side."""
_POSITION_LOSS_WEIGHT = 0.15


class EdgeStage(CornerStage):
    """Samples a narrow strip along each side from the full image, and fits a line to its edge.

    The corners are the lines' intersections, so they may be rounded, occluded or outside the
    image. Its `cell_predictions` are the logits of the edge's position in each column of each
    strip, `(batch * 4, columns, positions)`.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.network = build_edge_network("edge_network")
        self.built = True

    def predict_update(
        self, images: Tensor, quad_homography: Tensor, search_radius: float, training: bool | None
    ) -> StageOutput:
        position_logits, column_logits = self._call_network_on_views(
            images, quad_homography, _make_strip_matrices(search_radius), training
        )
        edge_offsets = ops.sum(ops.softmax(position_logits) * _POSITIONS_ACROSS, axis=2)
        bounded_logits = _MAX_COLUMN_LOGIT * ops.tanh(column_logits[:, :, 0] / _MAX_COLUMN_LOGIT)
        endpoint_offsets = _fit_lines(edge_offsets, weights=ops.exp(bounded_logits))
        endpoint_offsets = ops.reshape(endpoint_offsets, (-1, COORDINATE_COUNT))
        inward_offsets = ops.take(endpoint_offsets, _ENDPOINT_INDICES, axis=1)
        return StageOutput(inward_offsets * -IMAGE_CORNERS.ravel(), position_logits)

    def compute_auxiliary_loss(
        self, output: StageOutput, target_corners: Tensor, search_radius: float
    ) -> Tensor:
        corner_offsets = (target_corners - IMAGE_CORNERS) / search_radius
        start_offsets = _project_on_normals(corner_offsets)
        end_offsets = _project_on_normals(ops.roll(corner_offsets, -1, 1))
        edge_offsets = start_offsets + (end_offsets - start_offsets) * (_POSITIONS_ALONG + 1) / 2
        edge_offsets = ops.clip(edge_offsets, _POSITIONS_ACROSS[0], _POSITIONS_ACROSS[-1])

        # The target of each column's cross-entropy is split between the two nearest positions.
        distances = ops.abs(edge_offsets[:, :, None] - _POSITIONS_ACROSS)
        target_probabilities = ops.relu(1 - distances * (STRIP_CELL_COUNT / 2))
        losses = -ops.sum(target_probabilities * ops.log_softmax(output.cell_predictions), axis=2)
        losses = ops.reshape(losses, (-1, len(_INWARD_NORMALS) * STRIP_CELL_COUNT))
        return _POSITION_LOSS_WEIGHT * ops.mean(losses, axis=1)


def _make_strip_matrices(search_radius: float) -> np.ndarray:
    """Returns the matrices from each strip (x along the side, y inward) to quad coordinates."""
    matrices = [
        [
            [_STRIP_HALF_LENGTH * normal_y, search_radius * normal_x, -normal_x],
            [-_STRIP_HALF_LENGTH * normal_x, search_radius * normal_y, -normal_y],
            [0, 0, 1],
        ]
        for normal_x, normal_y in _INWARD_NORMALS
    ]
    return np.array(matrices, "float32")


def _fit_lines(offsets: Tensor, weights: Tensor) -> Tensor:
    """Fits y = a + b t to each strip by weighted least squares, and evaluates it at t = -1 and 1.

    Args:
        offsets: The edge's offset y in each column, `(strips, columns)`.
        weights: The weight w of each column, `(strips, columns)`.

    Returns:
        `(strips, 2)`.
    """
    powers = _POSITIONS_ALONG ** np.arange(3, dtype="float32")[:, None]  # 1, t and t²
    prior_moments = np.array([_ZERO_OFFSET_WEIGHT, 0, _ZERO_OFFSET_WEIGHT], "float32")
    moments = ops.sum(weights[:, None] * powers, axis=2) + prior_moments
    sum_w, sum_wt, sum_wtt = ops.split(moments, 3, axis=1)
    offset_moments = ops.sum((weights * offsets)[:, None] * powers[:2], axis=2)
    sum_wy, sum_wty = ops.split(offset_moments, 2, axis=1)

    # The normal equations, solved by Cramer's rule.
    determinant = sum_w * sum_wtt - sum_wt * sum_wt
    a_numerator = sum_wtt * sum_wy - sum_wt * sum_wty
    b_numerator = sum_w * sum_wty - sum_wt * sum_wy
    return (a_numerator + b_numerator * np.array([-1, 1], "float32")) / determinant


def _project_on_normals(offsets: Tensor) -> Tensor:
    """Returns the inward component of one offset for each side, as `(batch * 4, 1)`."""
    return ops.reshape(ops.sum(offsets * _INWARD_NORMALS, axis=2), (-1, 1))
