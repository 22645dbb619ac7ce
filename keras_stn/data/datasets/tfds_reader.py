"""Reads tensorflow-datasets in a deterministic order.

tensorflow-datasets is slow to import, so each function that needs it imports it.
"""

import hashlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import tensorflow as tf

if TYPE_CHECKING:
    from tensorflow_datasets.core import DatasetBuilder


def prepare_builder(builder: DatasetBuilder) -> None:
    """Downloads the data of `builder` from its original host, unless it is in the cache."""
    import tensorflow_datasets as tfds

    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
    )


def open_split(builder: DatasetBuilder, split: str) -> tf.data.Dataset:
    """Returns the examples of a prepared `builder` in their stored order, shard after shard."""
    import tensorflow_datasets as tfds

    return builder.as_dataset(split=split, read_config=tfds.ReadConfig(interleave_cycle_length=1))


def read_examples(builder: DatasetBuilder, split: str) -> list[dict[str, Any]]:
    """Prepares `builder`, and returns the NumPy features of each example in the stored order."""
    prepare_builder(builder)
    return list(open_split(builder, split).as_numpy_iterator())


def restore_published_order[Example](examples: Sequence[Example], split: str) -> list[Example]:
    """Undoes the shuffle of a split whose example keys are the indices in the published files.

    The papers' protocols select images by index. tensorflow-datasets stores examples in the order
    of the MD5 hash of the split's name followed by the key.
    """

    def compute_shuffle_key(index: int) -> bytes:
        return hashlib.md5(f"{split}{index}".encode(), usedforsecurity=False).digest()

    published_indices = sorted(range(len(examples)), key=compute_shuffle_key)
    examples_by_index = dict(zip(published_indices, examples, strict=True))
    return [examples_by_index[index] for index in range(len(examples))]
