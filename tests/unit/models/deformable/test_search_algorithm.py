"""The search on an analytic score function, with no images and no classifier."""

import numpy as np
import pytest
from keras import ops
from numpy.testing import assert_allclose, assert_array_equal

from keras_stn.models.deformable.search_algorithm import (
    CandidateScores,
    maximize_class_scores,
    select_top_classes,
)
from keras_stn.models.deformable.search_config import SearchConfig

PEAKS = np.float32([1, -2, 5])
ZERO_START = np.zeros((1, 1, 2), "float32")


class QuadraticScorer:
    """Scores class j as -(z - PEAKS[j])² for one parameter z, and records its calls."""

    def __init__(self, penalty=0.0):
        self.penalty = penalty
        self.calls = []

    def score_initial_poses(self, poses):
        self.calls.append("initial scores")
        return self._compute_scores(poses, poses)

    def score_poses(self, poses, initial_poses):
        self.calls.append("scores")
        return self._compute_scores(poses, initial_poses)

    def score_poses_with_gradient(self, poses, initial_poses, class_indices):
        self.calls.append("scores with gradient")
        gradients = self._compute_gradients(poses, initial_poses, class_indices)
        return self._compute_scores(poses, initial_poses), gradients

    def compute_initial_gradient(self, poses, class_indices):
        self.calls.append("initial gradient")
        return self._compute_gradients(poses, poses, class_indices)

    def _compute_scores(self, poses, initial_poses):
        penalties = self.penalty * (poses - initial_poses)[:, :, 0] ** 2
        return CandidateScores(-((poses[:, :, :1] - PEAKS) ** 2), penalties)

    def _compute_gradients(self, poses, initial_poses, class_indices):
        peaks = PEAKS[np.asarray(class_indices)][:, :, None]
        gradients = -2 * (poses - peaks) - 2 * self.penalty * (poses - initial_poses)
        return gradients * np.float32([1, 0])


def maximize(scorer, labels=None, **options):
    config = SearchConfig(**{"step_size": 1.0, "decay": 1.0, "keep": None, **options})
    return maximize_class_scores(scorer, config, ops.array(ZERO_START), labels=labels)


@pytest.mark.parametrize("refine", ["gradient", "probe"])
def test_search_moves_each_class_toward_its_maximum(refine):
    result = maximize(QuadraticScorer(), refine=refine, steps=3)
    assert_allclose(result.poses[0, :, 0], [1, -2, 3], atol=1e-5)
    assert_allclose(result.scores[0], [0, 0, -4], atol=1e-4)


def test_search_keeps_the_start_if_a_step_overshoots():
    result = maximize(QuadraticScorer(), steps=1, step_size=3.0)
    assert_allclose(result.poses[0, :, 0], [0, -3, 3], atol=1e-5)


@pytest.mark.parametrize("refine", ["gradient", "probe"])
def test_penalty_selects_the_pose_but_is_not_in_the_score(refine):
    result = maximize(QuadraticScorer(penalty=4.0), refine=refine, steps=3)
    assert_allclose(result.poses[0, 2, 0], 1, atol=1e-5)
    assert_allclose([result.scores[0, 2], result.penalized_scores[0, 2]], [-16, -20], atol=1e-4)


def test_pruned_class_keeps_its_best_score_among_the_visited_poses():
    result = maximize(QuadraticScorer(), steps=1, keep=[(1, 1)])
    assert_allclose(result.poses[0, :, 0], [1, 0, 1], atol=1e-5)


def test_label_is_never_pruned():
    result = maximize(QuadraticScorer(), ops.array([1]), steps=2, keep=[(1, 1)])
    assert_allclose(result.poses[0, :, 0], [0, -2, 0], atol=1e-5)


def test_last_step_computes_no_gradient():
    maximize(scorer := QuadraticScorer(), steps=2)
    assert scorer.calls == ["initial scores", "initial gradient", "scores with gradient", "scores"]


def test_select_top_classes_ranks_the_label_first():
    scores = ops.array([[3.0, 1.0, 2.0], [3.0, 1.0, 2.0]])
    assert_array_equal(select_top_classes(scores, 2, ops.array([1, 0])), [[1, 0], [0, 2]])
