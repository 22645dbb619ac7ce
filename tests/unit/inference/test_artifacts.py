import json

import pytest

from keras_stn.inference.artifacts import needs_keras, open_model_directory

FINISHED = {"format": 2, "results": {}}


@pytest.mark.parametrize(("name", "expected"), [("destnet_mnist", 10), ("document_aligner", 0)])
def test_stored_model_has_class_names_only_for_classifier(name, expected):
    assert len(open_model_directory(name).class_names) == expected


def test_get_file_rejects_missing_file(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps(FINISHED))
    with pytest.raises(FileNotFoundError, match=r"model\.keras is missing"):
        open_model_directory(tmp_path).get_file("model.keras")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{", "is damaged or was not written by keras-stn"),
        ('{"format": 2}', "is an unfinished run"),
        ('{"format": 99}', "has format 99, newer than"),
    ],
)
def test_open_model_directory_rejects_invalid_metadata(tmp_path, content, message):
    (tmp_path / "run.json").write_text(content)
    with pytest.raises(ValueError, match=message):
        open_model_directory(tmp_path)


def test_open_model_directory_lists_presets_for_unknown_name():
    with pytest.raises(FileNotFoundError, match=r'"unknown", expected a preset \(.*destnet_mnist'):
        open_model_directory("unknown")


@pytest.mark.parametrize(
    ("model", "expected"), [("a.KERAS", True), ("a.tflite", False), ("destnet_mnist", False)]
)
def test_needs_keras_only_without_tflite_file(model, expected):
    assert needs_keras(model) == expected


def test_needs_keras_for_run_whose_export_failed(tmp_path):
    metadata = {**FINISHED, "not_exported": {"model.tflite": "unsupported op"}}
    (tmp_path / "run.json").write_text(json.dumps(metadata))
    assert needs_keras(tmp_path)
