import zipfile

import keras
import pytest

from keras_stn import from_preset
from keras_stn.models.keras_file import load_keras_file


class UnregisteredLayer(keras.layers.Identity):
    pass


def test_load_keras_file_rejects_a_missing_file(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"model\.keras does not exist"):
        load_keras_file(tmp_path / "model.keras")


def test_load_keras_file_rejects_a_file_that_is_not_an_archive(tmp_path):
    (tmp_path / "model.keras").write_text("text")
    with pytest.raises(ValueError, match="is truncated or is not a Keras model"):
        load_keras_file(tmp_path / "model.keras")


def test_load_keras_file_rejects_an_archive_without_a_config(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.keras", "w") as archive:
        archive.writestr("notes.txt", "text")
    with pytest.raises(ValueError, match=r"model\.keras is damaged"):
        load_keras_file(tmp_path / "model.keras")


def test_load_keras_file_reports_an_unregistered_layer_in_one_line(tmp_path):
    keras.Sequential([keras.Input((2,)), UnregisteredLayer()]).save(tmp_path / "model.keras")
    with pytest.raises(ValueError, match=r"needs a layer that is not registered[^\n]*$"):
        load_keras_file(tmp_path / "model.keras")


def test_from_preset_rejects_a_plain_keras_model(tmp_path):
    keras.Sequential([keras.Input((2,)), keras.layers.Identity()]).save(tmp_path / "model.keras")
    with pytest.raises(ValueError, match="holds a Sequential, expected a keras-stn model"):
        from_preset(tmp_path / "model.keras")


def test_from_preset_rejects_a_tflite_file(tmp_path):
    with pytest.raises(ValueError, match="is an export"):
        from_preset(tmp_path / "model.tflite")
