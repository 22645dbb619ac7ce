"""A two-step run of a document aligner on labeled photos, with its TFLite export."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from keras_stn import RECIPES, from_preset, train
from keras_stn.inference.tflite_model import TFLiteModel
from keras_stn.rectification.detection import detect_document
from keras_stn.training import run as run_module
from keras_stn.training.loop import build_compiled_model
from keras_stn.training.registry import create_task
from keras_stn.training.scoring import evaluate_stored_model
from keras_stn.training.tasks import document as document_task

from support.grappler import without_grappler  # noqa: F401
from support.training_runs import run_command, write_labeled_photos

RECIPE = RECIPES["document_aligner"].override(
    {"steps": 2, "batch_size": 2, "network.stages": ["find", "page"], "photo_share": 1.0}
)


@pytest.fixture(scope="module")
def photo_directory(tmp_path_factory):
    return write_labeled_photos(tmp_path_factory.mktemp("photos"), [0, 15, 30, -20])


@pytest.fixture(scope="module")
def run(photo_directory, tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(run_module, "export_saved_model", lambda *_, **__: None)
        return train(RECIPE, photo_directory, tmp_path_factory.mktemp("run"), verbose=False)


def test_run_directory_holds_models_figures_and_report(run):
    assert {path.name for path in run.folder.iterdir()} == {
        *("run.json", "model.keras", "model.tflite", "tensorboard", "report.html"),
        *("error_curve.png", "worst_cases.png", "history.png"),
    }


def test_run_reports_on_a_held_out_photo(run):
    results = json.loads((run.folder / "run.json").read_text())["results"]
    assert (results["split"], results["scores"][0]["total"]) == ("validation", 1)


def test_run_makes_a_small_update_to_the_presets_weights(run):
    preset_weights = build_compiled_model(create_task(RECIPE)).trainable_weights
    changes = [
        np.abs(trained.numpy() - initial.numpy()).max()
        for trained, initial in zip(run.model.trainable_weights, preset_weights, strict=True)
    ]
    assert 0 < np.median(changes) < 0.01
    assert run.scores[0].error < 0.1


def test_tflite_file_finds_the_corners_of_the_keras_model(run, photo_directory):
    pixels = np.asarray(Image.open(photo_directory / "0.jpg"))
    actual = detect_document(TFLiteModel(run.folder / "model.tflite"), pixels)
    assert_allclose(actual.corners, detect_document(run.model, pixels).corners, atol=0.5)


def test_evaluation_runs_the_tflite_file_on_unseen_photos(run, photo_directory, monkeypatch):
    opened_models, open_aligner = [], document_task.open_aligner
    monkeypatch.setattr(
        document_task,
        "open_aligner",
        lambda model: opened_models.append(model) or open_aligner(model),
    )
    (score,) = evaluate_stored_model(run.folder, photo_directory).scores
    assert opened_models == [run.folder]
    assert score.total == 1 and score.error == pytest.approx(run.scores[0].error, abs=1e-3)


def test_evaluate_writes_the_figures(run, photo_directory, tmp_path, capsys):
    run_command("evaluate", run.folder, "--data", photo_directory, "--out", tmp_path)
    assert f"Wrote {tmp_path}: error_curve.png, worst_cases.png." in capsys.readouterr().out
    assert {path.name for path in tmp_path.glob("*.png")} == {"error_curve.png", "worst_cases.png"}


def test_fine_tuning_keeps_the_records_of_the_initial_model(run, photo_directory):
    task = create_task(RECIPE.override({"start": str(run.folder)}))
    initial_records = from_preset(run.folder).metadata["training_images"]
    assert task.load_splits(photo_directory).training_records[:-1] == initial_records != []


def test_initial_model_must_be_a_document_aligner():
    task = create_task(RECIPE.override({"start": "destnet_mnist"}))
    with pytest.raises(ValueError, match="start is destnet_mnist, expected a document aligner"):
        task.load_initial_weights(None)
