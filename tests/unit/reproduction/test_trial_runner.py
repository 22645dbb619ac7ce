"""Scheduling, with a stub in place of training."""

import json
import os
from concurrent import futures

import numpy as np
import pytest

from keras_stn import Recipe
from keras_stn.inference.migrations import FORMAT_VERSION
from keras_stn.reproduction import trial_runner, trials
from keras_stn.reproduction.table_spec import Row, Trial
from keras_stn.reproduction.trial_runner import TrialRunner

BASE_TRIAL = Trial(Recipe("base", "mnist"))
DEPENDENT_TRIAL = Trial(Recipe("dependent", "mnist"), base=BASE_TRIAL)
ROW = Row("dependent", "", None, DEPENDENT_TRIAL)
CONSTANT_LOSSES, DECREASING_LOSSES = [1] * 5, [5, 4, 3, 2, 1]


def write_trial(directory, losses, warm_steps=0):
    directory.mkdir(parents=True, exist_ok=True)
    history = [{"step": step, "loss": loss} for step, loss in enumerate(losses, 1)]
    metadata = {"format": FORMAT_VERSION, "recipe": {"warm_steps": warm_steps}, "history": history}
    (directory / "trial.json").write_text(json.dumps(metadata))
    np.savez(directory / "outcomes.npz", error=np.zeros(3))


@pytest.fixture
def runner(tmp_path, monkeypatch):
    def write_trial_files(trial, source, output_directory, verbose):
        write_trial(trials.get_trial_directory(trial, source, output_directory), CONSTANT_LOSSES)

    monkeypatch.setattr(trials, "run_trial", write_trial_files)
    return TrialRunner({"mnist": "download"}, tmp_path, seed_count=None)


@pytest.fixture
def in_process_workers(monkeypatch):
    """Replaces the process pool with threads, and gives them a private environment."""

    class ThreadPool(futures.ThreadPoolExecutor):
        def __init__(self, worker_count, context, **options):
            super().__init__(worker_count, **options)

        def terminate_workers(self):
            self.shutdown()

    monkeypatch.setattr(trial_runner.futures, "ProcessPoolExecutor", ThreadPool)
    monkeypatch.setattr(os, "environ", {})


def test_pending_trials_list_each_base_first_once(runner):
    assert runner.list_pending_trials([ROW, ROW]) == [BASE_TRIAL, DEPENDENT_TRIAL]


def test_trial_with_unfinished_base_is_not_run(runner):
    (status,) = runner.run_trials([DEPENDENT_TRIAL], job_count=1, verbose=False)
    assert status.error == f"its base trial {BASE_TRIAL.key} is unfinished"
    assert runner.read_row(ROW) == []


def test_trial_that_another_process_finished_is_not_run(runner, monkeypatch):
    write_trial(runner.get_directory(BASE_TRIAL), CONSTANT_LOSSES)
    monkeypatch.setattr(trials, "run_trial", lambda *_: pytest.fail("trained again"))
    assert list(runner.run_trials([BASE_TRIAL], job_count=1, verbose=False)) == [(BASE_TRIAL, None)]


def test_workers_finish_base_trials_first(runner, in_process_workers):
    statuses = runner.run_trials([DEPENDENT_TRIAL, BASE_TRIAL], job_count=2, verbose=False)
    assert list(statuses) == [(BASE_TRIAL, None), (DEPENDENT_TRIAL, None)]


def test_workers_divide_cores_unless_user_set_limit(runner, in_process_workers, monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 8)
    os.environ["TF_NUM_INTEROP_THREADS"] = "3"
    list(runner.run_trials([BASE_TRIAL], job_count=2, verbose=False))
    assert os.environ["TF_NUM_INTRAOP_THREADS"] == os.environ["OPENCV_FOR_THREADS_NUM"] == "4"
    assert os.environ["TF_NUM_INTEROP_THREADS"] == "3"


@pytest.mark.parametrize(
    ("base_losses", "expected"), [(CONSTANT_LOSSES, True), (DECREASING_LOSSES, False)]
)
def test_trial_converges_only_with_its_base(runner, base_losses, expected):
    write_trial(runner.get_directory(BASE_TRIAL), base_losses)
    write_trial(runner.get_directory(DEPENDENT_TRIAL), CONSTANT_LOSSES)
    ((result,),) = runner.read_row(ROW)
    assert result.has_converged == expected


def test_warm_start_does_not_count_toward_convergence(tmp_path):
    write_trial(tmp_path, CONSTANT_LOSSES, warm_steps=2)
    assert not trials.read_trial(tmp_path).has_converged
