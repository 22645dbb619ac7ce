import numpy as np
from numpy.testing import assert_allclose

from keras_stn import PerspectiveWarp, rectify

from support.smooth_images import make_smooth_images


def test_rectify_matches_perspective_warp():
    images = make_smooth_images(1, 90, 120)
    corners = np.array([[20, 12], [100, 20], [108, 80], [10, 70]], float)
    normalized_corners = corners / (60, 45) - 1
    offsets = normalized_corners - [[-1, -1], [1, -1], [1, 1], [-1, 1]]
    expected = PerspectiveWarp((70, 100))([images.astype("float32"), offsets.reshape(1, 8)])
    assert_allclose(rectify(images[0], corners, "100x70"), expected[0], atol=1)
