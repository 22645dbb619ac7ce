import signal

import pytest

from keras_stn.io.signals import defer_signals, exit_on_termination


@pytest.fixture
def set_handler():
    """A function that sets the handler of SIGTERM until the test ends."""
    previous_handler = signal.getsignal(signal.SIGTERM)
    yield lambda handler: signal.signal(signal.SIGTERM, handler)
    signal.signal(signal.SIGTERM, previous_handler)


def test_defer_signals_delivers_after_block(set_handler):
    events = []
    set_handler(lambda *_: events.append("handler"))
    with defer_signals():
        signal.raise_signal(signal.SIGTERM)
        events.append("block")
    assert events == ["block", "handler"]


def test_defer_signals_leaves_ignored_signal_ignored(set_handler):
    set_handler(signal.SIG_IGN)
    with defer_signals() as received_signals:
        signal.raise_signal(signal.SIGTERM)
    assert received_signals == []


def test_exit_on_termination_uses_shell_exit_status(set_handler):
    set_handler(lambda *_: None)
    with pytest.raises(SystemExit) as raised, exit_on_termination():
        signal.raise_signal(signal.SIGTERM)
    assert raised.value.code == 128 + signal.SIGTERM
