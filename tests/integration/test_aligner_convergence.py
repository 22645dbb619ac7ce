"""Aligners that train for long enough to show that they converge."""

import keras
import numpy as np
import pytest
from keras import layers
from numpy.testing import assert_allclose

from keras_stn import (
    Aligner,
    DeSTNet,
    WithAligner,
    build_network,
    export_tflite,
    from_preset,
    load_dataset,
    perturb,
)
from keras_stn.inference.tflite_model import TFLiteModel
from keras_stn.models.cascade.corner_loss import compute_corner_distances

from support.cascade_variants import align_eagerly
from support.markers import mark_slow

LOSS = "sparse_categorical_crossentropy"
SIGN_CLASS_COUNT = 14
BLOB_SHIFTS = np.random.default_rng(0).uniform(-4, 4, (256, 2))


@pytest.fixture(scope="module")
def signs():
    return load_dataset("drawn_signs", split="test")


@pytest.mark.parametrize("is_supervised", [False, mark_slow(True)])
def test_default_model_does_not_drift_off_the_object(signs, is_supervised):
    model = DeSTNet((50, 50, 3), SIGN_CLASS_COUNT, window=36)
    model.compile("adam", LOSS)
    batches = perturb(signs.batches(20), 0.1, 36, training=is_supervised)
    model.fit(batches, shuffle=False, verbose=0)
    corners = align_eagerly(model, signs.images[:50])["corners"]
    mean_displacement = np.abs(corners - [[7, 7], [43, 7], [43, 43], [7, 43]]).mean()
    assert 0.05 < mean_displacement < 7


@pytest.fixture(scope="module", params=[mark_slow("baked"), mark_slow("source")])
def supervised_run(request, signs):
    """A model that was trained with corner supervision, and its poses for new perturbations."""
    keras.utils.set_random_seed(0)
    protocol = request.param
    model = DeSTNet(
        (50, 50, 3),
        SIGN_CLASS_COUNT,
        stages=2,
        localiser="block3-8/2 block3-16/2 FC(32)",
        classifier="",
        window=36,
        glimpse_size=16,
        output_size=12,
    )
    model.compile(keras.optimizers.Adam(3e-3), LOSS, aligner_lr_ratio=1)
    batches = perturb(signs.batches(50), 0.1, 36, protocol, training=True)
    model.fit(batches, epochs=12, shuffle=False, verbose=0)
    test_batches = perturb(signs.batches(200), 0.1, 36, protocol, seed=9, training=True)
    inputs, targets = next(iter(test_batches))
    return model, model.compute_poses(inputs), targets


def test_corner_supervision_reduces_the_corner_distance(supervised_run):
    model, poses, targets = supervised_run

    def compute_mean_distance(pose):
        images, perturbation = poses[0].source, targets["perturbation"]
        return np.mean(compute_corner_distances(model.aligner, pose, images, perturbation))

    assert compute_mean_distance(poses[-1]) < 0.7 * compute_mean_distance(poses[0])


def test_corner_supervision_reduces_the_variance_within_classes(supervised_run):
    model, poses, targets = supervised_run

    def compute_class_variance(pose):
        views = model.normalize(model.aligner.sample_view(pose)).numpy()
        assert views.std(axis=(1, 2, 3)).mean() > 0.95  # blank views would have no variance
        class_views = (views[targets["labels"] == label] for label in range(SIGN_CLASS_COUNT))
        return np.mean([views.var(axis=0) for views in class_views])

    assert compute_class_variance(poses[-1]) < 0.85 * compute_class_variance(poses[0])


def make_blob_images(shifts):
    """Returns 24 by 24 images of a Gaussian blob, `shifts` pixels from the center."""
    offsets = np.arange(24) + 0.5 - 12
    x_offsets, y_offsets = offsets - shifts[:, :1, None], offsets[:, None] - shifts[:, 1:, None]
    return 255 * np.exp(-(x_offsets**2 + y_offsets**2) / 30)[..., None].astype("float32")


@pytest.fixture(scope="module")
def blob_run():
    """An aligner that learns to center a blob, through a frozen network that only rescales.

    Returns the model, and its weights before and after the first epoch, which is the delay.
    """
    keras.utils.set_random_seed(0)
    frozen_layer = layers.Conv2D(1, 1, kernel_initializer="ones", trainable=False)
    aligner = Aligner([build_network("conv5-4 P FC(32)")], "translation", glimpse_size=12)
    network = keras.Sequential([layers.Rescaling(1 / 255), frozen_layer])
    model = WithAligner((24, 24, 1), aligner, network)
    model.compile(keras.optimizers.Adam(0.01), "mse", aligner_lr_ratio=0.3, aligner_delay=8)
    images, targets = make_blob_images(BLOB_SHIFTS), make_blob_images(0 * BLOB_SHIFTS) / 255
    initial_weights = model.get_weights()
    model.fit(images, targets, verbose=0)
    weights_after_delay = model.get_weights()
    model.fit(images, targets, epochs=20, verbose=0)
    return model, initial_weights, weights_after_delay


def test_aligner_is_not_updated_during_the_delay(blob_run):
    _, initial_weights, weights_after_delay = blob_run
    assert all(map(np.array_equal, initial_weights, weights_after_delay, strict=True))


def test_aligner_learns_through_a_frozen_network(blob_run):
    model, *_ = blob_run
    centers = model.align(make_blob_images(BLOB_SHIFTS))["corners"].mean(axis=1)
    assert np.abs(centers - 12 - BLOB_SHIFTS).mean() < 0.4
    assert model.model.get_weights()[0] == 1


def test_reloaded_with_aligner_exports_to_tflite(blob_run, tmp_path):
    model, *_ = blob_run
    model.save(tmp_path / "model.keras")
    path = export_tflite(from_preset(tmp_path / "model.keras"), tmp_path / "model.tflite")
    images = make_blob_images(BLOB_SHIFTS[:3]).astype("uint8")
    assert_allclose(TFLiteModel(path)(images)["outputs"], model(images), atol=1e-3)
