"""Distinguishes this package's outputs from a user's files by content, so that none is lost."""

import contextlib
import filecmp
import hashlib
import itertools
import json
import logging
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

from keras_stn.io.atomic_write import create_staging_directory, write_atomically, write_json
from keras_stn.io.locks import lock_directory
from keras_stn.io.paths import SourcePath, find_child

logger = logging.getLogger(__name__)

MANIFEST_FILE = ".keras-stn-outputs.json"


class FileRecord(TypedDict):
    """The manifest's entry for one output file. The keys are stored.

    Attributes:
        digest: The SHA-256 digest of the content that was written.
        source: The name and the digest of the image that it was made from, or an empty string.
    """

    digest: str
    source: str


class RowRecord(TypedDict):
    """The manifest's entry for one row of `corners.csv`. The keys are stored.

    Attributes:
        source: The SHA-256 digest of the image file.
        predictions: The last two `(4, 2)` corner lists that a model wrote, with `None` for NaN.
    """

    source: str
    predictions: list[list[list[float | None]]]


class Manifest:
    """The record of what this package wrote to one directory.

    Args:
        directory: The directory. If its manifest is missing or corrupt, every file in it is
            treated as the user's.

    Attributes:
        files: The record of each output file, by its relative path.
        rows: The record of each row of `corners.csv`, by its image name.
    """

    def __init__(self, directory: SourcePath) -> None:
        self._directory = directory
        try:
            content = json.loads(find_child(directory, MANIFEST_FILE).read_bytes())
            files, rows = dict(content["files"]), dict(content["rows"])
        except OSError, ValueError, KeyError, TypeError:
            files, rows = {}, {}
        self.files: dict[str, FileRecord] = files
        self.rows: dict[str, RowRecord] = rows

    def is_unmodified(self, name: str) -> bool:
        """Returns whether the file `name` still has the content that was recorded for it."""
        file = find_child(self._directory, name)
        if name not in self.files or not file.is_file():
            return False
        return compute_digest(file) == self.files[name]["digest"]

    def save(self) -> None:
        """Writes the manifest atomically. The caller holds the directory's lock."""
        path = Path(str(self._directory), MANIFEST_FILE)
        write_json(path, {"files": self.files, "rows": self.rows}, indent=None)


def compute_digest(file: SourcePath) -> str:
    """Returns the hexadecimal SHA-256 digest of the file's content."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]


def back_up_file(path: Path) -> Path:
    """Copies `path` to the first unused name of `NAME-old-1`, `NAME-old-2`, …, and returns that."""
    candidates = (path.with_stem(f"{path.stem}-old-{number}") for number in itertools.count(1))
    backup_path = next(candidate for candidate in candidates if not os.path.lexists(candidate))
    with write_atomically(backup_path) as temporary_path:
        shutil.copy2(path, temporary_path)
    return backup_path


def preserve_file(path: Path) -> None:
    """Backs up a user's file that is about to be replaced, and logs the backup's path."""
    backup_path = back_up_file(path)
    logger.warning("The earlier %s is kept as %s", path, backup_path)


@contextlib.contextmanager
def stage_outputs(directory: Path) -> Iterator[Path]:
    """Publishes a set of files in `directory` once the block has written all of them.

    Args:
        directory: The output directory. A file that is replaced there is backed up first, unless
            it is an unmodified earlier output.

    Yields:
        A staging directory in which to write the files.
    """
    with create_staging_directory(directory) as staging_directory:
        yield staging_directory
        with lock_directory(directory):
            manifest = Manifest(directory)
            for staged_path in sorted(staging_directory.iterdir()):
                path = directory / staged_path.name
                is_changed = path.exists() and not filecmp.cmp(path, staged_path, shallow=False)
                if is_changed and not manifest.is_unmodified(path.name):
                    preserve_file(path)
                digest = compute_digest(staged_path)
                manifest.files[path.name] = FileRecord(digest=digest, source="")
                staged_path.replace(path)
            manifest.save()
