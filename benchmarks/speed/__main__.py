"""Runs the speed benchmarks, each in a new process.

python -m benchmarks.speed --data DIRECTORY [SECTION ...]

DIRECTORY contains gtsrb.zip, mnist.npz and documents.zip. The benchmarks need Linux, the
`benchmark` extra, a C++ compiler for `torch.compile`, and an idle machine.
"""

import argparse
import os
import subprocess
import sys

SECTIONS = (
    "warp",
    "spline",
    "step",
    "recipe",
    "onednn",
    "batch_sizes",
    "presets",
    "pipelines",
    "start",
    "scaling",
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", choices=SECTIONS, help="default: all")
    parser.add_argument("--data", required=True, metavar="DIRECTORY")
    options = parser.parse_args()
    # Each row's process would otherwise write TensorFlow's start-up log into the table.
    environment = {"TF_CPP_MIN_LOG_LEVEL": "3", **os.environ}
    for section in options.sections or SECTIONS:
        command = [sys.executable, "-m", f"benchmarks.speed.{section}", options.data]
        subprocess.run(command, check=True, env=environment)


if __name__ == "__main__":
    main()
