"""Traverses directories and zip archives alike. A path may lead into one: `data.zip/pages`."""

import math
import os
import posixpath
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

from keras_stn.io.skipped_inputs import SkippedInputs, SkipReason

type PathArg = str | os.PathLike[str]
SourcePath = Path | zipfile.Path
"""A file or a directory, on disk or inside an archive."""

_METADATA_PREFIXES = (
    *("._", ".ds_store", "__macosx", "thumbs.db", "desktop.ini"),
    *(".keras-stn", ".partial-"),
)
"""Entries that an operating system or this package wrote. They are not reported as skipped."""


def open_source_path(path: PathArg) -> SourcePath:
    """Opens a path that may be, or lead into, a zip archive.

    Args:
        path: A file or a directory. An archive itself is opened as its root directory.

    Returns:
        A `zipfile.Path` if a component of `path` is an archive, and otherwise a `Path`.

    Raises:
        FileNotFoundError: If `path` does not exist.
        ValueError: If the archive is corrupt.
    """
    disk_path = Path(path)
    source: SourcePath = disk_path
    for archive in disk_path, *disk_path.parents:
        if archive.suffix.lower() == ".zip" and archive.is_file():
            if not zipfile.is_zipfile(archive):
                raise ValueError(f"{archive} is truncated or is not a zip archive")
            source = find_child(zipfile.Path(archive), disk_path.relative_to(archive).as_posix())
    if not (source.is_dir() or source.is_file()):
        raise FileNotFoundError(f"{path} does not exist")
    return source


def find_child(directory: SourcePath, name: str) -> SourcePath:
    """Returns `directory / name`. Unlike `zipfile.Path`, it resolves `.` and `..` in an archive."""
    if isinstance(directory, Path):
        return directory / name
    member_name = posixpath.normpath(posixpath.join(directory.at, name))
    root = zipfile.Path(directory.root)
    return root if member_name == "." else root / member_name


def resolve_path(path: SourcePath) -> SourcePath:
    """Resolves the symbolic links of a path on disk. A path in an archive is returned as it is."""
    return path.resolve() if isinstance(path, Path) else path


def get_parent(file: SourcePath) -> SourcePath:
    """Returns the resolved directory that contains `file`, even if `file` is a symbolic link."""
    return file.absolute().parent.resolve() if isinstance(file, Path) else find_child(file, "..")


def list_entries(directory: SourcePath, skipped: SkippedInputs | None = None) -> list[SourcePath]:
    """Lists a directory without its hidden entries, broken links and link cycles.

    Args:
        directory: The directory to list.
        skipped: Records the omitted entries. By default they are neither recorded nor logged.

    Returns:
        The files and subdirectories, sorted by name.
    """
    skipped = skipped or SkippedInputs(silent=True)
    all_entries: list[SourcePath] = list(directory.iterdir())
    entries = []
    for entry in sorted(all_entries, key=lambda entry: entry.name):
        if entry.name.lower().startswith(_METADATA_PREFIXES):
            continue
        link = entry if isinstance(entry, Path) and entry.is_symlink() else None
        if entry.name.startswith("."):
            skipped.add(SkipReason.HIDDEN, entry)
        elif link and not link.exists():
            skipped.add(SkipReason.BROKEN_LINK, link, f"{link} is a broken symbolic link")
        elif link and _is_link_cycle(link):
            skipped.add(SkipReason.REPEATED_DIRECTORY, link)
        else:
            entries.append(entry)
    return entries


def list_files(
    root: SourcePath, max_depth: float = math.inf, skipped: SkippedInputs | None = None
) -> Iterator[SourcePath]:
    """Traverses a directory depth first, following symbolic links to each directory once.

    Args:
        root: A directory, or a file, which is then the only result.
        max_depth: The number of directory levels to list. 1 lists only the files in `root`.
        skipped: Records the omitted entries. By default they are neither recorded nor logged.

    Returns:
        A lazy iterator over the files, sorted by name at each level.
    """
    skipped = skipped or SkippedInputs(silent=True)
    visited_directories: set[str] = set()

    def visit_path(path: SourcePath, remaining_depth: float) -> Iterator[SourcePath]:
        if not path.is_dir():
            yield path
        elif (target := str(resolve_path(path))) in visited_directories:
            skipped.add(SkipReason.REPEATED_DIRECTORY, path)
        elif remaining_depth > 0:
            visited_directories.add(target)
            for entry in list_entries(path, skipped):
                yield from visit_path(entry, remaining_depth - 1)

    return visit_path(root, max_depth)


def get_natural_sort_key(name: str) -> tuple[list[int | str], str]:
    """Returns a key that compares digits as numbers and ignores case.

    Examples:
        >>> sorted(["Frame 10", "frame 9"], key=get_natural_sort_key)
        ['frame 9', 'Frame 10']
    """
    parts = re.split(r"(\d{1,18})", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def _is_link_cycle(link: Path) -> bool:
    """Returns whether `link` leads to a directory that contains any parent on its own path."""
    if not link.is_dir():
        return False
    target = link.resolve()
    parents = Path(os.path.normpath(link.absolute())).parents
    return any(parent.resolve().is_relative_to(target) for parent in parents)
