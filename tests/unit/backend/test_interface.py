"""The selection of an implementation, and complete models on the portable one."""

import importlib
import inspect
import sys
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_stn
from keras_stn import backend

from support.factories import randomize_weights
from support.graphs import assert_structures_close, compute_values_and_gradients
from support.smooth_images import make_smooth_images

IMAGES = make_smooth_images(2, 12, 14).astype("float32")


def remove_package_modules():
    names = [name for name in sys.modules if name.partition(".")[0] == "keras_stn"]
    return {name: sys.modules.pop(name) for name in names}


@pytest.fixture(scope="module")
def portable_package():
    """A second copy of `keras_stn`, imported while Keras reports another backend.

    Replacing the attributes of `backend` would not affect the decorators that models apply at
    import time. The copy still computes on TensorFlow.
    """
    original_modules = remove_package_modules()
    try:
        with (
            mock.patch.object(keras.backend, "backend", return_value="jax"),
            # The copy registers its classes under the same names.
            mock.patch.dict(keras.saving.get_custom_objects()),
        ):
            return importlib.import_module("keras_stn")
    finally:
        remove_package_modules()
        sys.modules.update(original_modules)


@pytest.mark.parametrize("name", backend.__all__)
def test_function_has_portable_twin(name, portable_package):
    function, twin = getattr(backend, name), getattr(portable_package.backend, name)
    module_name = function.__module__.removeprefix("keras_stn.backend.tensorflow.")
    assert twin.__module__ == f"keras_stn.backend.portable.{module_name}"
    assert str(inspect.signature(twin)) == str(inspect.signature(function))


def test_portable_selection_imports_no_fast_path(portable_package):
    assert "tensorflow" not in vars(portable_package.backend)


def test_portable_sampler_matches_tensorflow(portable_package):
    params = tf.random.normal((2, 8), stddev=0.2)
    actual, expected = (
        compute_values_and_gradients(package.geometry.warp, tf.constant(IMAGES / 255), params)
        for package in (portable_package, keras_stn)
    )
    assert_structures_close(actual, expected, atol=1e-5)


def test_portable_cascade_matches_tensorflow(portable_package):
    model, portable_model = (
        package.models.DeSTNet(
            IMAGES.shape[1:], 3, stages=2, localiser="block3-2/2", classifier="conv3-2 P", window=10
        )
        for package in (keras_stn, portable_package)
    )
    portable_model.set_weights(randomize_weights(model).get_weights())
    expected = model.align(IMAGES)
    assert np.abs(expected["corners"][:, 0] - (2, 1)).min() > 0.01  # not the initial window
    assert_structures_close(portable_model.align(IMAGES), expected, atol=1e-3)
    assert_structures_close(portable_model(IMAGES), model(IMAGES), atol=1e-5)


def test_portable_search_matches_tensorflow(portable_package):
    classifier = keras.Sequential(
        [
            keras.layers.Conv2D(2, 3, activation="relu"),
            keras.layers.Flatten(),
            keras.layers.Dense(3),
        ]
    )
    actual, expected = (
        package.models.LatentTransformSearch(
            classifier, "translation", steps=1, step_size=0.05, penalty=0, chunk_size=4
        )(IMAGES / 255)
        for package in (portable_package, keras_stn)
    )
    assert np.any(expected["params"])  # the gradient steps improved on the identity
    assert_structures_close(actual, expected, atol=1e-4)
