"""Checks that the pairs of models in `keras-stn reproduce augmentation` have similar latencies.

python -m benchmarks.speed.equal_latency

Each model classifies one image in TFLite, on one thread. Its weights do not affect its speed.
"""

import statistics
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import timing
from keras_stn import export_tflite
from keras_stn.inference.tflite_model import TFLiteModel
from keras_stn.reproduction.runner import build_tables


def build_inference_call(trial, path):
    model = trial.create_task(trial.recipe).build_model()
    image = np.zeros((1, *model.input_shape[1:]), "uint8")
    return partial(TFLiteModel(export_tflite(model, path)), image)


def main():
    timing.print_header("Pair", "With a pose, ms", "Classifier alone, ms")
    # Rows that differ only in their perturbation have one name and the same models.
    rows = {row.name: row for row in build_tables()["augmentation"].rows if row.baseline_trial}
    for name, row in rows.items():
        with tempfile.TemporaryDirectory() as directory:
            calls = {
                index: build_inference_call(trial, Path(directory, f"{index}.tflite"))
                for index, trial in enumerate(row.list_trials(0))
            }
        medians = map(statistics.median, timing.time_interleaved(calls).values())
        timing.print_row(name.partition(",")[0], *(f"{median:.2f}" for median in medians))


if __name__ == "__main__":
    main()
