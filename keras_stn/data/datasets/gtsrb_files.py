"""Lists a local copy of GTSRB in the official or the Kaggle layout, zipped or not."""

import io
import posixpath
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from keras_stn.io.csv_tables import read_table
from keras_stn.io.images import open_displayed_image
from keras_stn.io.paths import PathArg

CLASS_COUNT = 43
_OFFICIAL_TEST_DIRECTORY = "final_test/images"
_NO_TRACK = -1
_MAX_TRACKS_PER_CLASS = 10_000


class SignRecord(NamedTuple):
    """One image of GTSRB.

    Attributes:
        key: An identifier that is unique in the split, and the same in every layout.
        label: The class index.
        track: An identifier that the frames of one physical sign share, or -1 in the test split.
        load_image: Decodes the image.
    """

    key: str
    label: int
    track: int
    load_image: Callable[[], Image.Image]


class _TableFormat(NamedTuple):
    filename_pattern: str
    split: str
    path_column: str


_TABLE_FORMATS = (
    _TableFormat(r"train\.csv", "train", "Path"),  # Kaggle.
    _TableFormat(r"test\.csv", "test", "Path"),
    _TableFormat(r"gt-\d{5}\.csv", "train", "Filename"),  # Official.
    _TableFormat(r"gt-final_test\.csv", "test", "Filename"),
)


class _File(NamedTuple):
    """A file on disk or in an archive. `name` is its full path, for error messages."""

    name: str
    read_bytes: Callable[[], bytes]

    def load_image(self) -> Image.Image:
        return open_displayed_image(io.BytesIO(self.read_bytes()), self.name)


def list_signs(*paths: PathArg) -> dict[str, list[SignRecord]]:
    """Reads the label tables, without decoding any image.

    Args:
        *paths: Zip archives or directories that together contain GTSRB.

    Returns:
        The records of the `"train"` and the `"test"` split, sorted by key.

    Raises:
        FileNotFoundError: If a path does not exist.
        ValueError: If an archive or a table is corrupt, or an image or a split is missing.
    """
    files = {name.lower(): file for path in paths for name, file in _list_files(Path(path))}
    # The official test labels are in another archive than their images.
    test_directories = sorted(
        directory
        for directory in set(map(posixpath.dirname, files))
        if directory.endswith(_OFFICIAL_TEST_DIRECTORY)
    )
    signs_by_split: dict[str, dict[str, SignRecord]] = {"train": {}, "test": {}}
    for table_path in sorted(path for path in files if path.endswith(".csv")):
        directory, filename = posixpath.split(table_path)
        for table_format in _TABLE_FORMATS:
            if re.fullmatch(table_format.filename_pattern, filename):
                is_test = table_format.split == "test"
                directories = [directory, *test_directories] if is_test else [directory]
                for sign in _read_signs(files[table_path], table_format, files, directories):
                    signs_by_split[table_format.split][sign.key] = sign
    for split, signs in signs_by_split.items():
        if not signs:
            raise ValueError(
                f"{', '.join(map(str, paths))} has no GTSRB {split} split: expected Train.csv and "
                "Test.csv with their images, or a directory with all three official archives"
            )
    return {split: [signs[key] for key in sorted(signs)] for split, signs in signs_by_split.items()}


def _read_signs(
    table: _File,
    table_format: _TableFormat,
    files: Mapping[str, _File],
    search_directories: Sequence[str],
) -> Iterator[SignRecord]:
    """Yields the record of each row of `table`."""
    for row in read_table(table.read_bytes(), table.name, (table_format.path_column, "ClassId")):
        cell = row.cells[table_format.path_column]
        image_path = cell.replace("\\", "/").lower()
        candidates = (
            posixpath.normpath(posixpath.join(directory, image_path))
            for directory in search_directories
        )
        file = next((files[candidate] for candidate in candidates if candidate in files), None)
        if file is None:
            raise ValueError(f'{row.location}: the image "{cell}" is missing')
        label = row.parse_index("ClassId", CLASS_COUNT)
        stem = posixpath.splitext(posixpath.basename(image_path))[0]
        if table_format.split == "test":
            yield SignRecord(stem, label, _NO_TRACK, file.load_image)
        else:
            yield _create_training_record(file, stem, label)


def _create_training_record(file: _File, stem: str, label: int) -> SignRecord:
    match = re.search(r"(?P<track>\d+)_\d+$", stem)
    if match is None:
        raise ValueError(
            f"{file.name} has no track index, expected a name ending in <track>_<frame>"
        )
    track = _MAX_TRACKS_PER_CLASS * label + int(match["track"])
    return SignRecord(f"{label:05d}_{match[0]}", label, track, file.load_image)


def _list_files(path: Path) -> Iterator[tuple[str, _File]]:
    """Yields the relative path of each file in an archive, or in a directory and its archives.

    `keras_stn.io.paths.list_files` scans an archive's index once for each of its directories,
    which takes ten times as long for the 52,000 files of GTSRB.
    """
    if path.is_file():
        yield from _list_archive(path)
        return
    if not path.is_dir():
        raise FileNotFoundError(f"{path} does not exist")
    for file in sorted(path.rglob("*")):
        if file.suffix.lower() != ".zip":
            yield file.relative_to(path).as_posix(), _File(str(file), file.read_bytes)
        elif file.parent == path and not file.name.startswith("."):
            yield from _list_archive(file)


def _list_archive(path: Path) -> list[tuple[str, _File]]:
    try:
        archive = zipfile.ZipFile(path)
    except zipfile.BadZipFile as error:
        raise ValueError(f"{path} is truncated or is not a zip archive") from error

    def read_member(name: str) -> bytes:
        try:
            return archive.read(name)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise ValueError(f"{path} is damaged at {name}: {error}") from error

    return [
        (name, _File(f"{path}/{name}", partial(read_member, name))) for name in archive.namelist()
    ]
