"""Every recipe's model builds, and its training steps update every weight.

The default suite steps one shrunken recipe for each code path. The slow suite steps all recipes at
full size, with those of the papers' tables.
"""

import json
from dataclasses import replace

import keras
import numpy as np
import pytest

from keras_stn import RECIPES, DeformableClassifier, DocumentRecipe, SceneGenerator, from_preset
from keras_stn.reproduction.runner import build_tables
from keras_stn.training.document_splits import DocumentTrainingData
from keras_stn.training.loop import build_compiled_model
from keras_stn.training.registry import create_task

from support.factories import randomize_weights
from support.grappler import without_grappler  # noqa: F401
from support.training_runs import make_random_images, make_splits

SMALL_NETWORK = "conv5-8 P"
SMALL_NORMALIZED_NETWORK = "block3-3/4 P"
CASCADE = {"stages": 2, "localiser": SMALL_NETWORK, "classifier": SMALL_NETWORK}
SEARCH = {"classifier": SMALL_NORMALIZED_NETWORK}
SHRUNKEN_NETWORKS = {
    # Cascades: each protocol, update rule and optimizer.
    "gtsrb": {**CASCADE, "classifier": SMALL_NORMALIZED_NETWORK},
    "mnist_source": CASCADE,
    "paper_mnist_destnet4": CASCADE,
    "paper_mnist_icstn4": CASCADE,
    "paper_mnist1000_stn": {"localiser": SMALL_NETWORK, "classifier": SMALL_NETWORK},
    "paper_mnist_cnn": {"classifier": SMALL_NETWORK},
    # Searches: each phase, family, refinement, loss and way to train a proposer.
    "deformable_mnist_rot": SEARCH,
    "deformable_cifar10_400": SEARCH,
    "orientation": SEARCH,
    "paper_mnist1000_gd": {"classifier": SMALL_NETWORK},
    "class_stn_mnist_rot": {**SEARCH, "proposer": SMALL_NETWORK},
    "taught_class_stn_mnist_rot": {**SEARCH, "proposer": SMALL_NETWORK},
    "decluttered_mnist1000": {"second_stage": SMALL_NETWORK},
    # Documents: photos, and the two phases of scenes.
    "document_aligner": {"stages": ["page"]},
    "document_scenes": {"stages": ["page"]},
}
AMOUNT_FIELDS = "name", "steps", "minutes", "sigma", "aligner_lr_ratio"
"""Recipes that differ only in these fields run the same code."""


def select_distinct_tasks(tasks, get_key):
    return list({get_key(task.recipe.to_dict()): task for task in reversed(tasks)}.values())


def get_code_path(settings):
    return json.dumps({key: value for key, value in settings.items() if key not in AMOUNT_FIELDS})


def get_architecture(settings):
    return json.dumps([settings.get(key) for key in ("dataset", "model", "network")])


def get_recipe_name(task):
    return task.recipe.name


NAMED_TASKS = [create_task(name) for name in RECIPES]
TABLE_TASKS = [
    row.trial.create_task(row.trial.recipe)
    for budget in ("short", "paper")
    for table in build_tables(budget).values()
    for row in table.rows
]
REGRESSION_TASKS = {
    task.recipe.name: task for task in TABLE_TASKS if "regression" in task.recipe.name
}


def resolve_custom_dataset(task):
    if getattr(task.recipe, "dataset", None) != "own":
        return task
    return task.with_recipe(task.load_splits((np.zeros((4, 30, 40)), [0, 0, 1, 1])).recipe)


def prepare_task(task):
    """Uses the smallest batch, and disables all that could change a weight without a gradient."""
    task = resolve_custom_dataset(task)
    recipe = task.recipe
    settings = {
        name: 0 for name in ("weight_decay", "l2", "aligner_delay") if hasattr(recipe, name)
    }
    if getattr(recipe, "training_search", None) == {} and recipe.network.get("steps"):
        settings["training_search"] = {"steps": 1}  # further iterations run the same code
    # With one image of each of two classes, the hinge's gradients for the last bias would cancel.
    is_binary = not isinstance(recipe, DocumentRecipe) and len(task.dataset_spec.class_names) == 2
    batch_size = 3 if is_binary else 2
    return task.with_recipe(replace(recipe, batch_size=batch_size, precision="float32", **settings))


def make_training_data(task):
    if not isinstance(task.recipe, DocumentRecipe):
        return make_random_images(task.dataset_spec)
    generator = SceneGenerator(empty=0)
    photos = [generator.scene(0, (240, 320))] if task.recipe.photo_share else []
    return DocumentTrainingData(generator, generator, photos)


def assert_steps_update_every_weight(task):
    task = prepare_task(task)
    model = randomize_weights(build_compiled_model(task), 0.001)
    weights = model.trainable_weights
    pending = set(range(len(weights)))
    if isinstance(task.recipe, DocumentRecipe):
        # The first fusion learns only from documents that were detected.
        model.copy_weights_from(from_preset("document_aligner"))
        if task.recipe.photo_share:  # the orientation network learns only from scenes
            exempt_paths = {weight.path for weight in model.reader.weights}
            pending = {index for index in pending if weights[index].path not in exempt_paths}
    splits = make_splits(task, make_training_data(task))
    task.adapt_model(model, splits)
    for phase in task.build_phases(model, splits):
        if not phase.stop_step:
            continue
        before = [weight.numpy() for weight in weights]
        for batch in task.build_batches(phase, 0).take(2):
            assert np.isfinite(phase.train_step(batch)["loss"])  # eagerly: tracing takes longer
        after = [weight.numpy() for weight in weights]
        changed = {index for index, old in enumerate(before) if (old != after[index]).any()}
        assert changed and all(np.isfinite(array).all() for array in after)
        pending -= changed
    assert [weights[index].path for index in pending] == []


@pytest.mark.parametrize(
    "task", select_distinct_tasks(NAMED_TASKS, get_architecture), ids=get_recipe_name
)
def test_named_recipe_builds_and_compiles_its_model(task):
    task = resolve_custom_dataset(task)
    model = task.build_model()
    task.compile_model(model, keras.optimizers.SGD())
    assert type(model).__name__ == task.recipe.model and model.compiled


@pytest.mark.parametrize("name", SHRUNKEN_NETWORKS)
def test_shrunken_recipe_updates_every_weight(name, tmp_path):
    recipe = RECIPES[name]
    settings = {"network": {**recipe.network, **SHRUNKEN_NETWORKS[name]}}
    if hasattr(recipe, "augmentation"):  # the geometric options take seconds to compile
        settings["augmentation"] = {"noise": 0.1}
    if hasattr(recipe, "deformable"):
        settings["deformable"] = str(tmp_path / "model.keras")
        first_stage = DeformableClassifier((28, 28, 1), 10, SMALL_NETWORK, starts=1, steps=0)
        first_stage.save(settings["deformable"])
    assert_steps_update_every_weight(create_task(recipe.override(settings)))


@pytest.mark.parametrize("task", REGRESSION_TASKS.values(), ids=get_recipe_name)
def test_shrunken_regression_updates_every_weight(task):
    recipe = task.recipe.override({"network.classifier": SMALL_NETWORK})
    assert_steps_update_every_weight(task.with_recipe(recipe))


@pytest.mark.slow
@pytest.mark.parametrize(
    "task", select_distinct_tasks(NAMED_TASKS + TABLE_TASKS, get_code_path), ids=get_recipe_name
)
def test_full_size_recipe_updates_every_weight(task):
    assert_steps_update_every_weight(task)
