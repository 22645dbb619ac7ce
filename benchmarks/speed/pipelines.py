"""Measures the fraction of a training step that is spent waiting for each `tf.data` pipeline.

python -m benchmarks.speed.pipelines DATA_DIRECTORY
"""

import sys
import time
from pathlib import Path

import numpy as np

from benchmarks import timing
from keras_stn.training.distribution import DistributionContext
from keras_stn.training.loop import build_compiled_model
from keras_stn.training.registry import create_task

SOURCES_BY_RECIPE = {
    "gtsrb": "gtsrb.zip",
    "destnet_mnist": "mnist.npz",
    "paper_mnist_destnet4": "mnist.npz",
    "destnet": "mnist.npz",
    "deformable_mnist_rot": "mnist.npz",
    "deformable_mnist1000": "mnist.npz",
    "document_scenes": "documents.zip",
    "document_aligner": "documents.zip/sudoku",
}
WARM_UP_STEP_COUNT = 8
STEP_COUNT = 30


def print_recipe_row(recipe_name, source):
    """Times the recipe's main phase, which follows any warm start."""
    task = create_task(recipe_name)
    splits = task.load_splits(source)
    task = task.with_recipe(splits.recipe)
    model = build_compiled_model(task)
    task.adapt_model(model, splits)
    first_step = getattr(task.recipe, "warm_steps", 0)
    phase = next(
        phase for phase in task.build_phases(model, splits) if phase.stop_step > first_step
    )
    train_step = DistributionContext().build_distributed_step(phase.train_step)
    batches = iter(task.build_batches(phase, first_step))

    durations = []
    for _ in range(WARM_UP_STEP_COUNT + STEP_COUNT):
        start_time = time.perf_counter()
        batch = next(batches)
        batch_time = time.perf_counter()
        train_step(batch)
        durations.append((batch_time - start_time, time.perf_counter() - start_time))
    wait_seconds, step_seconds = np.mean(durations[WARM_UP_STEP_COUNT:], axis=0)
    timing.print_row(
        f"`{recipe_name}`",
        f"{1e3 * step_seconds:.0f}",
        f"{wait_seconds / step_seconds:.1%}",
        f"{timing.read_resident_memory():,.0f}",
    )


def main(data_directory):
    timing.print_header("Recipe", "Step, ms", "Waiting for input", "Peak MiB")
    for recipe_name, source in SOURCES_BY_RECIPE.items():
        timing.call_in_fork(print_recipe_row, recipe_name, Path(data_directory, source))


if __name__ == "__main__":
    main(sys.argv[1])
