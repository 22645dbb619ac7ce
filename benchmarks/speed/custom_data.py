"""Measures the time and peak memory of `train` and `predict` on 3,000 and on 30,000 image files.

python -m benchmarks.speed.custom_data GTSRB.zip WORK_DIRECTORY

It extracts that many GTSRB training images into WORK_DIRECTORY, and trains for two epochs.
"""

import json
import sys
import zipfile
from pathlib import Path

import numpy as np

from benchmarks import timing

IMAGE_COUNTS = 3000, 30_000


def measure_command(*arguments):
    return timing.measure_process(sys.executable, "-m", "keras_stn", *arguments)


def main(archive_path, work_directory):
    archive = zipfile.ZipFile(archive_path)
    members = [name for name in archive.namelist() if "Train/" in name and not name.endswith("/")]
    shuffled_members = np.random.default_rng(0).permutation(members).tolist()
    timing.print_header("Images", "`train`", "Of which steps", "`predict`")
    for count in IMAGE_COUNTS:
        image_directory = work_directory / str(count)
        run_directory = work_directory / f"run_{count}"
        archive.extractall(image_directory, shuffled_members[:count])
        training_usage = measure_command(
            "train", "destnet", "--data", image_directory, "--out", run_directory, "--set=epochs=2"
        )
        prediction_usage = measure_command(
            "predict", run_directory, image_directory, "--out", work_directory / "labels.csv"
        )
        step_seconds = json.loads((run_directory / "run.json").read_text())["seconds"]
        timing.print_row(f"{count:,}", training_usage, f"{step_seconds:.0f} s", prediction_usage)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
