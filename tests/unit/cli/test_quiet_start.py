import os
import sys
from types import SimpleNamespace

import pytest

from keras_stn.cli import quiet_start

ROUTINE_RECORDS = (
    "WARNING: All log messages before absl::InitializeLog() is called are written to STDERR\n"
    "I0000 00:00:1.0  1 port.cc:153] oneDNN custom operations are on.\n"
)
CUDA_ERROR = (
    "E0000 00:00:2.0  1 cuda_platform.cc:57] failed call to cuInit: UNKNOWN ERROR (303)\n"
    "=== Source Location Trace: ===\n"
)
ONEDNN_NOTICE = b"E0000 00:00:4.0  1 util.cc:131] oneDNN supports DT_UINT8 only with AVX-512.\n"
OTHER_ERROR = "E0000 00:00:3.0  1 plugin.cc:9] could not load a plugin\n  because of its version\n"


@pytest.fixture
def fake_tensorflow(monkeypatch, tmp_path):
    """A module that logs like TensorFlow, on a machine whose `device_file` does not exist yet."""
    state = SimpleNamespace(gpus=[], device_file=tmp_path / "nvidiactl", import_error=None)

    def list_physical_devices(device_type):
        os.write(2, (CUDA_ERROR + OTHER_ERROR).encode())
        return state.gpus

    def import_module(name):
        os.write(2, ROUTINE_RECORDS.encode())
        if state.import_error:
            raise state.import_error
        return SimpleNamespace(config=SimpleNamespace(list_physical_devices=list_physical_devices))

    monkeypatch.setattr(quiet_start, "importlib", SimpleNamespace(import_module=import_module))
    monkeypatch.setattr(quiet_start, "_trigger_onednn_notice", lambda _: os.write(2, ONEDNN_NOTICE))
    monkeypatch.setattr(quiet_start, "_NVIDIA_DEVICE_FILE", state.device_file)
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.delitem(sys.modules, "tensorflow", raising=False)
    return state


def test_import_without_gpu_replays_only_other_errors(fake_tensorflow, capfd, caplog):
    quiet_start.start_tensorflow_quietly()
    assert capfd.readouterr().err == OTHER_ERROR
    assert not caplog.records


def test_import_keeps_later_errors_visible(fake_tensorflow):
    quiet_start.start_tensorflow_quietly()
    assert os.environ["TF_CPP_MIN_LOG_LEVEL"] == "2"


def test_import_with_gpu_replays_cuda_errors(fake_tensorflow, capfd):
    fake_tensorflow.device_file.touch()
    quiet_start.start_tensorflow_quietly()
    assert capfd.readouterr().err == CUDA_ERROR + OTHER_ERROR


@pytest.mark.parametrize(
    ("gpus", "environment", "is_warning_expected"),
    [([], {}, True), (["GPU:0"], {}, False), ([], {"CUDA_VISIBLE_DEVICES": ""}, False)],
)
def test_import_warns_about_unusable_gpu(
    fake_tensorflow, caplog, gpus, environment, is_warning_expected
):
    fake_tensorflow.device_file.touch()
    fake_tensorflow.gpus = gpus
    os.environ.update(environment)
    quiet_start.start_tensorflow_quietly()
    assert ("TensorFlow cannot use it" in caplog.text) == is_warning_expected


def test_failed_import_replays_every_record(fake_tensorflow, capfd):
    fake_tensorflow.import_error = ImportError("missing library")
    with pytest.raises(ImportError):
        quiet_start.start_tensorflow_quietly()
    assert capfd.readouterr().err == ROUTINE_RECORDS


def test_user_log_level_takes_precedence(fake_tensorflow, capfd):
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "0"
    quiet_start.start_tensorflow_quietly()
    assert os.environ["TF_CPP_MIN_LOG_LEVEL"] == "0"
    assert capfd.readouterr().err == ""


def test_hide_xnnpack_message_keeps_other_lines(capfd):
    with quiet_start.hide_xnnpack_message():
        os.write(2, b"INFO: Created TensorFlow Lite XNNPACK delegate for CPU.\nERROR: cause\n")
    assert capfd.readouterr().err == "ERROR: cause\n"
