import logging
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from numpy.testing import assert_array_equal
from PIL import Image

from keras_stn import load_images

from support.custom_datasets import CLASS_NAMES, IMAGES, LABELS, write_label_table, write_npz

LABEL_NAMES = np.array(CLASS_NAMES)[LABELS]
ARRAYS = IMAGES, LABELS
SOURCE_FACTORIES = {
    "directory": lambda directory: directory,
    "zip": lambda directory: shutil.make_archive(
        directory, "zip", directory.parent, directory.name
    ),
    "csv": write_label_table,
    "spreadsheet_csv": lambda directory: write_label_table(
        directory, "\ufeffMy photos;\n;\nCLASS;File Name", ' {label} ;"{path}"\r\n;'
    ),
    "npz": lambda directory: write_npz(directory / "data.npz", images=IMAGES, labels=LABEL_NAMES),
    "float_arrays": lambda _: (IMAGES.astype("float32"), LABEL_NAMES.tolist()),
    "pillow_images": lambda _: ([Image.fromarray(image) for image in IMAGES], LABEL_NAMES),
    "tuple_dataset": lambda _: tf.data.Dataset.from_tensor_slices((IMAGES, LABEL_NAMES)),
    "batched_dict_dataset": lambda _: tf.data.Dataset.from_tensor_slices(
        {"image": IMAGES, "label": LABEL_NAMES}
    ).batch(5),
}


class SmoothImages(tfds.core.GeneratorBasedBuilder):
    """Defining a builder registers it with tfds, as `smooth_images`."""

    VERSION = tfds.core.Version("1.0.0")
    SPLIT_SIZES = (("train", 12), ("test", 2))
    LABEL_FEATURE = tfds.features.ClassLabel(names=CLASS_NAMES)

    def _info(self):
        features = {"image": tfds.features.Image(), "label": self.LABEL_FEATURE}
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, manager):
        return {split: self._generate_examples(size) for split, size in self.SPLIT_SIZES}

    def _generate_examples(self, count):
        return ((index, {"image": IMAGES[index], "label": LABELS[index]}) for index in range(count))


@pytest.mark.parametrize("source_format", SOURCE_FACTORIES)
def test_load_images_reads_same_data_from_each_format(source_format, dataset_directory):
    dataset = load_images(SOURCE_FACTORIES[source_format](dataset_directory))
    data = dataset.splits["train"]
    order = np.argsort(data.labels, kind="stable")
    assert dataset.class_names == CLASS_NAMES
    assert dataset.framing.shape == (24, 32, 3)
    assert not dataset.skipped
    assert_array_equal(data.labels[order], LABELS)
    assert_array_equal(np.asarray(data.images)[order], IMAGES)
    first_batch, _ = next(iter(data.batches(5)))
    assert_array_equal(first_batch, np.asarray(data.images[:5]))


def test_load_images_accepts_one_hot_labels():
    assert_array_equal(load_images((IMAGES, np.eye(3)[LABELS])).splits["train"].labels, LABELS)


def test_load_images_normalizes_no_break_space_in_label():
    labels = ["limit 30", "limit\N{NO-BREAK SPACE}30", "stop"]
    assert load_images((np.zeros((3, 9, 9)), labels)).class_names == ["limit 30", "stop"]


def test_load_images_accepts_result_of_keras_datasets():
    dataset = load_images((ARRAYS, (IMAGES[:2], LABELS[:2])))
    assert dataset.split_sizes == {"train": 12, "test": 2}


@pytest.mark.parametrize("is_in_dict", [False, True])
def test_load_images_keeps_classes_of_keras_directory_dataset(is_in_dict, dataset_directory):
    source = keras.utils.image_dataset_from_directory(
        dataset_directory, image_size=(24, 32), verbose=False
    )
    dataset = load_images({"train": source} if is_in_dict else source)
    data = dataset.splits["train"]
    for image, label in zip(np.asarray(data.images), data.labels, strict=True):
        (source_index,) = np.flatnonzero((image == IMAGES).all(axis=(1, 2, 3)))
        assert dataset.class_names[label] == LABEL_NAMES[source_index]


def test_load_images_omits_split_with_hidden_labels():
    hidden = tf.data.Dataset.from_tensor_slices({"image": IMAGES, "label": np.full(12, -1)})
    assert list(load_images({"train": ARRAYS, "test": hidden}).splits) == ["train"]


def test_load_images_reads_tfds_name(offline_tfds, caplog):
    with caplog.at_level(logging.INFO, "keras_stn"):
        dataset = load_images("smooth_images")
    assert dataset.class_names == CLASS_NAMES
    assert dataset.splits["test"].images.shape == (2, 24, 32, 3)
    assert_array_equal(np.sort(dataset.splits["train"].labels), LABELS)
    assert "Reading smooth_images from tensorflow-datasets" in caplog.messages


@pytest.mark.parametrize(
    ("attribute", "value", "message"),
    [
        ("LABEL_FEATURE", np.int64, "expected an image and one class label"),
        ("SPLIT_SIZES", [("extra", 1)], "has the splits extra, expected train"),
    ],
)
def test_load_images_rejects_unsuitable_tfds_dataset(
    attribute, value, message, offline_tfds, monkeypatch
):
    monkeypatch.setattr(SmoothImages, attribute, value)
    with pytest.raises(ValueError, match=message):
        load_images("tfds:smooth_images")


@pytest.mark.parametrize(
    ("name", "error_type", "message"),
    [
        ("tfds:typo", ValueError, "has no dataset named typo"),
        ("typo", FileNotFoundError, "typo does not exist"),
    ],
)
def test_load_images_rejects_unknown_name(name, error_type, message, offline_tfds):
    with pytest.raises(error_type, match=message):
        load_images(name)


def test_load_images_rejects_npz_without_known_keys(tmp_path):
    with pytest.raises(ValueError, match="lacks the arrays x_train and y_train"):
        load_images(write_npz(tmp_path / "data.npz", data=IMAGES))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "data is missing, expected a directory"),
        ([IMAGES, LABELS], "data is a list"),
        ({"extra": ARRAYS}, "data has the split 'extra'"),
        ({"train": (ARRAYS, ARRAYS)}, "the train data has the splits train, test"),
        ((IMAGES, LABELS + 0.5), "a label is 0.5"),
        ((IMAGES[..., :2], LABELS), r"image 0 has shape \(24, 32, 2\)"),
        ((IMAGES + 300.0, LABELS), "the values of image 0 run from .* expected 0 to 255"),
        (tf.data.Dataset.from_tensor_slices(IMAGES), r"expected \(image, label\)"),
        (tf.data.Dataset.from_tensor_slices(ARRAYS).repeat(), "the dataset is infinite"),
    ],
)
def test_load_images_rejects_invalid_source(source, message):
    with pytest.raises(ValueError, match=message):
        load_images(source)
