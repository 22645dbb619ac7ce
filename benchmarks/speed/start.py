"""Times commands on one image, from process start to exit, against importing TensorFlow.

python -m benchmarks.speed.start DATA_DIRECTORY
"""

import statistics
import sys
import tempfile
import zipfile
from pathlib import Path

from benchmarks import timing

ROUND_COUNT = 5
BASELINE = "import tensorflow"


def list_commands(image_path, output_directory):
    """The interpreter's arguments, by row label. A label is the start of its command."""
    further_arguments = {
        "--help": [],
        "presets": [],
        "predict destnet_gtsrb": [image_path],
        "predict deformable_mnist_rot": [image_path],
        "align document_aligner": [image_path, "--out", output_directory],
    }
    commands = {BASELINE: ["-c", BASELINE]}
    for label, arguments in further_arguments.items():
        commands[label] = ["-m", "keras_stn", *label.split(), *arguments]
    return commands


def measure_commands(data_directory):
    """Returns each command's resource usage in each of the interleaved rounds."""
    with (
        tempfile.TemporaryDirectory() as directory,
        zipfile.ZipFile(Path(data_directory, "documents.zip")) as archive,
    ):
        member = max(name for name in archive.namelist() if "pages/images/" in name)
        commands = list_commands(archive.extract(member, directory), Path(directory, "pages_out"))
        usages = {label: [] for label in commands}
        for _ in range(ROUND_COUNT):
            for label, arguments in commands.items():
                usages[label].append(timing.measure_process(sys.executable, *arguments))
    return usages


def main(data_directory):
    usages = measure_commands(data_directory)
    timing.print_header("Command", "Time and peak memory", "Share of the import's time (range)")
    for label, rounds in usages.items():
        pairs = zip(rounds, usages[BASELINE], strict=True)
        ratios = [usage.seconds / baseline.seconds for usage, baseline in pairs]
        timing.print_row(
            f"`{label}`",
            statistics.median_low(rounds),
            f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
        )


if __name__ == "__main__":
    main(sys.argv[1])
