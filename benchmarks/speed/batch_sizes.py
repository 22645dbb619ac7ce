"""Times batches of 1, 2 and 3 images, under each instruction set that oneDNN can use.

python -m benchmarks.speed.batch_sizes
"""

import os
import statistics
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import timing

BATCH_SIZES = 1, 2, 3
PRESETS = "destnet_gtsrb", "deformable_mnist_rot", "document_aligner"
DEFAULT_IMAGE_SHAPE = 480, 640, 3


def list_environments():
    """The environment variables that select each instruction set of this CPU."""
    environments = {
        "AVX2": {"ONEDNN_MAX_CPU_ISA": "AVX2"},
        "oneDNN off": {"TF_ENABLE_ONEDNN_OPTS": "0"},
    }
    if "avx512f" in Path("/proc/cpuinfo").read_text():
        return {"AVX-512": {}, **environments}
    return environments


def export_preset(name, directory):
    from keras_stn import export_saved_model, from_preset

    return export_saved_model(from_preset(name), directory / name)


def time_preset(name, saved_model_path, environment):
    """Returns, for each interface, the milliseconds at each of `BATCH_SIZES`."""
    os.environ.update(environment)  # TensorFlow reads it once, when it is imported
    from keras_stn import from_preset

    model = from_preset(name)
    import tensorflow as tf

    serve = tf.saved_model.load(saved_model_path).signatures["serving_default"]
    interfaces = {"`align`": model.align, "SavedModel": lambda images: serve(images=images)}
    lengths = zip(model.input_shape[1:], DEFAULT_IMAGE_SHAPE, strict=True)
    shape = [length or default for length, default in lengths]
    images = np.random.default_rng(0).integers(0, 256, (max(BATCH_SIZES), *shape), "uint8")
    milliseconds = {}
    for interface, function in interfaces.items():
        calls = {size: partial(function, images[:size]) for size in BATCH_SIZES}
        timing.time_interleaved(calls, round_count=2)  # traces and compiles
        rounds = timing.time_interleaved(calls, round_count=15)
        milliseconds[interface] = [statistics.median(values) for values in rounds.values()]
    return milliseconds


def print_preset_rows(name, directory):
    path = timing.call_in_fork(export_preset, name, directory)
    for instruction_set, environment in list_environments().items():
        milliseconds = timing.call_in_fork(time_preset, name, path, environment)
        for interface, values in milliseconds.items():
            cells = (f"{value:.1f}" for value in values)
            timing.print_row(f"`{name}`, {interface}", instruction_set, *cells)


def main():
    batch_columns = (f"{size}, ms" for size in BATCH_SIZES)
    timing.print_header("Preset, interface", "Instruction set", *batch_columns)
    with tempfile.TemporaryDirectory() as directory:
        for name in PRESETS:
            print_preset_rows(name, Path(directory))


if __name__ == "__main__":
    main()
