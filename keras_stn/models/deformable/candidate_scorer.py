"""The scorer that runs a classifier for the search, on a bounded number of views at a time."""

from typing import Protocol

from keras import ops

from keras_stn import backend
from keras_stn.geometry import TransformFamily, Translation
from keras_stn.geometry.coordinates import compute_aspect_ratio
from keras_stn.models.deformable.poses import join_pose, split_pose
from keras_stn.models.deformable.search_algorithm import CandidateScores
from keras_stn.validation import Tensor

_TIE_BREAK_OFFSET = 2e-5
"""An initial pose often samples at integer pixel positions, where the bilinear gradient is
one-sided and rounding would select the side. Translating the sampling grid by this offset, in
normalized coordinates, selects the same side in every runtime."""


class ScoreFunction(Protocol):
    """Maps one pose of each image to every class's score, `(batch, num_classes)`."""

    def __call__(
        self, images: Tensor, params: Tensor, mirror_flags: Tensor, frame: Tensor | None = None
    ) -> Tensor: ...


class ChunkedScorer:
    """A `CandidateScorer` that flattens the poses of a batch to rows, and scores them in chunks.

    Args:
        score_function: Warps images and runs the classifier.
        images: `(batch, height, width, channels)`.
        family: Measures the distance between poses.
        penalty_weight: The weight of that distance.
        chunk_size: The number of views in memory at once.
    """

    def __init__(
        self,
        score_function: ScoreFunction,
        images: Tensor,
        family: TransformFamily,
        penalty_weight: float,
        chunk_size: int,
    ) -> None:
        self._score_function = score_function
        self._images = images
        self._aspect_ratio = compute_aspect_ratio(images)
        self._family = family
        self._penalty_weight = penalty_weight
        # Created once, so that all steps of a search share their traces.
        self._score_rows = backend.map_in_chunks(self._score_chunk, chunk_size)
        self._differentiate_rows = backend.map_in_chunks(self._differentiate_chunk, chunk_size)

    def score_initial_poses(self, poses: Tensor) -> CandidateScores:
        return self.score_poses(poses, initial_poses=None)

    def score_poses(self, poses: Tensor, initial_poses: Tensor | None) -> CandidateScores:
        count = poses.shape[1]
        image_indices, rows = _flatten_poses(poses)
        _, penalties = self._compute_penalties(rows, initial_poses)
        (scores,) = self._score_rows(image_indices, rows)
        return CandidateScores(_unflatten_rows(scores, count), _unflatten_rows(penalties, count))

    def score_poses_with_gradient(
        self, poses: Tensor, initial_poses: Tensor, class_indices: Tensor, grid_offset: float = 0.0
    ) -> tuple[CandidateScores, Tensor]:
        count = poses.shape[1]
        image_indices, rows = _flatten_poses(poses)
        penalty_gradients, penalties = self._compute_penalties(rows, initial_poses)
        grid_offsets = ops.zeros_like(rows[:, :2]) + grid_offset
        score_gradients, scores = self._differentiate_rows(
            image_indices, rows, ops.reshape(class_indices, (-1,)), grid_offsets
        )
        gradients = join_pose(score_gradients + penalty_gradients)
        return (
            CandidateScores(_unflatten_rows(scores, count), _unflatten_rows(penalties, count)),
            _unflatten_rows(gradients, count),
        )

    def compute_initial_gradient(self, poses: Tensor, class_indices: Tensor) -> Tensor:
        return self.score_poses_with_gradient(poses, poses, class_indices, _TIE_BREAK_OFFSET)[1]

    def _compute_penalties(
        self, rows: Tensor, initial_poses: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Returns the gradient of the negated penalty, and the penalty, of each row."""
        if initial_poses is None or not self._penalty_weight:
            return 0.0, ops.zeros_like(rows[:, 0])

        def compute_objective(displacements: Tensor) -> tuple[Tensor, Tensor]:
            distances = self._family.distance(displacements, self._aspect_ratio)
            penalties = self._penalty_weight * distances
            return -penalties, penalties

        displacements, _ = split_pose(rows - ops.reshape(initial_poses, (-1, rows.shape[1])))
        return backend.compute_gradient(compute_objective, displacements)

    def _score_chunk(self, image_indices: Tensor, rows: Tensor) -> list[Tensor]:
        images = ops.take(self._images, image_indices, axis=0)
        return [self._score_function(images, *split_pose(rows))]

    def _differentiate_chunk(
        self, image_indices: Tensor, rows: Tensor, class_indices: Tensor, grid_offsets: Tensor
    ) -> list[Tensor]:
        """Returns the gradient of one class's score, and every class's score, for each row."""
        params, mirror_flags = split_pose(rows)
        images = ops.take(self._images, image_indices, axis=0)
        frame = Translation().to_matrix(grid_offsets)

        def compute_objective(params: Tensor) -> tuple[Tensor, Tensor]:
            scores = self._score_function(images, params, mirror_flags, frame)
            return scores * ops.one_hot(class_indices, scores.shape[1]), scores

        return list(backend.compute_gradient(compute_objective, params))


def _flatten_poses(poses: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the image index of each pose, and the poses as `(batch * count, pose_size)` rows."""
    _, count, pose_size = poses.shape
    rows = ops.reshape(poses, (-1, pose_size))
    return ops.arange(ops.shape(rows)[0], dtype="int32") // count, rows


def _unflatten_rows(rows: Tensor, count: int) -> Tensor:
    """Reshapes `(batch * count, ...)` to `(batch, count, ...)`."""
    return ops.reshape(rows, (-1, count, *rows.shape[1:]))
