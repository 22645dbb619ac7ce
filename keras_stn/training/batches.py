"""The training batches of a classifier."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from keras_stn.data import LabelledImages
from keras_stn.data.labeled_images import disable_autotune
from keras_stn.validation import Tensor

_PREFETCH_BATCH_COUNT = 2


def build_shuffled_batches(
    data: LabelledImages,
    transform_batch: Callable[[Tensor, Tensor, Tensor], Any],
    *,
    batch_size: int,
    balance: float,
    seed: int,
    first_step: int = 0,
) -> tf.data.Dataset:
    """Returns an infinite stream of batches, reshuffled in each epoch.

    A batch depends only on `seed` and its step, so a resumed run gets the batches of an
    uninterrupted one.

    Args:
        data: The training images.
        transform_batch: Maps images, class indices and two stateless seeds, of shape `(2, 2)`, to
            an element of the stream.
        batch_size: The number of images in a batch.
        balance: The strength of class balancing, as in `ClassRecipe`.
        seed: The seed of the order and of the seeds of `transform_batch`.
        first_step: The step of the first batch.
    """
    epoch_indices = _build_epoch_indices(data.labels, balance, batch_size)
    epoch_size = len(epoch_indices) // batch_size * batch_size

    @tf.autograph.experimental.do_not_convert
    def shuffle_into_batches(epoch: Tensor) -> tf.data.Dataset:
        epoch_seed = [tf.cast(seed, "int64"), epoch]
        indices = tf.random.experimental.stateless_shuffle(epoch_indices, epoch_seed)
        return tf.data.Dataset.from_tensor_slices(
            tf.reshape(indices[:epoch_size], (-1, batch_size))
        )

    @tf.autograph.experimental.do_not_convert
    def load_batch(step: Tensor, indices: Tensor) -> Any:
        seeds = tf.random.split(tf.stack([tf.cast(seed, "int64"), step]))
        images, labels = data.gather(indices)
        return transform_batch(images, labels, seeds)

    batch_indices = tf.data.Dataset.counter().flat_map(shuffle_into_batches)
    batches = batch_indices.enumerate().skip(first_step).map(load_batch)
    return disable_autotune(batches.prefetch(_PREFETCH_BATCH_COUNT))


def _build_epoch_indices(labels: np.ndarray, balance: float, minimum_size: int) -> np.ndarray:
    """Returns each image's index at least once, and those of rare classes more often."""
    class_sizes = np.bincount(labels)[labels]
    repeats = np.round((class_sizes.max() / class_sizes) ** balance).astype(int)
    repeats *= math.ceil(minimum_size / repeats.sum())
    return np.repeat(np.arange(len(labels)), repeats)
