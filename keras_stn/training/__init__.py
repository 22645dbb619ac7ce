"""Trains a recipe: the tasks of the model families, the training loop and the run directory."""

from keras_stn.recipes.cascade import Recipe
from keras_stn.recipes.deformable import DeformableRecipe, SupportRecipe
from keras_stn.recipes.document import DocumentRecipe
from keras_stn.training.registry import RECIPES
from keras_stn.training.run import Run, train

__all__ = [
    "RECIPES",
    "DeformableRecipe",
    "DocumentRecipe",
    "Recipe",
    "Run",
    "SupportRecipe",
    "train",
]
