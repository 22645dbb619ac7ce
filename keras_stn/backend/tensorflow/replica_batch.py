"""Makes a training step under `tf.distribute` equal to a step on the global batch."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from keras_stn.validation import Tensor


class ReplicaBatch:
    """This replica's rows of the global batch. With one replica, no method changes its input.

    The last batch may leave a replica fewer rows than the others, or none. An empty replica is
    padded with one row of another replica, so that every op can run.

    Args:
        data: A nested structure of tensors that share their first axis.

    Attributes:
        data: `data`, padded if it has no rows.
        replica_count: The number of replicas.
        row_count: The number of rows on this replica, without padding.
        global_row_count: The number of rows on all replicas.
        batch_fraction: `row_count / global_row_count`, the weight of this replica's mean loss.
    """

    def __init__(self, data: Any) -> None:
        self._context = tf.distribute.get_replica_context()
        first_tensor = tf.nest.flatten(data)[0]
        self.data = data
        self.replica_count = self._context.num_replicas_in_sync
        self.row_count = tf.shape(first_tensor)[0]
        self.global_row_count = self.row_count
        self.batch_fraction = 1.0
        if self.replica_count == 1:
            return
        row_counts = self._context.all_gather(self.row_count[None], axis=0)
        self._row_offset = tf.reduce_sum(row_counts[: self._context.replica_id_in_sync_group])
        self.global_row_count = tf.reduce_sum(row_counts)
        self.batch_fraction = tf.cast(self.row_count / self.global_row_count, "float32")
        if first_tensor.shape[0] in (None, 0):
            self.data = _map_tensors(self._pad_if_empty, data)

    def remove_padding(self, *values: Any) -> tuple[Any, ...]:
        """Returns `values`, nested structures of tensors, without the padding row."""
        if self.replica_count == 1:
            return values
        return _map_tensors(lambda rows: rows[: self.row_count], values)

    def all_gather(self, rows: Tensor) -> Tensor:
        """Concatenates the `rows` of all replicas, in order and without padding."""
        if self.replica_count == 1:
            return rows
        return self._context.all_gather(rows[: self.row_count], axis=0)

    def get_local_rows(self, global_rows: Tensor) -> Tensor:
        """Returns this replica's slice of `global_rows`, padded as `data` is."""
        if self.replica_count == 1:
            return global_rows
        start = tf.minimum(self._row_offset, self.global_row_count - 1)
        return global_rows[start : start + tf.maximum(self.row_count, 1)]

    def sample_random(
        self,
        sampler: Callable[..., Tensor],
        shape: tuple[int, ...],
        seed_generator: keras.random.SeedGenerator,
    ) -> Tensor:
        """Returns float32 values from a `keras.random` function, `(batch, *shape)`.

        The replicas share a seed, so each samples for the global batch and keeps its own rows.
        """
        global_shape = (self.global_row_count, *shape)
        return self.get_local_rows(sampler(global_shape, dtype="float32", seed=seed_generator))

    def _pad_if_empty(self, rows: Tensor) -> Tensor:
        padding = self._context.all_gather(tf.cast(rows[:1], "float32"), axis=0)[:1]
        padded = tf.concat([rows, tf.cast(padding, rows.dtype)], axis=0)
        return tf.ensure_shape(padded[: tf.maximum(self.row_count, 1)], (None, *rows.shape[1:]))


class DistributedModel(keras.Model):
    """A `keras.Model` whose `fit` supports uneven replica batches and several workers."""

    def _maybe_symbolic_build(self, iterator: Any = None, data_batch: Any = None) -> None:
        """Builds from the first replica's batch.

        Keras averages the replicas' batches to infer their shape, which fails if they are uneven.
        """
        if iterator is not None and self._distribute_strategy is not None:
            *_, batch_iterator = next(iter(iterator))
            local_batches = self.distribute_strategy.experimental_local_results(
                next(batch_iterator)
            )
            iterator, data_batch = None, local_batches[0]
        super()._maybe_symbolic_build(iterator, data_batch)

    def get_metrics_result(self) -> dict[str, Tensor]:
        """Returns the logs. With several workers they get an axis, which `fit` concatenates."""
        logs = super().get_metrics_result()
        context = tf.distribute.get_replica_context()
        if context and isinstance(context.strategy, tf.distribute.MultiWorkerMirroredStrategy):
            return {name: value[None] for name, value in logs.items()}
        return logs


def _map_tensors(function: Callable[[Tensor], Tensor], structure: Any) -> Any:
    """Applies `function` to each tensor of `structure`, and keeps each `None`."""
    return tf.nest.map_structure(lambda leaf: None if leaf is None else function(leaf), structure)
