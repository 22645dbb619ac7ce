"""The `.keras` files that commit be9c7a3 stored, one for each public model, still load.

Keras builds weight paths from attribute names and class names, private ones included, and
checkpoints store variables by position. A rename or a reordering fails these tests.
"""

import json
import lzma

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

import keras_stn

from support.paths import FIXTURES_DIRECTORY
from support.stored_formats import compute_outputs, describe_storage

MODELS_DIRECTORY = FIXTURES_DIRECTORY / "format_2" / "models"
EXPECTED_STORAGE = json.loads((MODELS_DIRECTORY / "storage.json").read_text())


@pytest.fixture(scope="module", params=EXPECTED_STORAGE)
def class_name(request):
    return request.param


@pytest.fixture(scope="module")
def stored_model(class_name, tmp_path_factory):
    path = tmp_path_factory.mktemp("stored") / "model.keras"
    path.write_bytes(lzma.decompress((MODELS_DIRECTORY / f"{class_name}.keras.xz").read_bytes()))
    return keras.saving.load_model(path)


def test_stored_model_gives_its_recorded_outputs(class_name, stored_model):
    expected = dict(np.load(MODELS_DIRECTORY / f"{class_name}.npz"))
    actual = compute_outputs(stored_model, expected.pop("arr_0"))
    assert type(stored_model).__name__ == class_name and actual.keys() == expected.keys()
    for name, values in expected.items():
        assert_allclose(actual[name], values, rtol=1e-3, atol=1e-4)


def test_stored_model_keeps_its_weight_paths_and_variable_order(class_name, stored_model, tmp_path):
    assert describe_storage(stored_model, tmp_path) == EXPECTED_STORAGE[class_name]


def test_fixtures_cover_every_public_model():
    public_objects = [getattr(keras_stn, name) for name in keras_stn.__all__]
    public_classes = [value for value in public_objects if isinstance(value, type)]
    model_names = {cls.__name__ for cls in public_classes if issubclass(cls, keras.Model)}
    assert model_names == set(EXPECTED_STORAGE) - {"Functional"}
