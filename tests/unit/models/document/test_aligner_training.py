import keras
import numpy as np
import pytest
from PIL import ImageOps

from keras_stn import DocumentAligner, from_preset

from support.document_images import DOCUMENT_CORNERS, DOCUMENT_IMAGE, make_background
from support.factories import randomize_weights
from support.markers import mark_slow

IMAGES = np.array([DOCUMENT_IMAGE])
NEAR_CORNERS = np.float32([[30, 20], [790, 40], [760, 580], [10, 560]])
"""They are within the search radius of a first stage that starts from the whole image."""


@pytest.fixture(scope="module")
def page_model():
    keras.utils.set_random_seed(0)
    model = DocumentAligner(stages=["page"], fusion=None)
    model.compile(run_eagerly=True)
    return model


def compute_loss(model, targets, sample_weight=None):
    model.reset_metrics()
    return model.test_on_batch(IMAGES, targets, sample_weight, return_dict=True)["loss"]


@pytest.mark.parametrize("run_eagerly", [True, mark_slow(False)])
def test_fit_updates_every_weight_of_every_stage(run_eagerly):
    """The batch has both winding orders, a cyclic shift, and an image with no document."""
    model = randomize_weights(DocumentAligner(), 0.001)
    model.copy_weights_from(from_preset("document_aligner"))
    model.compile(keras.optimizers.Adam(1e-4), run_eagerly=run_eagerly)
    initial_values = [weight.numpy() for weight in model.aligner.trainable_weights]
    inverted_image = ImageOps.invert(DOCUMENT_IMAGE)
    images = np.array([DOCUMENT_IMAGE, inverted_image, DOCUMENT_IMAGE, make_background()])
    corners = DOCUMENT_CORNERS
    targets = np.float32([corners, corners[::-1], np.roll(corners, 1, 0), corners * np.nan])

    history = model.fit(images, targets, verbose=0).history

    assert np.isfinite(history["loss"]).all()
    for weight, initial_value in zip(model.aligner.trainable_weights, initial_values, strict=True):
        assert np.isfinite(weight).all(), weight.path
        assert (weight.numpy() != initial_value).any(), weight.path


@pytest.mark.parametrize("corners", [NEAR_CORNERS[::-1], np.roll(NEAR_CORNERS, 1, 0)])
def test_loss_ignores_the_corner_order(page_model, corners):
    expected = compute_loss(page_model, NEAR_CORNERS[None])
    assert compute_loss(page_model, corners[None]) == pytest.approx(expected)


def test_loss_depends_on_the_corner_positions(page_model):
    shifted_loss = compute_loss(page_model, NEAR_CORNERS[None] + 30)
    assert shifted_loss != compute_loss(page_model, NEAR_CORNERS[None])


def test_sample_weight_scales_the_loss(page_model):
    actual = compute_loss(page_model, NEAR_CORNERS[None], sample_weight=np.float32([3]))
    assert actual == pytest.approx(3 * compute_loss(page_model, NEAR_CORNERS[None]))


def test_tiles_add_the_orientation_cross_entropy(page_model):
    tiles, rotations = np.zeros((1, 64, 64, 1), "uint8"), np.array([2])
    targets = {"corners": NEAR_CORNERS[None], "tiles": tiles, "turns": rotations}
    untrained_cross_entropy = np.log(4)
    expected = compute_loss(page_model, NEAR_CORNERS[None]) + untrained_cross_entropy
    assert compute_loss(page_model, targets) == pytest.approx(expected)
