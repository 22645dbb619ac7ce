"""Exclusive access to an output directory, across processes."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path

logger = logging.getLogger(__name__)

LOCK_FILE = ".keras-stn.lock"


class DirectoryLockedError(FileExistsError):
    """Another process is writing to the directory."""


@contextlib.contextmanager
def lock_directory(directory: Path, wait: bool = True) -> Iterator[None]:
    """Creates and locks `directory`. The operating system unlocks it if the process is killed.

    Args:
        directory: The directory to lock. If it is new and stays empty, it is removed afterward.
        wait: Whether to log a warning and block while another process holds the lock.

    Raises:
        DirectoryLockedError: If another process holds the lock and `wait` is false.
    """
    import filelock  # It imports asyncio, which a command that writes no file does not need.

    is_new = not directory.exists()
    directory.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(directory / LOCK_FILE)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        if not wait:
            raise DirectoryLockedError(
                f"{directory} is in use by another process: choose another directory"
            ) from None
        logger.warning("Waiting for another process that is writing to %s", directory)
        lock.acquire()
    try:
        yield
    finally:
        # filelock retries when the file that it locked was unlinked. On Windows the unlink fails.
        with contextlib.suppress(OSError):
            (directory / LOCK_FILE).unlink()
            if is_new:
                directory.rmdir()  # It fails unless the directory is empty.
        lock.release()
