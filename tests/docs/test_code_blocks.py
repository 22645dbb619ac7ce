"""Runs the manual's code as a reader would copy it, with training reduced to a few steps."""

import csv
import logging
import re
import runpy
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from keras_stn import RECIPES
from keras_stn.cli import build_parser, main
from keras_stn.inference.artifacts import open_model_directory

from support.blob_images import make_blob_image
from support.manual import PAGES, README, parse_commands, read_code_blocks
from support.paths import REPOSITORY_ROOT

EXAMPLES_DIRECTORY = REPOSITORY_ROOT / "examples"
# The default suite has quicker tests of the same calls, on smaller networks.
SLOW_PAGES = {"cascades.md", "custom-data.md", "deformable-classifiers.md", "documents.md"}
PYTHON_PAGES = [
    pytest.param(page, id=page.name, marks=[pytest.mark.slow] if page.name in SLOW_PAGES else [])
    for page in PAGES
    if read_code_blocks(page, "python")
]


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """The current directory, with the files that the manual names and a small `destnet` recipe."""
    for label in range(2):
        class_directory = tmp_path / "photos" / f"class {label}"
        class_directory.mkdir(parents=True)
        for index in range(8):
            pixels = make_blob_image(label, index)[..., 0].astype("uint8")
            Image.fromarray(pixels).save(class_directory / f"{index}.png")
    (tmp_path / "new_photos").symlink_to(class_directory)
    (tmp_path / "keras_stn").symlink_to(REPOSITORY_ROOT / "keras_stn")
    (tmp_path / "signs.tflite").symlink_to(open_model_directory("destnet_gtsrb").tflite_path)
    network = {"stages": 1, "localiser": "P P", "classifier": "conv5-4 P P"}
    settings = {"steps": 3, "batch_size": 4, "network": network, "augmentation": {}}
    monkeypatch.setitem(RECIPES, "destnet", RECIPES["destnet"].override(settings))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def single_step_fit(monkeypatch):
    """Makes `fit` and `evaluate` run one eager step, which is quicker than tracing it."""
    fit, evaluate = keras.Model.fit, keras.Model.evaluate

    def fit_one_step(model, *data, **options):
        model.run_eagerly = True
        return fit(model, *data, **options | {"epochs": 1, "steps_per_epoch": 1})

    def evaluate_one_step(model, *data, **options):
        return evaluate(model, *data, **options | {"steps": 1})

    monkeypatch.setattr(keras.Model, "fit", fit_one_step)
    monkeypatch.setattr(keras.Model, "evaluate", evaluate_one_step)


@pytest.fixture
def logger_level():
    """Restores the level of the package's logger, which a block of the manual changes."""
    logger = logging.getLogger("keras_stn")
    level = logger.level
    yield
    logger.setLevel(level)


@pytest.mark.parametrize("page", PYTHON_PAGES)
@pytest.mark.usefixtures("without_exports", "single_step_fit", "logger_level")
def test_python_blocks_run(page, working_directory):
    for index, code in enumerate(read_code_blocks(page, "python")):
        script = working_directory / f"block_{index}.py"
        script.write_text(code, encoding="utf-8")
        runpy.run_path(script)


@pytest.mark.usefixtures("without_exports")
def test_readme_commands_classify_new_images(working_directory):
    (code,) = (code for code in read_code_blocks(README) if "train destnet" in code)
    for arguments in parse_commands(code):
        main(arguments)
    assert (working_directory / "runs/mine/report.html").exists()
    with (working_directory / "labels.csv").open() as file:
        labels = [row["label"] for row in csv.DictReader(file)]
    assert len(labels) == 8
    assert set(labels) <= {"class 0", "class 1"}


def test_documented_commands_have_valid_arguments():
    blocks = [code for page in PAGES for code in read_code_blocks(page)]
    commands = [arguments for code in blocks for arguments in parse_commands(code)]
    assert len(commands) > 20
    for arguments in commands:
        options = build_parser().parse_args(arguments)
        if arguments[0] == "train":
            RECIPES[options.recipe].override(dict(options.settings))


def test_documented_scripts_exist():
    text = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)
    paths = re.findall(r"\b(?:examples|export|docs/scripts)/\w+\.py", text)
    modules = re.findall(r"python -m ((?:benchmarks|keras_stn)[\w.]*\w)", text)
    assert paths and modules
    for path in [*paths, *(module.replace(".", "/") for module in modules)]:
        path = REPOSITORY_ROOT / path
        assert path.with_suffix(".py").exists() or (path / "__main__.py").exists(), path


@pytest.mark.usefixtures("single_step_fit")
def test_composed_example_export_matches_keras_model(working_directory):
    model = runpy.run_path(EXAMPLES_DIRECTORY / "compose_layers.py")["model"]
    images = np.random.default_rng(0).uniform(0, 255, (2, 50, 50, 3)).astype("float32")
    exported_model = tf.saved_model.load(working_directory / "runs/composed/1")
    np.testing.assert_allclose(exported_model.serve(images), model(images), atol=1e-5)


@pytest.mark.slow
def test_text_example_reports_accuracy(monkeypatch, capsys):
    monkeypatch.syspath_prepend(EXAMPLES_DIRECTORY)
    monkeypatch.setattr(sys, "argv", ["read_text.py", "--steps", "3"])
    runpy.run_path(EXAMPLES_DIRECTORY / "read_text.py", run_name="__main__")
    assert "with the rectifier" in capsys.readouterr().out
