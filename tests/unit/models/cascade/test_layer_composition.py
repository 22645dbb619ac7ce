"""`PSTN` and `Aligner` as parts of a custom model."""

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

from keras_stn import PSTN, Aligner, Warp, build_network
from keras_stn.geometry import TransformFamily

from support.smooth_images import make_smooth_images

IMAGES = make_smooth_images().astype("float32")


def build_localizer():
    return build_network("block3-4/2 GAP")


def test_pstn_learns_translation_of_feature_maps():
    images = keras.Input((20, 24, 3))
    features = keras.layers.Conv2D(16, 1, trainable=False)(images / 255)
    params = PSTN(keras.layers.GlobalAveragePooling2D(), "translation")(features)
    warp = Warp("translation", fill_mode="nearest")
    model = keras.Model(images, warp([features, params]))
    expected_params = np.tile(np.float32([0.1, -0.15]), (3, 1))
    targets = warp([keras.Model(images, features)(IMAGES), expected_params])
    model.compile(keras.optimizers.Adam(2e-3), "mse")
    for _ in range(200):
        model.train_on_batch(IMAGES, targets)
    assert_allclose(keras.Model(images, params)(IMAGES), expected_params, atol=0.01)


def test_aligner_accepts_custom_family():
    class Zoom(TransformFamily):
        num_params = 1

        def map_points(self, params, points, aspect=1.0):
            return points * (1 + params[:, None])

    assert_allclose(Aligner([build_localizer()], Zoom())(IMAGES), IMAGES, atol=1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: PSTN("resnet"), "localiser is 'resnet'"),
        (lambda: PSTN(keras.layers.Conv2D(2, 3))(keras.Input((None, None, 3))), "a fixed size"),
        (lambda: Aligner([build_localizer()], "thin_plate_spline", "compose"), "use 'add'"),
        (lambda: Aligner([build_localizer()], window=22)(IMAGES), r"window is \(22, 22\)"),
    ],
)
def test_layer_rejects_invalid_arguments(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
