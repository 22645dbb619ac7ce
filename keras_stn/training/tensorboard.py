"""Writes a run's history and figures for TensorBoard."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image

from keras_stn.io.atomic_write import translate_disk_errors


class EventLog:
    """One TensorBoard event file, flushed after each write.

    It uses `tf.summary`, which writes in the calling thread and so can report a full disk.

    Args:
        directory: The log directory. It is created if necessary.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        directory.mkdir(parents=True, exist_ok=True)
        with translate_disk_errors(directory, tf.errors.OpError):
            self._writer = tf.summary.create_file_writer(str(directory))

    def write_scalars(self, history_row: dict[str, float]) -> None:
        """Writes each value of a row of `Progress.history` at the row's `step`."""
        with self._write_at(int(history_row["step"])):
            for name, value in history_row.items():
                if name != "step":
                    tf.summary.scalar(name, value)

    def write_images(self, step: int, image_paths: Iterable[Path]) -> None:
        """Writes image files at `step`, each under its file name without the suffix."""
        with self._write_at(step):
            for path in image_paths:
                with Image.open(path) as image:
                    tf.summary.image(path.stem, np.asarray(image.convert("RGBA"))[None])

    def close(self) -> None:
        """Closes the file."""
        with translate_disk_errors(self._directory, tf.errors.OpError):
            self._writer.close()

    @contextlib.contextmanager
    def _write_at(self, step: int) -> Iterator[None]:
        with (
            translate_disk_errors(self._directory, tf.errors.OpError),
            self._writer.as_default(step),  # flushes on exit
        ):
            yield
