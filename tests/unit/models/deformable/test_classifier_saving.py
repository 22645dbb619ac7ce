import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

from keras_stn import DeformableClassifier

from support.deformable_models import IMAGES, INPUT_SHAPE, LABELS, SMALL_NETWORK
from support.factories import randomize_weights
from support.grappler import without_grappler  # noqa: F401
from support.subprocesses import run_python

RESUME_PROGRAM = """
import keras, numpy as np, keras_stn
images, labels, angles = np.load("data.npz").values()
model = keras.saving.load_model("model.keras")
np.testing.assert_allclose(model.align(images)["angle"], angles, atol=1e-3)
assert (model.l2, model.loss.kind, model.class_names) == (0.5, "one_against_rest", list("abc"))
assert np.isfinite(model.train_on_batch(images, labels))
"""


@pytest.fixture(scope="module")
def model():
    keras.utils.set_random_seed(0)
    options = {"proposer": "conv3-2 P", "steps": 0, "starts": 3}
    model = DeformableClassifier(INPUT_SHAPE, 3, SMALL_NETWORK, list("abc"), **options)
    model.compile("adam", "one_against_rest", l2=0.5, training_search={"starts": 2})
    model.search.references.assign([[1, 0], [2, 1], [3, 0]])
    return randomize_weights(model)


@pytest.fixture(scope="module")
def model_path(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("deformable") / "model.keras"
    model.save(path)
    return path


@pytest.fixture(scope="module")
def restored(model_path):
    return keras.saving.load_model(model_path)


def test_keras_file_keeps_the_reference_poses(model, restored):
    assert_allclose(restored.align(IMAGES)["angle"], model.align(IMAGES)["angle"], atol=1e-3)


def test_keras_file_keeps_the_compile_options(restored):
    assert (restored.l2, restored.loss.kind) == (0.5, "one_against_rest")
    assert restored.training_search == {"starts": 2}


def test_restored_model_continues_training(model_path):
    restored = keras.saving.load_model(model_path)
    restored.run_eagerly = True
    assert np.isfinite(restored.train_on_batch(IMAGES, LABELS))


@pytest.mark.slow
def test_training_continues_in_a_new_process(model, model_path):
    np.savez(model_path.with_name("data.npz"), IMAGES, LABELS, model.align(IMAGES)["angle"])
    run_python("-c", RESUME_PROGRAM, cwd=model_path.parent)
