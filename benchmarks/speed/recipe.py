"""Times the recipe `gtsrb` to a test error below 2%, from the start of Python, against PyTorch.

python -m benchmarks.speed.recipe DATA_DIRECTORY

Each framework trains for the same number of steps, in a new process that imports only that
framework. The clock stops when the weights are final. Both models are then evaluated on the same
pre-warped (`baked`) test images.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import timing

STEP_COUNT = 700
TEST_BATCH_SIZE = 250
TEST_FILE = "test.npz"


def measure_usage(start_time):
    return timing.ResourceUsage(time.time() - start_time, timing.read_resident_memory())


def train_with_keras(source, directory, start_time):
    """Returns the resource usage and the predictions. It also writes the shared test set."""
    from keras_stn import RECIPES
    from keras_stn.evaluation.cascade import build_perturbed_batches
    from keras_stn.training.loop import build_compiled_model, fit_model
    from keras_stn.training.registry import create_task

    task = create_task(RECIPES["gtsrb"].override({"steps": STEP_COUNT, "minutes": None}))
    splits = task.load_splits(source)
    model = build_compiled_model(task)
    model, _ = fit_model(task, model, splits, directory / "checkpoint.npz", verbose=False)
    usage = measure_usage(start_time)
    batches = build_perturbed_batches(splits.held_out, 0.1, 36, "baked")
    images = np.concatenate([np.asarray(batch, "uint8") for batch, _ in batches])
    np.savez(directory / TEST_FILE, images=images, labels=splits.held_out.labels)
    return usage, model.predict(images, batch_size=TEST_BATCH_SIZE, verbose=0).argmax(1)


def train_with_torch(source, directory, start_time):
    """Returns the resource usage and the predictions."""
    import torch

    from benchmarks.peers import torch_recipe

    network = torch_recipe.train_network(source, STEP_COUNT)
    usage = measure_usage(start_time)
    images = torch.from_numpy(np.load(directory / TEST_FILE)["images"]).permute(0, 3, 1, 2)
    with torch.inference_mode():
        batches = images.split(TEST_BATCH_SIZE)
        return usage, np.concatenate([network(batch.float())[0].argmax(1) for batch in batches])


TRAINING_FUNCTIONS = {"Ours": train_with_keras, "PyTorch": train_with_torch}


def print_framework_row(data_directory, label, directory, start_time):
    """The entry point of a child process, whose arguments are strings."""
    source = Path(data_directory, "gtsrb.zip")
    usage, predictions = TRAINING_FUNCTIONS[label](source, Path(directory), float(start_time))
    error = np.mean(predictions != np.load(Path(directory, TEST_FILE))["labels"])
    timing.print_row(label, usage, f"{error:.2%}")


def main(data_directory):
    timing.print_header(
        f"{STEP_COUNT} steps of `gtsrb`", "Time and peak memory", "Baked test error"
    )
    command = [sys.executable, "-m", "benchmarks.speed.recipe", data_directory]
    with tempfile.TemporaryDirectory() as directory:
        for label in TRAINING_FUNCTIONS:
            subprocess.run([*command, label, directory, str(time.time())], check=True)


if __name__ == "__main__":
    if len(sys.argv) > 2:
        print_framework_row(*sys.argv[1:])
    else:
        main(sys.argv[1])
