from pathlib import Path

import keras
import numpy as np
import pytest

from keras_stn import RECIPES, Recipe
from keras_stn.geometry import ThinPlateSpline


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"step": 5}, "the setting is 'step'"),
        ({"steps.count": 5}, "the setting is 'steps.count'"),
        ({"steps": "many"}, "steps is 'many'"),
        ({"batch_size": 0}, "batch_size is 0"),
        ({"minutes": -1}, "minutes is -1"),
        ({"optimizer": "lion"}, "optimizer is 'lion'"),
        ({"validation": 20}, "validation is 20, expected a fraction below 1"),
    ],
)
def test_override_rejects_invalid_setting(settings, message):
    with pytest.raises(ValueError, match=message):
        RECIPES["gtsrb"].override(settings)


def test_override_sets_one_key_of_a_dict_field():
    recipe = Recipe("recipe", "mnist", network={"stages": 2, "glimpse_size": 8})
    assert recipe.override({"network.stages": 3}).network == {"stages": 3, "glimpse_size": 8}
    assert recipe.network["stages"] == 2


def test_to_dict_converts_objects_to_json_values():
    network = {
        "classifier": keras.Sequential(),
        "family": ThinPlateSpline(3),
        "window": np.array([4, 5]),
    }
    stored_network = Recipe("recipe", "mnist", network=network).to_dict()["network"]
    assert stored_network["classifier"] == "a Sequential"
    assert stored_network["family"]["class_name"] == "ThinPlateSpline"
    assert stored_network["window"] == [4, 5]


def test_to_dict_converts_a_path_to_a_string():
    assert Recipe("recipe", "own", start=Path("run")).to_dict()["start"] == "run"
