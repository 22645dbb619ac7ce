import numpy as np
import pytest
from numpy.testing import assert_array_equal

from keras_stn import load_dataset
from keras_stn.data import LabelledImages
from keras_stn.data.datasets.rotated import make_rotated_triangles, rotate_at_random

from support.blob_images import compute_angle_distance
from support.custom_datasets import write_npz
from support.dot_images import make_dot_images, measure_dot_angles

TRAINING_LABELS = np.random.default_rng(0).integers(0, 10, 60_000)
TEST_LABELS = [9] * 7


def write_blank_mnist(path, training_labels):
    images = np.zeros((len(training_labels), 28, 28), "uint8")
    test_images = images[: len(TEST_LABELS)]
    return write_npz(
        path, x_train=images, y_train=training_labels, x_test=test_images, y_test=TEST_LABELS
    )


@pytest.fixture(scope="module")
def mnist_path(tmp_path_factory):
    return write_blank_mnist(tmp_path_factory.mktemp("mnist") / "mnist.npz", TRAINING_LABELS)


@pytest.fixture(scope="module")
def rotated_dots():
    return rotate_at_random(LabelledImages(make_dot_images(400), np.zeros(400), np.arange(400)), 0)


@pytest.fixture(scope="module")
def gray_signs():
    """Two warning signs, one other triangle and two other signs, 36 times."""
    labels = np.tile([5, 18, 31, 13, 32], 36)
    return LabelledImages(np.full((180, 50, 50, 3), 99, "uint8"), labels, np.arange(180) // 10)


def test_rotate_at_random_records_applied_angles(rotated_dots):
    measured_angles = measure_dot_angles(rotated_dots.images)
    assert compute_angle_distance(measured_angles, rotated_dots.angles).max() < 1


def test_rotate_at_random_covers_all_quadrants(rotated_dots):
    quadrant_counts, _ = np.histogram(rotated_dots.angles, 4, (-180, 180))
    assert quadrant_counts.min() > 70


@pytest.mark.parametrize(
    ("name", "split", "expected_labels"),
    [
        ("mnist_rot", "train", TRAINING_LABELS[:12_000]),
        ("mnist_rot", "validation", TRAINING_LABELS[12_000:20_000]),
        ("mnist_rot", "test", [*TEST_LABELS, *TRAINING_LABELS[20_000:]]),
        ("mnist_upright", "train", TRAINING_LABELS),
        ("mnist_upright", "test", TEST_LABELS),
    ],
)
def test_rotated_mnist_split_has_digits_of_protocol(name, split, expected_labels, mnist_path):
    data = load_dataset(name, mnist_path, split)
    assert_array_equal(data.labels, expected_labels)
    assert (data.angles is None) == ((name, split) == ("mnist_upright", "train"))


@pytest.mark.parametrize(("name", "split"), [("mnist_rot", "upright"), ("mnist1000", "train")])
def test_mnist_subset_has_first_100_digits_of_each_class(name, split, mnist_path):
    expected_indices = [
        index
        for index, label in enumerate(TRAINING_LABELS[:2000])
        if np.sum(TRAINING_LABELS[:index] == label) < 100
    ]
    assert_array_equal(load_dataset(name, mnist_path, split).groups, expected_indices)


def test_mnist_rot_rejects_incomplete_mnist(tmp_path):
    path = write_blank_mnist(tmp_path / "mnist.npz", TRAINING_LABELS[:10])
    with pytest.raises(ValueError, match="has 10 training digits, expected all 60,000"):
        load_dataset("mnist_rot", path)


def test_rotated_triangles_keep_all_warning_signs_and_few_others(gray_signs):
    labels = make_rotated_triangles(gray_signs, "test").labels
    assert np.sum(labels == 1) == 72
    assert 0 < np.sum(labels == 0) < 15


def test_rotated_triangles_have_no_angle_for_background(gray_signs):
    data = make_rotated_triangles(gray_signs, "test")
    assert_array_equal(np.isnan(data.angles), data.labels == 0)


def test_upright_triangles_have_no_angles(gray_signs):
    upright = make_rotated_triangles(gray_signs, "upright")
    assert upright.angles is None
    assert len(upright) == len(make_rotated_triangles(gray_signs, "test"))


@pytest.mark.parametrize("split", ["test", "upright"])
def test_triangle_mask_hides_rotated_border(split, gray_signs):
    expected_image = make_rotated_triangles(gray_signs, "upright").images[0]
    images = make_rotated_triangles(gray_signs, split).images
    assert_array_equal(images, np.broadcast_to(expected_image, images.shape))
