"""Short training runs of deformable classifiers on blob images."""

import keras
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from keras_stn import DeformableClassifier

from support.blob_images import compute_angle_distance, make_rotated_blobs
from support.deformable_models import (
    ANGLES,
    IMAGES,
    INPUT_SHAPE,
    LABELS,
    SMALL_NETWORK,
    UPRIGHT_IMAGES,
    build_template_model,
)
from support.markers import mark_slow


def test_proposer_learns_to_raise_the_score_of_every_class():
    options = {"proposer": "conv5-8 P FC(32)", "starts": 0, "steps": 0, "keep": None}
    model = build_template_model(num_classes=3, **options)
    model.classifier.trainable = False
    model.compile(keras.optimizers.Adam(3e-3))
    initial_scores = model.search(IMAGES)["scores"].numpy().mean(axis=0)
    for _ in range(40):
        model.train_on_batch(IMAGES, LABELS)
    assert (model.search(IMAGES)["scores"].numpy().mean(axis=0) > 1.15 * initial_scores).all()


def test_proposer_learns_full_rotations_by_imitating_the_search():
    model = build_template_model(num_classes=3, proposer="P FC(64)", starts=0, steps=0)
    model.classifier.trainable = False
    model.search.proposer.normalize.mode = "unit"
    model.compile(keras.optimizers.Adam(5e-3), training_search={"starts": 12}, aligner_lr_ratio=1)
    images, labels, _ = make_rotated_blobs(256, seed=1)
    model.fit(images, labels, epochs=25, verbose=0)
    assert np.median(compute_angle_distance(model.align(IMAGES, LABELS)["angle"], ANGLES)) < 15


@pytest.mark.parametrize("has_warm_start", [mark_slow(True), False])
def test_classifier_learns_poses_without_pose_labels(has_warm_start):
    images, labels, _ = make_rotated_blobs(96, seed=1)
    model = DeformableClassifier(INPUT_SHAPE, 3, SMALL_NETWORK, refine="probe", steps=3)
    model.compile(keras.optimizers.Adam(3e-3), metrics=["accuracy"])
    if has_warm_start:
        upright_data = UPRIGHT_IMAGES.repeat(8, axis=0), np.arange(3).repeat(8)
        model.warm_start(*upright_data, epochs=30, verbose=0)
    history = model.fit(images, labels, epochs=25, verbose=0).history
    if not has_warm_start:
        model.set_reference(UPRIGHT_IMAGES, [0, 1, 2])
    assert history["accuracy"][-1] > 0.95
    assert_array_equal(model.predict(IMAGES, verbose=0).argmax(axis=1), LABELS)
    assert compute_angle_distance(model.align(IMAGES)["angle"], ANGLES).mean() < 10
