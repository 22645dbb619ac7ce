import numpy as np
import pytest
import tensorflow_datasets as tfds
from numpy.testing import assert_array_equal

from keras_stn import load_dataset

from support.custom_datasets import write_npz

DIGITS = np.random.default_rng(0).integers(0, 256, (5, 28, 28), "uint8")
TEST_ARRAYS = {"x_test": DIGITS, "y_test": np.arange(5, dtype="uint8")}


def test_mnist_is_padded_with_zeros(tmp_path, offline):
    data = load_dataset("mnist", write_npz(tmp_path / "mnist.npz", **TEST_ARRAYS), "test")
    assert_array_equal(data.images[..., 0], np.pad(DIGITS, ((0, 0), (8, 8), (8, 8))))


def test_mnist_download_uses_tfds(offline_tfds):
    with tfds.testing.mock_data(num_examples=6):
        assert load_dataset("mnist", "download").images.shape == (6, 44, 44, 1)


@pytest.mark.parametrize(
    ("name", "split", "overrides", "message"),
    [
        ("mnist", "train", {}, "lacks the arrays x_train and y_train"),
        ("mnist", "test", {"x_test": DIGITS / 255}, "x_test is float64"),
        ("mnist", "test", {"y_test": np.arange(6, 11)}, "y_test .* from 0 to 9"),
        ("mnist", "test", {"y_test": np.arange(4)}, r"y_test is int64 \(4,\).* each of 5 images"),
        ("cifar10_400", "test", {}, r"expected uint8 \(n, 32, 32, 3\)"),
    ],
)
def test_npz_with_invalid_arrays_is_rejected(name, split, overrides, message, tmp_path):
    path = write_npz(tmp_path / "data.npz", **TEST_ARRAYS | overrides)
    with pytest.raises(ValueError, match=message):
        load_dataset(name, path, split)


def test_truncated_npz_is_rejected(tmp_path):
    path = write_npz(tmp_path / "mnist.npz", **TEST_ARRAYS)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(ValueError, match=r"mnist\.npz is truncated"):
        load_dataset("mnist", path, "test")


def test_cifar_accepts_label_column_of_keras_datasets(tmp_path):
    images, labels = np.zeros((900, 32, 32, 3), "uint8"), np.arange(900)[:, None] % 2
    path = write_npz(tmp_path / "cifar.npz", x_train=images, y_train=labels)
    assert_array_equal(load_dataset("cifar10_400", path).groups, np.arange(800))
