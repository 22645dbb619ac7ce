from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from keras_stn import CSTN

from support.cascade_variants import SHIFT_PERTURBATION
from support.factories import build_small_model, randomize_weights
from support.grappler import without_grappler  # noqa: F401
from support.smooth_images import make_smooth_images

IMAGES, LABELS = make_smooth_images(4), np.arange(4)
SUPERVISED_TARGETS = {"labels": LABELS, "perturbation": SHIFT_PERTURBATION}
SAMPLE_WEIGHTS = np.float32([1, 2, 3, 0])
LOSS = "sparse_categorical_crossentropy"


class WeightUpdates(NamedTuple):
    aligner: np.ndarray
    classifier: np.ndarray


def flatten_weights(layer):
    return np.concatenate([weight.ravel() for weight in layer.get_weights()])


def compute_weight_updates(*data, optimizer="sgd", aligner_lr_ratio=1, **compile_options):
    """Returns the change of the weights in one training step from a fixed initialization."""
    keras.utils.set_random_seed(0)
    model = randomize_weights(build_small_model(stages=1))
    model.compile(optimizer, LOSS, aligner_lr_ratio=aligner_lr_ratio, **compile_options)
    aligner_weights = flatten_weights(model.aligner)
    classifier_weights = flatten_weights(model.classifier)
    model.train_step(tf.nest.map_structure(tf.constant, data))
    return WeightUpdates(
        flatten_weights(model.aligner) - aligner_weights,
        flatten_weights(model.classifier) - classifier_weights,
    )


@pytest.fixture(scope="module")
def label_updates():
    """The updates of SGD without corner supervision."""
    return compute_weight_updates(IMAGES, LABELS)


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_aligner_lr_ratio_scales_only_the_aligner_update(optimizer):
    full = compute_weight_updates(IMAGES, LABELS, optimizer=optimizer)
    scaled = compute_weight_updates(IMAGES, LABELS, optimizer=optimizer, aligner_lr_ratio=0.1)
    assert np.abs(full.aligner).max() > 1e-4
    assert_allclose(scaled.aligner, 0.1 * full.aligner, atol=1e-7)
    assert_allclose(scaled.classifier, full.classifier, atol=1e-7)


def test_corner_supervision_changes_only_the_aligner_update(label_updates):
    supervised = compute_weight_updates(IMAGES, SUPERVISED_TARGETS)
    assert np.abs(supervised.aligner - label_updates.aligner).max() > 1e-3
    assert_allclose(supervised.classifier, label_updates.classifier, atol=1e-7)


def test_zero_corner_weight_disables_corner_supervision(label_updates):
    updates = compute_weight_updates(IMAGES, SUPERVISED_TARGETS, corner_weight=0)
    assert_allclose(updates.aligner, label_updates.aligner, atol=1e-7)


def test_sample_weights_scale_both_losses():
    weighted = compute_weight_updates(IMAGES, SUPERVISED_TARGETS, np.float32([2, 2, 0, 0]))
    first_targets = {name: values[:2] for name, values in SUPERVISED_TARGETS.items()}
    expected = compute_weight_updates(IMAGES[:2], first_targets)
    assert_allclose(weighted.aligner, expected.aligner, atol=1e-6)
    assert_allclose(weighted.classifier, expected.classifier, atol=1e-6)


def test_aligner_clipnorm_clips_the_gradient_of_each_image():
    """With no fusion, the gradient of the head's bias is the mean of those of the updates."""

    def compute_bias_gradient(indices, clipnorm):
        keras.utils.set_random_seed(0)
        model = randomize_weights(build_small_model(CSTN, stages=1))
        optimizer = keras.optimizers.SGD(1.0)
        model.compile(optimizer, LOSS, aligner_lr_ratio=1, aligner_clipnorm=clipnorm)
        bias = model.aligner.pstns[0].head.bias
        initial_bias = bias.numpy()
        model.train_step((tf.constant(IMAGES[indices]), tf.constant(LABELS[indices])))
        return initial_bias - bias.numpy()

    gradients = np.stack([compute_bias_gradient([index], None) for index in range(4)])
    norms = np.linalg.norm(gradients, axis=1, keepdims=True)
    clipnorm = float(np.median(norms))
    expected = np.mean(gradients * np.minimum(1, clipnorm / norms), axis=0)
    assert_allclose(compute_bias_gradient([0, 1, 2, 3], clipnorm), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("aligner_lr_ratio", -1),
        ("aligner_delay", 0.5),
        ("corner_weight", -1),
        ("aligner_clipnorm", 0),
    ],
)
def test_compile_rejects_invalid_arguments(name, value):
    with pytest.raises(ValueError, match=f"{name} is {value}"):
        build_small_model(stages=1).compile("sgd", LOSS, **{name: value})


@pytest.fixture(scope="module")
def compiled_model():
    keras.utils.set_random_seed(0)
    model = randomize_weights(build_small_model())
    model.compile("adam", LOSS, metrics=["accuracy"], aligner_lr_ratio=0.5)
    return model


def compute_classification_loss(model):
    return np.mean(-SAMPLE_WEIGHTS * np.log(model(IMAGES).numpy()[LABELS, LABELS]))


def test_evaluate_returns_the_weighted_classification_loss_and_the_metrics(compiled_model):
    loss, accuracy = compiled_model.evaluate(
        IMAGES, SUPERVISED_TARGETS, sample_weight=SAMPLE_WEIGHTS, verbose=0
    )
    assert_allclose(loss, compute_classification_loss(compiled_model), rtol=1e-4)
    assert_allclose(accuracy, np.mean(np.argmax(compiled_model(IMAGES), 1) == LABELS), rtol=1e-4)


class FitResult(NamedTuple):
    initial_weights: list
    history: dict
    checkpoint_path: Path


@pytest.fixture(scope="module")
def fit_result(compiled_model, tmp_path_factory):
    """A `fit` at a learning rate of 0, which early stopping ends after 2 epochs."""
    checkpoint_path = tmp_path_factory.mktemp("fit") / "best.keras"
    initial_weights = compiled_model.get_weights()
    history = compiled_model.fit(
        IMAGES,
        SUPERVISED_TARGETS,
        sample_weight=SAMPLE_WEIGHTS,
        validation_data=(IMAGES, SUPERVISED_TARGETS, SAMPLE_WEIGHTS),
        epochs=9,
        callbacks=[
            keras.callbacks.LearningRateScheduler(lambda epoch: 0.0),
            keras.callbacks.EarlyStopping(patience=1),
            keras.callbacks.ModelCheckpoint(checkpoint_path),
        ],
        verbose=0,
    ).history
    return FitResult(initial_weights, history, checkpoint_path)


def test_fit_logs_the_loss_without_the_corner_loss(compiled_model, fit_result):
    history = fit_result.history
    assert set(history) == {"loss", "accuracy", "val_loss", "val_accuracy", "learning_rate"}
    expected = [compute_classification_loss(compiled_model)] * 4
    assert_allclose(history["loss"] + history["val_loss"], expected, rtol=1e-4)


def test_learning_rate_callback_applies_to_every_weight(compiled_model, fit_result):
    weights = compiled_model.get_weights()
    assert all(map(np.array_equal, fit_result.initial_weights, weights, strict=True))


def test_checkpoint_restores_the_compile_options_and_the_optimizer(fit_result):
    restored = keras.saving.load_model(fit_result.checkpoint_path)
    assert restored.aligner_lr_ratio == 0.5
    assert restored.optimizer.iterations == 2


@pytest.mark.parametrize("policy_name", ["mixed_float16", "mixed_bfloat16"])
def test_model_trains_in_mixed_precision(policy_name, policy):
    policy(policy_name)
    model = build_small_model(stages=1, classifier="block3-4 P")
    model.compile(keras.optimizers.Adam(3e-3), LOSS, aligner_lr_ratio=0.1)
    losses = model.fit(IMAGES, LABELS, epochs=25, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2
    assert model(IMAGES).dtype == "float32"


@pytest.mark.parametrize("policy_name", ["mixed_float16", "mixed_bfloat16"])
def test_geometry_stays_float32_in_mixed_precision(policy_name, policy):
    policy(policy_name)
    corners = np.tile(np.float32([[4.001, 3], [20, 3.002], [20.003, 17], [4, 17.004]]), (4, 1, 1))
    assert_allclose(build_small_model().align(IMAGES, corners)["corners"], corners, atol=1e-4)
