import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from keras_stn import SupportClassifier, SupportMask, build_network

from support.deformable_models import (
    UPRIGHT_IMAGES,
    build_template_model,
    find_changed_weights,
    get_weight_ids,
)
from support.grappler import without_grappler  # noqa: F401

LABELS = np.arange(3)
CLUTTERED_IMAGES = UPRIGHT_IMAGES.copy()
CLUTTERED_IMAGES[:, :, :2] = 255


@pytest.fixture(scope="module")
def deformable():
    return build_template_model(family="translation", steps=0)


@pytest.fixture(scope="module")
def model(deformable):
    keras.utils.set_random_seed(0)
    model = SupportClassifier(deformable, "block3-4/2", SupportMask(threshold=0.1))
    model.adapt(UPRIGHT_IMAGES, LABELS)
    model.compile("adam", "sparse_categorical_crossentropy")
    return model


def test_masked_views_have_no_clutter(model):
    views = model.masked_views(CLUTTERED_IMAGES)
    for label, image in enumerate(UPRIGHT_IMAGES):
        expected = np.where(image > 0.1 * image.max(), image, 0)
        assert_allclose(views[label, label], expected, atol=0.01)


def test_without_second_stage_each_class_scores_its_masked_view(model, deformable):
    views = tf.constant(model.masked_views(CLUTTERED_IMAGES))
    scores = [np.diag(deformable.search.score_views(class_views)) for class_views in views]
    one_stage_model = SupportClassifier(deformable, None, model.head.mask)
    assert_allclose(one_stage_model(CLUTTERED_IMAGES), tf.nn.softmax(scores), atol=1e-5)


def test_training_changes_only_the_second_stage(model):
    changes = find_changed_weights(model, lambda: model.train_on_batch(UPRIGHT_IMAGES, LABELS))
    assert changes == get_weight_ids(model.head.second_stage)


def test_evaluate_reports_the_loss_of_the_predictions(model):
    expected = -np.log(np.diag(model(CLUTTERED_IMAGES)).clip(1e-7, 1 - 1e-7)).mean()
    actual = model.evaluate(CLUTTERED_IMAGES, LABELS, verbose=0)
    assert actual == pytest.approx(expected, rel=1e-3)


def test_original_deformable_classifier_stays_trainable(model, deformable):
    assert deformable.trainable_weights and not model.deformable.trainable_weights


def test_keras_file_round_trip_when_compiled(model, tmp_path):
    model.save(tmp_path / "model.keras")
    restored = keras.saving.load_model(tmp_path / "model.keras")
    assert_allclose(restored(CLUTTERED_IMAGES), model(CLUTTERED_IMAGES))


def test_scale_scores_multiplies_the_logits(deformable):
    model = SupportClassifier(deformable, second_stage=None)
    probabilities = np.float64(model(UPRIGHT_IMAGES)) ** 0.1
    model.scale_scores(0.1)
    expected = probabilities / probabilities.sum(axis=1, keepdims=True)
    assert_allclose(model(UPRIGHT_IMAGES), expected, atol=1e-5)


def test_second_stage_must_score_every_class(deformable):
    with pytest.raises(ValueError, match=r"second stage's output .* expected \(batch, 3\)"):
        SupportClassifier(deformable, build_network("GAP", 4))


def test_constructor_requires_a_deformable_classifier():
    with pytest.raises(TypeError, match="deformable is a str, expected a DeformableClassifier"):
        SupportClassifier("deformable_mnist1000")
