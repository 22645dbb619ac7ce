"""Compares the mean confidence of trained classifiers with their accuracy on a test split.

python -m benchmarks.calibration DATA RUN...
"""

import sys

import numpy as np

from benchmarks import timing
from keras_stn import from_preset, load_images


def main(data_path, *run_directories):
    timing.print_header("Run", "Accuracy", "Mean confidence", "Gap, points")
    for run_directory in run_directories:
        model = from_preset(run_directory)
        data = load_images(data_path, class_names=model.class_names, framing=model.framing)
        test = data.splits["test"]
        probabilities = model.predict(np.asarray(test.images), verbose=0)
        accuracy = np.mean(probabilities.argmax(axis=1) == test.labels)
        confidence = probabilities.max(axis=1).mean()
        gap = 100 * (confidence - accuracy)
        timing.print_row(run_directory, f"{accuracy:.1%}", f"{confidence:.1%}", f"{gap:+.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
