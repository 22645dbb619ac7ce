"""Checks that two replicas make the same update as one: `python replica_worker.py CASE...`.

It is a script because TensorFlow splits a CPU into logical devices only before its first use. It
prints the name of each case that passes.
"""

import gc
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from numpy.testing import assert_allclose

import keras_stn
from keras_stn.data.labeled_images import disable_autotune

from support.factories import build_small_model, randomize_weights
from support.smooth_images import make_smooth_images

INPUT_SHAPE = 20, 24, 3
IMAGES = make_smooth_images(4, 20, 24)
LABELS = np.arange(4)
SAMPLE_WEIGHTS = np.float32([1, 2, 0.5, 1])
TRANSLATIONS = np.tile(np.float32([[1, 0, 0.2], [0, 1, 0], [0, 0, 1]]), (4, 1, 1))
CORNERS = np.float32([[3, 3], [20, 4], [19, 17], [4, 16]] + LABELS[:, None, None] / 4)
CROSS_ENTROPY = {"loss": "sparse_categorical_crossentropy"}


class Case(NamedTuple):
    build_model: Callable[[], keras.Model]
    compile_options: dict[str, Any]
    targets: Any


def build_deformable_classifier(**options):
    return keras_stn.DeformableClassifier(INPUT_SHAPE, 4, "conv3-2 GAP", steps=0, **options)


def build_support_classifier():
    model = keras_stn.SupportClassifier(build_deformable_classifier(starts=1), "conv3-2 GAP")
    model.head.mask.supports.assign(np.ones(model.head.mask.supports.shape))
    return model


def build_document_aligner():
    """Freezes batch normalization, whose statistics differ between one replica and two."""
    model = keras_stn.DocumentAligner(stages=["page"])
    for layer in model._flatten_layers():
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.trainable = False
    return model


def build_regressor_with_aligner():
    aligner = keras_stn.Aligner([keras_stn.build_network("conv3-2 P")], "affine")
    regressor = keras.Sequential(
        [
            keras.layers.Rescaling(0.01),
            keras.layers.GlobalMaxPool2D(),
            keras.layers.Dense(1, kernel_regularizer="l2"),
        ]
    )
    return keras_stn.WithAligner(INPUT_SHAPE, aligner, regressor)


CASES = {
    "cascade": Case(
        lambda: build_small_model(stages=1),
        CROSS_ENTROPY,
        {"labels": LABELS, "perturbation": TRANSLATIONS},
    ),
    "with_aligner": Case(
        build_regressor_with_aligner, {"loss": "mse", "aligner_delay": 1}, SAMPLE_WEIGHTS
    ),
    "deformable": Case(
        lambda: build_deformable_classifier(starts=2, proposer="conv3-2 GAP"),
        {"pose_weight": 1.0},
        LABELS,
    ),
    "support": Case(build_support_classifier, CROSS_ENTROPY, LABELS),
    "document": Case(build_document_aligner, {}, CORNERS),
}


def fit_one_epoch(case, strategy, initial_weights):
    """Returns the loss and the update of each weight."""
    # A batch of three is uneven, and the last batch, of one, leaves a replica empty.
    data = tf.data.Dataset.from_tensor_slices((IMAGES, case.targets, SAMPLE_WEIGHTS)).batch(3)
    keras.utils.set_random_seed(0)
    with strategy.scope():
        model, run_eagerly = case.build_model(), strategy.num_replicas_in_sync == 1
        model.compile(keras.optimizers.SGD(0.05), run_eagerly=run_eagerly, **case.compile_options)
    model.set_weights(initial_weights)
    loss = model.fit(disable_autotune(data), shuffle=False, verbose=0).history["loss"]
    return loss, [new - old for new, old in zip(model.get_weights(), initial_weights, strict=True)]


def check_case(name, mirrored_strategy):
    case = CASES[name]
    weights = randomize_weights(case.build_model()).get_weights()
    expected_loss, expected_updates = fit_one_epoch(case, tf.distribute.get_strategy(), weights)
    loss, updates = fit_one_epoch(case, mirrored_strategy, weights)
    largest_update = max(np.abs(update).max() for update in expected_updates)
    assert largest_update > 1e-3, name
    for actual, expected in zip([loss, *updates], [expected_loss, *expected_updates], strict=True):
        assert_allclose(actual, expected, rtol=1e-4, atol=1e-3 * largest_update, err_msg=name)


def main(case_names):
    gc.set_threshold(200_000, 20, 100)
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})  # for two steps
    mirrored_strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    for name in case_names:
        check_case(name, mirrored_strategy)
        print(name)


if __name__ == "__main__":
    main(sys.argv[1:])
