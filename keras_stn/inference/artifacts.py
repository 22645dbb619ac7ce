"""Locates and validates presets and run directories on disk, without TensorFlow."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from keras_stn.inference.migrations import validate_format

if TYPE_CHECKING:  # `keras-stn presets` needs none of the modules that this one imports
    from keras_stn.io.paths import PathArg

PRESET_FILE = "preset.json"
RUN_FILE = "run.json"
CONFIG_FILE = "config.json"
WEIGHTS_FILE = "weights.npz"
KERAS_FILE = "model.keras"
TFLITE_FILE = "model.tflite"
_PRESETS_DIRECTORY = Path(__file__).parent.parent / "presets"


class StoredModel(NamedTuple):
    """A preset or a finished run.

    Attributes:
        directory: The directory of its files.
        metadata: The content of its `preset.json` or `run.json`.
    """

    directory: Path
    metadata: dict[str, Any]

    @property
    def is_preset(self) -> bool:
        """Whether it is a preset, whose files have checksums."""
        return "sha256" in self.metadata

    @property
    def class_names(self) -> list[str]:
        """The labels of a classifier. A model that does not classify has none."""
        return self.metadata.get("class_names", [])

    @property
    def tflite_path(self) -> Path:
        """The verified path of its TFLite export."""
        return self.get_file(TFLITE_FILE)

    def get_file(self, name: str) -> Path:
        """Returns the path of one of its files.

        Args:
            name: The file's name.

        Raises:
            FileNotFoundError: If the file is missing.
            ValueError: If it is a preset's file and does not match its checksum.
        """
        from keras_stn.io.manifest import compute_digest  # only for commands that open a model

        path = self.directory / name
        if not path.is_file():
            raise FileNotFoundError(f"{path} is missing")
        if self.is_preset and compute_digest(path) != self.metadata["sha256"][name]:
            raise ValueError(f"{path} is damaged: its checksum differs from {PRESET_FILE}'s")
        return path


def list_preset_names() -> list[str]:
    """Returns the sorted names of the built-in presets."""
    return sorted(path.parent.name for path in _PRESETS_DIRECTORY.glob(f"*/{PRESET_FILE}"))


def is_tflite_file(model: PathArg) -> bool:
    """Returns whether `model` has the suffix `.tflite`, in any case."""
    return Path(model).suffix.lower() == ".tflite"


def is_keras_file(model: PathArg) -> bool:
    """Returns whether `model` has the suffix `.keras`, in any case."""
    return Path(model).suffix.lower() == ".keras"


def needs_keras(model: PathArg) -> bool:
    """Returns whether running `model` requires Keras, because it has no TFLite export."""
    if is_keras_file(model):
        return True
    if is_tflite_file(model):
        return False
    return TFLITE_FILE in open_model_directory(model).metadata.get("not_exported", ())


def open_model_directory(model: PathArg) -> StoredModel:
    """Opens a preset or a finished run.

    Args:
        model: The name of a built-in preset, or the directory of a preset or a run.

    Returns:
        Its directory and its metadata.

    Raises:
        FileNotFoundError: If `model` is none of these.
        ValueError: If the run is unfinished, or its metadata is corrupt or of a newer format.
    """
    preset_names = list_preset_names()
    directory = _PRESETS_DIRECTORY / model if model in preset_names else Path(model)
    for name in PRESET_FILE, RUN_FILE:
        if (directory / name).is_file():
            metadata = read_metadata(directory / name)
            if "results" not in metadata:
                raise ValueError(f"{directory} is an unfinished run: train it again to resume it")
            return StoredModel(directory, metadata)
    raise FileNotFoundError(
        f'the model is "{model}", expected a preset ({", ".join(preset_names)}), a run directory, '
        "a .keras file or, for predict and align, a .tflite file"
    )


def read_metadata(path: Path) -> dict[str, Any]:
    """Reads a `run.json` or `preset.json`. Raises `ValueError` if it is corrupt or too new."""
    try:
        metadata = json.loads(path.read_bytes())
        version = int(metadata["format"])
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged or was not written by keras-stn") from error
    validate_format(str(path), version)
    return metadata
