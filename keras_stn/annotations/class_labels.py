"""Reads each image's class, from a table of paths and labels or from a directory per class."""

from collections.abc import Iterator

from keras_stn.annotations.class_tables import (
    ClassEntry,
    ClassLabels,
    clean_label,
    open_label_table,
    read_label_tables,
)
from keras_stn.annotations.split_names import find_splits, get_first_component
from keras_stn.annotations.table_discovery import (
    find_label_tables,
    is_table_file,
    reject_unrecognized_tables,
)
from keras_stn.inference.artifacts import RUN_FILE
from keras_stn.io.image_files import is_image_file, list_images
from keras_stn.io.images import get_source_file
from keras_stn.io.paths import SourcePath, find_child, list_entries, list_files, resolve_path
from keras_stn.io.skipped_inputs import SkippedInputs, SkipReason


def read_classes(source: SourcePath, skipped: SkippedInputs) -> ClassLabels:
    """Lists the labeled images of a dataset. A table takes precedence over directory names.

    Args:
        source: A CSV file, or a directory. A directory contains tables, or one subdirectory for
            each class. Splits may be directories above or below the classes.
        skipped: Records the files and directories that are not used.

    Returns:
        The images with their labels and splits.

    Raises:
        ValueError: If there are no labels, the layout is ambiguous, or a table is invalid.
    """
    if source.is_file():
        return read_label_tables([open_label_table(source)], skipped)
    directories = _list_directories(source, skipped)
    splits = find_splits(directories)
    if tables := find_label_tables(source, directories, splits):
        labels = read_label_tables(tables, skipped)
        _skip_unlisted_files(source, labels.entries, skipped)
        return labels
    if any(_list_directories(directory, skipped) for directory in splits):
        entries = _read_split_directories(source, splits, skipped)
    elif len(directories) == 1 and _list_directories(directories[0], skipped):
        _skip_top_level_files(source, skipped)
        return read_classes(directories[0], skipped)  # An archive often has one root directory.
    elif len(splits) == len(directories) > 1:
        raise ValueError(
            f"{source} has the splits {' and '.join(split.name for split in splits)} but no "
            "labels: expected a directory for each class in them, or a CSV with the columns image "
            "and label"
        )
    else:
        entries = list(_read_class_directories(source, None, skipped))
    if not entries:
        raise ValueError(
            f"{source} has no labeled images: expected a directory of images for each class, or a "
            "CSV with the columns image and label"
        )
    reject_unrecognized_tables(source, entries)
    return ClassLabels(entries, origin=f"the directory names in {source}")


def _list_directories(root: SourcePath, skipped: SkippedInputs) -> list[SourcePath]:
    """Lists the subdirectories of `root`, except training runs, whose figures are not a class."""
    entries = list_entries(root, skipped)
    return [entry for entry in entries if entry.is_dir() and not _is_training_output(entry)]


def _is_training_output(directory: SourcePath) -> bool:
    """Returns whether `directory` is a run directory, or a `runs` directory that contains one."""
    candidates = [directory]
    if directory.name.lower() == "runs":
        candidates += list_entries(directory)
    return any(path.is_dir() and find_child(path, RUN_FILE).is_file() for path in candidates)


def _read_split_directories(
    root: SourcePath, splits: dict[SourcePath, str], skipped: SkippedInputs
) -> list[ClassEntry]:
    """Reads the layout `root/SPLIT/CLASS/`."""
    entries: list[ClassEntry] = []
    _skip_top_level_files(root, skipped)
    for directory in _list_directories(root, skipped):
        if directory not in splits:
            message = f"{directory} is beside the splits, not in one"
            skipped.add(SkipReason.OUTSIDE_SPLITS, directory, message)
            continue
        subdirectories = _list_directories(directory, skipped)
        # Extracting an archive into a directory of the same name repeats that level.
        is_repeated = [subdirectory.name for subdirectory in subdirectories] == [directory.name]
        class_root = subdirectories[0] if is_repeated else directory
        entries += _read_class_directories(class_root, splits[directory], skipped)
    return entries


def _read_class_directories(
    root: SourcePath, split: str | None, skipped: SkippedInputs
) -> Iterator[ClassEntry]:
    """Reads the layout `root/CLASS/`, or `root/CLASS/SPLIT/` if `split` is `None`."""
    _skip_top_level_files(root, skipped)
    for directory in _list_directories(root, skipped):
        images = list(list_images(directory, skipped))
        if not images:
            message = f"{directory} holds no images, so it is not a class"
            skipped.add(SkipReason.EMPTY_CLASS, directory, message)
        label = clean_label(directory.name)
        inner_splits = {} if split else find_splits(_list_directories(directory, skipped))
        splits_by_name = {path.name: inner_split for path, inner_split in inner_splits.items()}
        for image in images:
            inner_split = splits_by_name.get(get_first_component(image, directory), "train")
            yield ClassEntry(image, label, split or inner_split)


def _skip_top_level_files(directory: SourcePath, skipped: SkippedInputs) -> None:
    for entry in list_entries(directory, skipped):
        if not entry.is_dir():
            _skip_file(entry, skipped)


def _skip_unlisted_files(
    root: SourcePath, entries: list[ClassEntry], skipped: SkippedInputs
) -> None:
    listed_files = {str(resolve_path(get_source_file(entry.image_source))) for entry in entries}
    for file in list_files(root, skipped=skipped):
        if str(resolve_path(file)) not in listed_files and not is_table_file(file):
            _skip_file(file, skipped)


def _skip_file(file: SourcePath, skipped: SkippedInputs) -> None:
    skipped.add(SkipReason.UNLABELED if is_image_file(file) else SkipReason.NOT_IMAGE, file)
