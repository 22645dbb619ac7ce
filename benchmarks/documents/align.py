"""Measures `align` on large generated JPEG files: its speed against Pillow, or its peak memory.

python -m benchmarks.documents.align speed|memory
"""

import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from benchmarks import timing
from keras_stn import SceneGenerator, align_photos
from keras_stn.inference.quadrilateral import compute_unit_square_homography

JPEG_QUALITY = 92
DISTINCT_IMAGE_COUNT = 10
ROUND_COUNT = 5
REPOSITORY_ROOT = Path(__file__).parents[2]

# The child reports its own peak, because `ru_maxrss` would start from that of this process, which
# has imported TensorFlow.
MEASURED_PROGRAM = """
import sys, keras_stn.cli
from benchmarks import timing
keras_stn.cli.main(sys.argv[1:])
print(timing.read_resident_memory() / 1024)
"""


def write_images(root, size, count):
    """Writes scenes to a new directory. Sensor noise makes their decoding time realistic."""
    directory, generator = Path(tempfile.mkdtemp(dir=root)), SceneGenerator(empty=0, seed=77)
    for index in range(min(count, DISTINCT_IMAGE_COUNT)):
        pixels = cv2.resize(generator.scene(index, (750, 1000)).image, size)
        noise = np.random.default_rng(index).integers(0, 10, pixels.shape, "uint8")
        image = Image.fromarray(cv2.add(pixels, noise))
        image.save(directory / f"{index}.jpg", quality=JPEG_QUALITY)
    for index in range(DISTINCT_IMAGE_COUNT, count):
        (directory / f"{index}.jpg").hardlink_to(directory / f"{index % DISTINCT_IMAGE_COUNT}.jpg")
    return directory


def align_with_command(image_directory, output_directory):
    """Runs `keras-stn align` in a new process, and returns its peak memory in GiB."""
    command = [sys.executable, "-c", MEASURED_PROGRAM, "align", "document_aligner", image_directory]
    options = ["--out", output_directory, "--min-confidence", "0"]
    return float(subprocess.check_output([*command, *options], cwd=REPOSITORY_ROOT).split()[-1])


def align_with_library(image_directory, output_directory):
    return align_photos("document_aligner", image_directory, output_directory, min_confidence=0)


def align_with_pillow(results, page_sizes, output_directory):
    """Writes the same pages from known corners, so its time includes no detection."""
    for result, size in zip(results, page_sizes, strict=True):
        matrix = compute_unit_square_homography(result.corners) / [*size, 1]
        coefficients = (matrix / matrix[2, 2]).ravel()[:8]
        page = Image.open(result.photo).transform(
            size, Image.Transform.PERSPECTIVE, coefficients, Image.Resampling.BILINEAR
        )
        page.save(Path(output_directory, result.photo.name), quality=JPEG_QUALITY)


def print_speed_row(root, size, count):
    image_directory = write_images(root, size, count)
    results = align_with_library(image_directory, image_directory.with_suffix(".first"))
    page_sizes = [Image.open(result.page).size for result in results]
    functions = {
        "Pillow": partial(align_with_pillow, results, page_sizes),
        "Python": partial(align_with_library, image_directory),
        "command line": partial(align_with_command, image_directory),
    }
    milliseconds = {name: [] for name in functions}
    for _ in range(ROUND_COUNT):
        for name, function in functions.items():
            with tempfile.TemporaryDirectory(dir=root) as output_directory:
                start_time = time.perf_counter()
                function(output_directory)
                milliseconds[name].append(1e3 * (time.perf_counter() - start_time) / count)
    pillow_median, *medians = map(statistics.median, milliseconds.values())
    timing.print_row(
        f"{count} of {size[0]}×{size[1]}",
        f"{np.prod(page_sizes, axis=1).mean() / 1e6:.1f}",
        f"{pillow_median:.1f} ms",
        *(f"{median:.1f} ms, {pillow_median / median:.2f}x" for median in medians),
    )


def print_speed_table(root):
    timing.print_header("photos", "page, megapixels", "Pillow", "Python", "command line")
    for size, count in ((4000, 3000), 30), ((4000, 3000), 1), ((1280, 960), 100):
        print_speed_row(root, size, count)


def print_peak_memory(root):
    for count in 10, 100, 1000:
        image_directory = write_images(root, (6000, 4000), count)
        gibibytes = align_with_command(image_directory, root / f"pages{count}")
        print(f"{count} photos of 24 megapixels: {gibibytes:.2f} GiB", flush=True)


if __name__ == "__main__":
    commands = {"speed": print_speed_table, "memory": print_peak_memory}
    with tempfile.TemporaryDirectory() as temporary_directory:
        commands[sys.argv[1]](Path(temporary_directory))
