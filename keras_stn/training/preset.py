"""Packs a finished run as a preset: `python -m keras_stn.training.preset RUN OUT --data PATH`."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np

from keras_stn.export import export_tflite
from keras_stn.inference.artifacts import (
    CONFIG_FILE,
    PRESET_FILE,
    TFLITE_FILE,
    WEIGHTS_FILE,
    open_model_directory,
)
from keras_stn.io.atomic_write import write_atomically, write_json
from keras_stn.io.manifest import compute_digest
from keras_stn.io.paths import PathArg
from keras_stn.models.loading import from_preset
from keras_stn.training.registry import create_task, read_recipe
from keras_stn.training.run_directory import describe_scores

_RUN_ONLY_KEYS = "history", "data"
"""The entries of `run.json` that a preset omits. `data` may name a user's files."""


def pack_preset(
    run_directory: PathArg,
    output_directory: PathArg,
    data: PathArg | None = None,
    data_description: str | None = None,
) -> Path:
    """Writes a run's config, weights, TFLite file, scores and checksums as a preset.

    Kernels are stored in float16, which halves their size. The TFLite file and the recorded scores
    come from the rounded weights, so that every interface runs the same model.

    Args:
        run_directory: A finished run.
        output_directory: The preset's directory. A model card in it is kept.
        data: The data to evaluate on.
        data_description: What `data` is. It is appended to the condition of each score.

    Returns:
        `output_directory`.
    """
    output_directory = Path(output_directory)
    run_metadata = open_model_directory(run_directory).metadata
    model, task = from_preset(run_directory), create_task(read_recipe(run_metadata["recipe"]))
    test_data = task.load_test_data(data)
    weights = [
        array.astype("float16") if array.ndim > 1 else array for array in model.get_weights()
    ]
    model.set_weights([array.astype("float32") for array in weights])
    results = describe_scores("test", task.evaluate_model(model, test_data))
    if data_description:
        for score in results["scores"]:
            score["condition"] += f", {data_description}"

    verification_images = task.select_verification_images(test_data)
    export_tflite(model, output_directory / TFLITE_FILE, check_images=verification_images)
    with write_atomically(output_directory / WEIGHTS_FILE) as temporary_path:
        np.savez_compressed(temporary_path, *weights)
    config = keras.saving.serialize_keras_object(model)
    write_json(output_directory / CONFIG_FILE, config, indent=None)

    metadata = {key: value for key, value in run_metadata.items() if key not in _RUN_ONLY_KEYS}
    metadata["results"] = results
    metadata["sha256"] = {
        name: compute_digest(output_directory / name)
        for name in (CONFIG_FILE, WEIGHTS_FILE, TFLITE_FILE)
    }
    write_json(output_directory / PRESET_FILE, metadata)
    return output_directory


def main(arguments: Sequence[str] | None = None) -> None:
    """Runs the script on `arguments`, which default to those of the process."""
    parser = argparse.ArgumentParser(description="Pack a finished run as a preset.")
    parser.add_argument("run", help="the run directory")
    parser.add_argument("out", help="the preset's directory")
    parser.add_argument("--data", help="the data to evaluate on")
    parser.add_argument("--about", help="what the data is, such as 'a development set'")
    options = parser.parse_args(arguments)
    print(f"Wrote {pack_preset(options.run, options.out, options.data, options.about)}")


if __name__ == "__main__":
    main()
