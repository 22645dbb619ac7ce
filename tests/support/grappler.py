"""Turns TensorFlow's graph optimizer off, for tests that run each of their graphs a few times."""

import pytest
import tensorflow as tf


@pytest.fixture(scope="module", autouse=True)
def without_grappler():
    """Applies to every test of a module that imports it."""
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    yield
    tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": False})
