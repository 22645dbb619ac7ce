import numpy as np
import pytest
from keras import ops
from numpy.testing import assert_allclose

from keras_stn import ScoreLoss
from keras_stn.geometry import Translation
from keras_stn.models.deformable.losses import compute_imitation_loss, compute_pose_loss

SCORES, LABELS = np.random.default_rng(0).normal(-2, 2, (40, 4)), np.arange(40) % 4
TRUE_SCORES = SCORES[np.arange(40), LABELS]
OTHER_SCORES = np.stack(list(map(np.delete, SCORES, LABELS, strict=True)))
EXPECTED_LOSSES = {
    "hinge": np.maximum(0, 1 + OTHER_SCORES.max(axis=1) - TRUE_SCORES),
    "one_against_rest": np.maximum(0, 1 - TRUE_SCORES) + np.maximum(0, 1 + OTHER_SCORES).sum(1),
    "softmax": np.log(np.exp(SCORES).sum(axis=1)) - TRUE_SCORES,
}


@pytest.mark.parametrize("kind", EXPECTED_LOSSES)
@pytest.mark.parametrize(
    "targets", [LABELS, LABELS[:, None], np.eye(4)[LABELS]], ids=["indices", "column", "one_hot"]
)
def test_score_loss_matches_the_paper(kind, targets):
    actual = ScoreLoss(kind, reduction=None)(targets, SCORES)
    assert_allclose(actual, EXPECTED_LOSSES[kind], atol=1e-5)


def test_score_loss_rejects_an_unknown_kind():
    with pytest.raises(ValueError, match="kind is 'huber', expected one of hinge"):
        ScoreLoss("huber")


@pytest.mark.parametrize("sample_weight", [None, np.float32([1, 0.5])])
def test_pose_loss_is_a_weighted_softplus_of_the_true_class_margin(sample_weight):
    best_scores, negative_scores = ops.array([[3.0, 9], [9, 0]]), ops.array([[1.0, 0], [0, 4]])
    actual = compute_pose_loss(best_scores, negative_scores, [0, 1], [2, 3], sample_weight)
    losses = np.logaddexp(0, [-2, 4]) * [2, 3]
    expected = np.mean(losses if sample_weight is None else losses * sample_weight)
    assert_allclose(actual, expected, rtol=1e-5)


@pytest.mark.parametrize(("mirror_flag", "expected"), [(0, 1.5 * 2 + 0.5 * 8), (1, 1.5 * 2)])
def test_imitation_loss_sums_weighted_distances_of_unmirrored_poses(mirror_flag, expected):
    target_poses = ops.array([[[2.0, 0, 0], [0, 4, mirror_flag]]])
    actual = compute_imitation_loss(ops.zeros((1, 2, 2)), target_poses, [0], Translation(), 1.0)
    assert_allclose(actual, expected, rtol=1e-5)
