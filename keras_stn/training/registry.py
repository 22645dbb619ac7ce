"""The registration of the model families, and the look-ups that derive from it."""

from typing import Any

from keras_stn.inference.migrations import migrate_recipe_settings
from keras_stn.models import PoseModel
from keras_stn.recipes.base import BaseRecipe
from keras_stn.training.tasks import cascade, deformable, document
from keras_stn.training.tasks.base import Task

_FAMILIES = cascade, deformable, document
"""To add a family, add its module here. The module defines `TASK_CLASSES` and `NAMED_RECIPES`."""

_TASK_CLASSES: list[type[Task]] = [
    task_class for family in _FAMILIES for task_class in family.TASK_CLASSES
]

RECIPES: dict[str, Any] = {
    recipe.name: recipe for family in _FAMILIES for recipe in family.NAMED_RECIPES
}
"""The built-in recipes by name. Pass a name or a recipe to `train`, or derive one by `override`."""

FIGURE_FILES = sorted({name for task_class in _TASK_CLASSES for name in task_class.figure_files})
"""The file names of the figures of all families."""


def get_recipe(recipe: str | BaseRecipe) -> BaseRecipe:
    """Returns the recipe of a name in `RECIPES`. A recipe is returned as it is."""
    if isinstance(recipe, BaseRecipe):
        return recipe
    if recipe not in RECIPES:
        raise ValueError(f"the recipe is {recipe!r}, expected one of {', '.join(RECIPES)}")
    return RECIPES[recipe]


def read_recipe(settings: dict[str, Any]) -> BaseRecipe:
    """Returns the recipe whose `to_dict` gave `settings`, in this or an earlier release."""
    recipe_classes = {
        model_name: task_class.recipe_class
        for task_class in _TASK_CLASSES
        for model_name in task_class.recipe_class.model_names
    }
    model_name = settings["model"]
    if model_name not in recipe_classes:
        raise ValueError(f"model is {model_name!r}, expected one of {', '.join(recipe_classes)}")
    return recipe_classes[model_name](**migrate_recipe_settings(settings))


def create_task(recipe: str | BaseRecipe) -> Task:
    """Returns the task of a recipe, or of a name in `RECIPES`."""
    recipe = get_recipe(recipe)
    for task_class in _TASK_CLASSES:
        if isinstance(recipe, task_class.recipe_class):
            return task_class(recipe)
    class_names = ", ".join(task_class.recipe_class.__name__ for task_class in _TASK_CLASSES)
    raise ValueError(f"the recipe is a {type(recipe).__name__}, expected one of {class_names}")


def find_task_class(model: PoseModel) -> type[Task] | None:
    """Returns the class of the task that builds models like `model`, or `None` if none does."""
    for task_class in _TASK_CLASSES:
        if isinstance(model, task_class.model_class):
            return task_class
    return None
