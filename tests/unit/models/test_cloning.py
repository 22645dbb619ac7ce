import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from keras_stn import DeformableClassifier
from keras_stn.models.cloning import convert_model_to_float32

from support.cascade_variants import align_eagerly
from support.factories import build_small_model, randomize_weights
from support.grappler import without_grappler  # noqa: F401
from support.smooth_images import make_smooth_images

IMAGES = make_smooth_images(4)
CLASSIFIER = "conv3-3 FC(4)"


@pytest.fixture(scope="module")
def cascade():
    keras.utils.set_random_seed(0)
    metadata = {"recipe": {"name": "tiny"}, "source": "test"}
    return randomize_weights(build_small_model(classifier=CLASSIFIER, metadata=metadata))


@pytest.fixture(scope="module")
def deformable():
    keras.utils.set_random_seed(0)
    model = DeformableClassifier((20, 24, 3), 4, CLASSIFIER, proposer="conv3-2 GAP", steps=0)
    return randomize_weights(model)


@pytest.mark.parametrize("fixture_name", ["cascade", "deformable"])
def test_with_classes_replaces_only_the_last_layer(fixture_name, request):
    model = request.getfixturevalue(fixture_name)
    clone = model.with_classes(["a", "b"])
    assert (clone.class_names, clone(IMAGES).shape, model.num_classes) == (["a", "b"], (4, 2), 4)
    hidden_weights = clone.classifier.get_weights()[:4], model.classifier.get_weights()[:4]
    assert all(map(np.array_equal, *hidden_weights, strict=True))


def test_with_classes_keeps_the_alignment(cascade):
    clone = cascade.with_classes(["a", "b"])
    assert_allclose(
        align_eagerly(clone, IMAGES)["corners"], align_eagerly(cascade, IMAGES)["corners"]
    )


def test_with_classes_drops_the_recipe_from_the_metadata(cascade):
    assert cascade.with_classes(["a", "b"]).metadata == {"source": "test"}


def test_with_classes_resets_the_class_specific_weights_for_an_equal_class_count(deformable):
    references = deformable.search.references
    references.assign(np.ones(references.shape))
    clone = deformable.with_classes(list("abcd"))
    assert_array_equal(clone.search.references, 0)
    assert_array_equal(clone.classifier.get_weights()[-1], 0)


def test_with_classes_keeps_the_last_layer_for_the_same_classes(cascade):
    clone = cascade.with_classes(cascade.class_names)
    assert clone is not cascade
    assert all(map(np.array_equal, clone.get_weights(), cascade.get_weights(), strict=True))


def test_with_classes_rejects_a_classifier_without_a_dense_head():
    model = build_small_model(
        stages=1,
        classifier=keras.Sequential(
            [keras.layers.Conv2D(4, 1), keras.layers.GlobalAveragePooling2D()]
        ),
    )
    with pytest.raises(ValueError, match="does not end in a dense layer"):
        model.with_classes(["a", "b"])


def test_convert_model_to_float32_returns_a_float32_model_itself(cascade):
    assert convert_model_to_float32(cascade) is cascade


def test_convert_model_to_float32_replaces_a_mixed_policy(policy):
    policy("mixed_bfloat16")
    model = build_small_model(stages=1)
    policy("float32")
    assert model.classifier.layers[0].compute_dtype == "bfloat16"
    assert convert_model_to_float32(model).classifier.layers[0].compute_dtype == "float32"
