import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

from keras_stn import perturb
from keras_stn.data import Perturbation

from support import numpy_reference
from support.smooth_images import make_smooth_images

IMAGES, LABELS = make_smooth_images(6, 20, 24), np.arange(6)
BATCHES = tf.data.Dataset.from_tensor_slices((IMAGES, LABELS)).batch(4)


def read_epoch_images(dataset):
    return np.concatenate([images for images, _ in dataset])


@pytest.fixture(scope="module")
def corner_offsets():
    """20,000 samples of σ=0.1 in pixels of a 36-pixel window, for a standard deviation of 3.6."""
    inputs, _ = Perturbation(0.1, protocol="source")(np.zeros((20_000, 1, 1, 1)), [0, 1])
    return inputs["initial_warp"].numpy() * 36 / 2


@pytest.fixture(scope="module")
def evaluation_batches():
    return perturb(BATCHES, 0.1, 14, seed=5)


@pytest.fixture(scope="module")
def training_epochs():
    """The images of the first two epochs."""
    batches = perturb(BATCHES, 0.1, 14, training=True)
    return read_epoch_images(batches), read_epoch_images(batches)


def test_corner_noise_has_independent_and_shared_components(corner_offsets):
    is_same_axis = np.kron(np.ones((4, 4)), np.eye(2))
    assert_allclose(np.cov(corner_offsets.T) / 3.6**2, np.eye(8) + is_same_axis, atol=0.06)


def test_corner_noise_is_not_truncated(corner_offsets):
    assert np.abs(corner_offsets).max() > 4 * np.sqrt(2) * 3.6


def test_source_protocol_returns_clean_images():
    inputs, _ = Perturbation(0.1, (10, 16), "source")(IMAGES, [3, 4])
    assert_array_equal(inputs["images"], IMAGES)


@pytest.mark.parametrize("fill", ["reflect", "constant"])
def test_baked_protocol_warps_by_homography_of_window(fill):
    source_inputs, _ = Perturbation(0.1, (10, 16), "source")(IMAGES, [3, 4])
    warped_images, matrices = Perturbation(0.1, (10, 16), "baked", fill)(IMAGES, [3, 4])
    window_scale = np.array([16 / 24, 10 / 20])
    corners, grid = numpy_reference.SQUARE, numpy_reference.make_grid(20, 24)
    for index, image in enumerate(IMAGES):
        offsets = np.reshape(source_inputs["initial_warp"][index], (4, 2))
        expected_matrix = numpy_reference.fit_homography(
            corners * window_scale, (corners + offsets) * window_scale
        )
        points = numpy_reference.project_points(expected_matrix, grid)
        expected_image = numpy_reference.sample_bilinear(image, points, fill)
        assert_allclose(matrices[index] / matrices[index, 2, 2], expected_matrix, atol=1e-4)
        assert_allclose(warped_images[index], expected_image, atol=0.55)


def test_folded_quadrilaterals_give_finite_outputs():
    images, matrices = Perturbation(0.3, 8, fill="mixed")(make_smooth_images(500, 10, 10), [0, 0])
    assert np.isfinite(images).all()
    assert np.isfinite(matrices).all()


def test_clean_share_of_one_leaves_images_unchanged():
    images, _ = Perturbation(0.2, 14, clean_share=1.0)(IMAGES, [0, 0])
    assert_array_equal(images, IMAGES)


def test_perturbation_rejects_invalid_clean_share():
    with pytest.raises(ValueError, match="clean_share is 50, expected a fraction"):
        Perturbation(clean_share=50)


def test_evaluation_noise_is_equal_in_each_epoch(evaluation_batches):
    assert_array_equal(read_epoch_images(evaluation_batches), read_epoch_images(evaluation_batches))


def test_evaluation_noise_depends_on_seed(evaluation_batches):
    other_images = read_epoch_images(perturb(BATCHES, 0.1, 14, seed=6))
    assert np.abs(read_epoch_images(evaluation_batches) - other_images).mean() > 5


def test_evaluation_target_is_labels_only(evaluation_batches):
    assert_array_equal(np.concatenate([target for _, target in evaluation_batches]), LABELS)


def test_training_noise_differs_between_epochs(training_epochs):
    first_epoch, second_epoch = training_epochs
    assert np.abs(first_epoch - second_epoch).mean() > 5


def test_training_noise_is_deterministic_for_seed(training_epochs):
    batches = perturb(BATCHES, 0.1, 14, training=True)
    assert_array_equal((read_epoch_images(batches), read_epoch_images(batches)), training_epochs)


def test_perturb_preserves_sample_weights():
    dataset = tf.data.Dataset.from_tensors((IMAGES, LABELS, np.arange(6.0)))
    _, _, sample_weights = next(iter(perturb(dataset)))
    assert_array_equal(sample_weights, np.arange(6.0))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sigma": 10}, "sigma is 10, expected a fraction"),
        ({"protocol": "paper"}, "protocol is 'paper'"),
        ({"fill": "edge"}, "fill is 'edge'"),
        ({"dataset": BATCHES.unbatch()}, r"expected batches of \(images, labels\)"),
    ],
)
def test_perturb_rejects_invalid_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        perturb(**{"dataset": BATCHES, **arguments})
