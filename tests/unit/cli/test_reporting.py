import logging

import pytest

from keras_stn.cli import reporting_errors

LOGGER = logging.getLogger("keras_stn.some_module")


@pytest.mark.parametrize("error_type", [OSError, ValueError, FloatingPointError])
def test_input_error_becomes_one_line(error_type):
    with pytest.raises(SystemExit, match=r"^error: cause$"), reporting_errors():
        raise error_type("cause")


def test_other_error_keeps_its_traceback():
    with pytest.raises(KeyError), reporting_errors():
        raise KeyError("cause")


def test_interrupt_exits_with_status_130(capsys):
    with pytest.raises(SystemExit, match=r"^130$"), reporting_errors():
        raise KeyboardInterrupt
    assert capsys.readouterr().err == "interrupted\n"


def test_info_message_reaches_stderr_once(capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler()])  # as absl does
    with reporting_errors():
        LOGGER.debug("detail")
        LOGGER.info("progress")
    assert capsys.readouterr() == ("", "progress\n")


def test_logger_is_restored_after_error(caplog):
    caplog.set_level(logging.ERROR, "keras_stn")
    logger = logging.getLogger("keras_stn")
    expected = list(logger.handlers), logger.level, logger.propagate
    with pytest.raises(SystemExit), reporting_errors():
        raise ValueError("cause")
    assert (logger.handlers, logger.level, logger.propagate) == expected
