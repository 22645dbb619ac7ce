"""Settings and fixtures for every test. It does not import Keras, which many tests do not need."""

import gc
import os
import sys

import pytest
from hypothesis import settings

import keras_stn

from support.paths import SHARED_DIRECTORY

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

# Tracing allocates many small objects, so the default threshold triggers frequent collections.
gc.set_threshold(200_000, 20, 100)
if "PYTEST_XDIST_WORKER" in os.environ:  # one core for each worker
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")


@pytest.fixture(scope="session")
def shared_data():
    """The directory of the real datasets. The test is skipped if it is missing."""
    directory = SHARED_DIRECTORY / "data"
    if not directory.is_dir():
        pytest.skip("needs the real data in ../shared/data")
    return directory


@pytest.fixture(autouse=True)
def random_seed():
    """Seeds Keras, NumPy and Python, if a test module has imported Keras."""
    if "keras" in sys.modules:
        sys.modules["keras"].utils.set_random_seed(0)


@pytest.fixture
def policy():
    """A function that sets the global dtype policy until the test ends."""
    import keras

    yield keras.config.set_dtype_policy
    keras.config.set_dtype_policy("float32")


@pytest.fixture
def without_exports(monkeypatch):
    """Makes `train` skip its exports, which take a third of a short run's time."""
    for name in "export_saved_model", "export_tflite":
        monkeypatch.setattr(keras_stn.training.run, name, lambda *_, **__: None)


@pytest.fixture(scope="session")
def tiny_recipe():
    network = {"stages": 1, "localiser": "block3-4/2", "classifier": "block3-8/2 P drop(0.1)"}
    return keras_stn.Recipe(
        "tiny", "drawn_signs", network={**network, "glimpse_size": 8}, steps=150, batch_size=8
    )


@pytest.fixture(scope="module", autouse=True)
def frozen_heap():
    """Excludes the objects that outlive a test module from later garbage collections.

    TensorFlow's caches keep millions of objects alive, and traversing them takes seconds.
    """
    yield
    gc.collect()
    gc.freeze()
