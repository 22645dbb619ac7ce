"""Loading of `.keras` files, with errors that name the file."""

import zipfile
from pathlib import Path

import keras


def load_keras_file(path: Path) -> keras.Model:
    """Loads a model, uncompiled and in Keras's safe mode, which runs no code from the file.

    Args:
        path: The `.keras` file.

    Returns:
        The model.

    Raises:
        FileNotFoundError: If `path` is not a file.
        ValueError: If the file is damaged, or needs a class that is not registered.
    """
    if not path.is_file():
        raise FileNotFoundError(f"{path} does not exist")
    if not zipfile.is_zipfile(path):
        raise ValueError(f"{path} is truncated or is not a Keras model")
    try:
        return keras.saving.load_model(path, compile=False, safe_mode=True)
    except (zipfile.BadZipFile, KeyError) as error:
        raise ValueError(f"{path} is damaged: {error}") from error
    except TypeError as error:
        # Keras appends the whole config to its message, so only the first sentence is quoted.
        first_sentence = str(error).split(". ")[0].partition("\n")[0]
        raise ValueError(
            f"{path} needs a layer that is not registered, or a newer keras-stn: {first_sentence}"
        ) from error
