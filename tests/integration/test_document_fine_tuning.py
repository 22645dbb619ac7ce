"""Fine-tuning on corners that are 4% inside the paper's, which the preset cannot know."""

import io
import json

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from PIL import Image

from keras_stn import RECIPES, align_photos, from_preset, rectify, train
from keras_stn.cli import main
from keras_stn.inference.quadrilateral import CORNER_COLUMNS

from support.document_images import make_background, project_page_corners, render_document_image
from support.image_files import encode_image
from support.serving import assert_rest_compatible, run_in_session_loader

pytestmark = pytest.mark.slow

ANGLES = np.random.default_rng(0).uniform(-20, 20, (12, 3))
PAPER_CORNERS = np.stack([project_page_corners(630 / 891, angles) for angles in ANGLES])
LABELED_CORNERS = PAPER_CORNERS + 0.08 * (PAPER_CORNERS.mean(1, keepdims=True) - PAPER_CORNERS)


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("data")
    rows = [",".join(["image", *CORNER_COLUMNS])]
    for index, corners in enumerate(PAPER_CORNERS):
        render_document_image(corners).save(directory / f"{index}.jpg")
        rows.append(",".join([f"{index}.jpg", *map(str, LABELED_CORNERS[index].ravel())]))
    (directory / "corners.csv").write_text("\n".join(rows))
    return directory


@pytest.fixture(scope="module")
def run(data_directory):
    """The run directory is inside the data, which must not add its figures to the images."""
    settings = {"steps": 100, "batch_size": 6, "network.stages": ["find", "page"]}
    recipe = RECIPES["document_aligner"].override(settings)
    return train(recipe, data_directory, data_directory / "run", verbose=False)


@pytest.fixture(scope="module")
def saved_model_directory(run):
    return run.folder / "saved_model" / "1"


def test_run_learns_the_labeled_corners(run):
    assert run.scores[0].total == 2
    assert run.scores[0].error < 0.02
    assert json.loads((run.folder / "run.json").read_text())["results"]["split"] == "validation"


@pytest.mark.parametrize("model_format", ["tflite", "keras"])
def test_align_photos_finds_the_labeled_corners(run, data_directory, tmp_path, model_format):
    model = run.folder if model_format == "tflite" else from_preset(run.folder / "model.keras")
    (result,) = align_photos(model, data_directory / "11.jpg", tmp_path)
    assert_allclose(result.corners, LABELED_CORNERS[11], atol=12)


def test_serving_default_finds_the_labeled_corners(saved_model_directory):
    signature = tf.saved_model.load(saved_model_directory).signatures["serving_default"]
    outputs = signature(images=np.array([render_document_image(PAPER_CORNERS[11])]))
    assert_allclose(outputs["corners"][0], LABELED_CORNERS[11], atol=12)


def test_saved_model_is_compatible_with_tf_serving(saved_model_directory):
    assert_rest_compatible(saved_model_directory)
    assert b"Xla" not in (saved_model_directory / "saved_model.pb").read_bytes()


def test_serving_bytes_rectifies_a_large_image_with_exif_orientation(saved_model_directory):
    large_image = render_document_image(PAPER_CORNERS[11]).resize((2400, 1800))
    files = [encode_image(large_image, "JPEG", 6), encode_image(make_background())]
    request = "serving_bytes", {"image_bytes": files}
    (response,) = run_in_session_loader(saved_model_directory, request)
    assert_allclose(response["corners"][0], 3 * LABELED_CORNERS[11], atol=36)
    assert response["confidence"][0] > 0.3
    assert response["aligned_bytes"][1] == b""
    page = np.asarray(Image.open(io.BytesIO(response["aligned_bytes"][0])), int)
    assert np.abs(page - rectify(large_image, response["corners"][0])).mean() < 2


@pytest.mark.usefixtures("run")
def test_evaluate_reports_the_offset_of_the_preset(data_directory, tmp_path, capsys):
    main(["evaluate", "document_aligner", "--data", str(data_directory), "--out", str(tmp_path)])
    error_percent = float(capsys.readouterr().out.split("corner error ")[1].split("%")[0])
    # The error is relative to the labeled diagonal, which is 8% shorter than the paper's.
    assert error_percent == pytest.approx(4 / 0.92, abs=0.2)
    assert {path.name for path in tmp_path.glob("[!.]*")} == {"error_curve.png", "worst_cases.png"}
