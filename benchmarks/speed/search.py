"""Compares a model's pruned search with the paper's unpruned ESGD, in time and in error.

python -m benchmarks.speed.search --data mnist.npz
"""

import argparse
import time

import numpy as np

from benchmarks import timing
from keras_stn import from_preset, load_dataset

BATCH_SIZE = 100
BASELINE = "unpruned ESGD, 10 steps"


def time_predictions(models, images):
    """Returns each model's seconds and predicted classes. The models alternate on each batch."""
    for model in models.values():
        model.predict_on_batch(images[:BATCH_SIZE])  # traces and compiles
    seconds, predictions = dict.fromkeys(models, 0.0), {label: [] for label in models}
    for start in range(0, len(images), BATCH_SIZE):
        for label, model in models.items():
            start_time = time.perf_counter()
            probabilities = model.predict_on_batch(images[start : start + BATCH_SIZE])
            predictions[label].extend(probabilities.argmax(1))
            seconds[label] += time.perf_counter() - start_time
    return seconds, predictions


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--model", default="deformable_mnist_rot")
    parser.add_argument("--images", type=int, default=5000)
    options = parser.parse_args()

    model = from_preset(options.model)
    test = load_dataset(model.metadata["recipe"]["dataset"], options.data, "test")
    test = test.take(slice(options.images))
    models = {
        BASELINE: model.with_search(keep=None, steps=10, refine="gradient"),
        "the model's own": model,
        "starts alone (ES)": model.with_search(steps=0),
    }
    seconds, predictions = time_predictions(models, test.images)
    timing.print_header("search", "ms an image", "speed-up", "error", "answers that differ")
    for label in models:
        timing.print_row(
            label,
            f"{1e3 * seconds[label] / len(test):.2f}",
            f"{seconds[BASELINE] / seconds[label]:.1f}",
            f"{np.mean(predictions[label] != test.labels):.2%}",
            np.not_equal(predictions[label], predictions[BASELINE]).sum(),
        )


if __name__ == "__main__":
    main()
