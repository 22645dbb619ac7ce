"""The options that `keras-stn export` passes to the library, whose functions are stubs here."""

from unittest.mock import Mock

import pytest

import keras_stn
from keras_stn.cli import main


@pytest.fixture
def library(monkeypatch, tmp_path):
    library = Mock()
    for name in "from_preset", "export_saved_model", "export_tflite":
        monkeypatch.setitem(vars(keras_stn), name, getattr(library, name))
    monkeypatch.chdir(tmp_path)
    return library


def test_export_defaults_to_saved_model(library, capsys):
    main(["export", "model", "versions", "--aligner-only", "--no-aligned-bytes"])
    library.export_saved_model.assert_called_once_with(
        library.from_preset.return_value, "versions", aligner_only=True, aligned_bytes=False
    )
    assert "It matches the Keras model" in capsys.readouterr().out


def test_export_infers_tflite_from_suffix(library, capsys):
    options = ["--precision", "float16", "--batch-size", "2", "--input-size", "640x480"]
    main(["export", "model", "model.tflite", *options])
    library.export_tflite.assert_called_once_with(
        library.from_preset.return_value,
        "model.tflite",
        aligner_only=False,
        precision="float16",
        calibration_images=None,
        batch_size=2,
        input_size=(480, 640),
    )
    assert "It is close to the Keras model" in capsys.readouterr().out
