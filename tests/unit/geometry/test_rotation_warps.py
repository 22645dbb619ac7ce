import numpy as np
import pytest
from numpy.testing import assert_allclose

from keras_stn.geometry import FAMILIES, get_family, warp

from support.smooth_images import make_smooth_images


@pytest.mark.parametrize("name", [name for name in FAMILIES if get_family(name).rotates])
def test_from_angle_warps_a_non_square_image_like_rotation(name):
    family, images = get_family(name), make_smooth_images(1, height=20, width=24)
    actual = warp(images, family.from_angle(np.float32([[2.5]]), 24 / 20), family)
    assert_allclose(actual, warp(images, [[2.5]], "rotation"), atol=0.1)
