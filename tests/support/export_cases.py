"""Models, images and assertions that the tests of both export formats share."""

import keras
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

from keras_stn import DeformableClassifier, SupportClassifier

from support.blob_images import make_rotated_blobs
from support.factories import build_small_model, randomize_weights
from support.smooth_images import make_smooth_images

CASCADE_IMAGES = make_smooth_images(5, seed=7)
SEARCH_IMAGES, SEARCH_LABELS, _ = make_rotated_blobs(5)
SEARCH_IMAGES = SEARCH_IMAGES.astype("uint8")
SMALL_NETWORK = "block5-4/2 block3-4/2"


def build_search_model(classifier=SMALL_NETWORK, **options):
    return randomize_weights(DeformableClassifier((24, 24, 1), 3, classifier, **options), 0.05)


def build_support_model():
    model = SupportClassifier(build_search_model(family="translation", steps=1), SMALL_NETWORK)
    model.adapt(SEARCH_IMAGES, SEARCH_LABELS)
    return model


SEARCH_MODEL_BUILDERS = {
    "gradient": lambda: build_search_model(mirror=True, starts=4, steps=2, chunk_size=7),
    "spline": lambda: build_search_model(family="thin_plate_spline", steps=1, penalty=1.0),
    "proposer_and_probe": lambda: build_search_model(
        "conv3-2 P", proposer=SMALL_NETWORK, refine="probe", steps=1
    ),
    "support": build_support_model,
}


class NegateInGraph(keras.layers.Layer):
    def call(self, scores):
        return scores if tf.executing_eagerly() else -scores


def build_model_that_differs_in_graph():
    """Returns a cascade whose exports give other probabilities than the model does."""
    layers = [keras.layers.Flatten(), keras.layers.Dense(4), NegateInGraph()]
    # No image file has two channels, so the export skips the slow trace of `serving_bytes`.
    return build_small_model(input_shape=(20, 24, 2), stages=1, classifier=keras.Sequential(layers))


def assert_matches_cascade(outputs, model, images=CASCADE_IMAGES, aligner_only=False):
    expected = model.align(images)
    if not aligner_only:
        expected["probabilities"] = model(images).numpy()
    assert set(outputs) == set(expected)
    for name, values in expected.items():
        tolerance = 0.02 if name == "aligned" else 1e-3
        assert_allclose(outputs[name], values, atol=tolerance, err_msg=name)


def assert_matches_search(outputs, model):
    expected = model.align(SEARCH_IMAGES) | {"probabilities": model(SEARCH_IMAGES)}
    assert set(outputs) == set(expected)
    assert_array_equal(outputs["mirrored"], expected["mirrored"])
    assert_allclose(outputs["probabilities"], expected["probabilities"], atol=2e-3)
    assert_allclose(outputs["corners"], expected["corners"], atol=0.1)
