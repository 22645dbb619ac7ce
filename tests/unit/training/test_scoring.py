import keras
import numpy as np
import pytest

from keras_stn import Aligner, Unaligned, WithAligner
from keras_stn.training.scoring import evaluate_stored_model

from support.grappler import without_grappler  # noqa: F401
from support.smooth_images import make_smooth_images


@pytest.fixture(scope="module")
def mnist_shaped_model(tmp_path_factory):
    """The path of a cascade that has MNIST's shapes and no recipe."""
    path = tmp_path_factory.mktemp("model") / "model.keras"
    Unaligned((44, 44, 1), 10, classifier="P P").save(path)
    return path


def test_dataset_inferred_from_the_shape_is_logged(mnist_shaped_model, tmp_path, caplog):
    images, labels = make_smooth_images(10, 28, 28, 1)[..., 0], np.arange(10)
    np.savez(tmp_path / "mnist.npz", x_train=images, y_train=labels, x_test=images, y_test=labels)
    evaluation = evaluate_stored_model(
        mnist_shaped_model, tmp_path / "mnist.npz", sigma=0.2, protocol="source"
    )
    assert "match the dataset mnist" in caplog.text
    assert evaluation.summary.startswith("Error on the test split of MNIST:\n  source, sigma 20%")


def test_custom_images_are_evaluated_with_the_public_datasets_noise(mnist_shaped_model, tmp_path):
    np.savez(tmp_path / "custom.npz", images=make_smooth_images(10, 30, 30, 1), labels=range(10))
    evaluation = evaluate_stored_model(
        mnist_shaped_model, tmp_path / "custom.npz", protocol="source"
    )
    conditions = [score.condition for score in evaluation.scores]
    assert conditions == ["unperturbed", "source, sigma 12.5%"]


def test_unreadable_data_reports_both_attempts(mnist_shaped_model, tmp_path):
    with pytest.raises(ValueError, match="Nor is it MNIST"):
        evaluate_stored_model(mnist_shaped_model, tmp_path)


def test_missing_data_reports_the_path(mnist_shaped_model, tmp_path):
    with pytest.raises(FileNotFoundError, match="typo"):
        evaluate_stored_model(mnist_shaped_model, tmp_path / "typo")


def test_model_without_classes_is_rejected(tmp_path):
    model = WithAligner((8, 8, 1), Aligner([]), keras.Sequential([keras.layers.Flatten()]))
    model.save(tmp_path / "model.keras")
    with pytest.raises(ValueError, match="the model is a WithAligner, which has no classes"):
        evaluate_stored_model(tmp_path / "model.keras")
