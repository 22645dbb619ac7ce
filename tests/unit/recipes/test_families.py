"""The validation and the documentation of each family's own fields."""

import dataclasses
import inspect
import re

import pytest

from keras_stn import RECIPES, DeformableRecipe, DocumentRecipe, Recipe, SupportRecipe
from keras_stn.recipes.base import BaseRecipe
from keras_stn.recipes.classification import ClassRecipe

RECIPE_CLASSES = BaseRecipe, ClassRecipe, Recipe, DeformableRecipe, SupportRecipe, DocumentRecipe


@pytest.mark.parametrize(
    ("recipe_name", "settings", "message"),
    [
        ("gtsrb", {"sigma": 10}, "sigma is 10"),
        ("gtsrb", {"augmentation.blurr": 1}, "blurr"),
        ("gtsrb", {"network.stage": 1}, "stage"),
        ("gtsrb", {"network": 3}, "network is 3, expected a dict"),
        ("gtsrb", {"model": "ResNet"}, "model is 'ResNet'"),
        ("gtsrb", {"dataset": "imagenet"}, "imagenet"),
        ("gtsrb", {"epochs": 2}, "epochs is 2, expected it to be unset because dataset is 'gtsrb'"),
        ("gtsrb", {"start": "destnet_gtsrb"}, "network is .* because start supplies it"),
        ("deformable_mnist_rot", {"steps": 100}, "expected at least warm_steps"),
        ("deformable", {"loss": "mse"}, "loss is 'mse'"),
        ("decluttered_mnist1000", {"start": "run", "network": {}}, "start is 'run', expected None"),
        ("document_scenes", {"photo_share": 1.5}, "photo_share is 1.5, expected a fraction"),
        ("document_scenes", {"network.window": 1}, "window"),
    ],
)
def test_recipe_rejects_invalid_setting(recipe_name, settings, message):
    with pytest.raises(ValueError, match=message):
        RECIPES[recipe_name].override(settings)


@pytest.mark.parametrize("name", ["destnet", "deformable", "document_aligner"])
def test_every_numeric_field_rejects_a_negative_value(name):
    for field in dataclasses.fields(RECIPES[name]):
        if field.type in (int, float, float | None):
            with pytest.raises(ValueError, match=f"{field.name} is -1"):
                RECIPES[name].override({field.name: -1})


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"steps": 5}, (5, None)),
        ({"epochs": 3}, (1, 3)),
        ({"steps": 5, "epochs": 3}, (5, 3)),
        ({"seed": 1}, (1200, 10)),
    ],
)
def test_override_lets_steps_or_epochs_alone_set_the_length(settings, expected):
    recipe = RECIPES["destnet"].override(settings)
    assert (recipe.steps, recipe.epochs) == expected


def test_phase_steps_may_exceed_steps_until_epochs_are_applied():
    recipe = RECIPES["deformable"].override({"epochs": 50, "warm_steps": 100})
    with pytest.raises(ValueError, match="expected at least warm_steps"):
        recipe.override({"seen": {"digest": ""}})


@pytest.mark.parametrize("recipe_class", RECIPE_CLASSES)
def test_docstring_describes_every_field_of_its_class(recipe_class):
    """The manual's reference of settings is generated from these entries."""
    field_names = {field.name for field in dataclasses.fields(recipe_class)}
    declared_names = field_names & set(inspect.get_annotations(recipe_class))
    documented_names = set(re.findall(r"^    (\w+): ", inspect.getdoc(recipe_class), re.MULTILINE))
    assert declared_names <= documented_names <= field_names
