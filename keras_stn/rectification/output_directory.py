"""The directory that `align` writes. It replaces only what it wrote for the same image content."""

import hashlib
import itertools
import logging
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from keras_stn.annotations.corner_table import (
    CORNER_DECIMALS,
    CORNER_TABLE_FILE,
    CornerTable,
    has_corners,
    is_predicted,
)
from keras_stn.io.atomic_write import write_atomically
from keras_stn.io.csv_tables import TableRow
from keras_stn.io.images import Frame, ImageSource, read_header, split_source
from keras_stn.io.manifest import FileRecord, Manifest, RowRecord

logger = logging.getLogger(__name__)

_FALLBACK_TABLE_FILE = "corners-new-1.csv"
"""It receives the predictions if `corners.csv` contains a user's labels."""
_PREDICTION_TOLERANCE = 0.5
"""A row that is within this many pixels of the model's prediction is not a correction."""


class SourceKey(NamedTuple):
    """Identifies an input image by both its path and its content.

    Attributes:
        name: The image's path from the output directory.
        digest: The digest of its file's content.
    """

    name: str
    digest: str

    def serialize(self) -> str:
        """Returns the key as the manifest stores it."""
        return f"{self.name} {self.digest}"


def resolve_source(source: ImageSource) -> ImageSource:
    """Returns `source` with an absolute path and no symbolic links."""
    file, frame_index = split_source(source)
    path = Path(str(file)).resolve()
    return path if frame_index is None else Frame(path, frame_index)


class OutputDirectory:
    """The pages, the corner table and their manifest. The caller holds the directory's lock.

    Args:
        directory: An existing directory.
        corners_path: The labels that the user gave, which are never modified.
        file_type: The suffix of the pages, without the dot.

    Attributes:
        directory: The resolved directory.
    """

    def __init__(self, directory: Path, corners_path: Path | None, file_type: str) -> None:
        self.directory = directory.resolve()
        self._file_type = file_type
        self._manifest = Manifest(self.directory)
        self._table = CornerTable(self.directory / CORNER_TABLE_FILE)
        self._read_only_rows: dict[str, TableRow] = {}
        is_input = corners_path and corners_path.resolve() in (self.directory, self._table.path)
        if is_input or self._table.is_annotation_file:
            self._read_only_rows = self._table.rows
            self._table = CornerTable(self.directory / _FALLBACK_TABLE_FILE)
        # Both of these are case-folded, since some file systems ignore case.
        self._reserved_paths: set[str] = set()
        self._next_numbers: dict[str, int] = {}
        self._is_changed = False

    def is_output(self, path: Path) -> bool:
        """Returns whether `path` is a page or an overlay in this directory, edited or not."""
        path = path.resolve()
        if not path.is_relative_to(self.directory):
            return False
        if path.relative_to(self.directory).as_posix() in self._manifest.files:
            return True
        try:
            return bool(read_header(path).source_digest)
        except OSError, ValueError:
            return False

    def reserve_path(self, path: Path) -> None:
        """Prevents `write_image` from using the resolved `path`."""
        self._reserved_paths.add(str(path).casefold())

    def get_relative_name(self, source: ImageSource) -> str:
        """Returns the image's path from this directory, which is how `train` resolves it."""
        path = Path(str(resolve_source(source)))
        if path.drive != self.directory.drive:  # Windows has no relative paths across drives.
            return path.as_posix()
        return Path(os.path.relpath(path, self.directory)).as_posix()

    def find_correction(
        self, key: SourceKey, predict_corners: Callable[[], np.ndarray]
    ) -> TableRow | None:
        """Finds the row that a user wrote or corrected for an image.

        Args:
            key: The image. A correction of other content at the same path does not apply.
            predict_corners: Returns the model's corners. It is called only for a row that is not
                in the manifest, which is the user's unless it equals the prediction.

        Returns:
            The row, or `None` if the model's prediction should be used.
        """
        if key.name in self._read_only_rows:
            return self._read_only_rows[key.name]
        row = self._table.rows.get(key.name)
        if row is None:
            return None
        record = self._manifest.rows.get(key.name)
        if record is None:
            is_correction = not has_corners(row, predict_corners(), _PREDICTION_TOLERANCE)
        else:
            is_correction = record["source"] == key.digest and not is_predicted(row, self._manifest)
        return row if is_correction else None

    def write_image(self, stem: str, key: SourceKey, content: bytes) -> Path:
        """Writes an output image to the first of `stem`, `stem-2`, … at which nothing is lost.

        Args:
            stem: The preferred path from this directory, without a suffix.
            key: The input image.
            content: The encoded output.

        Returns:
            The output's path. If a user has edited this same output, their file is kept there.
        """
        record = FileRecord(digest=hashlib.sha256(content).hexdigest(), source=key.serialize())
        for number in itertools.count(self._next_numbers.get(stem.casefold(), 1)):
            name = self._format_name(stem, number)
            path = self.directory / name
            if str(path).casefold() in self._reserved_paths:
                continue
            if not os.path.lexists(path) or self._is_replaceable(name, key):
                with write_atomically(path) as temporary_path:
                    temporary_path.write_bytes(content)
                break
            if self._manifest.files.get(name) == record:
                logger.warning("kept: %s was edited", path)
                break
            if _has_content(path, content):
                break
        self.reserve_path(path)
        self._next_numbers[stem.casefold()] = number + 1
        self._manifest.files[name] = record
        self._is_changed = True
        return path

    def remove_page(self, stem: str, key: SourceKey) -> None:
        """Removes the unmodified page of an image that a user has marked as having no document."""
        for number in itertools.count(1):
            name = self._format_name(stem, number)
            if name not in self._manifest.files and not (self.directory / name).exists():
                return
            if self._is_replaceable(name, key):
                (self.directory / name).unlink()

    def set_row(
        self, key: SourceKey, corners: np.ndarray, confidence: float, is_prediction: bool
    ) -> None:
        """Records an image's corners. If that overwrites a user's, `save` backs up the table.

        Args:
            key: The image.
            corners: `(4, 2)` pixels, or NaN for no document.
            confidence: The detection's confidence.
            is_prediction: Whether the corners are the model's, and not a user's.
        """
        row = self._table.rows.get(key.name) or self._read_only_rows.get(key.name)
        if is_prediction or row is None or not has_corners(row, corners):
            back_up = not self._is_row_reproducible(key, is_prediction)
            self._table.set_row(key.name, corners, confidence, back_up)
        predictions = []
        if is_prediction:
            # The previous prediction stays, in case the process is killed before saving the table.
            if record := self._manifest.rows.get(key.name):
                predictions = record["predictions"][-1:]
            predictions.append(_serialize_corners(corners))
        self._manifest.rows[key.name] = RowRecord(source=key.digest, predictions=predictions)
        self._is_changed = True

    def save(self) -> None:
        """Writes the manifest and the table, unless nothing was recorded."""
        if not self._is_changed:
            return
        self._manifest.save()
        if backup_path := self._table.save():
            logger.warning("The earlier table is in %s", backup_path)
        if self._table.path.name != CORNER_TABLE_FILE and self._table.path.exists():
            logger.warning(
                "%s is unchanged; the model's corners are in %s",
                CORNER_TABLE_FILE,
                self._table.path,
            )

    def _format_name(self, stem: str, number: int) -> str:
        return f"{stem}.{self._file_type}" if number == 1 else f"{stem}-{number}.{self._file_type}"

    def _is_replaceable(self, name: str, key: SourceKey) -> bool:
        """Returns whether the file `name` is an unmodified output for the same image."""
        record = self._manifest.files.get(name)
        if record is None or record.get("source") != key.serialize():
            return False
        return self._manifest.is_unmodified(name)

    def _is_row_reproducible(self, key: SourceKey, is_prediction: bool) -> bool:
        """Returns whether the model could predict the image's existing row again."""
        record = self._manifest.rows.get(key.name)
        if record is None:
            # A prediction replaces an unrecorded row only if `find_correction` found them equal.
            return is_prediction
        row = self._table.rows.get(key.name)
        is_same_content = record["source"] == key.digest
        return is_same_content and row is not None and is_predicted(row, self._manifest)


def _has_content(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content


def _serialize_corners(corners: np.ndarray) -> list[list[float | None]]:
    """Rounds the corners as the table does, and replaces NaN, which JSON cannot store."""
    points = corners.round(CORNER_DECIMALS).tolist()
    return [[None if math.isnan(value) else value for value in point] for point in points]
