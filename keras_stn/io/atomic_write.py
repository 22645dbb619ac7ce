"""Atomic writes: after a failure, a path has either its old content or the complete new one."""

import contextlib
import errno
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from keras_stn.io.paths import PathArg

_DISK_FULL_ERRNOS = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_FILE_SUFFIXES = {
    *("keras", "h5", "hdf5", "pb", "pbtxt", "tflite", "lite", "litert", "onnx", "ort", "pt", "pth"),
    *("pte", "ckpt", "safetensors", "mlmodel", "mlpackage", "engine", "gguf", "task", "bin", "pkl"),
    *("pdf", "ps", "eps", "djvu", "doc", "docx", "odt", "pptx", "epub", "html", "htm", "md", "txt"),
    *("csv", "tsv", "xls", "xlsx", "ods", "parquet", "json", "jsonl", "xml", "yaml", "npy", "npz"),
    *("jpg", "jpeg", "jfif", "jp2", "jxl", "png", "webp", "tif", "tiff", "bmp", "gif", "svg"),
    *("ppm", "pgm", "heic", "heif", "avif", "mp4"),
    *("zip", "cbz", "tar", "gz", "tgz", "bz2", "xz", "7z"),
}
"""Suffixes that denote a file format. Others, as in `runs/v1.2`, are part of a directory's name."""


@contextlib.contextmanager
def write_atomically(path: PathArg) -> Iterator[Path]:
    """Yields a temporary path, and renames it to `path` unless the block raises.

    Args:
        path: The file or directory to write. Its parent is created if it is missing.

    Yields:
        A path with the same name, in a staging directory. The block must create it.

    Raises:
        OSError: If writing fails. For a full disk, the message names `path`.
    """
    path = Path(path)
    try:
        with create_staging_directory(path.parent) as staging_directory:
            temporary_path = staging_directory / path.name
            yield temporary_path
            temporary_path.replace(path)
    except OSError as error:
        if error.errno not in _DISK_FULL_ERRNOS:
            raise
        raise _make_disk_full_error(path, error.errno) from error


def write_json(path: PathArg, content: object, indent: int | None = 1) -> None:
    """Writes `content` to `path` as JSON, atomically."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(content, indent=indent) + "\n", encoding="utf-8")


@contextlib.contextmanager
def create_staging_directory(parent: Path) -> Iterator[Path]:
    """Yields a temporary directory in `parent` that inherits its permissions.

    `tempfile` is unsuitable: on Windows, a file that is moved out of one of its directories stays
    readable by its owner only.
    """
    directory = parent / f".partial-{os.urandom(6).hex()}"
    directory.mkdir(parents=True)
    try:
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def validate_output_directory(path: PathArg, content: str) -> None:
    """Checks that `path` is a directory, or can be created as one.

    Args:
        path: The output path that the user gave.
        content: A description of what will be written, for error messages.

    Raises:
        NotADirectoryError: If `path` is an existing file.
        ValueError: If `path` does not exist and has the suffix of a file format.
    """
    path = Path(path)
    if path.is_dir():
        return
    if path.exists():
        raise NotADirectoryError(f"{path} is a file, expected a directory for {content}")
    if path.suffix.lower().removeprefix(".") in _FILE_SUFFIXES:
        raise ValueError(
            f"the output is {path}, but a {path.suffix} file cannot be written here: expected a "
            f"directory for {content}"
        )


@contextlib.contextmanager
def translate_disk_errors(path: PathArg, error_type: type[Exception]) -> Iterator[None]:
    """Converts a native library's report of a full disk to an `OSError` that names `path`.

    Args:
        path: The file or directory that the block writes.
        error_type: The exception class that the library raises. TensorFlow's and HDF5's have no
            `errno`, and identify the cause only by the operating system's message.
    """
    try:
        yield
    except error_type as error:
        for error_number in _DISK_FULL_ERRNOS:
            if os.strerror(error_number) in str(error):
                raise _make_disk_full_error(path, error_number) from error
        raise


def _make_disk_full_error(path: PathArg, error_number: int) -> OSError:
    return OSError(f"{path} could not be written: {os.strerror(error_number)}")
