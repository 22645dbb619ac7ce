"""The interface of a stage of `CornerCascade`, and what the three stage types share.

Stages work in *quad coordinates*, in which the current corners are `IMAGE_CORNERS`, (±1, ±1).
One unit is therefore half a side of the current quadrilateral.
"""

from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from keras_stn import backend
from keras_stn.geometry.nearest_sampling import compute_valid_mask, sample_nearest
from keras_stn.layers.base import GeometryLayer
from keras_stn.layers.preprocessing import standardize_images
from keras_stn.models.document.networks import CELL_SIZE
from keras_stn.validation import Tensor

COORDINATE_COUNT = 8
"""The x and y of four corners."""


class StageOutput(NamedTuple):
    """What one stage predicts.

    Attributes:
        update: The corners' offsets in quad coordinates, divided by the search radius,
            `(batch, 8)`.
        cell_predictions: The network's output for each cell, from which `update` is aggregated.
            Its shape depends on the stage type.
        confidence_logit: The log odds that the updated corners are a document's, `(batch,)`, or
            `None` if the stage type predicts none.
    """

    update: Tensor
    cell_predictions: Tensor
    confidence_logit: Tensor | None = None


class CornerStage(GeometryLayer):
    """A p-STN that samples an image around the current corners, and predicts their offsets.

    The subclasses' names and their attributes `network` and `judge` are storage keys: they are
    part of the weight paths in `.keras` files.
    """

    network: keras.Model

    def predict_update(
        self, images: Tensor, quad_homography: Tensor, search_radius: float, training: bool | None
    ) -> StageOutput:
        """Predicts how the current corners should move.

        Args:
            images: `(batch, height, width, 3)`, 0..255.
            quad_homography: From quad coordinates to normalized image coordinates, `(batch, 3, 3)`.
            search_radius: The expected bound on the corners' error, in quad coordinates.
            training: Whether the network runs in training mode.

        Returns:
            The update, and the cell predictions that it came from.
        """
        raise NotImplementedError

    def compute_auxiliary_loss(
        self, output: StageOutput, target_corners: Tensor, search_radius: float
    ) -> Tensor:
        """Computes the loss of the individual cell predictions.

        Args:
            output: The result of `predict_update`.
            target_corners: The true corners in quad coordinates, `(batch, 4, 2)`.
            search_radius: As in `predict_update`.

        Returns:
            `(batch,)`.
        """
        raise NotImplementedError

    def _call_network_on_views(
        self,
        images: Tensor,
        quad_homography: Tensor,
        view_matrices: np.ndarray,
        training: bool | None,
    ) -> list[Tensor]:
        """Runs `network` on one view for each matrix from view to quad coordinates."""
        view_size, mask_size = (shape[1:3] for shape in self.network.input_shape)

        def sample_inputs(images: Tensor, quad_homography: Tensor) -> list[Tensor]:
            # quad_homography @ view_matrices for every pair, `(batch, views, 3, 3)`.
            products = quad_homography[:, None, :, :, None] * view_matrices[None, :, None]
            matrices = ops.sum(products, axis=3)
            views = standardize_images(sample_nearest(images, matrices, view_size))
            masks = compute_valid_mask(matrices, mask_size)
            return [ops.cast(views, self.compute_dtype), ops.cast(masks, self.compute_dtype)]

        should_compile = backend.should_compile(images)
        sample = backend.compile_with_xla(sample_inputs) if should_compile else sample_inputs
        inputs = sample(images, ops.stop_gradient(quad_homography))
        return backend.call_network(self.network, inputs, training)


def compute_smooth_l1(errors: Tensor, beta: float) -> Tensor:
    """Returns the element-wise loss that is quadratic below `beta`, and linear above it."""
    magnitudes = ops.abs(errors)
    return ops.where(magnitudes < beta, magnitudes * magnitudes / (2 * beta), magnitudes - beta / 2)


def compute_axis_centers(cell_count: int) -> np.ndarray:
    """Returns the centers of `cell_count` equal cells from -1 to 1, as a constant."""
    return (np.arange(cell_count, dtype="float32") * 2 + 1) / cell_count - 1


def compute_cell_centers(view_size: int) -> np.ndarray:
    """Returns the normalized centers of a feature pyramid's cells, `(cells, 2)`, row by row."""
    centers = compute_axis_centers(view_size // CELL_SIZE)
    return np.stack(np.meshgrid(centers, centers), axis=2).reshape(-1, 2)
