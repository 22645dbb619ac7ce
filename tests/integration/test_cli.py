"""The command line in a new process: what it imports, and what reaches the terminal."""

import csv
import os
import platform
import sys
from types import SimpleNamespace

import pytest
from PIL import Image, ImageDraw

from support.paths import REPOSITORY_ROOT
from support.subprocesses import run_python

USER_ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}


def run_and_list_modules(*commands, directory):
    """Runs commands in one new process. Returns it, and the names of the modules it imported."""
    script = f"""
import contextlib, pathlib, sys
from keras_stn.cli import main
for command in {commands!r}:
    with contextlib.suppress(SystemExit) if command == "--help" else contextlib.nullcontext():
        main(command.split())
pathlib.Path("modules.txt").write_text(" ".join(sys.modules))
"""
    process = run_python("-c", script, cwd=directory, env=USER_ENVIRONMENT)
    return process, set((directory / "modules.txt").read_text().split())


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    """A finished `train` command, whose default run directory already held a user's file."""
    directory = tmp_path_factory.mktemp("train")
    (directory / "runs" / "drawn_signs").mkdir(parents=True)
    (directory / "runs" / "drawn_signs" / "notes.txt").touch()
    network = '{"stages": 1, "localiser": "block3-4/2", "classifier": "P P"}'
    settings = [
        "steps=5",
        "batch_size=8",
        "validation=0.05",
        "augmentation={}",
        f"network={network}",
    ]
    options = [f"--set={setting}" for setting in settings]
    command = ["-m", "keras_stn", "train", "drawn_signs", *options]
    process = run_python(*command, cwd=directory, env=USER_ENVIRONMENT)
    return SimpleNamespace(directory=directory, stdout=process.stdout, stderr=process.stderr)


@pytest.fixture(scope="module")
def inference(tmp_path_factory):
    """One process that ran `predict` and `presets` on a handwritten 7."""
    directory = tmp_path_factory.mktemp("inference")
    image = Image.new("RGB", (300, 300), (225, 220, 205))
    ImageDraw.Draw(image).line([(80, 70), (220, 70), (130, 250)], "navy", 22)
    image.save(directory / "seven.jpg")
    predict = "predict destnet_mnist seven.jpg --out out.csv"
    process, modules = run_and_list_modules(predict, "presets", directory=directory)
    return SimpleNamespace(directory=directory, process=process, modules=modules)


@pytest.mark.slow
def test_train_prints_results_to_stdout(training):
    assert "GENERATED" in training.stdout
    assert "Error on the validation split" in training.stdout


@pytest.mark.slow
def test_train_writes_only_progress_to_stderr(training):
    assert "5/5" in training.stderr
    assert [line for line in training.stderr.splitlines() if line and "Training" not in line] == []


@pytest.mark.slow
def test_train_skips_occupied_default_directory(training):
    assert (training.directory / "runs" / "drawn_signs-2" / "model.keras").exists()


def test_predict_classifies_handwritten_digit(inference):
    rows = csv.DictReader((inference.directory / "out.csv").read_text("utf-8").splitlines())
    assert [row["label"] for row in rows] == ["7"]


def test_predict_with_preset_does_not_import_tensorflow(inference):
    assert not {"tensorflow", "keras"} & inference.modules


def test_predict_writes_nothing_to_stderr(inference):
    assert "destnet_gtsrb" in inference.process.stdout
    assert inference.process.stderr == ""


def test_align_hides_litert_start_message(tmp_path):
    Image.new("RGB", (64, 48), "white").save(tmp_path / "page.png")
    align = "align document_aligner page.png --out pages --min-confidence 0"
    process, _ = run_and_list_modules(align, directory=tmp_path)
    assert "XNNPACK" not in process.stderr
    assert (tmp_path / "pages" / "corners.csv").exists()


def test_help_imports_no_numerical_library(tmp_path):
    process, modules = run_and_list_modules("--help", directory=tmp_path)
    assert "usage: keras-stn" in process.stdout
    assert not {"numpy", "PIL", "ai_edge_litert", "tensorflow"} & modules


@pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="set only on x86-64 Linux"
)
@pytest.mark.parametrize(
    ("environment", "expected"), [({}, "1"), ({"TF_ENABLE_ONEDNN_OPTS": "0"}, "0")]
)
def test_import_enables_onednn_unless_disabled(environment, expected):
    program = "import keras_stn, os; print(os.environ['TF_ENABLE_ONEDNN_OPTS'])"
    assert run_python("-c", program, env=USER_ENVIRONMENT | environment).stdout.strip() == expected


def test_gtsrb_example_rejects_missing_data_path(tmp_path):
    """It must not fall back to generated data."""
    command = [REPOSITORY_ROOT / "examples" / "train_gtsrb.py", "--data", "typo.zip"]
    process = run_python(*command, cwd=tmp_path, env=USER_ENVIRONMENT, expected_status=1)
    assert process.stderr == "error: typo.zip does not exist\n"
    assert not list(tmp_path.iterdir())
