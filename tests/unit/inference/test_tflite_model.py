import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose

from keras_stn.inference.artifacts import open_model_directory
from keras_stn.inference.tflite_model import (
    TFLiteModel,
    attach_metadata,
    is_export,
    map_fixed_batches,
)

from support.smooth_images import make_smooth_images

MODEL_PATH = open_model_directory("destnet_mnist").tflite_path


def test_threaded_model_matches_single_thread_in_order():
    images = make_smooth_images(7, 44, 44, 1)
    actual = TFLiteModel(MODEL_PATH, thread_count=3)(images)
    for name, expected in TFLiteModel(MODEL_PATH)(images).items():
        assert_allclose(actual[name], expected, atol=1e-3)


def test_model_rejects_unknown_signature():
    with pytest.raises(ValueError, match="signature is 'live', expected one of serving_default"):
        TFLiteModel(MODEL_PATH).run("live")


def test_model_rejects_missing_file(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"a\.tflite does not exist"):
        TFLiteModel(tmp_path / "a.tflite")


def test_model_rejects_truncated_file(tmp_path):
    (tmp_path / "a.tflite").write_bytes(MODEL_PATH.read_bytes()[:1000])
    with pytest.raises(ValueError, match="is truncated or is not a TFLite model"):
        TFLiteModel(tmp_path / "a.tflite")


def test_attached_metadata_round_trip(tmp_path):
    with zipfile.ZipFile(MODEL_PATH) as archive:
        model_length = archive.infolist()[0].header_offset
    path = tmp_path / "a.tflite"
    path.write_bytes(MODEL_PATH.read_bytes()[:model_length])
    assert not is_export(path)
    metadata = {"format": 2, "class_names": ["two\nlines", "b"]}
    attach_metadata(path, metadata)
    assert is_export(path) and TFLiteModel(path).metadata == metadata
    assert zipfile.Path(path, "labels.txt").read_text() == "two lines\nb\n"


@pytest.mark.parametrize("member", ["other.json", "keras_stn.json"])
def test_is_export_rejects_archive_without_valid_metadata(tmp_path, member):
    with zipfile.ZipFile(tmp_path / "a.tflite", "w") as archive:
        archive.writestr(member, "{")
    assert not is_export(tmp_path / "a.tflite")


def test_map_fixed_batches_pads_last_batch():
    batches = []

    def double_values(values):
        batches.append(values.tolist())
        return {"doubled": 2 * values}

    outputs = map_fixed_batches(double_values, 2, {"values": np.arange(3)})
    assert batches == [[0, 1], [2, 2]]
    assert outputs["doubled"].tolist() == [0, 2, 4]
