from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from keras_stn.cli.calibration_images import load_calibration_images
from keras_stn.inference.preprocessing import Framing


def make_model(framing, **metadata):
    return SimpleNamespace(framing=framing, metadata=metadata)


@pytest.mark.parametrize(
    ("model_shape", "input_size", "expected_shape"),
    [
        ((12, 10, 1), None, (12, 10, 1)),
        ((None, None, 3), None, (480, 640, 3)),
        ((None, None, 3), (6, 8), (6, 8, 3)),
    ],
)
def test_readable_files_are_resized_for_model(model_shape, input_size, expected_shape, tmp_path):
    Image.new("RGB", (20, 20), "gray").save(tmp_path / "valid.png")
    (tmp_path / "invalid.png").write_text("not an image")
    images = load_calibration_images(make_model(Framing(model_shape)), str(tmp_path), input_size)
    assert np.shape(images) == (1, *expected_shape)


def test_16_bit_files_are_scaled_to_model_range(tmp_path):
    Image.fromarray(np.full((8, 8), 3000, "uint16")).save(tmp_path / "image.png")
    model = make_model(Framing((8, 8, 1), levels=(1000, 5000)))
    np.testing.assert_allclose(load_calibration_images(model, str(tmp_path), None), 127.5)


@pytest.mark.parametrize(("dataset", "expected_size"), [("mnist", 44), ("own", 16)])
def test_array_file_is_loaded_as_model_dataset(dataset, expected_size, tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (20, 28, 28), "uint8")
    labels = np.arange(20) % 10
    path = tmp_path / "mnist.npz"
    np.savez(path, x_train=images, y_train=labels, x_test=images[:10], y_test=labels[:10])
    model = make_model(Framing((16, 16, 1)), recipe={"dataset": dataset})
    shape = np.shape(load_calibration_images(model, str(path), None))
    assert shape == (20, expected_size, expected_size, 1)
