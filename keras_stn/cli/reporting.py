"""How a command-line program reports log messages and errors."""

import contextlib
import sys
from collections.abc import Iterator

from keras_stn.io.signals import exit_on_termination

_INTERRUPTED_EXIT_STATUS = 130  # 128 + SIGINT, as in a shell


@contextlib.contextmanager
def reporting_errors() -> Iterator[None]:
    """Gives a script the error reporting of the `keras-stn` command.

    Inside the block, the `keras_stn` logger writes messages of level INFO and above to stderr, and
    SIGTERM and SIGHUP raise `SystemExit`, so that temporary files are removed.

    Raises:
        SystemExit: With a one-line message and status 1 in place of an `OSError`, a `ValueError`
            or a `FloatingPointError`, which signal invalid input or divergence. With status 130
            in place of a `KeyboardInterrupt`. Other exceptions keep their traceback.

    Examples:
        >>> with reporting_errors():
        ...     raise ValueError("steps is 0, expected at least 1")
        Traceback (most recent call last):
        SystemExit: error: steps is 0, expected at least 1
    """
    try:
        with _log_to_stderr(), exit_on_termination():
            yield
    except (OSError, ValueError, FloatingPointError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        sys.exit(_INTERRUPTED_EXIT_STATUS)


@contextlib.contextmanager
def _log_to_stderr() -> Iterator[None]:
    """Writes the package's log messages to stderr, which leaves stdout to a command's results."""
    import logging  # 5 ms, which `--help` does not need

    logger = logging.getLogger("keras_stn")
    handler = logging.StreamHandler(sys.stderr)
    previous_level, previous_propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    # absl adds a handler to the root logger on its first use, which would repeat every message.
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)
        logger.propagate = previous_propagate
