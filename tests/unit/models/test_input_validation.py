"""Images that were scaled to 0..1 or standardized are rejected by every entry point."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from keras_stn import Aligner, Unaligned, WithAligner, evaluate, export_tflite, load_images
from keras_stn.data import LabelledImages

from support.factories import build_small_model
from support.grappler import without_grappler  # noqa: F401
from support.smooth_images import make_smooth_images

IMAGES, LABELS = make_smooth_images(4).astype("float32"), np.arange(4)


@pytest.fixture(scope="module")
def model():
    model = build_small_model(Unaligned, stages=0)
    model.compile("sgd", "sparse_categorical_crossentropy")
    return model


def make_dataset(images):
    return tf.data.Dataset.from_tensor_slices((images, LABELS)).batch(2)


class ArrayDataset(keras.utils.PyDataset):
    def __init__(self, images):
        super().__init__()
        self.images = images

    def __len__(self):
        return 1

    def __getitem__(self, index):
        return self.images, LABELS


OPERATIONS = {
    "call": lambda model, images: model(tf.constant(images)),
    "predict": lambda model, images: model.predict({"images": images}),
    "predict_on_batch": lambda model, images: model.predict_on_batch(images),
    "align": lambda model, images: model.align(images),
    "fit": lambda model, images: model.fit(x=images, y=LABELS),
    "train_on_batch": lambda model, images: model.train_on_batch(images, LABELS),
    "test_on_batch": lambda model, images: model.test_on_batch(images, LABELS),
    "validation_arrays": lambda model, images: model.fit(
        IMAGES, LABELS, validation_data=(images, LABELS)
    ),
    "validation_dataset": lambda model, images: model.fit(
        IMAGES, LABELS, validation_data=make_dataset(images)
    ),
    "dataset": lambda model, images: model.fit(make_dataset(images), shuffle=False),
    "generator": lambda model, images: model.evaluate(batch for batch in [(images, LABELS)]),
    "py_dataset": lambda model, images: model.evaluate(ArrayDataset(images)),
    "evaluate": lambda model, images: evaluate(model, LabelledImages(images, LABELS, LABELS)),
    "rescaling_network": lambda _, images: build_small_model(classifier="dual P").align(images),
    "test_split": lambda _, images: load_images(
        {"train": (IMAGES, LABELS), "test": (images, LABELS)}
    ),
    "int8_calibration": lambda model, images: export_tflite(
        model, "model.tflite", precision="int8", calibration_images=images
    ),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_images_in_0_to_1_are_rejected(model, name):
    with pytest.raises(ValueError, match=r"run from .* to 0\.4\d*, expected 0 to 255"):
        OPERATIONS[name](model, IMAGES / 550)


def test_standardized_images_are_rejected(model):
    with pytest.raises(ValueError, match=r"run from -.* expected 0 to 255"):
        model.predict((IMAGES - IMAGES.mean()) / IMAGES.std())


def test_blank_and_dark_images_are_accepted(model):
    batch_with_dark_image = np.concatenate([IMAGES[:3], IMAGES[3:] / 255])
    for images in 0 * IMAGES, (IMAGES > 128).astype("uint8"), batch_with_dark_image:
        assert np.isfinite(model.predict(images, batch_size=1, verbose=0)).all()


def test_validation_consumes_no_batch_of_a_stream(model):
    expected = model(IMAGES)
    assert_allclose(model.predict(make_dataset(IMAGES), verbose=0), expected, atol=1e-5)
    generator = ((image[None],) for image in IMAGES)
    assert_allclose(model.predict(generator, verbose=0), expected, atol=1e-5)


def test_model_without_normalization_accepts_any_range():
    model = WithAligner((20, 24, 3), Aligner([], normalization=None), keras.layers.Identity())
    assert_allclose(model(IMAGES / 255), IMAGES / 255, atol=1e-4)


@pytest.mark.parametrize(
    "data", [IMAGES[:0], tf.data.Dataset.from_tensors(IMAGES).take(0), (batch for batch in ())]
)
def test_empty_data_is_rejected(model, data):
    with pytest.raises(ValueError, match="has 0 images"):
        model.predict(data)
