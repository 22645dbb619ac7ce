"""A deformable classifier's run, and the run of a support classifier on top of it."""

import json
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose

from keras_stn import DeformableRecipe, SupportRecipe, from_preset, train
from keras_stn.data import load_dataset
from keras_stn.evaluation import class_view_grid, template_sheet
from keras_stn.training import loop
from keras_stn.training import run as run_module
from keras_stn.training.registry import create_task
from keras_stn.training.tasks import classification
from keras_stn.training.tasks.deformable import SupportTask

from support.blob_images import make_blob_image
from support.grappler import without_grappler  # noqa: F401
from support.training_runs import fit_task, run_command, skip_exports

NETWORK = {"classifier": "block5-8/2 block3-8/2", "starts": 4, "steps": 0, "mirror": True}
RECIPE = DeformableRecipe(
    "tiny", "mnist1000", network=NETWORK, warm_steps=120, settle_steps=10, steps=150, batch_size=16
)


@pytest.fixture(scope="module")
def digits_path(tmp_path_factory):
    """Ten classes of blob images, in MNIST's file format."""
    images = np.zeros((10, 28, 28))
    for label, image in enumerate(images):
        image += make_blob_image(label % 3, size=(28, 28))[..., 0]
        image[12 : 13 + label // 3 * 2, 8:11] = 255 if label >= 3 else 0
    images, labels = np.tile(images.astype("uint8"), (4, 1, 1)), np.arange(40) % 10
    path = tmp_path_factory.mktemp("data") / "digits.npz"
    np.savez(path, x_train=images, y_train=labels, x_test=images[:20], y_test=labels[:20])
    return path


@pytest.fixture(scope="module")
def test_data(digits_path):
    return load_dataset("mnist1000", digits_path, "test")


@pytest.fixture(scope="module")
def run(digits_path, tmp_path_factory):
    """The run. Its checkpoint of step 100, in the warm start, is kept beside its directory."""
    directory, save_checkpoint = tmp_path_factory.mktemp("runs"), loop.save_checkpoint

    def keep_checkpoint(path, state, progress):
        save_checkpoint(path, state, progress)
        if progress.step == 100:
            shutil.copy(path, directory)

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(loop, "save_checkpoint", keep_checkpoint)
        # Calibrate on two training batches, and not on an auxiliary run.
        monkeypatch.setattr(classification, "LARGE_DATASET_SIZE", 1)
        monkeypatch.setattr(classification, "_CALIBRATION_IMAGE_COUNT", 32)
        return train(RECIPE, digits_path, directory / "tiny", verbose=False)


def get_tiles(figure):
    return np.array([axes.images[0].get_array() for axes in figure.axes])


def test_run_learns(run):
    assert [score.condition for score in run.scores] == ["with the search", "with the search off"]
    assert run.scores[0].error < 0.45


def test_run_directory_holds_exports_and_figures(run):
    expected = {"model.tflite", "saved_model", "class_views.png", "templates.png"}
    assert expected <= {path.name for path in run.folder.iterdir()}


def test_evaluate_repeats_the_runs_score(run, digits_path, capsys):
    run_command("evaluate", run.folder, "--data", digits_path)
    assert str(run.scores[0]) in capsys.readouterr().out


def test_evaluate_rejects_sigma(run, digits_path):
    with pytest.raises(SystemExit, match="--sigma is for cascades"):
        run_command("evaluate", run.folder, "--data", digits_path, "--sigma", 0.1)


def test_class_view_figure_shows_the_input_and_the_view_of_each_class(run, test_data):
    images, labels = test_data.images[:1], test_data.labels[:1]
    views = run.model.class_views(images)["views"][0, ..., 0]
    tiles = get_tiles(class_view_grid(run.model, images, labels))
    assert_allclose(tiles * images[0].max(), [images[0, ..., 0], *views], atol=0.01)


def test_template_figure_shows_the_aligned_image_of_each_class(run, test_data):
    images, labels = test_data.images[:10], test_data.labels[:10]
    templates = run.model.align(images, labels)["aligned"][..., 0]
    tiles = get_tiles(template_sheet(run.model, images, labels))[10:20]
    assert_allclose(tiles, templates / templates.max((1, 2), keepdims=True), atol=1e-3)


def test_run_resumed_in_its_warm_start_ends_on_the_same_weights(run, digits_path):
    assert (run.folder.parent / "checkpoint.npz").exists()
    task = create_task(RECIPE)
    model, _ = fit_task(task, task.load_splits(digits_path), run.folder.parent)
    expected_weights = run.model.search.get_weights()
    for actual, expected in zip(model.search.get_weights(), expected_weights, strict=True):
        assert_allclose(actual, expected, atol=1e-4)


@pytest.fixture(scope="module")
def support_run(run, digits_path, tmp_path_factory):
    """A support classifier's run, whose first stage has since been deleted."""
    directory = tmp_path_factory.mktemp("support")
    first_stage = shutil.copytree(run.folder, directory / "first")
    network = {"second_stage": "block3-4/2", "search": {"starts": 1, "mirror": False}}
    recipe = SupportRecipe(
        "support", "mnist1000", network=network, deformable=str(first_stage), steps=3, batch_size=8
    )
    with pytest.MonkeyPatch.context() as monkeypatch:
        skip_exports(monkeypatch)
        monkeypatch.setattr(run_module, "write_report", lambda *_: [])
        monkeypatch.setattr(SupportTask, "calibrate_model", lambda *_: None)  # a second training
        support_run = train(recipe, digits_path, directory / "second", verbose=False)
    shutil.rmtree(first_stage)
    return support_run


@pytest.fixture(scope="module")
def error_counts(support_run):
    scores = json.loads((support_run.folder / "run.json").read_text())["results"]["scores"]
    return {score["condition"]: score["wrong"] for score in scores}


def test_support_run_reports_every_clutter_condition(error_counts):
    assert len(error_counts) == 12


def test_support_run_loads_without_its_first_stage(support_run, error_counts, test_data):
    predictions = from_preset(support_run.folder)(test_data.images).numpy().argmax(axis=1)
    assert error_counts["clean, two stages"] == (predictions != test_data.labels).sum()
