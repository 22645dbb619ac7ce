import numpy as np
import pytest
from numpy.testing import assert_allclose

from keras_stn.models.cascade.corner_loss import compute_corner_loss

from support.cascade_variants import SHIFT_PERTURBATION
from support.factories import build_small_model
from support.smooth_images import make_smooth_images

WINDOW_SHIFT = 0.3
"""`SHIFT_PERTURBATION` in half windows: 0.2 of 12 pixels is 0.3 of 8 pixels."""


@pytest.fixture(scope="module")
def model():
    return build_small_model()


def compute_loss(model, initial_shift, perturbation):
    initial_warp = np.tile(np.float32([initial_shift, 0]), (4, 4))
    poses = model.compute_poses([make_smooth_images(4), initial_warp])
    return compute_corner_loss(model.aligner, poses[1:], poses[0].source, perturbation).numpy()


def test_corner_loss_is_zero_for_the_inverse_of_the_perturbation(model):
    assert_allclose(compute_loss(model, -WINDOW_SHIFT, SHIFT_PERTURBATION), 0, atol=2e-3)


def test_corner_loss_follows_its_formula(model):
    expected = WINDOW_SHIFT / (1 + WINDOW_SHIFT)
    assert_allclose(compute_loss(model, 0, SHIFT_PERTURBATION), expected, atol=1e-4)


def test_corner_loss_is_bounded_for_corners_on_the_horizon(model):
    perturbation = np.tile(np.float32([[1, 0, 0], [0, 1, 0], [1.5, 0, 1]]), (4, 1, 1))
    assert (compute_loss(model, 0, perturbation) <= 1).all()
