"""The batch of a training step that runs on one replica."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from keras_stn.validation import Tensor


class ReplicaBatch:
    """A whole batch, with the interface of `keras_stn.backend.tensorflow.replica_batch`.

    Args:
        data: A nested structure of tensors that share their first axis.
    """

    def __init__(self, data: Any) -> None:
        self.data = data
        self.replica_count = 1
        self.row_count = ops.shape(keras.tree.flatten(data)[0])[0]
        self.global_row_count = self.row_count
        self.batch_fraction = 1.0

    def remove_padding(self, *values: Any) -> tuple[Any, ...]:
        """Returns `values`: a single replica is never padded."""
        return values

    def all_gather(self, rows: Tensor) -> Tensor:
        """Returns `rows`, which are the global batch."""
        return rows

    def get_local_rows(self, global_rows: Tensor) -> Tensor:
        """Returns `global_rows`, all of which are local."""
        return global_rows

    def sample_random(
        self,
        sampler: Callable[..., Tensor],
        shape: tuple[int, ...],
        seed_generator: keras.random.SeedGenerator,
    ) -> Tensor:
        """Returns float32 values from a `keras.random` function, `(batch, *shape)`."""
        return sampler((self.row_count, *shape), dtype="float32", seed=seed_generator)


class DistributedModel(keras.Model):
    """`keras.Model`, which needs no overrides outside `tf.distribute`."""
