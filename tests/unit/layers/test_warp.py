import numpy as np
import pytest
from numpy.testing import assert_allclose

from keras_stn import PerspectiveWarp, Warp
from keras_stn.geometry import TransformFamily

from support.smooth_images import make_smooth_images

IMAGES = make_smooth_images().astype("float32")


@pytest.mark.parametrize("policy_name", ["mixed_float16", "mixed_bfloat16"])
def test_warp_computes_coordinates_in_float32_under_mixed_policy(policy_name, policy):
    policy(policy_name)
    stripes = np.tile(np.float32([0, 1]), 2500).reshape(1, 1, -1, 1)  # too wide for half precision
    shifted = Warp("translation", fill_mode="wrap")([stripes, np.float32([[2002 / 5000, 0]])])
    assert_allclose(np.float32(shifted), 1 - stripes, atol=0.01)


def test_warp_accepts_custom_family():
    class Zoom(TransformFamily):
        num_params = 1

        def map_points(self, params, points, aspect=1.0):
            return points * (1 + params[:, None])

    half_scale_params = np.tile([0, 0, np.log(0.5), np.log(0.5)], (3, 1))
    expected = Warp("translation_scale")([IMAGES, half_scale_params])
    assert_allclose(Warp(Zoom())([IMAGES, np.full((3, 1), -0.5)]), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: PerspectiveWarp()(IMAGES), r"expected \[images, params\]"),
        (lambda: PerspectiveWarp()([IMAGES, np.zeros((3, 6))]), r"expected \(batch, 8\)"),
        (lambda: PerspectiveWarp(fill_mode="edge"), "fill_mode is 'edge'"),
        (lambda: PerspectiveWarp(antialias=1.5), "antialias is 1.5"),
    ],
)
def test_warp_rejects_invalid_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
