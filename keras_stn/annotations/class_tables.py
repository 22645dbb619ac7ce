"""Reads tables of image paths and class labels."""

import functools
import re
import unicodedata
from dataclasses import dataclass
from typing import NamedTuple

from keras_stn.annotations.image_index import ImageIndex
from keras_stn.annotations.split_names import (
    find_splits,
    get_first_component,
    parse_split,
    parse_split_cell,
)
from keras_stn.io.csv_tables import Table, TableRow, decode_table
from keras_stn.io.image_files import is_image_file, list_frames
from keras_stn.io.images import Frame, ImageSource
from keras_stn.io.paths import SourcePath, find_child, get_parent, list_entries, list_files
from keras_stn.io.skipped_inputs import SkippedInputs

_COLUMN_SYNONYMS = {
    "image": ("image", "path", "file_path", "image_path", "file", "filename", "img", "image_name"),
    "label": ("label", "class", "class_name", "category", "class_id", "target", "labels"),
}
_OPTIONAL_COLUMNS = "split", "group", "probability"
_IMAGE_SEARCH_DEPTH = 3
_NO_BREAK_SPACES = "[\u00a0\u2007\u202f]"


class ClassEntry(NamedTuple):
    """One labeled image.

    Attributes:
        image_source: The image.
        label: The name of its class.
        split: `"train"`, `"validation"` or `"test"`.
        group: Unless it is empty, images with the same value show the same object.
    """

    image_source: ImageSource
    label: str
    split: str
    group: str = ""


class ClassLabels(NamedTuple):
    """The labeled images of a dataset.

    Attributes:
        entries: One entry for each image.
        origin: A description of where the labels came from, to show to the user.
    """

    entries: list[ClassEntry]
    origin: str


@dataclass(frozen=True)
class LabelTable:
    """A parsed table with image and label columns.

    Attributes:
        file: The table's file.
        rows: Its rows.
        split: The split of rows that have none of their own, if the table's path denotes one.
        has_predictions: Whether it has a `probability` column, as the output of `predict` does.
    """

    file: SourcePath
    rows: list[TableRow]
    split: str | None
    has_predictions: bool


def clean_label(text: str) -> str:
    """Undoes what spreadsheets and file systems do to a label.

    That is Unicode decomposition, no-break spaces, and the `.0` of an integer stored as a float.
    """
    text = unicodedata.normalize("NFC", text).encode(errors="replace").decode()
    text = re.sub(_NO_BREAK_SPACES, " ", text)
    return re.sub(r"^(\d+)\.0$", r"\1", text)


def open_label_table(file: SourcePath) -> LabelTable:
    """Parses `file`. Raises `NoHeaderError` if it has no image and label columns."""
    text = decode_table(file.read_bytes(), str(file))
    table = Table(text, str(file), list(_COLUMN_SYNONYMS), _OPTIONAL_COLUMNS, _COLUMN_SYNONYMS)
    return LabelTable(
        file, table.rows, split=parse_split(file), has_predictions=table.has_column("probability")
    )


def read_label_tables(tables: list[LabelTable], skipped: SkippedInputs) -> ClassLabels:
    """Resolves and validates the rows of a dataset's tables.

    Args:
        tables: At least one table.
        skipped: Records animations, of which only the first frame is used.

    Returns:
        One entry for each image, even if several rows list it.

    Raises:
        ValueError: If there are no rows, or any is invalid. The message has the first error.
    """
    get_row_reader = functools.cache(_RowReader)  # Tables in one directory share its image index.
    collector = _EntryCollector()
    errors = []
    for table in tables:
        row_reader = get_row_reader(get_parent(table.file))
        for row in table.rows:
            try:
                collector.add_entry(row_reader.read_entry(table, row), row.location)
            except ValueError as error:
                errors.append(f"{row.location}: {error}")
    if len(errors) > 1:
        raise ValueError(f"{errors[0]} (and {len(errors) - 1} more rows)")
    if errors:
        raise ValueError(errors[0])
    if not collector.entries:
        raise ValueError(f"{tables[0].file} has no rows under its header")
    origin = " and ".join(str(table.file) for table in tables)
    return ClassLabels(_expand_frames(collector.entries, skipped), origin)


class _RowReader:
    """Converts the rows of the tables in `directory` to entries."""

    def __init__(self, directory: SourcePath) -> None:
        self._directory = directory
        splits = find_splits([entry for entry in list_entries(directory) if entry.is_dir()])
        self._splits_by_name = {path.name: split for path, split in splits.items()}

    def read_entry(self, table: LabelTable, row: TableRow) -> ClassEntry:
        """The split is the row's, or else the table's, or else that of the image's directory."""
        name, label, split_cell = (row.get_text(column) for column in ("image", "label", "split"))
        if not label:
            raise ValueError(f'"{name}" has no label')
        split = parse_split_cell(split_cell) if split_cell else table.split
        file = find_child(self._directory, name)
        image = file if file.is_file() else self._image_index.locate_image(table.file, name)
        split = split or self._infer_split(image, label)
        return ClassEntry(image, clean_label(label), split, row.cells["group"])

    def _infer_split(self, image: ImageSource, label: str) -> str:
        subdirectory_name = get_first_component(image, self._directory)
        if subdirectory_name == label:  # It is a class that is named like a split.
            return "train"
        return self._splits_by_name.get(subdirectory_name, "train")

    @functools.cached_property
    def _image_index(self) -> ImageIndex:
        """Built on first use, since most tables have exact relative paths."""
        return ImageIndex(filter(is_image_file, list_files(self._directory, _IMAGE_SEARCH_DEPTH)))


class _EntryCollector:
    """Deduplicates entries by image, and rejects those that contradict an earlier row."""

    def __init__(self) -> None:
        self.entries: dict[str, ClassEntry] = {}
        self._locations: dict[str, str] = {}
        self._spellings: dict[str, tuple[str, str]] = {}

    def add_entry(self, entry: ClassEntry, location: str) -> None:
        image_key = str(entry.image_source)
        first = self.entries.setdefault(image_key, entry)
        first_location = self._locations.setdefault(image_key, location)
        if (first.label, first.split, first.group) != (entry.label, entry.split, entry.group):
            raise ValueError(
                f"{entry.image_source.name} has another label or split in {first_location}"
            )
        self._validate_spelling(entry.label, location)

    def _validate_spelling(self, label: str, location: str) -> None:
        spelling, first_location = self._spellings.setdefault(label.casefold(), (label, location))
        # The two cases of a single letter are often distinct classes.
        if spelling != label and len(spelling) > 1:
            raise ValueError(
                f'the label is "{label}", but "{spelling}" in {first_location}: spell one class '
                "one way, and let two differ by more than case"
            )


def _expand_frames(entries: dict[str, ClassEntry], skipped: SkippedInputs) -> list[ClassEntry]:
    """Applies a row that names a multi-page file to each page that has no row of its own."""
    expanded_entries = []
    for image_key, entry in entries.items():
        if isinstance(entry.image_source, Frame):
            expanded_entries.append(entry)
            continue
        for frame in list_frames(entry.image_source, skipped):
            if str(frame) == image_key or str(frame) not in entries:
                expanded_entries.append(entry._replace(image_source=frame))
    return expanded_entries
