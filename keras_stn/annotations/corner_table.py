"""Reads and updates `corners.csv`, and tells a model's rows from those that a user corrected."""

import math
from pathlib import Path

import numpy as np

from keras_stn.inference.quadrilateral import CORNER_COLUMNS, is_convex, order_corners_clockwise
from keras_stn.io.atomic_write import write_atomically
from keras_stn.io.csv_tables import RowError, Table, TableRow, decode_table
from keras_stn.io.manifest import Manifest, back_up_file

CORNER_TABLE_FILE = "corners.csv"
CORNER_DECIMALS = 2
_CONFIDENCE_DECIMALS = 4
_ROUNDING_TOLERANCE = 0.011
"""Slightly more than one unit in the last of `CORNER_DECIMALS`, in pixels."""
_HEADER = "image", *CORNER_COLUMNS, "confidence"
_MIN_EXTENT = 2
"""Corners that span fewer pixels than this are probably normalized coordinates."""
_MAX_CENTER_DISTANCE = 1.5
"""In image sizes. It allows a corner to be outside the image by one width or height."""


def parse_corner_table(text: str, name: str) -> Table:
    """Parses the content of the corner table `name`, or raises `NoHeaderError`."""
    return Table(text, name, ("image", *CORNER_COLUMNS), ("confidence", "split", "group"))


def read_row_corners(row: TableRow, image_size: tuple[int, int]) -> np.ndarray:
    """Parses and validates a row's corners.

    Args:
        row: A row of a corner table.
        image_size: The `(width, height)` of its image.

    Returns:
        `(4, 2)` clockwise pixels, or NaN if the cells are empty, which means no document.

    Raises:
        RowError: If a cell is not a number, or `validate_corners` rejects the corners.
    """
    corners = _parse_corners(row)
    try:
        return validate_corners(corners, image_size)
    except ValueError as error:
        raise RowError(f"{row.location}: {error}") from error


def validate_corners(corners: np.ndarray, image_size: tuple[int, int]) -> np.ndarray:
    """Checks that labeled corners can outline a document.

    Args:
        corners: `(4, 2)` pixels in either winding, or NaN for an image of no document.
        image_size: The image's `(width, height)`.

    Returns:
        The corners in clockwise order.

    Raises:
        ValueError: If they are not convex, span under 2 pixels, or are far outside the image.
    """
    if np.isnan(corners).all():
        return corners
    if not is_convex(corners):
        raise ValueError(
            "the corners are not a convex quadrilateral: list them in order around the outline"
        )
    if np.ptp(corners, axis=0).min() < _MIN_EXTENT:
        raise ValueError(
            f"the quadrilateral is under {_MIN_EXTENT} pixels wide: corners are pixels, not "
            "fractions of the image size"
        )
    if not (np.abs(corners / image_size - 0.5) < _MAX_CENTER_DISTANCE).all():
        raise ValueError(f"a corner is far outside the {image_size[0]}×{image_size[1]} image")
    return order_corners_clockwise(corners)


def has_corners(row: TableRow, corners: np.ndarray, tolerance: float = _ROUNDING_TOLERANCE) -> bool:
    """Returns whether `row` is well formed and has the clockwise `corners`, within `tolerance`."""
    try:
        row_corners = order_corners_clockwise(_parse_corners(row))
        return np.allclose(row_corners, corners, rtol=0, atol=tolerance, equal_nan=True)
    except ValueError:
        return False


def is_predicted(row: TableRow, manifest: Manifest) -> bool:
    """Returns whether `row` still has corners that a model wrote."""
    record = manifest.rows.get(get_image_name(row))
    predictions = record.get("predictions", []) if record else []
    return any(has_corners(row, np.array(corners, float)) for corners in predictions)


def get_image_name(row: TableRow) -> str:
    """Returns the row's image path in the form by which the manifest identifies it."""
    return row.get_text("image").replace("\\", "/").removeprefix("./")


class CornerTable:
    """A corner table to update. Its dialect, its other columns and its other rows are preserved.

    Args:
        path: The CSV file, which need not exist.

    Attributes:
        path: The CSV file.
        rows: The rows as they were read, by image name.

    Raises:
        ValueError: If the file has no corner columns, or is not UTF-8.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._is_changed = False
        self._needs_backup = False
        content = path.read_bytes() if path.exists() else b""
        text = content.decode("utf-8", "surrogateescape") or ",".join(_HEADER) + "\n"
        self._table = parse_corner_table(text, str(path))
        self.rows = {get_image_name(row): row for row in self._table.rows}
        # Bytes that are not UTF-8 are valid in the name of an existing file. Otherwise they show
        # that the table was saved in another encoding, for which `decode_table` raises.
        if any(not name.isprintable() and not (path.parent / name).exists() for name in self.rows):
            decode_table(content, str(path))

    @property
    def is_annotation_file(self) -> bool:
        """Whether it has a user's labels. A table that `align` wrote has a confidence column."""
        return not self._table.has_column("confidence")

    def set_row(self, name: str, corners: np.ndarray, confidence: float, back_up: bool) -> None:
        """Updates or appends the row of one image.

        Args:
            name: The image's path from the table's directory.
            corners: `(4, 2)` pixels, or NaN for no document.
            confidence: The detection's confidence.
            back_up: Whether `save` must back up the file if this changes existing corners.
        """
        row = self.rows.get(name)
        # The prefix keeps a spreadsheet from evaluating the name as a formula.
        image_cell = name if name[0].isalnum() or name[0] == "." else f"./{name}"
        corner_cells = [_round_coordinate(value) for value in corners.ravel().tolist()]
        cells = [image_cell, *corner_cells, round(confidence, _CONFIDENCE_DECIMALS)]
        self._table.set_cells(row, dict(zip(_HEADER, cells, strict=True)))
        self._is_changed = True
        if back_up and row is not None and not has_corners(row, corners):
            self._needs_backup = True

    def save(self) -> Path | None:
        """Writes the table if a row was set, and returns the path of the backup if one was made."""
        backup_path = back_up_file(self.path) if self._needs_backup else None
        if self._is_changed:
            with write_atomically(self.path) as temporary_path:
                temporary_path.write_bytes(self._table.to_text().encode("utf-8", "surrogateescape"))
        self._is_changed = self._needs_backup = False
        return backup_path


def _parse_corners(row: TableRow) -> np.ndarray:
    if not any(row.cells[column] for column in CORNER_COLUMNS):
        return np.full((4, 2), np.nan)
    return np.reshape([row.parse_float(column) for column in CORNER_COLUMNS], (4, 2))


def _round_coordinate(value: float) -> str | float:
    """Returns an empty cell for NaN. Adding 0.0 turns -0.0 into 0.0."""
    return "" if math.isnan(value) else round(value, CORNER_DECIMALS) + 0.0
