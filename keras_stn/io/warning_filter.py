"""Suppresses warnings in one thread, without affecting the others.

`warnings.catch_warnings` replaces the process-wide filters. Used in a worker thread, it would
hide the caller's warnings too, and overlapping blocks could restore stale filters.
"""

import contextlib
import contextvars
import warnings
from collections.abc import Iterator

_is_suppressing = contextvars.ContextVar("is_suppressing", default=False)


class _ContextualCategory(type):
    """Filters match with `issubclass`, so this makes a filter conditional on the context."""

    def __subclasscheck__(cls, subclass: type) -> bool:
        return _is_suppressing.get()


class _SuppressedWarning(Warning, metaclass=_ContextualCategory):
    """As a filter's category, it matches any warning inside `suppress_warnings`, and no other."""


@contextlib.contextmanager
def suppress_warnings() -> Iterator[None]:
    """Ignores every warning that the current thread issues inside the block."""
    # This moves the filter to the front, ahead of any that the application has added since.
    warnings.simplefilter("ignore", _SuppressedWarning)
    token = _is_suppressing.set(True)
    try:
        yield
    finally:
        _is_suppressing.reset(token)
