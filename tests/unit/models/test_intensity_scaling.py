import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from keras_stn import Unaligned
from keras_stn.inference.preprocessing import Framing
from keras_stn.models.intensity_scaling import scale_uint16_images

from support.factories import build_small_model
from support.smooth_images import make_smooth_images

FRAMING = {"shape": (20, 24, 3), "levels": (1000, 3550)}
IMAGES = make_smooth_images()
UINT16_IMAGES = 1000 + 10 * IMAGES.astype("uint16")


def test_scale_uint16_images_leaves_other_arrays_unchanged():
    data = IMAGES, np.arange(3, dtype="uint16"), None
    scaled = scale_uint16_images(data, Framing(**FRAMING))
    assert all(actual is expected for actual, expected in zip(scaled, data, strict=True))


@pytest.mark.parametrize(
    "operation",
    [
        lambda model, images: model(images),
        lambda model, images: model.align(images)["aligned"],
        lambda model, images: model.create_replica_batch(tf.constant(images)).data,
    ],
    ids=["call", "align", "step"],
)
def test_16_bit_model_scales_uint16_images_by_its_levels(operation):
    model = build_small_model(
        Unaligned, stages=0, normalization="unit", metadata={"framing": FRAMING}
    )
    assert_allclose(operation(model, UINT16_IMAGES), operation(model, IMAGES), atol=1e-3)
