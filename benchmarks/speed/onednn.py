"""Times a float32 training step with oneDNN, which keras-stn enables, and without it.

python -m benchmarks.speed.onednn
"""

import os
import statistics
import time

import numpy as np

from benchmarks import timing

RECIPE_NAMES = "paper_mnist_cstn4", "paper_gtsrb_cstn4", "gtsrb"
BATCH_SIZE = 50
STEP_COUNT = 5
ROUND_COUNT = 3


def time_training_step(recipe_name, uses_onednn):
    """Returns milliseconds. It needs a process that has not imported TensorFlow."""
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1" if uses_onednn else "0"
    from keras_stn.training.registry import create_task

    model = create_task(recipe_name).build_model()
    model.compile("sgd", "sparse_categorical_crossentropy")
    images = np.random.default_rng(0).integers(0, 256, (BATCH_SIZE, *model.input_shape[1:]))
    labels = np.arange(BATCH_SIZE) % 10
    model.train_on_batch(images, labels)  # traces
    start_time = time.perf_counter()
    for _ in range(STEP_COUNT):
        model.train_on_batch(images, labels)
    return 1000 * (time.perf_counter() - start_time) / STEP_COUNT


def main():
    timing.print_header(
        f"A step of {BATCH_SIZE} images", "With oneDNN, ms", "Without, ms", "Speed-up"
    )
    for name in RECIPE_NAMES:
        enabled_times, disabled_times = [], []
        for _ in range(ROUND_COUNT):
            enabled_times.append(timing.call_in_fork(time_training_step, name, True))
            disabled_times.append(timing.call_in_fork(time_training_step, name, False))
        enabled, disabled = statistics.median(enabled_times), statistics.median(disabled_times)
        timing.print_row(
            f"`{name}`", f"{enabled:.0f}", f"{disabled:.0f}", f"{disabled / enabled:.2f}"
        )


if __name__ == "__main__":
    main()
