"""The base class of the geometric layers, and helpers for building them."""

import math
from typing import Any

import keras
import numpy as np

from keras_stn import backend
from keras_stn.validation import Shape

_PROBE_BATCH_SIZE = 4
_PROBE_DIMENSION = 64
"""Replaces each unknown dimension of the probe input."""
_PROBABILITY_SUM_TOLERANCE = 0.02


class GeometryLayer(keras.layers.Layer):
    """A layer whose inputs are not cast to half precision under a mixed dtype policy."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})


def is_pair(inputs: object) -> bool:
    """Returns whether `inputs` is a sequence of two tensors or of two shapes, and not one shape."""
    return (
        isinstance(inputs, list | tuple)
        and len(inputs) == 2
        and not any(item is None or isinstance(item, int) for item in inputs)
    )


def count_features(network: keras.Layer, name: str, input_shape: Shape, hint: str = "") -> int:
    """Builds `network`, and returns the number of values that it outputs for each image.

    Args:
        network: The feature extractor.
        name: Its parameter name, for the error message.
        input_shape: `(batch, height, width, channels)`.
        hint: Another remedy, which is appended to the error message.

    Returns:
        The product of the output's dimensions, without the batch dimension.

    Raises:
        ValueError: If one of those dimensions is unknown.
    """
    feature_shape = network(keras.KerasTensor((None, *input_shape[1:]))).shape[1:]
    if None in feature_shape:
        raise ValueError(
            f"the {name}'s output has shape {(None, *feature_shape)}, expected a fixed size: end "
            f"it with global pooling{hint}"
        )
    return math.prod(feature_shape)


def outputs_probabilities(classifier: keras.Layer, input_shape: Shape) -> bool:
    """Returns whether `classifier` maps noise to probabilities, and so needs no further softmax."""
    sample_shape = [dimension or _PROBE_DIMENSION for dimension in input_shape[1:]]
    noise = np.random.default_rng(0).normal(size=(_PROBE_BATCH_SIZE, *sample_shape))
    with backend.init_scope():  # a layer may be built while a function is being traced
        outputs = classifier(noise.astype("float32"), training=False)
        scores = keras.ops.convert_to_numpy(outputs).astype("float32")
    sums_to_one = np.allclose(scores.sum(axis=1), 1, atol=_PROBABILITY_SUM_TOLERANCE)
    return bool((scores >= 0).all() and sums_to_one)
