"""The training loop: schedule, progress bar, checkpoints and time limit.

It replaces `Model.fit`, which would trace the step twice and cannot shorten its own schedule.
"""

import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from tqdm import tqdm

from keras_stn.backend.muon import ConvolutionMuon
from keras_stn.models import PoseModel
from keras_stn.recipes.base import BaseRecipe
from keras_stn.training.checkpoint import Progress, read_state, restore_checkpoint, save_checkpoint
from keras_stn.training.distribution import DistributionContext
from keras_stn.training.splits import Splits
from keras_stn.training.tasks.base import Phase, Task
from keras_stn.training.tensorboard import EventLog
from keras_stn.validation import validate_integer

CHECKPOINT_INTERVAL = 100
"""The default number of steps between checkpoints."""

_CPU_INFO = Path("/proc/cpuinfo")
_METRIC_DECIMALS = 4


class DivergedError(FloatingPointError):
    """The loss or a variable is not finite.

    Attributes:
        model: A model with the weights of the last checkpoint, or with the initial weights.
    """

    def __init__(self, step: int, model: PoseModel) -> None:
        super().__init__(f"training diverged before step {step}: try a lower learning_rate")
        self.model = model


def select_dtype_policy() -> str:
    """Returns the policy of `precision="auto"`: bfloat16 only where the CPU does not emulate it."""
    has_native_bfloat16 = _CPU_INFO.exists() and "avx512_bf16" in _CPU_INFO.read_text()
    if has_native_bfloat16 and not tf.config.list_physical_devices("GPU"):
        return "mixed_bfloat16"
    return "float32"


def build_compiled_model(task: Task) -> PoseModel:
    """Seeds Keras, and returns the task's model with its initial weights and a built optimizer."""
    recipe = task.recipe
    keras.utils.set_random_seed(recipe.seed)
    policy = select_dtype_policy() if recipe.precision == "auto" else recipe.precision
    previous_policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy(policy)
    try:
        model = task.build_model()
    finally:
        keras.config.set_dtype_policy(previous_policy)
    task.load_initial_weights(model)
    task.compile_model(model, _build_optimizer(recipe))
    if not model.optimizer.built:  # in float16, `compile` wraps the optimizer in a loss scaler
        model.optimizer.build(model.trainable_weights)
    return model


def _build_optimizer(recipe: BaseRecipe) -> keras.Optimizer:
    learning_rate, weight_decay = float(recipe.learning_rate), recipe.weight_decay or None
    if recipe.optimizer == "muon":
        return ConvolutionMuon(
            learning_rate, weight_decay=weight_decay, adam_weight_decay=weight_decay
        )
    if recipe.optimizer == "adamw":  # `AdamW` is the same update, but rejects `weight_decay=None`
        return keras.optimizers.Adam(learning_rate, weight_decay=weight_decay)
    return keras.optimizers.SGD(learning_rate, weight_decay=weight_decay)


def fit_model(
    task: Task,
    model: PoseModel,
    splits: Splits,
    checkpoint_path: Path,
    *,
    verbose: bool = True,
    checkpoint_interval: int = CHECKPOINT_INTERVAL,
    distribution: DistributionContext | None = None,
    event_log: EventLog | None = None,
) -> tuple[PoseModel, Progress]:
    """Trains a model, resuming from its checkpoint if there is one.

    Args:
        task: The task of the recipe.
        model: The result of `build_compiled_model(task)`.
        splits: The data.
        checkpoint_path: The checkpoint file to resume from and to write.
        verbose: Whether to show a progress bar.
        checkpoint_interval: The number of steps between checkpoints. The history, the test for
            divergence and the time limit have the same resolution.
        distribution: The replicas. The default is the current strategy.
        event_log: Receives the history, including that of the checkpoint.

    Returns:
        An uncompiled, finalized copy of the trained model, and the progress.

    Raises:
        DivergedError: If the loss is NaN or a variable is not finite.
    """
    validate_integer("checkpoint_interval", checkpoint_interval, minimum=1)
    distribution = distribution or DistributionContext()
    task.adapt_model(model, splits)
    loop = _TrainingLoop(
        task=task,
        model=model,
        phases=task.build_phases(model, splits),
        progress=restore_checkpoint(checkpoint_path, model, task.recipe.steps, distribution),
        checkpoint_path=checkpoint_path,
        distribution=distribution,
        event_log=event_log,
    )
    trained_model = _build_model_with_weights(task, loop.run(checkpoint_interval, verbose))
    task.finalize_model(trained_model, splits, loop.progress.step)
    return trained_model, loop.progress


@dataclass(frozen=True, kw_only=True)
class _TrainingLoop:
    """Advances `progress` to its end, one checkpoint interval at a time."""

    task: Task
    model: PoseModel
    phases: list[Phase]
    progress: Progress
    checkpoint_path: Path
    distribution: DistributionContext
    event_log: EventLog | None

    def run(self, checkpoint_interval: int, verbose: bool) -> list[np.ndarray]:
        """Trains, and returns the final weights."""
        progress, last_finite_weights = self.progress, self.model.get_weights()
        updates = self._iterate_updates(progress.step)
        # These steps trace a graph, so an interval that has one does not predict the speed.
        tracing_steps = {progress.step, *(phase.stop_step for phase in self.phases)}
        self._log_history(progress.history)
        with _create_progress_bar(progress, verbose) as progress_bar:
            while progress.step < progress.steps:
                start_time = time.monotonic()
                steps = range(
                    progress.step, min(progress.step + checkpoint_interval, progress.steps)
                )
                metrics = self._train_interval(steps, updates, progress_bar)
                state = read_state(self.model)
                if np.isnan(metrics["loss"]) or not all(
                    np.isfinite(array).all() for array in state
                ):
                    last_model = _build_model_with_weights(self.task, last_finite_weights)
                    raise DivergedError(steps.stop, last_model)
                last_finite_weights = self.model.get_weights()
                seconds = time.monotonic() - start_time
                self._record_interval(steps, seconds, metrics)
                if tracing_steps.isdisjoint(steps):
                    self._apply_time_limit(steps_per_second=len(steps) / seconds)
                self._save_state(state)
                progress_bar.total = progress.steps
                progress_bar.set_postfix(metrics, refresh=False)
        return last_finite_weights

    def _iterate_updates(self, step: int) -> Iterator[None]:
        """Takes one training step for each item, starting at `step`."""
        for phase in self.phases:
            if step >= phase.stop_step:
                continue
            run_step = self.distribution.build_distributed_step(phase.train_step)
            batches = iter(self.task.build_batches(phase, step))
            while step < phase.stop_step:
                run_step(next(batches))
                step += 1
                yield

    def _train_interval(
        self, steps: range, updates: Iterator[None], progress_bar: tqdm
    ) -> dict[str, float]:
        """Takes `steps`, and returns the model's metrics over them."""
        self.model.reset_metrics()
        for step in steps:
            learning_rate = self.task.compute_learning_rate(step, self.progress.steps)
            self.model.optimizer.learning_rate = learning_rate
            next(updates)
            progress_bar.update()
        metrics = self.model.get_metrics_result()
        return {name: round(float(value), _METRIC_DECIMALS) for name, value in metrics.items()}

    def _record_interval(self, steps: range, seconds: float, metrics: dict[str, float]) -> None:
        learning_rate = self.task.compute_learning_rate(steps[-1], self.progress.steps)
        self.progress.step = steps.stop
        self.progress.seconds += seconds
        self.progress.history.append(
            {"step": steps.stop, **metrics, "learning_rate": learning_rate}
        )

    def _apply_time_limit(self, steps_per_second: float) -> None:
        """Lowers the total number of steps to what the chief can finish in the recipe's time."""
        minutes, progress = self.task.recipe.minutes, self.progress
        if minutes is None:
            return
        remaining_seconds = max(0, 60 * minutes - progress.seconds)
        estimate = self.distribution.broadcast_from_chief([remaining_seconds * steps_per_second])
        progress.steps = min(progress.steps, progress.step + int(estimate[0]))

    def _save_state(self, state: list[np.ndarray]) -> None:
        with self.distribution.synchronize_errors():
            if self.distribution.is_chief:
                save_checkpoint(self.checkpoint_path, state, self.progress)
            self._log_history(self.progress.history[-1:])

    def _log_history(self, rows: list[dict[str, float]]) -> None:
        if self.event_log is not None:
            for row in rows:
                self.event_log.write_scalars(row)


def _create_progress_bar(progress: Progress, verbose: bool) -> tqdm:
    return tqdm(
        desc="Training",
        total=progress.steps,
        initial=progress.step,
        unit="step",
        smoothing=0.05,
        mininterval=0.5 if sys.stderr.isatty() else 20,  # seconds; a log file keeps every update
        maxinterval=60,
        disable=not verbose,
    )


def _build_model_with_weights(task: Task, weights: list[np.ndarray]) -> PoseModel:
    """Returns a model with no optimizer and no replicas, in the caller's dtype policy."""
    model = task.build_model()
    model.set_weights(weights)
    return model
