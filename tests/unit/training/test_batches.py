import numpy as np
from numpy.testing import assert_array_equal

from keras_stn.data import LabelledImages
from keras_stn.training.batches import build_shuffled_batches

LABELS = np.repeat([0, 1], [64, 4])
DATA = LabelledImages(np.arange(68, dtype="uint8").reshape(68, 1, 1, 1), LABELS, np.arange(68))


def take_batches(count, batch_size=8, balance=0.0, seed=0, first_step=0):
    """Returns the image indices, the labels and the seeds of `count` batches, each stacked."""
    batches = build_shuffled_batches(
        DATA,
        lambda images, labels, seeds: (images[:, 0, 0, 0], labels, seeds),
        batch_size=batch_size,
        balance=balance,
        seed=seed,
        first_step=first_step,
    )
    return [np.stack(column) for column in zip(*batches.take(count), strict=True)]


def test_balance_samples_rare_classes_more_often():
    _, labels, _ = take_batches(10, balance=0.5)
    assert_array_equal(np.bincount(labels.ravel()), [64, 16])


def test_batch_depends_only_on_its_seed_and_step():
    for resumed, uninterrupted in zip(take_batches(3, first_step=7), take_batches(10), strict=True):
        assert_array_equal(resumed, uninterrupted[7:])


def test_seed_changes_the_order():
    assert not np.array_equal(take_batches(1, seed=1)[0], take_batches(1, seed=0)[0])


def test_batch_may_be_larger_than_the_data():
    indices, _, _ = take_batches(1, batch_size=136)
    assert_array_equal(np.bincount(indices.ravel()), np.full(68, 2))
