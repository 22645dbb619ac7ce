import keras
import numpy as np
import pytest
from keras import ops
from numpy.testing import assert_allclose, assert_array_equal

from keras_stn import LatentTransformSearch
from keras_stn.backend.training import ReplicaBatch
from keras_stn.models.deformable.training_views import (
    gather_class_scores,
    sample_views_with_negative,
    select_candidates,
)

from support.blob_images import build_template_classifier
from support.deformable_models import IMAGES, LABELS


@pytest.fixture(scope="module")
def search():
    keras.utils.set_random_seed(0)
    layer = LatentTransformSearch(build_template_classifier(), mirror=True)
    layer.build(IMAGES.shape)
    return layer


def test_select_candidates_without_config_uses_the_identity(search):
    images, labels = ops.array(IMAGES), ops.array(LABELS)
    candidates = select_candidates(search, ReplicaBatch(images), images, labels, None, 1)
    assert_array_equal(candidates.class_indices, LABELS[:, None])
    assert_array_equal(candidates.poses, np.zeros((12, 1, 2)))


def test_only_the_negative_view_is_rotated(search):
    images = ops.array(IMAGES)
    views = sample_views_with_negative(search, ReplicaBatch(images), images, ops.zeros((12, 2, 2)))
    differences = np.abs(views - IMAGES[:, None]).max(axis=(2, 3, 4))
    assert_allclose(views[:, 0], views[:, 1])
    assert 0 < differences[:, 0].min() <= differences[:, 0].max() < 70
    assert np.median(differences[:, 2]) > 150


def test_gather_class_scores_takes_the_maximum_for_other_classes():
    view_scores = ops.array([[[1.0, 7.0, 3.0], [8.0, 2.0, 4.0]]])
    assert_array_equal(gather_class_scores(view_scores, ops.array([[0, 1]])), [[1, 2, 4]])
