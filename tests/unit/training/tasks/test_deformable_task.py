from unittest.mock import Mock

import numpy as np
import pytest

from keras_stn import RECIPES, DeformableClassifier, SupportRecipe
from keras_stn.data import DATASETS
from keras_stn.training.loop import build_compiled_model
from keras_stn.training.registry import create_task
from keras_stn.training.splits import Splits
from keras_stn.training.tasks import deformable

from support.training_runs import make_random_images, make_splits


def test_phases_are_warm_start_search_and_settling_with_only_rotation():
    settings = {"steps": 3000, "warm_steps": 120, "settle_steps": 1000}
    task = create_task(RECIPES["deformable_mnist_rot"].override(settings))
    splits = Splits(recipe=task.recipe, training="rotated", upright="upright", held_out=None)
    phases = task.build_phases(Mock(), splits)
    assert [phase.data for phase in phases] == ["upright", "rotated", "rotated"]
    assert [phase.stop_step for phase in phases[:2]] == [120, 2000]
    assert [phase.augmentation for phase in phases] == [None, None, {"turn": 10}]


@pytest.mark.parametrize("finds_angles", [True, False])
def test_reference_poses_are_set_only_if_the_search_finds_angles(finds_angles):
    task, model = create_task("deformable_mnist1000"), Mock()
    model.search.finds_angles = finds_angles
    task.finalize_model(model, make_splits(task, make_random_images(task.dataset_spec)), 1)
    assert model.set_reference.called == finds_angles


def test_angle_histogram_is_plotted_if_the_data_has_angles(monkeypatch):
    monkeypatch.setattr(deformable, "evaluation", Mock())
    task = create_task("deformable_mnist_rot")
    figures = task.plot_results(Mock(), make_splits(task, make_random_images(task.dataset_spec)))
    assert tuple(figures) == task.figure_files


@pytest.fixture(scope="module")
def first_stage_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("first_stage") / "model.keras"
    DeformableClassifier((28, 28, 1), 10, "P P", starts=1, steps=0).save(path)
    return str(path)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"deformable": "destnet_mnist"}, "is destnet_mnist, expected a DeformableClassifier$"),
        ({"dataset": "cifar10_400"}, "expected a DeformableClassifier for CIFAR-10"),
        ({"network.second_stage": None}, "second_stage is None, expected a network to train"),
    ],
)
def test_support_task_rejects_an_unusable_model(settings, message, first_stage_path):
    recipe = SupportRecipe("support", "mnist1000", deformable=first_stage_path).override(settings)
    with pytest.raises(ValueError, match=message):
        build_compiled_model(create_task(recipe))


@pytest.mark.parametrize(("dataset", "adds_clutter"), [("mnist1000", True), ("own", False)])
def test_support_task_adds_clutter_only_to_a_public_dataset(dataset, adds_clutter, monkeypatch):
    monkeypatch.setattr(deformable, "evaluation", evaluation := Mock())
    data = make_random_images(DATASETS["mnist1000"])
    data.images[:, :4] = data.images[:, -4:] = 0  # clutter is drawn only on the background
    data.images[:, :, :8] = data.images[:, :, -8:] = 0
    task = create_task(SupportRecipe("support", dataset))
    task.evaluate_model(Mock(), data)
    task.plot_results(Mock(), make_splits(task, data))
    displayed_images = evaluation.class_view_grid.call_args.args[1]
    assert evaluation.evaluate_clutter.called == adds_clutter
    assert np.array_equal(displayed_images, data.sample(8).images) != adds_clutter
