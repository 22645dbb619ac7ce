"""The run directory: where a run may be written, what it replaces, and how it resumes."""

import contextlib
import dataclasses
import itertools
import os
import platform
import shutil
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

import keras_stn
from keras_stn.evaluation.report import REPORT_FILES
from keras_stn.inference.artifacts import (
    KERAS_FILE,
    RUN_FILE,
    TFLITE_FILE,
    list_preset_names,
    read_metadata,
)
from keras_stn.inference.migrations import RunMigrations
from keras_stn.io.atomic_write import (
    translate_disk_errors,
    validate_output_directory,
    write_atomically,
    write_json,
)
from keras_stn.io.locks import DirectoryLockedError, lock_directory
from keras_stn.io.paths import PathArg
from keras_stn.training.registry import FIGURE_FILES, read_recipe
from keras_stn.training.splits import Splits
from keras_stn.training.tasks.base import Scores

CHECKPOINT_FILE = "checkpoint.npz"
LAST_GOOD_FILE = "last_good.keras"
SAVED_MODEL_DIRECTORY = "saved_model"
TENSORBOARD_DIRECTORY = "tensorboard"

_RESULT_FILES = (
    KERAS_FILE,
    TFLITE_FILE,
    SAVED_MODEL_DIRECTORY,
    TENSORBOARD_DIRECTORY,
    *FIGURE_FILES,
    *REPORT_FILES,
)
_OVERWRITE_ADVICE = "choose another directory, or overwrite it"


def validate_run_directory(directory: Path, initial_models: Iterable[str], overwrite: bool) -> None:
    """Raises the errors of `directory` that can be found before the data is loaded.

    Args:
        directory: The requested run directory.
        initial_models: The presets and paths of the stored models that the run reads.
        overwrite: Whether a run in `directory` may be replaced.

    Raises:
        FileExistsError: If it holds an initial model, other files, or a run that must be kept.
    """
    for model in initial_models:
        is_preset = model in list_preset_names()
        if not is_preset and Path(model).resolve().is_relative_to(directory.resolve()):
            raise FileExistsError(
                f"{directory} holds the model to start from: choose another directory"
            )
    if conflict := _find_conflict(directory, None, overwrite):
        raise FileExistsError(f"{directory} {conflict}")
    validate_output_directory(directory, "the run")


@contextlib.contextmanager
def reserve_run_directory(out: PathArg | None, splits: Splits, overwrite: bool) -> Iterator[Path]:
    """Selects the run directory and locks it against other runs.

    Args:
        out: The requested directory, or `None` for the first of `runs/NAME`, `runs/NAME-2`, … that
            is free or holds this run unfinished.
        splits: The recipe and the data of the run.
        overwrite: Whether a run in `out` may be replaced. It has no effect without `out`.

    Yields:
        The directory.

    Raises:
        FileExistsError: If `out` cannot be used.
    """
    if out is None:
        candidates: Iterable[Path] = _iterate_default_directories(splits.recipe.name)
        overwrite = False
    else:
        candidates = [Path(out)]
    for directory in candidates:
        if conflict := _find_conflict(directory, splits, overwrite):
            continue
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(lock_directory(directory, wait=False))
                # Another run may have finished here since the first test.
                conflict = _find_conflict(directory, splits, overwrite)
            except DirectoryLockedError:
                conflict = "is in use by another run: choose another directory"
            if not conflict:
                yield directory
                return
    raise FileExistsError(f"{out} {conflict}")


def read_migrations(directory: Path) -> RunMigrations:
    """Returns how the unfinished run in `directory`, if there is one, differs from a new run."""
    if not (directory / CHECKPOINT_FILE).exists():
        return RunMigrations()
    return RunMigrations.from_metadata(read_metadata(directory / RUN_FILE))


def apply_migrations(splits: Splits, migrations: RunMigrations) -> Splits:
    """Returns the recipe and the data that a resumed run started with."""
    if migrations.has_format_2_split and splits.split_as_format_2:
        splits = splits.split_as_format_2()
    if migrations.is_unclipped and hasattr(splits.recipe, "aligner_clipnorm"):
        recipe = splits.recipe.override({"aligner_clipnorm": None})
        splits = dataclasses.replace(splits, recipe=recipe)
    return splits


def initialize_run_directory(directory: Path, metadata: dict[str, Any], overwrite: bool) -> None:
    """Writes `run.json` and removes the results of any earlier run.

    In this order, a kill at any point leaves either the old run complete or the new one resumable.
    """
    if overwrite:
        remove_files(directory, CHECKPOINT_FILE, LAST_GOOD_FILE)
    write_json(directory / RUN_FILE, metadata)
    temporary_names = [path.name for path in directory.glob(".partial-*")]
    remove_files(directory, *_RESULT_FILES, *temporary_names)


def remove_files(directory: Path, *names: str) -> None:
    """Removes the files or subdirectories `names`, if they exist. Links are not followed."""
    for name in names:
        path = directory / name
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)


def save_model(model: keras.Model, path: Path) -> None:
    """Atomically writes a `.keras` file. A full disk raises `OSError`."""
    # HDF5 reports a failed write as a RuntimeError.
    with translate_disk_errors(path, RuntimeError), write_atomically(path) as temporary_path:
        model.save(temporary_path)


def describe_environment() -> dict[str, Any]:
    """Returns the `machine` and `versions` entries of `run.json`."""
    return {
        "machine": {
            "system": platform.system(),
            "arch": platform.machine(),
            "cpus": os.cpu_count(),
            "gpus": len(tf.config.list_physical_devices("GPU")),
        },
        "versions": {
            "keras-stn": keras_stn.__version__,
            "python": platform.python_version(),
            "keras": version("keras"),
            "numpy": version("numpy"),
            "tensorflow": tf.__version__,
        },
    }


def describe_scores(split_name: str, scores: Scores) -> dict[str, Any]:
    """Returns the `results` entry of `run.json` or `preset.json`."""
    rows = [{**score._asdict(), "error": score.error} for score in scores]
    return {"split": split_name, "scores": rows}


def _iterate_default_directories(recipe_name: str) -> Iterator[Path]:
    yield Path("runs", recipe_name)
    for suffix in itertools.count(2):
        yield Path("runs", f"{recipe_name}-{suffix}")


def _find_conflict(directory: Path, splits: Splits | None, overwrite: bool) -> str | None:
    """Returns why the run of `splits`, or any run if it is `None`, may not use `directory`."""
    if directory.is_file():
        return "is a file, expected a directory"
    if not (directory / RUN_FILE).exists():
        has_visible_files = any(directory.glob("[!.]*"))
        return "holds files that are not a run: choose another" if has_visible_files else None
    if overwrite:
        return None
    metadata = read_metadata(directory / RUN_FILE)
    if "results" in metadata:
        return f"holds a finished run: {_OVERWRITE_ADVICE}"
    if splits is None or not (directory / CHECKPOINT_FILE).exists():
        return None
    return _find_resume_conflict(metadata, splits)


def _find_resume_conflict(metadata: dict[str, Any], splits: Splits) -> str | None:
    """Returns why the run of `splits` may not resume the unfinished run that has `metadata`."""
    splits = apply_migrations(splits, RunMigrations.from_metadata(metadata))
    stored_recipe, new_recipe = read_recipe(metadata["recipe"]).to_dict(), splits.recipe.to_dict()
    # A run of format 2 may have only the summary of its data, and one of format 1 has neither.
    stored_data = metadata.get("data", {})
    is_same_data = (
        stored_data.get("digest", splits.digest) == splits.digest
        and stored_data.get("training", splits.summary) == splits.summary
    )
    if stored_recipe == new_recipe and is_same_data:
        return None
    if stored_recipe == new_recipe or stored_recipe.get("seen") != new_recipe.get("seen"):
        return f"holds an unfinished run on other data: {_OVERWRITE_ADVICE}"
    return f"holds an unfinished run of another recipe: {_OVERWRITE_ADVICE}"
