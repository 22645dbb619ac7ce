"""Runs, trials and pages that earlier releases stored still open and resume.

`format_1` is from commit f8a63a4, and `format_2` from be9c7a3. The run directories have no figures
and no SavedModel.
"""

import json
import shutil
import zipfile

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import keras_stn
from keras_stn import RECIPES, Recipe, from_preset, load_dataset, train
from keras_stn.inference.migrations import FORMAT_VERSION
from keras_stn.inference.tflite_model import TFLiteModel, attach_metadata
from keras_stn.reproduction import runner, trials
from keras_stn.training.tasks.cascade import CascadeTask

from support.factories import build_small_model
from support.grappler import without_grappler  # noqa: F401
from support.paths import FIXTURES_DIRECTORY
from support.stored_formats import build_trial_tables
from support.training_runs import run_command, skip_exports, skip_figures

FORMAT_1 = FIXTURES_DIRECTORY / "format_1"
FORMAT_2 = FIXTURES_DIRECTORY / "format_2"
NEWER_FORMAT_MESSAGE = f"format 9, newer than {FORMAT_VERSION}: upgrade"


@pytest.fixture(scope="module")
def signs():
    return load_dataset("drawn_signs", split="test").images[:9]


@pytest.fixture
def training_only(monkeypatch):
    """Makes `train` skip all that follows the last step, except saving."""
    skip_exports(monkeypatch)
    skip_figures(monkeypatch, CascadeTask)
    monkeypatch.setattr(CascadeTask, "calibrate_model", lambda *_: None)
    monkeypatch.setattr(CascadeTask, "evaluate_model", lambda *_: [])


def assert_model_matches_tflite_file(run_directory, images):
    model = from_preset(run_directory)
    expected = TFLiteModel(run_directory / "model.tflite")(images)
    assert_allclose(model(images), expected["probabilities"], atol=1e-4)
    assert_allclose(model.align(images)["corners"], expected["corners"], atol=0.01)


def read_run_metadata(run_directory):
    return json.loads((run_directory / "run.json").read_text())


def compute_update_error(model, fixture_directory):
    """Returns the relative error of the update since the checkpoint, against the stored update.

    It excludes the last layer, which calibration scales.
    """
    with np.load(fixture_directory / "unfinished" / "checkpoint.npz") as checkpoint:
        initial_values = {
            id(variable): checkpoint[f"arr_{index}"]
            for index, variable in enumerate(model.variables)
        }
    expected_model = from_preset(fixture_directory / "finished")
    pairs = list(zip(model.trainable_weights, expected_model.trainable_weights, strict=True))[:-2]
    errors = [np.ravel(actual - expected) for actual, expected in pairs]
    updates = [np.ravel(expected - initial_values[id(actual)]) for actual, expected in pairs]
    return np.linalg.norm(np.concatenate(errors)) / np.linalg.norm(np.concatenate(updates))


def test_format_1_model_matches_its_tflite_file(signs):
    assert_model_matches_tflite_file(FORMAT_1 / "finished", signs)


def test_format_1_run_predicts_class_names(signs, tmp_path, capsys):
    Image.fromarray(signs[0]).save(tmp_path / "sign.png")
    run_command("predict", FORMAT_1 / "finished", tmp_path)
    outputs = TFLiteModel(FORMAT_1 / "finished" / "model.tflite")(signs[:1])
    class_names = from_preset(FORMAT_1 / "finished").class_names
    assert class_names[outputs["probabilities"].argmax()] in capsys.readouterr().out


def test_format_1_tflite_file_without_its_run_is_rejected(signs, tmp_path):
    Image.fromarray(signs[0]).save(tmp_path / "sign.png")
    with pytest.raises(SystemExit, match="must be exported again"):
        run_command("predict", FORMAT_1 / "finished" / "model.tflite", tmp_path)


def test_format_1_run_resumes_unclipped_with_the_stored_update(tmp_path, training_only, caplog):
    run_directory = shutil.copytree(FORMAT_1 / "unfinished", tmp_path / "run")
    recipe = Recipe(**read_run_metadata(run_directory)["recipe"])
    model = train(recipe, out=run_directory, verbose=False).model
    metadata = read_run_metadata(run_directory)
    assert recipe.aligner_clipnorm and metadata["recipe"]["aligner_clipnorm"] is None
    assert "resumes with aligner_clipnorm=None" in caplog.text
    assert metadata["format"] == FORMAT_VERSION and "learning_rate" not in metadata["history"][0]
    assert compute_update_error(model, FORMAT_1) < 0.05


def test_format_2_run_resumes_with_the_stored_update(tmp_path, training_only, caplog):
    run_directory = shutil.copytree(FORMAT_2 / "unfinished", tmp_path / "run")
    stored_settings = read_run_metadata(run_directory)["recipe"]
    names = "steps", "batch_size", "precision", "schedule", "network"
    recipe = RECIPES["destnet"].override({name: stored_settings[name] for name in names})
    model = train(recipe, FORMAT_2 / "images.npz", run_directory, verbose=False).model
    assert "aligner_clipnorm" not in caplog.text
    assert compute_update_error(model, FORMAT_2) < 0.05


def test_format_2_model_matches_its_tflite_file():
    images = np.load(FORMAT_2 / "images.npz")["images"][:9]
    assert_model_matches_tflite_file(FORMAT_2 / "finished", images)


def test_format_2_run_is_evaluated_with_a_warning_about_duplicates(capsys):
    run_command("evaluate", FORMAT_2 / "finished", "--data", FORMAT_2 / "images.npz")
    assert "OPTIMISTIC" in capsys.readouterr().out


def test_format_2_trial_keys_are_unchanged():
    keys = {row.trial.key for table in runner.build_tables().values() for row in table.rows}
    assert set((FORMAT_2 / "reproduction" / "keys.txt").read_text().split()) <= keys


def test_format_2_trial_is_reused_without_training(tmp_path, monkeypatch):
    output_directory = shutil.copytree(FORMAT_2 / "reproduction" / "out", tmp_path / "out")
    expected = (output_directory / "papers.csv").read_text()
    (output_directory / "papers.csv").unlink()
    monkeypatch.setattr(runner, "build_tables", build_trial_tables)
    monkeypatch.setattr(trials, "run_trial", lambda *_, **__: pytest.fail("trained again"))
    keras_stn.reproduce("stored", FORMAT_2 / "reproduction" / "mnist.npz", output_directory)
    assert (output_directory / "papers.csv").read_text() == expected


def test_format_2_pages_keep_their_corrected_row(tmp_path):
    directory = shutil.copytree(FORMAT_2 / "alignment", tmp_path / "alignment")
    table, page_bytes = (
        directory / "flat" / "corners.csv",
        (directory / "flat" / "a.jpg").read_bytes(),
    )
    header = table.read_text().splitlines()[0]
    corrected_text = f"{header}\n../photos/a.jpg,0,0,90,0,90,30,0,30,0.99\n"
    table.write_text(corrected_text)
    (result,) = keras_stn.align_photos("document_aligner", directory / "photos", directory / "flat")
    assert Image.open(result.page).size == (90, 30) and table.read_text() == corrected_text
    assert (directory / "flat" / "a.jpg").read_bytes() == page_bytes


@pytest.mark.parametrize("load_model", [from_preset, keras.saving.load_model])
def test_keras_file_of_a_newer_format_is_rejected(load_model, tmp_path):
    build_small_model(stages=1).save(tmp_path / "current.keras")
    with (
        zipfile.ZipFile(tmp_path / "current.keras") as current,
        zipfile.ZipFile(tmp_path / "newer.keras", "w") as newer,
    ):
        for name in current.namelist():
            content = current.read(name).replace(b'"format": %d' % FORMAT_VERSION, b'"format": 9')
            newer.writestr(name, content)
    with pytest.raises(ValueError, match=NEWER_FORMAT_MESSAGE):
        load_model(tmp_path / "newer.keras")


def test_tflite_file_of_a_newer_format_is_rejected(tmp_path):
    path = shutil.copyfile(FORMAT_1 / "finished" / "model.tflite", tmp_path / "model.tflite")
    attach_metadata(path, {"format": 9, "class_names": []})
    with pytest.raises(ValueError, match=NEWER_FORMAT_MESSAGE):
        TFLiteModel(path)
