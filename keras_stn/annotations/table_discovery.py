"""Decides which of a dataset directory's tables, if any, contain its class labels."""

import dataclasses
import re
from pathlib import PureWindowsPath

from keras_stn.annotations.class_tables import ClassEntry, LabelTable, open_label_table
from keras_stn.io.csv_tables import DELIMITERS, NoHeaderError
from keras_stn.io.paths import SourcePath, list_entries

_TABLE_SUFFIXES = ".csv", ".tsv"


def is_table_file(file: SourcePath) -> bool:
    """Returns whether `file` has the suffix of a table, in any case."""
    return file.name.lower().endswith(_TABLE_SUFFIXES)


def find_label_tables(
    root: SourcePath, directories: list[SourcePath], splits: dict[SourcePath, str]
) -> list[LabelTable]:
    """Finds and parses the label tables in `root`, or else those one level below it.

    Args:
        root: The dataset's directory.
        directories: Its subdirectories.
        splits: The split of each directory that is one.

    Returns:
        The tables, each with the split that its file name or its directory denotes.

    Raises:
        ValueError: If a directory has several label tables, and none is named for a split.
    """
    # The output of `predict` does not take precedence over class directories.
    if tables := _select_tables(root, splits.get(root), accept_predictions=len(directories) < 2):
        return tables
    return [
        table
        for directory in directories
        for table in _select_tables(directory, splits.get(directory), accept_predictions=False)
    ]


def reject_unrecognized_tables(root: SourcePath, entries: list[ClassEntry]) -> None:
    """Checks that no table with an unrecognized header contradicts the directory names.

    Args:
        root: The dataset's directory.
        entries: The images, labeled by their directories.

    Raises:
        ValueError: If a table lists most of the images without their directory labels, and has a
            categorical column, which may be the labels that the user meant.
    """
    labels = {PureWindowsPath(entry.image_source.name).stem: entry.label for entry in entries}
    for file in filter(is_table_file, list_entries(root)):
        rows = _find_rows_without_label(file, labels)
        if len(rows) > len(labels) / 2 and _has_categorical_column(rows):
            raise ValueError(
                f"{file} lists these images, but has no header with the columns image and label: "
                "rename its columns, or move it away to use the directory names as classes"
            )


def _select_tables(
    directory: SourcePath, directory_split: str | None, accept_predictions: bool
) -> list[LabelTable]:
    """Prefers a user's labels to predictions, and tables that are named for a split to others."""
    candidates = _open_tables(directory)
    tables = [table for table in candidates if not table.has_predictions]
    if not tables and accept_predictions:
        tables = candidates
    if split_tables := [table for table in tables if table.split]:
        return split_tables
    if len(tables) > 1:
        raise ValueError(f"{directory} has several tables of labels: give the one to use")
    return [dataclasses.replace(table, split=directory_split) for table in tables]


def _open_tables(directory: SourcePath) -> list[LabelTable]:
    """Parses the tables in `directory` that have image and label columns and at least one row."""
    tables = []
    for file in filter(is_table_file, list_entries(directory)):
        try:
            table = open_label_table(file)
        except NoHeaderError:
            continue
        if table.rows:
            tables.append(table)
    return tables


def _find_rows_without_label(file: SourcePath, labels: dict[str, str]) -> list[list[str]]:
    """Returns the rows that name an image, by a stem in `labels`, but do not contain its label."""
    lines = file.read_bytes().decode(errors="replace").splitlines()
    if lines and "probability" in lines[0]:
        return []
    rows = []
    for line in lines:
        cells = [cell.strip(' "') for cell in re.split(f"[{DELIMITERS}]", line)]
        # A numeric cell is an image's stem only in the first column.
        file_stems = {PureWindowsPath(cell).stem for cell in cells if cell[-1:].isalpha()}
        image_stems = labels.keys() & {cells[0], *file_stems}
        if image_stems and not any(labels[stem] in cells for stem in image_stems):
            rows.append(cells)
    return rows


def _has_categorical_column(rows: list[list[str]]) -> bool:
    """Returns whether a column has several values, which occur at least twice on average."""
    value_counts = (len(set(column)) for column in zip(*rows, strict=False))
    return any(1 < value_count <= len(rows) / 2 for value_count in value_counts)
