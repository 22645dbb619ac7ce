import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

from keras_stn.data import Augmentation

from support.dot_images import DOT_CENTER, make_dot_images, measure_dot_angles, measure_dot_centers
from support.smooth_images import make_smooth_images

IMAGES = make_smooth_images(6, 20, 24)


def augment_dots(**settings):
    images, _ = Augmentation(**settings)(make_dot_images(200), None, tf.constant([0, 1]))
    return images.numpy()


def test_flip_exchanges_labels_of_paired_classes():
    images, labels = make_smooth_images(80, 6, 6), np.arange(80) % 5
    augmentation = Augmentation(mirrors=[(0, 2), (3, 3)])
    new_images, new_labels = augmentation(images, tf.constant(labels), [0, 0])
    is_flipped = (new_images.numpy() != images).any(axis=(1, 2, 3))
    assert set(labels[is_flipped]) == set(labels[~is_flipped]) - {1, 4} == {0, 2, 3}
    assert_array_equal(new_images.numpy()[is_flipped], images[is_flipped, :, ::-1])
    assert_array_equal(new_labels, np.where(is_flipped, np.array([2, 1, 0, 3, 4])[labels], labels))


@pytest.fixture(scope="module", params=["lighting", "blur", "occlusion", "bend", "erase", "noise"])
def augment_with_seed(request):
    """One augmentation of `IMAGES` at strength 1, traced once as in a training pipeline."""
    augmentation = Augmentation(**{request.param: 1.0})
    traced = tf.function(lambda seed: augmentation(IMAGES, None, seed)[0], autograph=False)
    return lambda seed: traced(tf.constant([0, seed])).numpy()


def test_augmentation_is_function_of_seed(augment_with_seed):
    assert_array_equal(augment_with_seed(1), augment_with_seed(1))
    assert np.abs(augment_with_seed(1) - augment_with_seed(2)).max() > 5


def test_augmentation_stays_in_pixel_range(augment_with_seed):
    images = augment_with_seed(1)
    assert images.min() >= 0
    assert images.max() < 255.01


def test_lighting_accepts_grayscale_images():
    images, _ = Augmentation(lighting=1.0)(IMAGES[..., :1], None, [0, 1])
    assert images.shape == (6, 20, 24, 1)


def test_rotation_reaches_its_limit():
    assert_allclose(np.abs(measure_dot_angles(augment_dots(turn=40))).max(), 40, atol=1.5)


def test_translation_reaches_its_limit():
    offsets = measure_dot_centers(augment_dots(shift=0.1)) - DOT_CENTER
    assert_allclose(np.abs(offsets).max(axis=0), 2.8, atol=0.1)


def test_stroke_width_changes_by_up_to_one_pixel_per_side():
    areas = augment_dots(stroke=1.0).sum(axis=(1, 2, 3)) / 255
    assert_allclose([areas.min(), areas.max()], [2 * 2, 6 * 6], atol=1)
