"""Coordinates the replicas and worker processes that train one model."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from keras_stn.validation import Tensor

type StrategyArg = tf.distribute.Strategy | str | None

_STRATEGY_CLASSES = {
    "mirrored": tf.distribute.MirroredStrategy,
    "multi_worker": tf.distribute.MultiWorkerMirroredStrategy,
}


class DistributionContext:
    """A `tf.distribute` strategy, and the collective operations that a run needs.

    Only the chief reads or writes the run directory, so workers need no shared file system. All
    workers must call the collective methods in the same order.

    Args:
        strategy: A strategy, `"mirrored"` or `"multi_worker"`. The default is the current
            strategy, or `"multi_worker"` if there is none and `TF_CONFIG` is set.

    Attributes:
        strategy: The strategy.
        replica_count: The number of replicas, over all workers.
        is_chief: Whether this process is the one that writes files.
    """

    def __init__(self, strategy: StrategyArg = None) -> None:
        self.strategy = _resolve_strategy(strategy)
        self.replica_count: int = self.strategy.num_replicas_in_sync
        extended = self.strategy.extended
        self._is_single_worker = self.replica_count == 1 or self.replica_count == len(
            extended.worker_devices
        )
        self.is_chief: bool = self._is_single_worker or extended.should_checkpoint

    def broadcast_from_chief(self, values: npt.ArrayLike) -> np.ndarray:
        """Returns the chief's `values` in float64. All workers pass arrays of the same shape."""
        values = np.asarray(values, "float64")
        return self._sum_over_workers(values if self.is_chief else np.zeros_like(values))

    @contextlib.contextmanager
    def synchronize_errors(self) -> Iterator[None]:
        """Raises on every worker if the block raises on any, so that no worker blocks forever."""
        try:
            yield
        except Exception:
            self._sum_over_workers(np.ones(1))
            raise
        if self._sum_over_workers(np.zeros(1)).any():
            raise ValueError("another worker has failed: see its error")

    def build_distributed_step(self, train_step: Callable[[Any], Any]) -> Callable[[Any], None]:
        """Returns a traced function that applies `train_step` to a global batch.

        Every worker generates the whole batch, and each replica takes its own rows.
        """

        def run_replica_step(batch: Any) -> None:
            if self.replica_count > 1:
                batch = tf.nest.map_structure(self._get_local_rows, batch)
            train_step(batch)

        @tf.function(autograph=False)
        def run_step(batch: Any) -> None:
            self.strategy.run(run_replica_step, (batch,))

        return run_step

    def _get_local_rows(self, rows: Tensor) -> Tensor:
        replica_index = tf.distribute.get_replica_context().replica_id_in_sync_group
        if rows.shape[0] and rows.shape[0] % self.replica_count == 0:
            # This keeps a static shape, which the XLA sampler needs.
            return tf.reshape(rows, (self.replica_count, -1, *rows.shape[1:]))[replica_index]
        row_count = rows.shape[0] or tf.shape(rows)[0]
        start = row_count * replica_index // self.replica_count
        stop = row_count * (replica_index + 1) // self.replica_count
        return rows[start:stop]

    def _sum_over_workers(self, values: np.ndarray) -> np.ndarray:
        if self._is_single_worker:
            return values
        per_replica = self.strategy.experimental_distribute_values_from_function(
            lambda _: tf.constant(values)
        )
        replica_sum = self.strategy.reduce("sum", per_replica, axis=None).numpy()
        return replica_sum / len(self.strategy.extended.worker_devices)


def _resolve_strategy(strategy: StrategyArg) -> tf.distribute.Strategy:
    has_cluster = bool(os.environ.get("TF_CONFIG"))
    if strategy is None and has_cluster and not tf.distribute.has_strategy():
        strategy = "multi_worker"
    if not isinstance(strategy, str):
        return strategy or tf.distribute.get_strategy()
    if strategy not in _STRATEGY_CLASSES:
        raise ValueError(f"strategy is {strategy!r}, expected {' or '.join(_STRATEGY_CLASSES)}")
    if strategy == "multi_worker" and not has_cluster:
        raise ValueError("TF_CONFIG is not set, expected it to list the workers")
    return _STRATEGY_CLASSES[strategy]()
