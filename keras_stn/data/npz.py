"""Opens `.npz` files."""

import contextlib
import zipfile
from collections.abc import Iterator, Mapping

import numpy as np

from keras_stn.io.paths import PathArg


@contextlib.contextmanager
def open_npz(path: PathArg) -> Iterator[Mapping[str, np.ndarray]]:
    """Opens an `.npz` file as a mapping that reads each array on access.

    Raises:
        ValueError: If `path` is not a complete `.npz` file. Reading an array can reveal that too.
    """
    try:
        with np.lib.npyio.NpzFile(path) as arrays:  # type: ignore[arg-type]
            yield arrays
    except (zipfile.BadZipFile, IsADirectoryError, EOFError) as error:
        raise ValueError(f"{path} is truncated or is not an .npz file") from error
