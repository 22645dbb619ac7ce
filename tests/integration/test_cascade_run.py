"""A cascade's run on a directory of images whose names look like HTML, formulas and TeX."""

import csv
import html.parser
import io
import json
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from keras_stn import RECIPES, SupportRecipe, export_saved_model, export_tflite, from_preset, train
from keras_stn.evaluation import save_figures
from keras_stn.inference.tflite_model import TFLiteModel
from keras_stn.training import preset
from keras_stn.training.registry import create_task
from keras_stn.training.run_directory import save_model

from support.blob_images import make_blob_image
from support.grappler import without_grappler  # noqa: F401
from support.markers import mark_slow
from support.paths import REPOSITORY_ROOT
from support.subprocesses import run_python
from support.training_runs import (
    fit_task,
    limit_file_size,
    read_events,
    run_command,
)

CLASS_NAMES = ['<script>alert("x")', "=SUM(1,2)", "знак 標識 $x$"]
CLASS_SIZES = 60, 30, 14
NETWORK = {
    "stages": 1,
    "localiser": "block3-4/2",
    "classifier": "dual block5-16/2 P drop(0.1)",
    "glimpse_size": 8,
}
RECIPE = RECIPES["destnet"].override({"steps": 110, "batch_size": 16, "network": NETWORK})


class ReportPage(html.parser.HTMLParser):
    """The tags, the referenced URLs and the text of an HTML file."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.urls, self.text = set(), [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.urls += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


@pytest.fixture(scope="module")
def image_directory(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("images"), np.random.default_rng(0)
    for label, name in enumerate(CLASS_NAMES):
        (directory / name).mkdir()
        for index in range(CLASS_SIZES[label]):
            # Every fifth image of class 0 shows class 1, so that there are misclassifications.
            drawn_label, side = label or int(index % 5 == 0), int(rng.integers(22, 28))
            pixels = make_blob_image(drawn_label, rng.uniform(-15, 15), size=(side, side))[..., 0]
            # A random background keeps the images from being near duplicates.
            background = Image.fromarray(rng.uniform(0, 110, (5, 5)).astype("uint8"))
            pixels = np.maximum(pixels, background.resize((side, side)))
            Image.fromarray(pixels.astype("uint8")).save(directory / name / f'<b>,"{index}".png')
    (directory / CLASS_NAMES[0] / "<i>cut.jpg").write_text("not an image")
    return directory


@pytest.fixture(scope="module")
def run(image_directory, tmp_path_factory):
    return train(RECIPE, image_directory, tmp_path_factory.mktemp("runs") / "run", verbose=False)


def test_run_directory_holds_models_figures_and_report(run):
    assert {path.name for path in run.folder.iterdir()} == {
        *("run.json", "model.keras", "model.tflite", "saved_model", "tensorboard", "report.html"),
        *("stages.png", "class_means.png", "history.png", "confusion.png", "confusion.csv"),
    }


def test_run_saves_the_figures_of_its_final_model(run, image_directory, tmp_path):
    splits = create_task(RECIPE).load_splits(image_directory)
    save_figures(create_task(splits.recipe).plot_results(run.model, splits), tmp_path)
    for name in "stages.png", "class_means.png":
        assert (tmp_path / name).read_bytes() == (run.folder / name).read_bytes()


def test_report_embeds_every_image(run):
    page = ReportPage(run.folder / "report.html")
    assert "figure" in page.tags and len(page.urls) > 4
    assert all(url.startswith("data:image/png") for url in page.urls)


def test_report_shows_names_as_text(run):
    page = ReportPage(run.folder / "report.html")
    assert not page.tags & {"script", "link", "i", "iframe"}
    for text in *CLASS_NAMES, "<i>cut.jpg", '<b>,"', f"{run.scores[0].error:.2%}", "tensorflow":
        assert text in page.text


def test_confusion_csv_escapes_formulas(run):
    header, *rows = read_csv(run.folder / "confusion.csv")
    expected = [CLASS_NAMES[0], f"'{CLASS_NAMES[1]}", CLASS_NAMES[2]]
    assert header[1:] == [row[0] for row in rows] == expected


def test_confusion_csv_counts_the_held_out_images(run):
    counts = np.array([row[1:] for row in read_csv(run.folder / "confusion.csv")[1:]], int)
    assert counts.sum(axis=1).tolist() == [9, 4, 2]
    assert counts.sum() - counts.trace() == run.scores[0].wrong < 6


def test_tensorboard_log_holds_the_history(run):
    history = json.loads((run.folder / "run.json").read_text())["history"]
    steps, losses = zip(*read_events(run.folder, "loss"), strict=True)
    assert steps == (100, 110)
    assert_allclose(losses, [row["loss"] for row in history], 1e-6)


def test_tensorboard_log_holds_the_figures(run):
    ((step, (_, _, png)),) = read_events(run.folder, "stages")
    with Image.open(run.folder / "stages.png") as expected:
        assert_array_equal(Image.open(io.BytesIO(png)), expected)
    assert step == 110


@pytest.fixture(scope="module")
def sample_files(image_directory):
    return [
        path for name in CLASS_NAMES[1:] for path in sorted((image_directory / name).iterdir())[:3]
    ]


@pytest.fixture(scope="module")
def float16_file(run, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "model.tflite"
    run_command("export", run.folder, path, "--precision", "float16", "--batch-size", 4)
    return path


@pytest.fixture(scope="module")
def standalone_predictions(float16_file, sample_files):
    """The output of the deployment script, in a process that cannot import the library."""
    script = f"""
import runpy, sys
sys.modules.update(dict.fromkeys(["tensorflow", "keras", "keras_stn", "cv2"]))
runpy.run_path({str(REPOSITORY_ROOT / "export" / "run_tflite.py")!r}, run_name="__main__")"""
    output = run_python("-c", script, float16_file, *sample_files).stdout
    return [json.loads(line) for line in output.splitlines()]


def test_standalone_script_predicts_class_names(standalone_predictions, sample_files):
    labels = [prediction["label"] for prediction in standalone_predictions]
    assert labels == [path.parent.name for path in sample_files]


@pytest.mark.parametrize("model_format", ["run directory", "keras", "tflite"])
def test_predict_agrees_with_the_standalone_script(
    model_format, run, float16_file, sample_files, standalone_predictions, tmp_path
):
    models = {
        "run directory": run.folder,
        "keras": run.folder / "model.keras",
        "tflite": float16_file,
    }
    run_command("predict", models[model_format], *sample_files, "--out", tmp_path / "out.csv")
    paths, labels, probabilities = zip(*read_csv(tmp_path / "out.csv")[1:], strict=True)
    assert list(paths) == [str(path) for path in sample_files]
    assert list(labels) == [f"'{CLASS_NAMES[1]}"] * 3 + [CLASS_NAMES[2]] * 3
    expected = [prediction["probability"] for prediction in standalone_predictions]
    assert_allclose(np.float64(probabilities), expected, atol=0.01)


@pytest.mark.parametrize("model_file", ["", "model.keras"])
def test_predict_matches_the_model_and_skips_a_corrupt_image(model_file, run, tmp_path, capsys):
    size = run.model.input_shape[1:3]
    images = np.uint8([make_blob_image(index % 3, index - 20, size=size) for index in range(40)])
    for index, image in enumerate(images):
        Image.fromarray(image[..., 0]).save(tmp_path / f"{index:02d}.PNG")
    (tmp_path / "20_bad.jpg").write_text("not an image")
    with pytest.raises(SystemExit, match="1 of 41 images were skipped"):
        run_command("predict", run.folder / model_file, tmp_path, "--out", tmp_path / "out.csv")
    assert "20_bad.jpg" in capsys.readouterr().err
    paths, labels, probabilities = zip(*read_csv(tmp_path / "out.csv")[1:], strict=True)
    expected = run.model(images).numpy()
    assert list(paths) == [str(tmp_path / f"{index:02d}.PNG") for index in range(40)]
    expected_labels = [CLASS_NAMES[index] for index in expected.argmax(axis=1)]
    assert [label.removeprefix("'") for label in labels] == expected_labels
    assert_allclose(np.float64(probabilities), expected.max(axis=1), atol=1e-3)


@pytest.mark.parametrize("name", ["model.keras", "model.tflite"])
@pytest.mark.parametrize("fraction", [0, 0.5, 0.999])
def test_predict_reports_a_truncated_model_in_one_line(
    name, fraction, run, image_directory, tmp_path, capfd
):
    content = (run.folder / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(fraction * len(content))])
    with pytest.raises(SystemExit, match=r"^error: .*(truncated|cut short)[^\n]*$"):
        run_command("predict", tmp_path / name, image_directory)
    assert capfd.readouterr().err == ""


def test_evaluate_on_the_training_data_repeats_the_runs_score(run, image_directory, capsys):
    run_command("evaluate", run.folder, "--data", image_directory)
    output = capsys.readouterr().out
    assert "validation split" in output and str(run.scores[0]) in output
    assert str(run.scores[0].confusion) in output


def test_evaluate_on_a_copy_excludes_the_training_images(run, image_directory, tmp_path, capsys):
    shutil.copytree(image_directory / CLASS_NAMES[2], tmp_path / "new" / CLASS_NAMES[2].upper())
    run_command("evaluate", run.folder, "--data", tmp_path / "new", "--out", tmp_path / "report")
    assert "Error on the unseen split of new" in capsys.readouterr().out
    rows = read_csv(tmp_path / "report" / "confusion.csv")[1:]
    assert [sum(map(int, row[1:])) for row in rows] == [0, 0, 2]  # those that the run held out


def test_evaluate_rejects_an_unknown_class(run, image_directory, tmp_path):
    shutil.copytree(image_directory / CLASS_NAMES[2], tmp_path / "other")
    with pytest.raises(SystemExit, match='has the class "other", expected some of'):
        run_command("evaluate", run.folder, "--data", tmp_path)


def test_export_writes_a_saved_model(run, tmp_path):
    run_command("export", run.folder, tmp_path / "served", "--format", "saved_model")
    assert (tmp_path / "served" / "1" / "saved_model.pb").exists()


def test_export_writes_only_the_aligner(run, tmp_path):
    run_command("export", run.folder / "model.keras", tmp_path / "a.tflite", "--aligner-only")
    images = np.zeros((1, *run.model.input_shape[1:]), "uint8")
    assert set(TFLiteModel(tmp_path / "a.tflite")(images)) == {"aligned", "corners", "homography"}


@pytest.mark.parametrize(
    ("write_model", "name"),
    [(save_model, "model.keras"), (export_saved_model, ""), (export_tflite, "model.tflite")],
)
def test_full_disk_leaves_no_partial_model(write_model, name, run, tmp_path):
    message = "could not be written: File too large"
    with limit_file_size(20_000), pytest.raises(OSError, match=message):
        write_model(run.model, tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def packed_preset(run, image_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("preset")
    preset.main([str(run.folder), str(directory), f"--data={image_directory}", "--about=blobs"])
    return directory


def test_packed_preset_is_the_same_model_in_keras_and_tflite(packed_preset, run):
    size = run.model.input_shape[1:3]
    images = np.uint8([make_blob_image(index % 3, index, size=size) for index in range(20)])
    probabilities = from_preset(packed_preset)(images)
    assert_allclose(probabilities, run.model(images), atol=0.02)
    tflite_outputs = TFLiteModel(packed_preset / "model.tflite")(images)
    assert_allclose(tflite_outputs["probabilities"], probabilities, atol=1e-4)


def test_packed_preset_describes_its_data_without_naming_files(packed_preset):
    text = (packed_preset / "preset.json").read_text()
    assert json.loads(text)["results"]["scores"][0]["condition"] == "unperturbed, blobs"
    assert "cut.jpg" not in text


def fit_on_directory(recipe, image_directory, checkpoint_directory):
    """Returns the task, the splits and the trained model."""
    splits = create_task(recipe).load_splits(image_directory)
    task = create_task(splits.recipe)
    return task, splits, fit_task(task, splits, checkpoint_directory)[0]


@pytest.mark.parametrize("start", ["small model", mark_slow("destnet_mnist")])
def test_fine_tuning_learns_new_classes(start, image_directory, tmp_path):
    settings = {"steps": 40, "batch_size": 16, "learning_rate": 0.02}
    if start == "small model":
        settings |= {"protocol": "source", "augmentation": {}}  # these compile faster
        network = {"stages": 1, "localiser": "P P", "classifier": "block5-16/2 P"}
        start = tmp_path / "initial.keras"
        create_task(RECIPES["mnist"].override({"network": network})).build_model().save(start)
    recipe = RECIPES["destnet"].override({**settings, "start": start})
    _, splits, model = fit_on_directory(recipe, image_directory, tmp_path)
    assert model.class_names == CLASS_NAMES and model.framing == from_preset(start).framing
    unambiguous = splits.held_out.take(splits.held_out.labels > 0)
    predictions = model(np.asarray(unambiguous.images)).numpy().argmax(axis=1)
    assert_array_equal(predictions, unambiguous.labels)


@pytest.mark.slow
def test_both_search_classifiers_learn_custom_images(image_directory, tmp_path_factory):
    def fit_and_check(recipe):
        task, splits, model = fit_on_directory(
            recipe, image_directory, tmp_path_factory.mktemp(recipe.name)
        )
        assert task.evaluate_model(model, splits.held_out)[0].confusion.rows[2].recall == 1
        return model

    budget = {"steps": 60, "batch_size": 16, "learning_rate": 0.01}
    network = {"classifier": "dual block5-8/2 P", "steps": 0, "starts": 4}
    first_stage_path = str(tmp_path_factory.mktemp("first_stage") / "model.keras")
    first_stage = fit_and_check(RECIPES["deformable"].override({"network": network, **budget}))
    first_stage.save(first_stage_path)
    settings = {"network": {"second_stage": "block5-8/2 P"}, "deformable": first_stage_path}
    recipe = SupportRecipe("second", "own", balance=1.0, **settings, **budget)
    assert fit_and_check(recipe).class_names == CLASS_NAMES
