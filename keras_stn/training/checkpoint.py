"""Saves and restores the state of an unfinished run.

`checkpoint.npz` stores arrays by position: the model's variables, which include the states of its
seed generators, and then the optimizer's. Both orders are part of the stored format.
"""

import json
import zipfile
from dataclasses import asdict, dataclass, field
from pathlib import Path

import keras
import numpy as np

from keras_stn.io.atomic_write import write_atomically
from keras_stn.training.distribution import DistributionContext


@dataclass
class Progress:
    """How far a run has trained. The field names are stored in checkpoints and in `run.json`.

    Attributes:
        steps: The total number of steps. A time limit can lower it during training.
        step: The number of completed steps.
        seconds: The training time so far.
        history: The step, the metrics and the learning rate at each checkpoint.
    """

    steps: int
    step: int = 0
    seconds: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)


def read_state(model: keras.Model) -> list[np.ndarray]:
    """Returns the values of all variables of a compiled model and its optimizer."""
    return [np.asarray(variable) for variable in _list_state_variables(model)]


def save_checkpoint(path: Path, state: list[np.ndarray], progress: Progress) -> None:
    """Atomically writes `progress` and the `state` that `read_state` returned."""
    with write_atomically(path) as temporary_path:
        np.savez(temporary_path, *state, progress=json.dumps(asdict(progress)))


def restore_checkpoint(
    path: Path, model: keras.Model, total_steps: int, distribution: DistributionContext
) -> Progress:
    """Restores the chief's checkpoint, if it has one, on every worker.

    Args:
        path: The checkpoint file. Only the chief reads it.
        model: The compiled model, whose variables are assigned.
        total_steps: The number of steps of a new run.
        distribution: The workers, all of which must call this function.

    Returns:
        The stored progress, or that of a new run. Only the chief's has the history and the time.

    Raises:
        ValueError: If the file is damaged or is of another network.
    """
    state, progress = read_state(model), Progress(total_steps)
    with distribution.synchronize_errors():
        if distribution.is_chief and path.exists():
            state, progress = _load_checkpoint(path, [array.shape for array in state])
    step_counts = distribution.broadcast_from_chief([progress.steps, progress.step])
    progress.steps, progress.step = map(int, step_counts)
    if progress.step:
        _assign_chief_state(model, state, distribution)
    return progress


def _assign_chief_state(
    model: keras.Model, state: list[np.ndarray], distribution: DistributionContext
) -> None:
    """Broadcasts `state` as one float64 vector, which needs a single collective operation."""
    vector = np.concatenate([np.ravel(array).astype("float64") for array in state])
    boundaries = np.cumsum([array.size for array in state])[:-1]
    segments = np.split(distribution.broadcast_from_chief(vector), boundaries)
    for variable, array, segment in zip(_list_state_variables(model), state, segments, strict=True):
        variable.assign(segment.reshape(array.shape).astype(array.dtype))


def _load_checkpoint(
    path: Path, expected_shapes: list[tuple[int, ...]]
) -> tuple[list[np.ndarray], Progress]:
    try:
        with np.lib.npyio.NpzFile(path) as archive:  # type: ignore[arg-type]
            state = [archive[f"arr_{index}"] for index in range(len(archive) - 1)]
            progress = Progress(**json.loads(str(archive["progress"])))
    except (zipfile.BadZipFile, EOFError, KeyError, ValueError) as error:
        raise ValueError(f"{path} is damaged: delete it to restart the run") from error
    if [array.shape for array in state] != expected_shapes:
        raise ValueError(f"{path} is of another network: delete it to restart the run")
    return state, progress


def _list_state_variables(model: keras.Model) -> list[keras.Variable]:
    return [*model.variables, *model.optimizer.variables]
