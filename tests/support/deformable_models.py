"""The data and models that the tests of the deformable classifiers share."""

import numpy as np

from keras_stn import DeformableClassifier

from support.blob_images import build_template_classifier, make_blob_image, make_rotated_blobs

INPUT_SHAPE = 24, 24, 1
SMALL_NETWORK = "block5-8/2 block3-16/2"
IMAGES, LABELS, ANGLES = make_rotated_blobs(12)
UPRIGHT_IMAGES = np.stack([make_blob_image(label) for label in range(3)])


def build_template_model(**options):
    """Builds a `DeformableClassifier` that classifies blob images without training."""
    classifier = build_template_classifier()
    return DeformableClassifier(INPUT_SHAPE, classifier=classifier, normalization=None, **options)


def find_changed_weights(model, operation):
    """Calls `operation`, and returns the `id` of each weight of `model` that it changed."""
    initial_values = model.get_weights()
    operation()
    pairs = zip(model.weights, initial_values, strict=True)
    return {id(weight) for weight, initial in pairs if not np.array_equal(weight, initial)}


def get_weight_ids(layer):
    return {id(weight) for weight in layer.weights}
