"""Interruption, divergence and the messages of `train`, on a minimal model."""

import json
import logging
import shutil

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from keras_stn import from_preset, train
from keras_stn.export import ExportError
from keras_stn.training import run as run_module
from keras_stn.training.tasks.cascade import CascadeTask

from support.grappler import without_grappler  # noqa: F401
from support.training_runs import (
    MINIMAL_DATA,
    MINIMAL_RECIPE,
    read_events,
    skip_exports,
    skip_figures,
)


@pytest.fixture(scope="module", autouse=True)
def training_only():
    with pytest.MonkeyPatch.context() as monkeypatch:
        skip_exports(monkeypatch)
        skip_figures(monkeypatch, CascadeTask)
        monkeypatch.setattr(CascadeTask, "evaluate_model", lambda *_: [])
        yield


def train_minimal(directory, settings=None, data=MINIMAL_DATA, verbose=False, **options):
    recipe = MINIMAL_RECIPE.override(settings or {})
    return train(recipe, data, directory, verbose=verbose, checkpoint_interval=2, **options)


@pytest.fixture(scope="module")
def uninterrupted_run(tmp_path_factory):
    return train_minimal(tmp_path_factory.mktemp("uninterrupted"))


@pytest.fixture(scope="module")
def killed_directory(tmp_path_factory):
    """A run that was killed while it wrote its second checkpoint."""
    directory, savez = tmp_path_factory.mktemp("killed"), np.savez

    def interrupt_second_save(temporary_path, *arrays, **named_arrays):
        if (directory / "checkpoint.npz").exists():
            (directory / ".partial-left").mkdir()
            temporary_path.write_text("half")
            raise KeyboardInterrupt
        savez(temporary_path, *arrays, **named_arrays)

    with pytest.MonkeyPatch.context() as monkeypatch, pytest.raises(KeyboardInterrupt):
        monkeypatch.setattr(np, "savez", interrupt_second_save)
        train_minimal(directory)
    return directory


@pytest.fixture(scope="module")
def resumed_run(killed_directory, tmp_path_factory):
    """The run, and the steps that it trained after resuming."""
    directory = shutil.copytree(killed_directory, tmp_path_factory.mktemp("resumed") / "run")
    steps, compute_learning_rate = set(), CascadeTask.compute_learning_rate

    def record_step(task, step, total_steps):
        steps.add(step)
        return compute_learning_rate(task, step, total_steps)

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(CascadeTask, "compute_learning_rate", record_step)
        return train_minimal(directory), steps


def test_resumed_run_ends_on_the_weights_of_an_uninterrupted_run(resumed_run, uninterrupted_run):
    run, trained_steps = resumed_run
    assert trained_steps == {2, 3, 4, 5}
    expected_weights = uninterrupted_run.model.get_weights()
    for actual, expected in zip(run.model.get_weights(), expected_weights, strict=True):
        assert_array_equal(actual, expected)


def test_resumed_run_removes_temporary_files(resumed_run):
    assert not list(resumed_run[0].folder.glob(".*"))


def test_resumed_run_logs_each_history_row_once(resumed_run):
    assert [step for step, _ in read_events(resumed_run[0].folder, "loss")] == [2, 4, 6]


def test_unfinished_run_cannot_be_loaded(killed_directory):
    with pytest.raises(ValueError, match="unfinished run"):
        from_preset(killed_directory)


def test_unfinished_run_rejects_another_recipe(killed_directory):
    with pytest.raises(FileExistsError, match="unfinished run of another recipe"):
        train_minimal(killed_directory, {"seed": 1})


def test_unfinished_run_rejects_other_data(killed_directory):
    with pytest.raises(FileExistsError, match="unfinished run on other data"):
        train_minimal(killed_directory, data=(np.zeros((4, 9, 9)), [0, 0, 1, 1]))


def test_finished_run_is_not_replaced_without_overwrite(uninterrupted_run):
    with pytest.raises(FileExistsError, match="holds a finished run"):
        train_minimal(uninterrupted_run.folder)


def test_overwrite_rejects_a_directory_that_is_not_a_run(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(FileExistsError, match="not a run"):
        train_minimal(tmp_path, overwrite=True)


def test_overwrite_keeps_the_old_run_if_the_data_is_missing(uninterrupted_run, tmp_path):
    with pytest.raises(FileNotFoundError, match="typo"):
        train("gtsrb", tmp_path / "typo", uninterrupted_run.folder, overwrite=True)
    assert from_preset(uninterrupted_run.folder).num_classes == 2


def test_overwrite_rejects_the_directory_of_the_initial_model(uninterrupted_run):
    settings = {"start": uninterrupted_run.folder, "network": {}}
    with pytest.raises(FileExistsError, match="holds the model to start from"):
        train_minimal(uninterrupted_run.folder, settings, overwrite=True)


@pytest.fixture(scope="module")
def diverged_run(tmp_path_factory):
    """The directory of a float16 run whose fourth step has a NaN learning rate, and its error."""
    directory = tmp_path_factory.mktemp("diverged")
    with pytest.MonkeyPatch.context() as monkeypatch, pytest.raises(FloatingPointError) as error:
        monkeypatch.setattr(
            CascadeTask, "compute_learning_rate", lambda _, step, __: np.nan if step > 2 else 0.01
        )
        train_minimal(directory, {"precision": "mixed_float16", "steps": 100})
    return directory, error


def test_divergence_error_names_the_step_and_the_saved_model(diverged_run):
    assert diverged_run[1].match(r"diverged before step 4.*last_good\.keras")


def test_diverged_run_saves_the_weights_of_its_last_checkpoint(diverged_run):
    directory, _ = diverged_run
    model = from_preset(directory / "last_good.keras")
    with np.load(directory / "checkpoint.npz") as checkpoint:
        assert json.loads(str(checkpoint["progress"]))["step"] == 2
        for index, variable in enumerate(model.variables):
            if any(variable is weight for weight in model.weights):
                assert_array_equal(variable, checkpoint[f"arr_{index}"])


def test_damaged_checkpoint_is_reported_and_the_last_good_model_is_kept(diverged_run, tmp_path):
    directory = shutil.copytree(diverged_run[0], tmp_path / "run")
    checkpoint_path = directory / "checkpoint.npz"
    checkpoint_path.write_bytes(checkpoint_path.read_bytes()[:999])
    with pytest.raises(ValueError, match=r"checkpoint\.npz is damaged"):
        train_minimal(directory, {"precision": "mixed_float16", "steps": 100})
    assert (directory / "last_good.keras").exists()


def test_failed_export_is_logged_and_recorded(tmp_path, monkeypatch, caplog, capsys):
    def fail_export(*_, **__):
        raise ExportError("unsupported op")

    monkeypatch.setattr(run_module, "export_tflite", fail_export)
    train_minimal(tmp_path, {"steps": 1, "optimizer": "sgd"})
    metadata = json.loads((tmp_path / "run.json").read_text())
    assert metadata["not_exported"] == {"model.tflite": "unsupported op"}
    warning = run_module.__name__, logging.WARNING, "No model.tflite: unsupported op"
    assert warning in caplog.record_tuples
    assert capsys.readouterr().out == ""


def test_verbose_run_prints_each_stage(tmp_path, capsys):
    images, labels = MINIMAL_DATA
    data = {"train": (images[:16], labels[:16]), "test": (images[16:], labels[16:])}
    train_minimal(tmp_path, {"minutes": 0, "optimizer": "sgd"}, data, verbose=True)
    output = capsys.readouterr().out
    for expected in (
        "2 classes, from",
        "0: 8 train, 2 test",
        "Calibrating on a run of 6 steps",
        "Shortened to 4 steps",
        "Error on the test split",
        "Both exports match the Keras model",
    ):
        assert expected in output


def test_worker_with_other_data_than_the_chief_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(run_module.DistributionContext, "broadcast_from_chief", lambda *_: [0])
    with pytest.raises(ValueError, match="recipe or data differs from the chief's"):
        train_minimal(tmp_path)
