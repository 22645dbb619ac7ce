"""Signal handling that keeps a command's output files consistent with each other."""

import contextlib
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType

_TERMINATION_SIGNALS = [
    number
    for number in signal.Signals
    if number.name in ("SIGTERM", "SIGHUP")  # Windows has no SIGHUP.
]
_SIGNAL_EXIT_STATUS_BASE = 128
"""By shell convention, a process that a signal ends exits with this plus the signal's number."""


@contextlib.contextmanager
def defer_signals() -> Iterator[list[int]]:
    """Delivers SIGINT, SIGTERM and SIGHUP after the block, instead of inside it.

    Yields:
        The signals received so far, which a long block should poll in order to stop early.
    """
    received_signals: list[int] = []

    def record_signal(signal_number: int, frame: FrameType | None) -> None:
        received_signals.append(signal_number)

    try:
        with _handle_signals([signal.SIGINT, *_TERMINATION_SIGNALS], record_signal):
            yield received_signals
    finally:
        for signal_number in dict.fromkeys(received_signals):
            signal.raise_signal(signal_number)


def exit_on_termination() -> contextlib.AbstractContextManager[None]:
    """Makes SIGTERM and SIGHUP raise `SystemExit`, so that staging directories are removed."""

    def exit_process(signal_number: int, frame: FrameType | None) -> None:
        sys.exit(_SIGNAL_EXIT_STATUS_BASE + signal_number)

    return _handle_signals(_TERMINATION_SIGNALS, exit_process)


@contextlib.contextmanager
def _handle_signals(
    signal_numbers: list[signal.Signals], handler: Callable[[int, FrameType | None], None]
) -> Iterator[None]:
    """Only the main thread can set handlers. An ignored signal, as under `nohup`, stays ignored."""
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for signal_number in signal_numbers:
                if signal.getsignal(signal_number) not in (None, signal.SIG_IGN):
                    previous_handler = signal.signal(signal_number, handler)
                    stack.callback(signal.signal, signal_number, previous_handler)
        yield
