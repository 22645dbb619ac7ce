"""Loading of stored models, in Keras's safe mode, which runs no code from a file."""

import json
from pathlib import Path

import keras
import numpy as np

from keras_stn.inference.artifacts import (
    CONFIG_FILE,
    KERAS_FILE,
    WEIGHTS_FILE,
    is_keras_file,
    is_tflite_file,
    open_model_directory,
)
from keras_stn.io.paths import PathArg
from keras_stn.models.base import PoseModel
from keras_stn.models.keras_file import load_keras_file


def from_preset(model: PathArg) -> PoseModel:
    """Loads a stored model.

    Args:
        model: The name of a preset, a preset directory, a run directory, or a `.keras` file.

    Returns:
        The model, uncompiled.

    Raises:
        FileNotFoundError: If the model or one of its files does not exist.
        ValueError: If a file is damaged, has a newer format, or is not a keras-stn model.

    Examples:
        >>> model = from_preset("destnet_gtsrb")
        >>> model.predict(np.zeros((1, 50, 50, 3), "uint8"), verbose=0).shape
        (1, 43)
    """
    if is_keras_file(model):
        return _load_pose_model(Path(model))
    if is_tflite_file(model):
        raise ValueError(
            f"{model} is an export, expected a preset, a run directory or a .keras file"
        )
    directory = open_model_directory(model)
    if not directory.is_preset:
        return _load_pose_model(directory.get_file(KERAS_FILE))
    return _load_preset(directory.get_file(CONFIG_FILE), directory.get_file(WEIGHTS_FILE))


def _load_preset(config_path: Path, weights_path: Path) -> PoseModel:
    """Builds the model from its config, and assigns the weights by position."""
    config = json.loads(config_path.read_bytes())
    model = keras.saving.deserialize_keras_object(config, safe_mode=True)
    with np.load(weights_path) as weights:
        model.set_weights([array.astype("float32") for array in weights.values()])
    return model


def _load_pose_model(path: Path) -> PoseModel:
    model = load_keras_file(path)
    if not isinstance(model, PoseModel):
        raise ValueError(f"{path} holds a {type(model).__name__}, expected a keras-stn model")
    return model
