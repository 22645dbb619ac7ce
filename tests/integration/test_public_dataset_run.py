"""A second run of a cascade, on a built-in dataset and without its exports."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from keras_stn import RECIPES, evaluate, from_preset, load_dataset, train
from keras_stn.evaluation import class_statistics, save_figures, stage_strip
from keras_stn.training import run as run_module
from keras_stn.training.registry import create_task
from keras_stn.training.tasks import classification
from keras_stn.training.tasks.cascade import CascadeTask

from support.grappler import without_grappler  # noqa: F401
from support.training_runs import (
    fit_task,
    make_random_images,
    make_splits,
    run_command,
    skip_exports,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def run(tiny_recipe, tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        skip_exports(monkeypatch)
        monkeypatch.setattr(run_module, "write_report", lambda *_: [])
        monkeypatch.setattr(CascadeTask, "calibrate_model", lambda *_: None)  # a second training
        return train(tiny_recipe, out=tmp_path_factory.mktemp("runs") / "tiny", verbose=False)


@pytest.fixture(scope="module", autouse=True)
def signs():
    """The start of the test split, which every run and evaluation in this module then uses."""
    splits = {
        "train": load_dataset("drawn_signs"),
        "test": load_dataset("drawn_signs", split="test").take(slice(280)),
    }
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(classification, "load_dataset", lambda _, __, split: splits[split])
        yield splits["test"]


@pytest.fixture(scope="module")
def metadata(run):
    return json.loads((run.folder / "run.json").read_text())


def get_tiles(figure):
    return [np.asarray(axes.images[0].get_array()) for axes in figure.axes]


def test_run_records_the_error_of_its_saved_model(run, metadata, signs):
    predictions = from_preset(run.folder)(signs.images).numpy().argmax(axis=1)
    unperturbed = metadata["results"]["scores"][-1]
    assert abs(unperturbed["wrong"] - (predictions != signs.labels).sum()) <= 1
    assert metadata["generated_data"] and metadata["step"] == 150


def test_run_learns(metadata):
    assert metadata["results"]["scores"][-1]["error"] < 0.45  # 0.35 in float32; chance is 0.93


def test_evaluate_repeats_the_runs_scores(run, capsys):
    run_command("evaluate", run.folder)
    output = capsys.readouterr().out
    assert all(str(score) in output for score in run.scores)


def test_stage_figure_shows_each_input_and_its_view_at_each_stage(run, signs):
    images = signs.images[:3]
    tiles = get_tiles(stage_strip(run.model, images, signs.labels[:3]))
    views = run.model.align(images, stages=True)["aligned"]
    expected = [*images, *views[:, 0], *views[:, 1]]
    for tile, view, peak in zip(tiles, expected, np.tile(images.max((1, 2, 3)), 3), strict=True):
        assert_allclose(tile * peak, view, atol=0.01)


def test_class_figure_shows_the_mean_of_the_standardized_views(run, signs):
    data = signs.take(slice(140))
    (mosaic,) = get_tiles(class_statistics(run.model, data.batches(70)))
    views = run.model.align(data.images, stages=True)["aligned"]
    views = (views - views.mean((2, 3, 4), keepdims=True)) / views.std((2, 3, 4), keepdims=True)
    for label in range(14):
        expected = np.vstack(views[data.labels == label].mean(axis=0))
        actual = mosaic[:72, 36 * label : 36 * (label + 1)]
        assert np.corrcoef(actual.ravel(), expected.ravel())[0, 1] > 0.999


def test_run_saves_the_figures_of_its_final_model(run, tiny_recipe, signs, tmp_path):
    task = create_task(tiny_recipe)
    figures = task.plot_results(run.model, make_splits(task, signs))
    save_figures(figures, tmp_path, " (generated images)")
    for name in "stages.png", "class_means.png":
        assert (tmp_path / name).read_bytes() == (run.folder / name).read_bytes()


@pytest.fixture(scope="module")
def source_protocol_model(tmp_path_factory):
    """The paper's DeSTNet after three steps, and its data."""
    settings = {"steps": 3, "batch_size": 10, "precision": "float32"}
    task = create_task(RECIPES["paper_mnist_destnet4"].override(settings))
    data = make_random_images(task.dataset_spec)
    return fit_task(task, make_splits(task, data), tmp_path_factory.mktemp("paper"))[0], data


def test_paper_recipe_moves_every_stage_from_the_identity(source_protocol_model):
    model, _ = source_protocol_model
    assert all(np.abs(pstn.head.kernel.numpy()).max() > 0 for pstn in model.aligner.pstns)


def test_paper_recipe_is_evaluated_in_the_source_protocol(source_protocol_model):
    scores = evaluate(*source_protocol_model, 0.125, protocol="source")
    assert [score.condition for score in scores] == ["source, sigma 12.5%", "unperturbed"]
