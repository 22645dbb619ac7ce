"""Reads, edits and writes CSV tables, in the dialects that spreadsheets produce."""

import csv
import functools
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TextIO

from keras_stn.io.atomic_write import write_atomically
from keras_stn.io.decimal_numbers import parse_decimal
from keras_stn.io.paths import PathArg

DELIMITERS = ",;\t|"
_BYTE_ORDER_MARK = "\ufeff"
_FORMULA_PREFIXES = "=", "+", "-", "@", "\t", "\r"
"""A spreadsheet evaluates a cell that starts with one of these."""


class NoHeaderError(ValueError):
    """No line of the table names the required columns."""


class RowError(ValueError):
    """A row is invalid. The message starts with the row's location."""


class TableRow(NamedTuple):
    """One row under a table's header.

    Attributes:
        location: The file name and the row number, for error messages.
        cells: The stripped text of each requested column.
        line_index: The row's index among all lines of its `Table`.
    """

    location: str
    cells: dict[str, str]
    line_index: int

    def get_text(self, column: str) -> str:
        """Returns a cell without the apostrophe with which `write_table` escapes a formula."""
        cell = self.cells[column]
        return cell[1:] if cell.startswith("'") and _is_formula(cell[1:]) else cell

    def parse_index(self, column: str, count: int) -> int:
        """Parses a cell as an integer in `range(count)`, or raises `RowError`."""
        text = self.cells[column]
        digits = text.removesuffix(".0")
        if not (digits.isdecimal() and int(digits) < count):
            raise RowError(
                f'{self.location}: {column} is "{text}", expected an integer from 0 to {count - 1}'
            )
        return int(digits)

    def parse_float(self, column: str) -> float:
        """Parses a cell as a decimal number in any locale, or raises `RowError`."""
        try:
            return parse_decimal(column, self.cells[column], context=self.cells.values())
        except ValueError as error:
            raise RowError(f"{self.location}: {error}") from error


class Table:
    """A CSV table that can be edited without changing its dialect or its other cells.

    The header is the first line that has all of `columns`, with any of `DELIMITERS`. Column names
    are compared without case, spaces and punctuation.

    Args:
        text: The content of the file.
        name: The file's name, for error messages.
        columns: The required columns.
        optional_columns: Further columns to read. If the header lacks one, its cells are empty.
        synonyms: For some columns, the accepted names in order of preference.

    Attributes:
        rows: The non-blank rows under the header, as they were read.

    Raises:
        NoHeaderError: If no line has the required columns.

    Examples:
        >>> table = Table("Scans\\r\\nName;Note\\r\\na;old\\r\\n", "scans.csv", ["name"])
        >>> table.set_cells(None, {"name": "b"})
        >>> table.to_text()
        'Scans\\r\\nName;Note\\r\\na;old\\r\\nb;\\r\\n'
    """

    def __init__(
        self,
        text: str,
        name: str,
        columns: Sequence[str],
        optional_columns: Sequence[str] = (),
        synonyms: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        self._prefix = _BYTE_ORDER_MARK if text.startswith(_BYTE_ORDER_MARK) else ""
        self._line_terminator = "\r\n" if "\r\n" in text else "\n"
        synonyms = synonyms or {}
        accepted_names = {
            column: [_normalize_name(synonym) for synonym in synonyms.get(column, [column])]
            for column in (*columns, *optional_columns)
        }
        for delimiter in DELIMITERS:
            self._delimiter = delimiter
            self._lines: list[list[str]] = []
            lines = _parse_lines(text.removeprefix(self._prefix), delimiter, name)
            for _, line in lines:
                self._lines.append(line)
                self._column_indices = _find_columns(line, accepted_names)
                if self._column_indices.keys() >= set(columns):
                    self._column_count = len(line)
                    self.rows = self._read_rows(lines, name, accepted_names)
                    return
        raise NoHeaderError(
            f"{name} has no header with the columns {', '.join(columns[:-1])} and {columns[-1]}"
        )

    def has_column(self, column: str) -> bool:
        """Returns whether the header has the required or optional `column`."""
        return column in self._column_indices

    def set_cells(self, row: TableRow | None, values: Mapping[str, str | float]) -> None:
        """Sets cells of `row`, or of a new last row. Numbers get the table's decimal mark."""
        if row is None:
            self._lines.append([])
        line = self._lines[-1 if row is None else row.line_index]
        line += [""] * (self._column_count - len(line))
        for column, value in values.items():
            if not isinstance(value, str):
                value = str(value).replace(".", self._decimal_mark)
            line[self._column_indices[column]] = value

    def to_text(self) -> str:
        """Returns the table with its edits, in its original dialect."""
        buffer = io.StringIO()
        writer = csv.writer(buffer, delimiter=self._delimiter, lineterminator=self._line_terminator)
        writer.writerows(self._lines)
        return self._prefix + buffer.getvalue()

    @functools.cached_property
    def _decimal_mark(self) -> str:
        cells = (cell for row in self.rows for cell in row.cells.values())
        return "," if any(re.fullmatch(r"-?\d+,\d\d?", cell) for cell in cells) else "."

    def _read_rows(
        self, lines: Iterable[tuple[int, list[str]]], name: str, columns: Iterable[str]
    ) -> list[TableRow]:
        rows = []
        for line_number, line in lines:
            if any(cell.strip() for cell in line):
                cells = dict.fromkeys(columns, "")
                for column, index in self._column_indices.items():
                    if index < len(line):
                        cells[column] = line[index].strip()
                rows.append(TableRow(f"{name} row {line_number}", cells, len(self._lines)))
            self._lines.append(line)
        return rows


def decode_table(content: bytes, name: str) -> str:
    """Decodes the file `name` as UTF-8, or raises a `ValueError` that says how to save it."""
    try:
        return content.decode("utf-8")
    except UnicodeDecodeError as error:
        raise ValueError(f"{name} is not UTF-8 text: save it as CSV UTF-8") from error


def read_table(
    content: bytes, name: str, columns: Sequence[str], optional_columns: Sequence[str] = ()
) -> list[TableRow]:
    """Returns the rows of a UTF-8 file. See `Table` for the arguments."""
    return Table(decode_table(content, name), name, columns, optional_columns).rows


def write_table(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Writes CSV to `file`, and escapes text that a spreadsheet would evaluate as a formula."""
    writer = csv.writer(file, lineterminator="\n")
    for row in itertools.chain([header], rows):
        writer.writerow(f"'{cell}" if _is_formula(cell) else cell for cell in row)


def save_table(path: PathArg, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Writes a table to `path` atomically. File names that are not UTF-8 keep their bytes."""
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file,
    ):
        write_table(file, header, rows)


def _parse_lines(text: str, delimiter: str, name: str) -> Iterator[tuple[int, list[str]]]:
    """Yields each line's number and cells."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for line in reader:
            yield reader.line_num, line
    except csv.Error as error:
        raise RowError(f"{name} row {reader.line_num}: {error}") from error


def _find_columns(header: list[str], accepted_names: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """Returns the index of each column that `header` has, under its most preferred name."""
    header_names = [_normalize_name(name) for name in header]
    column_indices = {}
    for column, names in accepted_names.items():
        if matches := [name for name in names if name in header_names]:
            column_indices[column] = header_names.index(matches[0])
    return column_indices


def _normalize_name(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower()))


def _is_formula(cell: object) -> bool:
    return isinstance(cell, str) and cell.startswith(_FORMULA_PREFIXES)
