"""A user's images, from their files to a trained model or to an error of the command line."""

import csv
import shutil
import zipfile

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from keras_stn import DeSTNet, export_tflite, from_preset, load_images
from keras_stn.cli import main
from keras_stn.inference.tflite_model import TFLiteModel

from support.custom_datasets import (
    CLASS_NAMES,
    IMAGES,
    LABELS,
    write_class_directories,
    write_label_table,
    write_npz,
)

BINARY_LABELS = LABELS.clip(0, 1)
IMAGES_16_BIT = (5000 + 60 * BINARY_LABELS.reshape(-1, 1, 1, 1) + IMAGES[..., :1] // 8).astype(
    "uint16"
)
"""The two classes differ only in the low byte."""
SCALED_IMAGES = (IMAGES_16_BIT - IMAGES_16_BIT.min()) * (255 / np.ptp(IMAGES_16_BIT))


@pytest.fixture(scope="module")
def tiff_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tiff")
    for index, (image, label) in enumerate(zip(IMAGES_16_BIT, BINARY_LABELS, strict=True)):
        (directory / str(label)).mkdir(exist_ok=True)
        Image.fromarray(image[..., 0]).save(directory / f"{label}/{index:02d}.tif")
    return directory


@pytest.fixture(scope="module")
def trained_model(tiff_directory):
    keras.utils.set_random_seed(0)
    options = load_images(tiff_directory).model_options
    model = DeSTNet(**options, stages=1, localiser="GAP", classifier="dual GAP")
    model.compile(keras.optimizers.Adam(0.3), "sparse_categorical_crossentropy")
    model.fit(IMAGES_16_BIT, BINARY_LABELS, epochs=15, verbose=0)
    return model


@pytest.fixture(scope="module")
def expected_probabilities(trained_model):
    return trained_model(SCALED_IMAGES).numpy()


@pytest.fixture(scope="module")
def keras_path(trained_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("keras") / "model.keras"
    trained_model.save(path)
    return path


@pytest.fixture(scope="module")
def tflite_path(keras_path):
    return export_tflite(from_preset(keras_path), keras_path.with_suffix(".tflite"))


def test_load_images_scales_16_bit_files_to_their_range(tiff_directory):
    images = load_images(tiff_directory).splits["train"].images
    assert_allclose(np.asarray(images), SCALED_IMAGES, atol=1e-3)


def test_fit_learns_from_low_byte_of_16_bit_images(expected_probabilities):
    assert_array_equal(expected_probabilities.argmax(axis=1), BINARY_LABELS)


def test_loaded_model_scales_16_bit_images(keras_path, expected_probabilities):
    probabilities = from_preset(keras_path).predict(IMAGES_16_BIT, verbose=0)
    assert_allclose(probabilities, expected_probabilities, atol=1e-4)


def test_tflite_model_scales_16_bit_images(tflite_path, expected_probabilities):
    outputs = TFLiteModel(tflite_path)(IMAGES_16_BIT)
    assert_allclose(outputs["probabilities"], expected_probabilities, atol=1e-4)


@pytest.mark.parametrize("path_fixture", ["keras_path", "tflite_path"])
def test_predict_command_scales_16_bit_files(
    path_fixture, tiff_directory, expected_probabilities, request, capsys
):
    model_path = request.getfixturevalue(path_fixture)
    capsys.readouterr()
    main(["predict", str(model_path), str(tiff_directory)])
    rows = csv.DictReader(capsys.readouterr().out.splitlines())
    probabilities = [float(row["probability"]) for row in rows]
    assert_allclose(probabilities, expected_probabilities.max(axis=1), atol=1e-3)


def remove_all_but_one_class(directory):
    for name in CLASS_NAMES[1:]:
        shutil.rmtree(directory / name)
    return directory


def write_truncated_zip(directory):
    path = directory / "data.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("a/b.png", bytes(500))
    path.write_bytes(path.read_bytes()[:200])
    return path


@pytest.mark.parametrize(
    ("corrupt_dataset", "message"),
    [
        (remove_all_but_one_class, 'the one class "class 2", expected at least two'),
        (lambda directory: directory / "class 2", "has no labeled images"),
        (lambda directory: directory / "typo", "typo does not exist"),
        (write_truncated_zip, "is truncated"),
        (
            lambda directory: write_label_table(directory, row_format="{path},"),
            'row 2: "class 2/00.PNG" has no label',
        ),
        (
            lambda directory: write_label_table(directory, row_format="{path}.jpg,{label}"),
            r"row 2: .* was not found.* 11 more rows",
        ),
        (
            lambda directory: write_label_table(directory, "a,b"),
            "no header with the columns image and label",
        ),
        (
            lambda directory: write_label_table(
                directory, "image,label,split", "{path},{label},test"
            ),
            "only a test split",
        ),
        (
            lambda directory: write_npz(directory / "data.npz", x=IMAGES / 255, y=LABELS),
            r"to 0\.99\d*, expected 0 to 255",
        ),
        (lambda directory: write_npz(directory / "data.npz", x=IMAGES, y=LABELS[1:]), "11 labels"),
    ],
)
def test_train_command_rejects_invalid_data_before_writing(corrupt_dataset, message, tmp_path):
    source = corrupt_dataset(write_class_directories(tmp_path / "dataset"))
    with pytest.raises(SystemExit, match=f"^error: .*{message}[^\\n]*$"):
        main(["train", "destnet", "--data", str(source), "--out", str(tmp_path / "run")])
    assert not (tmp_path / "run").exists()
