"""Reads labeled document corners from `corners.csv`, LabelMe or COCO files."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from keras_stn.annotations.corner_json import iterate_outlines, resolve_outline
from keras_stn.annotations.corner_table import (
    CORNER_TABLE_FILE,
    get_image_name,
    is_predicted,
    parse_corner_table,
    read_row_corners,
)
from keras_stn.annotations.image_index import ImageIndex
from keras_stn.annotations.split_names import parse_split_cell
from keras_stn.io.csv_tables import RowError, TableRow, decode_table
from keras_stn.io.image_files import is_image_file
from keras_stn.io.images import ImageSource
from keras_stn.io.manifest import Manifest
from keras_stn.io.paths import SourcePath, get_parent, list_files
from keras_stn.io.skipped_inputs import SkippedInputs, SkipReason

_MAX_REPORTED_ERROR_COUNT = 20
_IMAGE_SEARCH_DEPTH = 2


class CornerLabel(NamedTuple):
    """The labeled corners of one image.

    Attributes:
        image_source: The image.
        corners: `(4, 2)` clockwise pixels, or NaN if the image shows no document.
        split: `"train"`, `"validation"` or `"test"`.
        group: The name of the table's directory, by which scores are grouped. It is empty for a
            label from a JSON file.
        scene: The cell of the table's `group` column. Images with the same value are held out
            together.
    """

    image_source: ImageSource
    corners: np.ndarray
    split: str
    group: str
    scene: str = ""


def read_corner_labels(
    source: SourcePath,
    image_files: Iterable[SourcePath] = (),
    skipped: SkippedInputs | None = None,
) -> list[CornerLabel]:
    """Reads the corner labels in one file, or in all files under a directory.

    A user's own table takes precedence over JSON files, and those over the rows that a model wrote.

    Args:
        source: A table, a LabelMe or COCO file, or a directory, on disk or in a zip archive.
        image_files: The images that a label may name by file name alone. By default these are the
            images under `source`, or next to it if it is a file.
        skipped: Records a model's rows that JSON labels supersede. By default they are neither
            recorded nor logged.

    Returns:
        One label for each labeled image.

    Raises:
        ValueError: If any label is invalid, or an image has two. The message lists the errors.
    """
    files = list(list_files(source))
    table_files, json_files = _select_annotation_files(source, files)
    nearby_files = files if source.is_dir() else list_files(get_parent(source), _IMAGE_SEARCH_DEPTH)
    reader = _LabelReader(ImageIndex(list(image_files) or filter(is_image_file, nearby_files)))
    tables = [
        (file, parse_corner_table(decode_table(file.read_bytes(), str(file)), str(file)))
        for file in table_files
    ]
    # Only a table that `align` wrote has a confidence column.
    if all(table.has_column("confidence") for _, table in tables):
        for file in json_files:
            reader.read_json_file(file)
    for file, table in tables:
        reader.read_table_rows(file, table.rows, skipped or SkippedInputs(silent=True))
    return reader.get_valid_labels()


def _select_annotation_files(
    source: SourcePath, files: list[SourcePath]
) -> tuple[list[SourcePath], list[SourcePath]]:
    """Returns the tables and the JSON files. A table with another name is only a fallback."""
    json_files = [file for file in files if file.name.lower().endswith(".json")]
    if source.is_file() and not json_files:
        return files, []
    table_files = [file for file in files if file.name.lower() == CORNER_TABLE_FILE]
    if not table_files and not json_files:
        table_files = [file for file in files if file.name.lower().endswith(".csv")]
    return table_files, json_files


class _LabelReader:
    """Accumulates labels and errors over several files, so that all errors are reported at once."""

    def __init__(self, image_index: ImageIndex) -> None:
        self._image_index = image_index
        self._located_labels: list[tuple[str, CornerLabel]] = []
        self._json_labeled_images: set[str] = set()
        self._errors: list[str] = []

    def read_json_file(self, file: SourcePath) -> None:
        for location, parse_outline in iterate_outlines(file):
            with self._record_errors(location):
                outline = parse_outline()
                image, corners = resolve_outline(outline, file, self._image_index)
                label = CornerLabel(image, corners, outline.split, group="")
                self._located_labels.append((location, label))
                self._json_labeled_images.add(str(image))

    def read_table_rows(
        self, file: SourcePath, rows: list[TableRow], skipped: SkippedInputs
    ) -> None:
        """Reads a table. Any JSON files must have been read before."""
        for row in self._drop_superseded_rows(file, rows, skipped):
            with self._record_errors(row.location):
                self._located_labels.append((row.location, self._read_row(file, row)))

    def get_valid_labels(self) -> list[CornerLabel]:
        """Returns all labels, or raises a `ValueError` that lists the errors."""
        errors = [*self._errors, *self._find_duplicate_errors()]
        if errors:
            lines = errors[:_MAX_REPORTED_ERROR_COUNT]
            if len(errors) > len(lines):
                lines.append(f"and {len(errors) - len(lines)} more")
            raise ValueError("\n".join(lines))
        return [label for _, label in self._located_labels]

    @contextlib.contextmanager
    def _record_errors(self, location: str) -> Iterator[None]:
        try:
            yield
        except RowError as error:
            self._errors.append(str(error))
        except ValueError as error:
            self._errors.append(f"{location}: {error}")
        except (KeyError, TypeError, IndexError) as error:
            self._errors.append(f"{location}: the entry is incomplete or malformed ({error!r})")

    def _read_row(self, file: SourcePath, row: TableRow) -> CornerLabel:
        split = parse_split_cell(row.cells["split"])
        image, header = self._image_index.find_original_image(file, row.get_text("image"))
        corners = read_row_corners(row, header.size)
        return CornerLabel(
            image, corners, split, group=get_parent(file).name, scene=row.cells["group"]
        )

    def _drop_superseded_rows(
        self, file: SourcePath, rows: list[TableRow], skipped: SkippedInputs
    ) -> list[TableRow]:
        """If JSON files label any of a table's images, drops the rows that no user corrected.

        A row that is not in the manifest may be corrected, so it is dropped only if its own image
        has a JSON label.
        """
        superseded_lines = {row.line_index for row in rows if self._has_json_label(file, row)}
        if not superseded_lines:
            return rows
        manifest = Manifest(get_parent(file))
        kept_rows = []
        for row in rows:
            is_unrecorded = get_image_name(row) not in manifest.rows
            is_superseded = row.line_index in superseded_lines
            if is_predicted(row, manifest) or (is_unrecorded and is_superseded):
                skipped.add(SkipReason.PREDICTED_ROW, row.location)
            else:
                kept_rows.append(row)
        return kept_rows

    def _has_json_label(self, file: SourcePath, row: TableRow) -> bool:
        if not self._json_labeled_images:
            return False
        try:
            image, _ = self._image_index.find_original_image(file, row.get_text("image"))
        except ValueError:
            return False
        return str(image) in self._json_labeled_images

    def _find_duplicate_errors(self) -> Iterator[str]:
        first_locations: dict[str, str] = {}
        for location, label in self._located_labels:
            image = label.image_source
            first_location = first_locations.setdefault(str(image), location)
            if first_location != location:
                yield f"{location}: {image.name} has a label already, in {first_location}"
