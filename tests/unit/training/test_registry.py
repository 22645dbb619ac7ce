import pytest

from keras_stn import RECIPES, Recipe
from keras_stn.recipes.base import BaseRecipe
from keras_stn.training.registry import create_task, get_recipe, read_recipe
from keras_stn.training.tasks.cascade import CascadeTask


def test_get_recipe_rejects_an_unknown_name():
    with pytest.raises(ValueError, match="the recipe is 'typo', expected one of destnet, "):
        get_recipe("typo")


def test_read_recipe_does_not_clip_a_cascade_that_was_stored_without_the_setting():
    settings = RECIPES["gtsrb"].to_dict()
    assert settings.pop("aligner_clipnorm")
    assert read_recipe(settings).aligner_clipnorm is None


def test_read_recipe_rejects_an_unknown_model():
    with pytest.raises(ValueError, match=r"model is 'ResNet', expected one of .*DocumentAligner"):
        read_recipe({"model": "ResNet"})


def test_create_task_accepts_a_subclass_of_a_recipe():
    class CustomRecipe(Recipe):
        pass

    assert isinstance(create_task(CustomRecipe("custom", "mnist")), CascadeTask)


def test_create_task_rejects_a_recipe_of_no_family():
    with pytest.raises(ValueError, match="the recipe is a BaseRecipe, expected one of Recipe, "):
        create_task(BaseRecipe("base"))
