"""The `page` stage, which refines the corners from a view of the rectified document."""

from typing import Any

import numpy as np
from keras import ops

from keras_stn.geometry.homography import IMAGE_CORNERS
from keras_stn.models.document.corner_stage import (
    COORDINATE_COUNT,
    CornerStage,
    StageOutput,
    compute_cell_centers,
    compute_smooth_l1,
)
from keras_stn.models.document.networks import (
    PyramidChannels,
    build_feature_pyramid,
    build_zero_head,
)
from keras_stn.validation import Tensor

_VIEW_SIZE = 160
_VIEW_EXTENT = 1.45
"""Half the side of the view in quad coordinates: the document, and a margin around it."""
_DEVIATION_ACROSS_EDGE = 0.3
_DEVIATION_ALONG_EDGE = 0.7
"""The deviations of the Gaussian prior on which cells determine a coordinate of a corner."""
_SMOOTH_L1_BETA = 0.1
"""In units of the search radius."""


class PageStage(CornerStage):
    """Views the rectified document with a margin, and predicts its corners and the confidence.

    Each cell predicts all 8 coordinates of the update, and a logit for each. The update is the
    softmax-weighted mean of these `cell_predictions`, which are `(batch, cells, 8)`.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.network = build_feature_pyramid(
            _VIEW_SIZE,
            PyramidChannels(32, 48, 64, 80),
            coarse_block_count=1,
            outputs_per_cell=2 * COORDINATE_COUNT,
            has_mask=True,
            name="page_network",
        )
        self.judge = build_zero_head(1)  # The confidence head. The name is a storage key.
        self.judge.build(self.network.output_shape[1])
        self.built = True

    def predict_update(
        self, images: Tensor, quad_homography: Tensor, search_radius: float, training: bool | None
    ) -> StageOutput:
        view_matrices = np.diag([_VIEW_EXTENT, _VIEW_EXTENT, 1]).astype("float32")[None]
        cell_outputs, global_features = self._call_network_on_views(
            images, quad_homography, view_matrices, training
        )
        cell_offsets, prior_logits = _compute_cell_priors()
        # A cell near an edge predicts the edge's offset from that cell, so the cell's position is
        # added. The term fades for cells that are too far from the edge to see it.
        proximities = np.exp(-0.5 * (cell_offsets / _DEVIATION_ACROSS_EDGE) ** 2)
        biases = cell_offsets * proximities / search_radius
        predictions = cell_outputs[:, :, :COORDINATE_COUNT] + biases
        logits = cell_outputs[:, :, COORDINATE_COUNT:] + prior_logits
        weights = ops.softmax(ops.transpose(logits, (0, 2, 1)))
        update = ops.sum(weights * ops.transpose(predictions, (0, 2, 1)), axis=2)
        return StageOutput(update, predictions, self.judge(global_features)[:, 0])

    def compute_auxiliary_loss(
        self, output: StageOutput, target_corners: Tensor, search_radius: float
    ) -> Tensor:
        target_offsets = ops.reshape(target_corners - IMAGE_CORNERS, (-1, 1, COORDINATE_COUNT))
        errors = output.cell_predictions - target_offsets / search_radius
        _, prior_logits = _compute_cell_priors()
        weights = np.exp(prior_logits)
        losses = compute_smooth_l1(errors, _SMOOTH_L1_BETA) * (weights / weights.sum())
        return ops.sum(losses, axis=(1, 2))

    def scale_confidence(self, scale: float, shift: float) -> None:
        """Changes the weights so that the confidence logit becomes `scale * logit + shift`."""
        self.judge.kernel.assign(self.judge.kernel * scale)
        self.judge.bias.assign(self.judge.bias * scale + shift)


def _compute_cell_priors() -> tuple[np.ndarray, np.ndarray]:
    """Returns each cell's offset from each corner, and its prior logit, both `(cells, 8)`.

    The logit of a coordinate is high near its corner, along the edge that determines it.
    """
    offsets = compute_cell_centers(_VIEW_SIZE)[:, None] * _VIEW_EXTENT - IMAGE_CORNERS
    across_edge = offsets / _DEVIATION_ACROSS_EDGE
    along_edge = offsets[..., ::-1] / _DEVIATION_ALONG_EDGE
    logits = -0.5 * (across_edge**2 + along_edge**2)
    return offsets.reshape(-1, COORDINATE_COUNT), logits.reshape(-1, COORDINATE_COUNT)
