import numpy as np
import pytest

from keras_stn import SceneGenerator, rectify, scene_batches
from keras_stn.data.scenes import Scene

from support.document_images import DOCUMENT_CORNERS, DOCUMENT_IMAGE


def read_batch(*, seed, start, skip_count=0):
    batches = scene_batches(SceneGenerator(seed=seed), batch_size=3, start=start)
    return next(batches.skip(skip_count).as_numpy_iterator())


@pytest.fixture(scope="module")
def third_batch():
    return read_batch(seed=0, start=2)


def test_batch_does_not_depend_on_start_step(third_batch):
    np.testing.assert_equal(read_batch(seed=0, start=0, skip_count=2), third_batch)


def test_batch_depends_on_seed(third_batch):
    images, _ = third_batch
    other_images, _ = read_batch(seed=1, start=2)
    assert (images != other_images).mean() > 0.9


def test_corners_follow_augmented_labeled_image():
    scene = Scene(np.array(DOCUMENT_IMAGE), DOCUMENT_CORNERS)
    batches = scene_batches(SceneGenerator(), batch_size=24, photos=[scene], photo_share=1.0)
    images, targets = next(batches.as_numpy_iterator())
    for image, corners in zip(images, targets["corners"], strict=True):
        gray = rectify(image, corners, "120x120", margin=0.1).mean(axis=2)
        for rotation_count in range(4):  # The edge of the page is at row 10.
            outside, inside = np.rot90(gray, rotation_count)[[8, 12], 20:100]
            assert np.median(inside - outside) > 10
