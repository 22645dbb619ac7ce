"""Small models that several test modules use."""

import numpy as np

from keras_stn import DeSTNet


def build_small_model(model_class=DeSTNet, input_shape=(20, 24, 3), **options):
    """Builds a cascade of 4 classes with tiny networks. `options` override the defaults."""
    defaults = {
        "stages": 2,
        "localiser": "conv3-2 P",
        "classifier": "conv3-3 P",
        "window": (14, 16),
    }
    return model_class(input_shape, 4, **{**defaults, **options})


def randomize_weights(model, scale=0.01):
    """Adds noise to every trainable weight, so that `model` no longer predicts the identity."""
    rng = np.random.default_rng(1)
    for weight in model.trainable_weights:
        weight.assign_add(rng.normal(0, scale, weight.shape))
    return model
