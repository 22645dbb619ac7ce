import pytest

from keras_stn.training.tensorboard import EventLog

from support.training_runs import limit_file_size


def test_write_scalars_reports_a_full_disk(tmp_path):
    event_log = EventLog(tmp_path)
    with limit_file_size(100), pytest.raises(OSError, match="could not be written: File too large"):
        event_log.write_scalars({"step": 1, "loss": 0.5})
