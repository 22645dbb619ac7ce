"""Trains one trial in its own directory, and reads a finished trial."""

import gc
import time
import zlib
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np

from keras_stn.evaluation import save_figures
from keras_stn.inference.artifacts import KERAS_FILE, read_metadata
from keras_stn.inference.migrations import FORMAT_VERSION
from keras_stn.io.atomic_write import write_atomically, write_json
from keras_stn.reproduction.per_image_metrics import ERROR_KEY, Outcomes
from keras_stn.reproduction.statistics import has_converged
from keras_stn.reproduction.table_spec import Trial
from keras_stn.training.loop import build_compiled_model, fit_model
from keras_stn.training.run_directory import (
    CHECKPOINT_FILE,
    describe_environment,
    remove_files,
    save_model,
)

_METADATA_FILE = "trial.json"
_OUTCOMES_FILE = "outcomes.npz"


class TrialResult(NamedTuple):
    """A finished trial's per-image outcomes, and whether its training converged."""

    outcomes: Outcomes
    has_converged: bool


def get_trial_directory(trial: Trial, source: str, output_directory: Path) -> Path:
    """The trial's directory. Another copy of the data, such as a subset, gets another one."""
    path = Path(source)
    size = path.stat().st_size if path.is_file() else 0
    source_checksum = zlib.crc32(f"{path.resolve().name} {size}".encode(errors="replace"))
    return output_directory / "trials" / f"{trial.key}-{source_checksum:08x}"


def is_finished(trial_directory: Path) -> bool:
    """Whether the directory has its `trial.json`, which `run_trial` writes last."""
    return (trial_directory / _METADATA_FILE).exists()


def run_trial(trial: Trial, source: str, output_directory: Path, verbose: bool) -> None:
    """Trains and evaluates a trial, resuming from its checkpoint if it has one.

    Args:
        trial: The trial. Its base trial, if it has one, must be finished.
        source: The path of its data, or `"download"`.
        output_directory: The directory that holds `trials/`.
        verbose: Whether to show a progress bar.

    Raises:
        FloatingPointError: If training diverges.
    """
    start_time = time.monotonic()
    directory = get_trial_directory(trial, source, output_directory)
    recipe = trial.recipe
    if trial.base is not None:
        base_directory = get_trial_directory(trial.base, source, output_directory)
        recipe = recipe.override({"deformable": str(base_directory / KERAS_FILE)})
    task, splits = trial.create_task(recipe), trial.load_splits(source)

    model = build_compiled_model(task)
    model, progress = fit_model(task, model, splits, directory / CHECKPOINT_FILE, verbose=verbose)
    save_model(model, directory / KERAS_FILE)

    outcomes = trial.metric.compute_outcomes(task, model, splits.held_out)
    with write_atomically(directory / _OUTCOMES_FILE) as temporary_path:
        np.savez_compressed(temporary_path, allow_pickle=False, **outcomes)
    if trial.has_figures and recipe.seed == 0:
        save_figures(task.plot_results(model, splits), directory)
    metadata = {
        "format": FORMAT_VERSION,
        "recipe": recipe.to_dict(),
        **describe_environment(),
        **vars(progress),
        "seconds_in_all": time.monotonic() - start_time,
    }
    write_json(directory / _METADATA_FILE, metadata)
    remove_files(directory, CHECKPOINT_FILE)
    # One process trains many models in turn.
    keras.utils.clear_session()
    gc.collect()


def read_trial(trial_directory: Path) -> TrialResult:
    """Reads a finished trial. Its convergence is judged on the steps after any warm start."""
    metadata = read_metadata(trial_directory / _METADATA_FILE)
    with np.load(trial_directory / _OUTCOMES_FILE) as archive:
        outcomes = dict(archive)
    warm_start_steps = metadata["recipe"].get("warm_steps", 0)
    history = [entry for entry in metadata["history"] if entry["step"] > warm_start_steps]
    test_error = _compute_error_rate(outcomes)
    return TrialResult(outcomes, has_converged(history or metadata["history"], test_error))


def _compute_error_rate(outcomes: Outcomes) -> float | None:
    """A classifier's test error rate, or `None` for a regression."""
    values = outcomes.get(ERROR_KEY)
    if values is None or values.dtype != bool:
        return None
    # The accuracy metric stores correct predictions under the same key.
    return float(min(values.mean(), 1 - values.mean()))
