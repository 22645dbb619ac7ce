import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal

from keras_stn.backend.portable import data_validation as portable_validation
from keras_stn.backend.tensorflow import data_validation as tensorflow_validation

IMAGES = np.linspace(0, 255, 8, dtype="float32").reshape(2, 2, 2, 1)


@pytest.fixture(params=[tensorflow_validation, portable_validation], ids=["tensorflow", "portable"])
def implementation(request):
    return request.param


def read_validated_dataset(implementation, images):
    dataset = tf.data.Dataset.from_tensor_slices(images).batch(1)
    with implementation.validate_dataset(dataset, lambda batch: batch) as validated_dataset:
        return np.concatenate(list(validated_dataset))


@pytest.mark.parametrize(
    "images",
    [IMAGES, (IMAGES > 50).astype("uint8"), np.stack([IMAGES[0], IMAGES[1] / 255])],
    ids=["float", "dark_integers", "dark_second_batch"],
)
def test_validate_dataset_yields_every_batch(implementation, images):
    assert_array_equal(read_validated_dataset(implementation, images), images)


def test_validate_dataset_rejects_a_rescaled_first_batch(implementation):
    with pytest.raises(ValueError, match="expected 0 to 255"):
        read_validated_dataset(implementation, IMAGES / 255)


def test_validate_dataset_propagates_other_op_errors(implementation):
    dataset = tf.data.Dataset.from_tensors(IMAGES)
    with (
        pytest.raises(tf.errors.InvalidArgumentError, match="unrelated"),
        implementation.validate_dataset(dataset, lambda batch: batch),
    ):
        raise tf.errors.InvalidArgumentError(None, None, "unrelated")


def test_is_concrete_array_excludes_symbolic_tensors(implementation):
    assert implementation.is_concrete_array(IMAGES)
    assert not implementation.is_concrete_array(keras.Input((2,)))
    with tf.Graph().as_default():
        assert not implementation.is_concrete_array(tf.constant(IMAGES))
