"""One replica. Two replicas need a process of their own: see `support/replica_worker.py`."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal

from keras_stn.backend.portable import replica_batch as portable_batch
from keras_stn.backend.tensorflow import replica_batch as tensorflow_batch

ROWS = np.arange(6, dtype="float32").reshape(3, 2)


@pytest.fixture(params=[tensorflow_batch, portable_batch], ids=["tensorflow", "portable"])
def batch(request):
    return request.param.ReplicaBatch(({"images": tf.constant(ROWS)}, tf.range(3)))


def test_single_replica_holds_the_global_batch(batch):
    assert (batch.replica_count, batch.row_count, batch.global_row_count) == (1, 3, 3)
    assert batch.batch_fraction == 1


def test_single_replica_returns_rows_unchanged(batch):
    rows = batch.data[0]["images"]
    assert batch.all_gather(rows) is rows
    assert batch.get_local_rows(rows) is rows
    assert batch.remove_padding(rows)[0] is rows


def test_sample_random_draws_one_row_for_each_image(batch):
    actual = batch.sample_random(keras.random.normal, (2,), keras.random.SeedGenerator(1))
    assert_array_equal(actual, keras.random.normal((3, 2), seed=keras.random.SeedGenerator(1)))
