"""The first step of Algorithm 1: which views of a batch the classifier is trained on."""

import math
from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from keras_stn import backend
from keras_stn.backend.training import ReplicaBatch
from keras_stn.geometry import Similarity
from keras_stn.geometry.coordinates import compute_aspect_ratio
from keras_stn.models.deformable.search_algorithm import SearchResult, select_top_classes
from keras_stn.models.deformable.search_config import SearchConfig
from keras_stn.models.deformable.search_layer import LatentTransformSearch
from keras_stn.validation import Tensor

_MIN_NEGATIVE_ANGLE = math.radians(1.5)
_SYMMETRY_JITTER = 0.2
"""The largest distance, in radians, of a negative view from a rotational symmetry."""
_ANGLE_INDEX = 2
"""The angle's column in `Similarity`'s parameters."""


class TrainingCandidates(NamedTuple):
    """The true class of each image, followed by its hard negatives.

    Attributes:
        class_indices: `(batch, count)`.
        poses: The best pose of each of those classes, `(batch, count, pose_size)`.
    """

    class_indices: Tensor
    poses: Tensor


def find_training_poses(
    search: LatentTransformSearch,
    batch: ReplicaBatch,
    images: Tensor,
    labels: Tensor,
    config: SearchConfig,
) -> SearchResult:
    """Runs the search without pruning `labels`, and with rotation starts at a random offset."""
    angle_offsets = None
    if config.has_rotation_starts:
        # Fixed starts would show the classifier the same few views of an image in every epoch.
        angle_offsets = 2 * math.pi * batch.sample_random(keras.random.uniform, (1,), search.seeds)
    return search.find_best_poses(images, labels, config, angle_offsets)


def select_candidates(
    search: LatentTransformSearch,
    batch: ReplicaBatch,
    images: Tensor,
    labels: Tensor,
    config: SearchConfig | None,
    negative_count: int | None,
) -> TrainingCandidates:
    """Finds the best poses of each image's true class and of its highest-scoring other classes.

    Args:
        search: The search layer.
        batch: This replica's rows, for random numbers.
        images: `(batch, height, width, channels)`.
        labels: Class indices, `(batch,)`.
        config: The search config for training, or `None` to use the images as they are.
        negative_count: The number of other classes, or `None` for all.

    Returns:
        The classes and poses. If all classes have the same pose, there is only the true class.
    """
    if config is None:
        identity_poses = search.build_start_poses(images, SearchConfig(starts=1))
        return TrainingCandidates(labels[:, None], identity_poses)
    has_one_pose = config.start_count == 1 and not config.steps and not config.mirror
    if has_one_pose and search.proposer is None:
        return TrainingCandidates(labels[:, None], search.build_start_poses(images, config))
    result = find_training_poses(search, batch, images, labels, config)
    count = min(1 + (negative_count or search.num_classes), search.num_classes)
    class_indices = select_top_classes(result.scores, count, labels)
    return TrainingCandidates(class_indices, backend.batch_gather(result.poses, class_indices))


def sample_views_with_negative(
    search: LatentTransformSearch, batch: ReplicaBatch, images: Tensor, poses: Tensor
) -> Tensor:
    """Samples the views of `poses`, and a negative view: the first one, rotated at random.

    Args:
        search: The search layer.
        batch: This replica's rows, for random numbers.
        images: `(batch, height, width, channels)`.
        poses: `(batch, count, pose_size)`, with the true class's first.

    Returns:
        `(batch, count + 1, *view_shape)`, with the negative view last.
    """
    poses = ops.concatenate([poses, poses[:, :1]], axis=1)
    uniform_samples = 2 * batch.sample_random(keras.random.uniform, (4,), search.seeds) - 1
    x_sample, y_sample, angle_sample, mode_sample = ops.unstack(uniform_samples, axis=1)
    angles = _compute_negative_angles(angle_sample, mode_sample)

    # All views are translated by a fraction of a pixel, so that interpolation blur does not
    # identify the negative one.
    height, width = (ops.cast(length, "float32") for length in ops.shape(images)[1:3])
    params = ops.stack([x_sample / width, y_sample / height, angles, 0 * angles], axis=1)
    param_mask = np.ones((poses.shape[1], Similarity.num_params), "float32")
    param_mask[:-1, _ANGLE_INDEX] = 0
    params = ops.reshape(params[:, None] * param_mask, (-1, Similarity.num_params))
    frames = Similarity().to_matrix(params, compute_aspect_ratio(images))
    return search.sample_views(images, poses, frames)


def _compute_negative_angles(angle_sample: Tensor, mode_sample: Tensor) -> Tensor:
    """Maps two uniform samples in -1..1 to the rotation of a negative view, in radians.

    Half of the angles are biased toward zero, which makes the estimated angle precise. The others
    are near 1/2, 1/3 or 1/4 of a full rotation, where objects most resemble themselves.
    """
    magnitude = ops.abs(angle_sample)
    small_angles = _MIN_NEGATIVE_ANGLE + (math.pi - _MIN_NEGATIVE_ANGLE) * magnitude**2
    symmetry_order = 2 + ops.floor(6 * ops.abs(mode_sample)) % 3  # 2, 3 or 4
    symmetric_angles = (
        2 * math.pi / symmetry_order + 2 * _SYMMETRY_JITTER * magnitude - _SYMMETRY_JITTER
    )
    return ops.sign(angle_sample) * backend.where(mode_sample < 0, small_angles, symmetric_angles)


def gather_class_scores(view_scores: Tensor, class_indices: Tensor) -> Tensor:
    """Returns each candidate class's score in its view, and any other class's maximum over views.

    Args:
        view_scores: `(batch, count, num_classes)`.
        class_indices: The class that each view was selected for, `(batch, count)`.

    Returns:
        `(batch, num_classes)`.
    """
    class_masks = ops.one_hot(class_indices, view_scores.shape[2])
    is_candidate = ops.max(class_masks, axis=1) > 0
    candidate_scores = ops.sum(view_scores * class_masks, axis=1)
    return backend.where(is_candidate, candidate_scores, ops.max(view_scores, axis=1))
