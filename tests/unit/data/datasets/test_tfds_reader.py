import numpy as np
import pytest
import tensorflow_datasets as tfds

from keras_stn.data.datasets.tfds_reader import read_examples, restore_published_order


class IndexedExamples(tfds.core.GeneratorBasedBuilder):
    """Like the builders of MNIST and CIFAR-10, it uses an example's index as its key."""

    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = tfds.features.FeaturesDict({"index": np.int64})
        return tfds.core.DatasetInfo(builder=self, features=features)

    def _split_generators(self, manager):
        return {"train": self._generate_examples(), "test": self._generate_examples()}

    def _generate_examples(self):
        return ((index, {"index": index}) for index in range(50))


@pytest.mark.parametrize("split", ["train", "test"])
def test_restore_published_order_inverts_tfds_shuffle(split, offline_tfds):
    stored_indices = [example["index"] for example in read_examples(IndexedExamples(), split)]
    assert stored_indices != list(range(50))
    assert restore_published_order(stored_indices, split) == list(range(50))
