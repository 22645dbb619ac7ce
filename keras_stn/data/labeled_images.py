"""The images and labels of one split of a classification dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf

NO_HELD_OUT_GROUP_MESSAGE = (
    "no images can be held out: expected a class with at least two images that are neither "
    "duplicates nor in one group"
)


@dataclass(frozen=True)
class LabelledImages:
    """Images with their class labels. `len` gives the number of images.

    Attributes:
        images: Values in 0..255, `(image_count, height, width, channels)`. It is a NumPy array or,
            from `load_images`, an array-like object on disk that `np.asarray` reads.
        labels: The class index of each image, `(image_count,)`.
        groups: The group index of each image, `(image_count,)`. The images of a group show the same
            object, so a split must keep them together.
        angles: The rotation of each image in degrees, if the dataset has it. Only evaluation reads
            it.
        names: The file path of each image, or its position in an array, if it is from
            `load_images`.
    """

    images: Any
    labels: np.ndarray
    groups: np.ndarray
    angles: np.ndarray | None = None
    names: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, indices: np.ndarray | Sequence[int] | slice) -> LabelledImages:
        """Selects a subset, without reading images from disk.

        Args:
            indices: Integer indices, a Boolean mask or a slice.

        Returns:
            The selected images.
        """
        return LabelledImages(
            images=self.images[indices],
            labels=self.labels[indices],
            groups=self.groups[indices],
            angles=None if self.angles is None else self.angles[indices],
            names=None if self.names is None else self.names[indices],
        )

    def sample(self, count: int, every_class: bool = False) -> LabelledImages:
        """Selects a random subset with a fixed seed, and reads it into memory.

        Args:
            count: The maximum number of random images.
            every_class: Whether to append the first image of each class that they lack.

        Returns:
            The selected images, in random order.
        """
        indices = np.random.default_rng(0).permutation(len(self))[:count]
        if every_class:
            classes, first_indices = np.unique(self.labels, return_index=True)
            is_missing = ~np.isin(classes, self.labels[indices])
            indices = np.concatenate([indices, first_indices[is_missing]])
        subset = self.take(indices)
        return replace(subset, images=np.asarray(subset.images))

    def first_of_each_class(self, count: int) -> LabelledImages:
        """Selects the first images of each class.

        Args:
            count: The maximum number of images of each class.

        Returns:
            The selected images, in their original order.
        """
        indices = [np.flatnonzero(self.labels == label)[:count] for label in np.unique(self.labels)]
        return self.take(np.sort(np.concatenate(indices)))

    def hold_out(self, share: float) -> tuple[LabelledImages, LabelledImages]:
        """Splits off whole groups for validation, with a fixed seed.

        Args:
            share: The fraction of the groups of each class to hold out. A class with several groups
                has at least one on each side.

        Returns:
            The training images and the held-out images.

        Raises:
            ValueError: If no class has two groups.
        """
        rng = np.random.default_rng(0)
        is_held_out = np.zeros(len(self), bool)
        for label in np.unique(self.labels):
            groups = rng.permutation(np.unique(self.groups[self.labels == label]))
            group_count = min(max(1, round(share * len(groups))), len(groups) - 1)
            is_held_out |= np.isin(self.groups, groups[:group_count])
        if not is_held_out.any():
            raise ValueError(NO_HELD_OUT_GROUP_MESSAGE)
        return self.take(~is_held_out), self.take(is_held_out)

    def batches(self, batch_size: int, shuffle: bool = False) -> tf.data.Dataset:
        """Builds a dataset of one epoch.

        Args:
            batch_size: The number of images in each batch. The last batch may have fewer.
            shuffle: Whether each epoch has a new random order.

        Returns:
            A dataset of `(images, labels)` batches.
        """
        indices = tf.data.Dataset.range(len(self))
        if shuffle:
            indices = indices.shuffle(len(self))
        gather_batch = tf.autograph.experimental.do_not_convert(self.gather)
        return disable_autotune(indices.batch(batch_size).map(gather_batch))

    def gather(self, indices: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Reads one batch inside a `tf.data` pipeline.

        Args:
            indices: The indices of the images, `(batch,)`.

        Returns:
            The images, `(batch, height, width, channels)`, and their labels, `(batch,)`.
        """

        # As a graph constant, the whole array would be copied many times.
        def read_images(indices: np.ndarray) -> np.ndarray:
            return np.asarray(self.images[indices])

        images = tf.numpy_function(read_images, [indices], self.images.dtype, stateful=False)
        images.set_shape((indices.shape[0], *self.images.shape[1:]))
        return images, tf.gather(self.labels, indices)


def disable_autotune(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """Returns `dataset` without autotuning.

    In TensorFlow 2.22, closing an iterator waits up to a minute for the autotuner's thread.
    """
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)
