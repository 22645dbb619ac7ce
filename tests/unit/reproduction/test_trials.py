"""`run_trial`, with stubs for the task and the training loop."""

from unittest.mock import Mock

import numpy as np
import pytest
from matplotlib.figure import Figure

from keras_stn import RECIPES
from keras_stn.reproduction import trials
from keras_stn.reproduction.per_image_metrics import PerImageMetric
from keras_stn.reproduction.table_spec import DocumentTrial, Trial
from keras_stn.training.checkpoint import Progress

METRIC = PerImageMetric("stub", lambda task, model, data: {"error": np.zeros(2)})


@pytest.fixture
def create_task(monkeypatch):
    monkeypatch.setattr(trials, "build_compiled_model", Mock())
    monkeypatch.setattr(trials, "fit_model", Mock(return_value=(None, Progress(steps=1))))
    monkeypatch.setattr(trials, "save_model", Mock())
    monkeypatch.setattr(trials, "gc", Mock())
    monkeypatch.setattr(trials, "keras", Mock())
    monkeypatch.setattr(Trial, "load_splits", Mock())
    create_task = Mock()
    create_task.return_value.plot_results.return_value = {"stages.png": Figure((1, 1))}
    return create_task


def test_run_trial_starts_from_model_of_base_trial(create_task, tmp_path):
    base = Trial(RECIPES["deformable_mnist1000"])
    trial = Trial(RECIPES["decluttered_mnist1000"], METRIC, base=base, create_task=create_task)
    trials.run_trial(trial, "download", tmp_path, verbose=False)
    (recipe,) = create_task.call_args.args
    base_directory = trials.get_trial_directory(base, "download", tmp_path)
    assert recipe.deformable == str(base_directory / "model.keras")


@pytest.mark.parametrize(("seed", "expected"), [(0, ["stages.png"]), (1, [])])
def test_run_trial_saves_figures_for_first_seed_only(create_task, tmp_path, seed, expected):
    trial = Trial(RECIPES["mnist"], METRIC, has_figures=True, create_task=create_task)
    trials.run_trial(trial.with_seed(seed), "download", tmp_path, verbose=False)
    assert [path.name for path in tmp_path.rglob("*.png")] == expected


def test_document_trial_loads_splits_with_its_task(create_task):
    trial = DocumentTrial(RECIPES["document_aligner"], create_task=create_task)
    assert trial.load_splits("documents.zip") is create_task.return_value.load_splits.return_value
    create_task.assert_called_once_with(trial.recipe)
