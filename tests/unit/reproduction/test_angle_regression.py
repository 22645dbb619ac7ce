import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from keras_stn.data import LabelledImages
from keras_stn.reproduction.angle_regression import (
    AngleRecipe,
    AngleTask,
    compute_regression_angle_errors,
)
from keras_stn.training.tasks.base import Phase

from support.blob_images import compute_angle_distance

ANGLE = 30.0


def build_task(direction):
    network = {"classifier": "P P"}
    return AngleTask(
        AngleRecipe("angles", "gtsrb_triangles", network=network, batch_size=4, direction=direction)
    )


def measure_marker_angles(images):
    """The counterclockwise angle in degrees from the x axis to each image's centroid."""
    y, x = np.mgrid[-24.5:25, -24.5:25]
    weights = np.asarray(images, "float64")[..., 0]
    return np.degrees(np.arctan2(-(weights * y).sum((1, 2)), (weights * x).sum((1, 2))))


@pytest.fixture(scope="module")
def data():
    """A marker that is rotated by `ANGLE`, and a background image that has no angle."""
    upright = np.zeros((50, 50, 3), "uint8")
    upright[22:28, 36:42] = 255
    rotated = Image.fromarray(upright).rotate(ANGLE, Image.Resampling.BILINEAR)
    images = np.stack([rotated, np.zeros_like(upright)])
    return LabelledImages(images, np.array([1, 0]), np.arange(2), angles=np.array([ANGLE, np.nan]))


@pytest.mark.parametrize("direction", [False, True])
def test_batch_targets_equal_image_angles(data, direction):
    batches = build_task(direction).build_batches(Phase(1, None, data), first_step=0)
    images, targets = map(np.asarray, next(iter(batches)))
    radians = np.arctan2(targets[:, 1], targets[:, 0]) if direction else targets[:, 0]
    assert compute_angle_distance(np.degrees(radians), measure_marker_angles(images)).max() < 2


@pytest.mark.parametrize(("direction", "outputs"), [(False, [np.pi]), (True, [-1.0, 0.0])])
def test_errors_compare_decoded_outputs_with_known_angles(data, direction, outputs):
    task = build_task(direction)
    model = task.build_model()
    task.compile_model(model, keras.optimizers.SGD())
    kernel, bias = model.trainable_weights
    kernel.assign(np.zeros(kernel.shape))
    bias.assign(outputs)
    outcomes = compute_regression_angle_errors(task, model, data)
    assert_allclose(outcomes["full circle"], [180 - ANGLE], atol=1e-3)
