import csv
import json
import re
import shutil
from contextlib import redirect_stderr
from dataclasses import replace
from io import StringIO
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from keras_stn import Recipe, from_preset, reproduce
from keras_stn.cli import main
from keras_stn.reproduction import runner, trials
from keras_stn.reproduction.figures import plot_class_means
from keras_stn.reproduction.per_image_metrics import ERRORS_AND_MOMENTS
from keras_stn.reproduction.results import read_results
from keras_stn.reproduction.table_spec import Row, Table, Trial
from keras_stn.training import loop
from keras_stn.training.registry import create_task

RECIPE = Recipe(
    "linear",
    "mnist",
    "Unaligned",
    {"classifier": "P"},
    sigma=0.02,
    protocol="source",
    steps=110,
    batch_size=4,
    optimizer="adamw",
    precision="float32",
)
TRAINED_TRIAL = Trial(RECIPE, ERRORS_AND_MOMENTS)
ONE_STEP_TRIAL = Trial(replace(RECIPE, steps=1))
ROWS = [
    Row("MNIST, trained", "source", 1.5, TRAINED_TRIAL),
    Row("MNIST, gain", "source", -2, TRAINED_TRIAL, baseline_trial=ONE_STEP_TRIAL),
    Row("GTSRB, absent", "source", None, Trial(replace(RECIPE, dataset="gtsrb"))),
]


def patch_tables(monkeypatch, rows):
    table = Table("Tiny", rows, plot_class_means)
    monkeypatch.setattr(runner, "build_tables", lambda budget: {"tiny": table})


def read_csv_lines(output_directory):
    return list(csv.reader((output_directory / "papers.csv").read_text().splitlines()))


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    """Holds a synthetic MNIST, in which the class determines the position of a bright row."""
    directory, labels = tmp_path_factory.mktemp("data"), np.arange(40) % 10
    images = np.random.default_rng(0).integers(0, 99, (40, 28, 28), "uint8")
    images[np.arange(40), 4 + 2 * labels] = 255
    np.savez(directory / "MNIST.npz", x_train=images, y_train=labels, x_test=images, y_test=labels)
    return directory


@pytest.fixture(scope="module")
def resumed(data_directory, tmp_path_factory):
    """The outputs of a command that was interrupted at its first checkpoint, and then repeated."""
    output_directory, checkpoint_steps = tmp_path_factory.mktemp("output"), []
    command = ["reproduce", "TINY", "--data", str(data_directory), "--out", str(output_directory)]

    def interrupt_once(path, state, progress, save_checkpoint=loop.save_checkpoint):
        save_checkpoint(path, state, progress)
        checkpoint_steps.append(progress.step)
        if len(checkpoint_steps) == 1:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as monkeypatch, redirect_stderr(StringIO()) as stderr:
        patch_tables(monkeypatch, ROWS)
        monkeypatch.setattr(loop, "save_checkpoint", interrupt_once)
        with pytest.raises(SystemExit):
            main(command)
        interrupted_results = read_results(output_directory / "papers.csv")
        main(command)
    return SimpleNamespace(
        output_directory=output_directory,
        checkpoint_steps=checkpoint_steps,
        interrupted_results=interrupted_results,
        stderr=stderr.getvalue(),
    )


def test_interrupted_run_reports_no_results(resumed):
    assert {result.converged for result in resumed.interrupted_results} == {"not run"}


def test_repeated_run_resumes_from_checkpoint(resumed):
    assert resumed.checkpoint_steps == [100, 110, 1]


def test_results_file_has_documented_columns(resumed):
    header, first_line, *_ = read_csv_lines(resumed.output_directory)
    assert ",".join(header) == "table,row,protocol,paper,ours,low,high,steps,seeds,converged"
    assert first_line[7:] == ["110", "1", "no"]


def test_results_equal_errors_of_stored_models(resumed, data_directory):
    def compute_error(trial):
        source = data_directory / "MNIST.npz"
        directory = trials.get_trial_directory(trial, source, resumed.output_directory)
        task, model = create_task(trial.recipe), from_preset(directory / "model.keras")
        return 100 * task.evaluate_model(model, task.load_test_data(source))[0].error

    error, baseline_error = compute_error(TRAINED_TRIAL), compute_error(ONE_STEP_TRIAL)
    _, *lines = read_csv_lines(resumed.output_directory)
    assert error < baseline_error
    assert_allclose([float(line[4]) for line in lines[:2]], [error, error - baseline_error])


def test_row_without_data_is_reported_as_not_run(resumed):
    page = (resumed.output_directory / "tiny.md").read_text()
    assert "has no gtsrb" in resumed.stderr
    assert read_csv_lines(resumed.output_directory)[-1][4:] == ["", "", "", "", "", "not run"]
    assert "| GTSRB, absent | source |  | not run |" in page


def test_page_marks_unconverged_rows(resumed):
    assert "inconclusive" in (resumed.output_directory / "tiny.md").read_text()


def test_page_links_to_its_figure(resumed):
    page = (resumed.output_directory / "tiny.md").read_text()
    assert (resumed.output_directory / re.search(r"!\[\]\((.*)\)", page)[1]).exists()


def test_spreadsheet_line_is_kept_after_its_trial_is_deleted(
    resumed, data_directory, tmp_path, monkeypatch
):
    output_directory = shutil.copytree(resumed.output_directory, tmp_path / "output")
    expected = read_results(output_directory / "papers.csv")
    header, *lines = read_csv_lines(output_directory)
    localized_lines = [";".join(line).replace(".", ",") for line in lines]
    spreadsheet = "\r\n".join(["My results", ";".join(header).upper(), "", *localized_lines])
    (output_directory / "papers.csv").write_text(spreadsheet, "utf-8-sig")
    next(output_directory.glob(f"trials/{ONE_STEP_TRIAL.key}*/trial.json")).unlink()
    patch_tables(monkeypatch, ROWS)
    monkeypatch.setattr(trials, "run_trial", lambda *_: pytest.fail("trained again"))
    results = reproduce("tiny", data_directory, output_directory, rows="TRAINED", verbose=False)
    assert results == expected


def test_divergence_is_raised_after_other_trials(data_directory, tmp_path, monkeypatch):
    def raise_divergence(trial, *arguments):
        raise FloatingPointError(f"diverged in {trial.recipe.steps} steps")

    patch_tables(monkeypatch, ROWS[:2])
    monkeypatch.setattr(trials, "run_trial", raise_divergence)
    with pytest.raises(FloatingPointError, match=r"diverged in 110 steps; .*diverged in 1 steps"):
        reproduce("all", data_directory, tmp_path, seeds=1, verbose=False)
    assert (tmp_path / "tiny.md").exists()


@pytest.mark.slow
def test_worker_processes_continue_after_divergence(data_directory, tmp_path, monkeypatch):
    diverging_trial = Trial(replace(RECIPE, optimizer="sgd", learning_rate=1e38))
    patch_tables(monkeypatch, [Row("MNIST, diverging", "source", None, diverging_trial), *ROWS])
    with pytest.raises(FloatingPointError, match="diverged"):
        reproduce("all", data_directory, tmp_path, seeds=2, jobs=2, verbose=False)
    assert [result.seeds for result in read_results(tmp_path / "papers.csv")] == [None, 2, 2, None]
    metadata = [json.loads(path.read_text()) for path in tmp_path.glob("trials/*/trial.json")]
    assert sorted(entry["recipe"]["seed"] for entry in metadata) == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"table": "destnet-3"}, "expected one of destnet-1"),
        ({"budget": "long"}, "budget is 'long'"),
        ({"budget": 0}, "budget is 0"),
        ({"seeds": 0}, "seeds is 0"),
        ({"rows": "ResNet"}, "no row of destnet-1 has 'ResNet'"),
        ({"table": "deformable-3"}, "has no cifar10, which deformable-3 needs"),
        ({"table": "documents"}, "has no documents, which documents needs"),
    ],
)
def test_reproduce_rejects_invalid_arguments(tmp_path, options, message):
    (tmp_path / "mnist.npz").touch()
    with pytest.raises(ValueError, match=message):
        reproduce(**{"table": "destnet-1", "data": tmp_path, "out": tmp_path / "out", **options})
    assert not (tmp_path / "out").exists()
