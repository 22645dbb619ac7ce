"""Trains a deformable classifier on a small dataset.

python examples/few_labels.py mnist1000 mnist.npz        # 1,000 digits, with a spline search
python examples/few_labels.py cifar10_400 cifar10.npz    # 4,000 images, with translation and scale

To download the dataset, pass `download` as the second argument.
"""

import sys

from keras_stn import RECIPES, train

dataset_name, source = sys.argv[1:]

# This uses a tenth of the recipe's steps. Remove the override to get the error in the manual.
recipe = RECIPES[f"deformable_{dataset_name}"]
recipe = recipe.override({"warm_steps": recipe.warm_steps // 10, "steps": recipe.steps // 10})
run = train(recipe, source)
print(f"The best view of sample images for each class is in {run.folder / 'class_views.png'}")
