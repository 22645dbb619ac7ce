"""Training on two replicas in one process, and on two worker processes."""

import json
import os
import shutil
import socket
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from keras_stn import RECIPES, from_preset
from keras_stn.training import loop
from keras_stn.training.registry import create_task

from support.blob_images import make_rotated_blobs
from support.grappler import without_grappler  # noqa: F401
from support.markers import mark_slow
from support.paths import REPOSITORY_ROOT
from support.subprocesses import run_python
from support.training_runs import fit_task

NETWORK = {"stages": 1, "localiser": "conv3-2 P", "classifier": "conv5-4 P P", "glimpse_size": 8}
SETTINGS = {
    "steps": 6,
    "batch_size": 6,
    "precision": "float32",
    "network": NETWORK,
    "protocol": "source",
    "augmentation": {"noise": 0.1},
}
WORKER_SCRIPT = """
import gc
gc.set_threshold(200_000, 20, 100)
from keras_stn.cli import main
from keras_stn.training import run
from keras_stn.training.tasks.cascade import CascadeTask
import tensorflow as tf

tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
run.export_saved_model = run.export_tflite = run.write_report = lambda *_, **__: []
CascadeTask.calibrate_model = CascadeTask.evaluate_model = CascadeTask.plot_results = lambda *_: {}
main()
"""
"""The command line, without calibration, evaluation, figures and exports."""


@pytest.mark.parametrize(
    "case_names", ["cascade", mark_slow("deformable,document,with_aligner,support")]
)
def test_two_replicas_make_the_same_update_as_one(case_names):
    script = REPOSITORY_ROOT / "tests" / "support" / "replica_worker.py"
    assert run_python(script, *case_names.split(",")).stdout.splitlines() == case_names.split(",")


def train_single_worker(data_path, run_directory):
    """Returns the trained model, and leaves an unfinished run at step 2 in `run_directory`."""
    splits = create_task(RECIPES["destnet"].override(SETTINGS)).load_splits(data_path)
    splits = splits.split_as_format_2()  # the chief must tell the other worker to migrate too
    run_directory.mkdir(parents=True)
    metadata = {"format": 1, "recipe": splits.recipe.to_dict()}
    (run_directory / "run.json").write_text(json.dumps(metadata))
    save_checkpoint = loop.save_checkpoint

    def keep_checkpoint(path, state, progress):
        save_checkpoint(path, state, progress)
        if progress.step == 2:
            shutil.copy(path, run_directory)

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(loop, "save_checkpoint", keep_checkpoint)
        task = create_task(splits.recipe)
        return fit_task(task, splits, data_path.parent, checkpoint_interval=2)[0]


def run_workers(data_path, working_directories):
    """Runs `keras-stn train` in a local cluster. Returns the stderr of each worker."""
    with socket.socket() as first, socket.socket() as second:
        for reserved in first, second:
            reserved.bind(("127.0.0.1", 0))
        addresses = [f"127.0.0.1:{reserved.getsockname()[1]}" for reserved in (first, second)]
    command = [sys.executable, "-c", WORKER_SCRIPT, "train", "destnet", f"--data={data_path}"]
    command += [
        "--out=run",
        *(f"--set={key}={json.dumps(value)}" for key, value in SETTINGS.items()),
    ]
    search_path = os.pathsep.join([str(REPOSITORY_ROOT), str(REPOSITORY_ROOT / "tests")])
    workers = []
    for index, directory in enumerate(working_directories):
        directory.mkdir(exist_ok=True)
        config = {"cluster": {"worker": addresses}, "task": {"type": "worker", "index": index}}
        environment = os.environ | {"TF_CONFIG": json.dumps(config), "PYTHONPATH": search_path}
        workers.append(
            subprocess.Popen(
                command, cwd=directory, env=environment, stderr=subprocess.PIPE, text=True
            )
        )
    try:
        stderrs = [worker.communicate(timeout=300)[1] for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    assert [worker.returncode for worker in workers] == [0, 0], stderrs
    return stderrs


@pytest.fixture(scope="module")
def cluster_run(tmp_path_factory):
    """Two workers resume a run that only the chief's directory holds."""
    directory = tmp_path_factory.mktemp("cluster")
    images, labels, _ = make_rotated_blobs(30)
    np.savez(data_path := directory / "blobs.npz", images=images, labels=labels)
    expected_model = train_single_worker(data_path, directory / "chief" / "run")
    chief_stderr, _ = run_workers(data_path, [directory / "chief", directory / "worker"])
    return SimpleNamespace(
        directory=directory, expected_model=expected_model, chief_stderr=chief_stderr
    )


def test_two_workers_resume_from_the_chiefs_checkpoint(cluster_run):
    assert "2/6" in cluster_run.chief_stderr and "0/6" not in cluster_run.chief_stderr
    metadata = json.loads((cluster_run.directory / "chief" / "run" / "run.json").read_text())
    assert metadata["replicas"] == 2


def test_only_the_chief_writes_files(cluster_run):
    assert not list((cluster_run.directory / "worker").iterdir())


def test_two_workers_end_on_the_weights_of_one(cluster_run):
    weights = from_preset(cluster_run.directory / "chief" / "run").get_weights()
    for actual, expected in zip(weights, cluster_run.expected_model.get_weights(), strict=True):
        assert_allclose(actual, expected, atol=2e-5)
