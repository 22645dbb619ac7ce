"""The directory layout and the options. `integration/test_serving.py` serves the exports."""

import keras
import pytest
import tensorflow as tf

from keras_stn import export_saved_model
from keras_stn.export import ExportError

from support.export_cases import (
    CASCADE_IMAGES,
    assert_matches_cascade,
    build_model_that_differs_in_graph,
)
from support.factories import build_small_model, randomize_weights


@pytest.fixture(scope="module")
def model():
    keras.utils.set_random_seed(0)
    return randomize_weights(build_small_model(stages=1, classifier="FC(300)"))


@pytest.fixture(scope="module")
def version_directory(model, tmp_path_factory):
    """An export of the aligner alone, into a directory that already has version 9."""
    directory = tmp_path_factory.mktemp("versions")
    (directory / "9").mkdir()
    return export_saved_model(model, directory, aligner_only=True, aligned_bytes=False)


@pytest.fixture(scope="module")
def loaded(version_directory):
    return tf.saved_model.load(str(version_directory))


def test_export_saved_model_writes_next_version(version_directory):
    assert version_directory.name == "10"
    assert sorted(path.name for path in version_directory.parent.iterdir()) == ["10", "9"]


def test_default_signature_has_dynamic_batch_size(loaded):
    outputs = loaded.signatures["serving_default"].structured_outputs
    assert all(spec.shape[0] is None for spec in outputs.values())


def test_aligner_only_omits_probabilities(loaded, model):
    outputs = loaded.signatures["serving_default"](images=tf.constant(CASCADE_IMAGES))
    assert_matches_cascade(outputs, model, aligner_only=True)


def test_aligner_only_omits_classifier_weights(version_directory, model):
    largest_file_size = max(file.stat().st_size for file in version_directory.glob("variables/*"))
    assert largest_file_size < 4 * model.classifier.count_params() / 5


def test_aligned_bytes_false_omits_encoded_image(loaded):
    assert set(loaded.signatures["serving_bytes"].structured_outputs) == {"corners", "homography"}


def test_export_saved_model_mismatch_leaves_directory_unchanged(tmp_path):
    existing_file = tmp_path / "old.tflite"
    existing_file.write_text("old")
    with pytest.raises(ExportError, match="probabilities differs"):
        export_saved_model(build_model_that_differs_in_graph(), tmp_path)
    assert list(tmp_path.iterdir()) == [existing_file]
    assert existing_file.read_text() == "old"


def test_export_saved_model_rejects_file_as_directory(model, tmp_path):
    (tmp_path / "model.keras").touch()
    with pytest.raises(NotADirectoryError, match="expected a directory"):
        export_saved_model(model, tmp_path / "model.keras")
