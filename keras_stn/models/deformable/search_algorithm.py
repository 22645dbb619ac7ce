"""The maximization over transforms in equation 7 of Shen and Amit, *Deformable Classifiers*.

For each class j it approximates

    f_j(x) = max_z  score_j(T_z(x))

by a beam search over poses z. It scores some initial poses, refines the most promising candidates
step by step, and keeps each class's maximum over all poses that it has scored. A candidate is one
pair of a class and an initial pose. As in section 3 of the paper, a penalty on the distance from
the initial pose regularizes the choice of z.

The images and the classifier are behind `CandidateScorer`.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple, Protocol

import numpy as np
from keras import ops

from keras_stn import backend
from keras_stn.models.deformable.poses import make_class_indices
from keras_stn.models.deformable.search_config import SearchConfig
from keras_stn.validation import Tensor

SCORE_BOUND = 1e30
"""Larger than any score. It is finite, so that sums and comparisons give no NaN."""


class CandidateScores(NamedTuple):
    """The scores of `(batch, count)` poses.

    Attributes:
        scores: Every class's score, `(batch, count, num_classes)`.
        penalties: The penalty of each pose, `(batch, count)`.
    """

    scores: Tensor
    penalties: Tensor


class CandidateScorer(Protocol):
    """Scores poses of a batch of images.

    `poses`, `initial_poses` and gradients are `(batch, count, pose_size)`, and `class_indices` is
    `(batch, count)`. A gradient is that of the penalized score of the class in `class_indices`.
    """

    def score_initial_poses(self, poses: Tensor) -> CandidateScores:
        """Scores poses that have not moved, and so have no penalty."""

    def score_poses(self, poses: Tensor, initial_poses: Tensor) -> CandidateScores:
        """Scores poses, and penalizes their distance from `initial_poses`."""

    def score_poses_with_gradient(
        self, poses: Tensor, initial_poses: Tensor, class_indices: Tensor
    ) -> tuple[CandidateScores, Tensor]:
        """Returns the result of `score_poses`, and the gradient from the same forward pass."""

    def compute_initial_gradient(self, poses: Tensor, class_indices: Tensor) -> Tensor:
        """Returns the gradient at poses that have not moved."""


class SearchResult(NamedTuple):
    """Each class's maximum over the poses that were scored.

    Attributes:
        penalized_scores: The maximum of the score minus the penalty, `(batch, num_classes)`.
        scores: The classifier's score at that pose, `(batch, num_classes)`.
        poses: That pose, `(batch, num_classes, pose_size)`.
    """

    penalized_scores: Tensor
    scores: Tensor
    poses: Tensor


class _ScoredPoses(NamedTuple):
    """`(batch, count, pose_size)` poses with their `(batch, count, num_classes)` scores."""

    poses: Tensor
    scores: Tensor
    penalized_scores: Tensor


class _Candidates(NamedTuple):
    """The beam, and the highest penalized score that each candidate has had for its class.

    The leading axes are `(batch, classes, starts)` for pruning, and `(batch, count)` for a step.
    """

    penalized_scores: Tensor
    class_indices: Tensor
    initial_poses: Tensor
    poses: Tensor
    gradients: Tensor

    def map_fields(self, function: Callable[[Tensor], Tensor]) -> _Candidates:
        return _Candidates(*map(function, self))


def maximize_class_scores(
    scorer: CandidateScorer,
    config: SearchConfig,
    starts: Tensor | None,
    proposals: Tensor | None = None,
    labels: Tensor | None = None,
) -> SearchResult:
    """Finds each class's best pose (equation 7).

    Args:
        scorer: Scores poses of the images.
        config: The refinement method, its steps and the beam sizes.
        starts: Initial poses that all classes share, `(batch, count, pose_size)`.
        proposals: One more initial pose for each class, `(batch, num_classes, pose_size)`. At
            least one of `starts` and `proposals` is required.
        labels: Classes that are never pruned, `(batch,)`.

    Returns:
        Each class's best pose and its score.
    """
    candidates, best = _initialize_candidates(scorer, config, starts, proposals)
    take_step = _take_coordinate_step if config.refine == "probe" else _take_gradient_step
    for step in range(config.steps):
        candidates = _prune_candidates(candidates, config.get_beam_size(step), labels)
        beam_shape = candidates.class_indices.shape[1:]
        candidates, scored = take_step(scorer, config, candidates.map_fields(_merge_axes), step)
        candidates = candidates.map_fields(partial(_split_axis, shape=beam_shape))
        best = _merge_results(best, _select_best_poses(scored))
    return best


def select_top_classes(
    scores: Tensor, count: int, labels: Tensor | None, class_indices: Tensor | None = None
) -> Tensor:
    """Selects the columns with the highest scores, and always that of each row's label.

    Args:
        scores: `(batch, columns)`.
        count: The number of columns to select.
        labels: The classes to rank first, `(batch,)`.
        class_indices: The class of each column, `(batch, columns)`. Defaults to its index.

    Returns:
        Column indices, `(batch, count)`, best first.
    """
    if labels is not None:
        if class_indices is None:
            class_indices = make_class_indices(scores)
        scores = backend.where(class_indices == labels[:, None], SCORE_BOUND, scores)
    return ops.top_k(scores, count)[1]


def _initialize_candidates(
    scorer: CandidateScorer, config: SearchConfig, starts: Tensor | None, proposals: Tensor | None
) -> tuple[_Candidates, SearchResult]:
    """Scores the initial poses, which is the whole of the paper's exhaustive search."""
    results, score_blocks, pose_blocks = [], [], []  # Blocks are (batch, num_classes, starts, ...).
    if starts is not None:
        scored = _apply_penalty(starts, scorer.score_initial_poses(starts), config)
        results.append(_select_best_poses(scored))
        score_blocks.append(ops.transpose(scored.penalized_scores, (0, 2, 1)))
        pose_blocks.append(ops.tile(starts[:, None], (1, scored.scores.shape[2], 1, 1)))
    if proposals is not None:
        class_indices = make_class_indices(proposals[:, :, 0])
        proposal_scores = scorer.score_initial_poses(proposals)
        scored = _apply_penalty(proposals, proposal_scores, config, class_indices)
        results.append(_select_best_poses(scored))
        score_blocks.append(_gather_class_scores(scored, class_indices[:, :, None]))
        pose_blocks.append(proposals[:, :, None])
    penalized_scores = ops.concatenate(score_blocks, axis=2)
    poses = ops.concatenate(pose_blocks, axis=2)
    candidates = _Candidates(
        penalized_scores,
        class_indices=make_class_indices(penalized_scores),
        initial_poses=poses,
        poses=poses,
        gradients=ops.zeros_like(poses),
    )
    return candidates, reduce(_merge_results, results)


def _prune_candidates(
    candidates: _Candidates, beam_size: Sequence[int] | None, labels: Tensor | None
) -> _Candidates:
    """Keeps the best classes, and then the best starts of each."""
    if beam_size is None:
        return candidates
    class_count, start_count = beam_size
    if class_count < candidates.penalized_scores.shape[1]:
        class_scores = ops.max(candidates.penalized_scores, axis=2)
        class_indices = candidates.class_indices[:, :, 0]
        indices = select_top_classes(class_scores, class_count, labels, class_indices)
        candidates = candidates.map_fields(lambda field: backend.batch_gather(field, indices))
    if start_count < candidates.penalized_scores.shape[2]:
        indices = ops.top_k(candidates.penalized_scores, start_count)[1]
        candidates = candidates.map_fields(lambda field: backend.batch_gather(field, indices, 2))
    return candidates


def _take_gradient_step(
    scorer: CandidateScorer, config: SearchConfig, candidates: _Candidates, step: int
) -> tuple[_Candidates, _ScoredPoses]:
    """Moves each candidate along its normalized gradient (the paper's GD)."""
    initial_poses, class_indices = candidates.initial_poses, candidates.class_indices
    gradients = candidates.gradients
    if step == 0:  # Computed only now, for the candidates that survived the first pruning.
        gradients = scorer.compute_initial_gradient(candidates.poses, class_indices)

    poses = candidates.poses + config.compute_step_size(step) * _normalize_gradients(gradients)

    if step + 1 < config.steps:
        scores, gradients = scorer.score_poses_with_gradient(poses, initial_poses, class_indices)
    else:
        scores = scorer.score_poses(poses, initial_poses)
    scored = _apply_penalty(poses, scores, config, class_indices)
    new_scores = _gather_class_scores(scored, class_indices)
    moved = candidates._replace(
        penalized_scores=ops.maximum(candidates.penalized_scores, new_scores),
        poses=poses,
        gradients=gradients,
    )
    return moved, scored


def _take_coordinate_step(
    scorer: CandidateScorer, config: SearchConfig, candidates: _Candidates, step: int
) -> tuple[_Candidates, _ScoredPoses]:
    """Moves each candidate to its best neighbor along one parameter, if that scores higher."""
    _, candidate_count, pose_size = candidates.poses.shape
    unit_moves = np.eye(pose_size - 1, pose_size, dtype="float32")  # The mirror flag is fixed.
    moves = config.compute_step_size(step) * np.concatenate([unit_moves, -unit_moves])
    neighbors = _merge_axes(candidates.poses[:, :, None] + moves)

    class_indices = ops.repeat(candidates.class_indices, len(moves), axis=1)
    initial_poses = ops.repeat(candidates.initial_poses, len(moves), axis=1)
    scores = scorer.score_poses(neighbors, initial_poses)
    scored = _apply_penalty(neighbors, scores, config, class_indices)

    shape = candidate_count, len(moves)
    neighbor_scores = _split_axis(_gather_class_scores(scored, class_indices), shape)
    best_indices = backend.argmax(neighbor_scores, axis=2)
    best_neighbors = backend.batch_gather(_split_axis(neighbors, shape), best_indices, axis=2)
    new_scores = ops.max(neighbor_scores, axis=2)
    is_better = new_scores > candidates.penalized_scores
    moved = candidates._replace(
        penalized_scores=ops.maximum(candidates.penalized_scores, new_scores),
        poses=backend.where(is_better[:, :, None], best_neighbors, candidates.poses),
    )
    return moved, scored


def _apply_penalty(
    poses: Tensor,
    candidate_scores: CandidateScores,
    config: SearchConfig,
    class_indices: Tensor | None = None,
) -> _ScoredPoses:
    """Subtracts the penalty. In the unpruned search, a pose counts only for its `class_indices`."""
    scores, penalties = candidate_scores
    penalized_scores = scores - penalties[:, :, None]
    if class_indices is not None and config.keep is None:
        is_candidate_class = ops.one_hot(class_indices, scores.shape[2]) > 0
        penalized_scores = backend.where(is_candidate_class, penalized_scores, -SCORE_BOUND)
    return _ScoredPoses(poses, scores, penalized_scores)


def _select_best_poses(scored: _ScoredPoses) -> SearchResult:
    """Equation 7: each class's maximum over the poses z in `scored`."""
    best_indices = backend.argmax(scored.penalized_scores, axis=1)
    return SearchResult(
        penalized_scores=ops.max(scored.penalized_scores, axis=1),
        scores=backend.batch_gather(ops.transpose(scored.scores, (0, 2, 1)), best_indices, axis=2),
        poses=backend.batch_gather(scored.poses, best_indices),
    )


def _merge_results(old: SearchResult, new: SearchResult) -> SearchResult:
    """Takes the better result for each class. A tie keeps `old`."""
    is_better = new.penalized_scores > old.penalized_scores
    return SearchResult(
        penalized_scores=backend.where(is_better, new.penalized_scores, old.penalized_scores),
        scores=backend.where(is_better, new.scores, old.scores),
        poses=backend.where(is_better[:, :, None], new.poses, old.poses),
    )


def _gather_class_scores(scored: _ScoredPoses, class_indices: Tensor) -> Tensor:
    """Returns each pose's penalized score for its class in `class_indices`."""
    return backend.batch_gather(scored.penalized_scores, class_indices, axis=2)


def _normalize_gradients(gradients: Tensor) -> Tensor:
    """Scales each gradient to a root mean square of 1, so that steps ignore the scores' scale."""
    # Dividing by the largest entry first keeps the squares within the range of float32.
    largest_entries = ops.max(ops.abs(gradients), axis=2, keepdims=True)
    gradients = gradients / ops.maximum(largest_entries, 1e-30)
    num_params = gradients.shape[2] - 1
    mean_squares = ops.sum(gradients * gradients, axis=2, keepdims=True) / num_params
    return gradients * ops.rsqrt(ops.maximum(mean_squares, 1e-12))


def _merge_axes(values: Tensor) -> Tensor:
    """Reshapes `(batch, rows, columns, ...)` to `(batch, rows * columns, ...)`."""
    return ops.reshape(values, (-1, values.shape[1] * values.shape[2], *values.shape[3:]))


def _split_axis(values: Tensor, shape: Sequence[int]) -> Tensor:
    """Reshapes `(batch, count, ...)` to `(batch, *shape, ...)`."""
    return ops.reshape(values, (-1, *shape, *values.shape[2:]))
