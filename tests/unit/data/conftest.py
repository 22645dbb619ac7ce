"""Fixtures for the tests of datasets."""

import socket

import pytest

from support.custom_datasets import write_class_directories


def fail_on_network_access(*args, **kwargs):
    pytest.fail(f"unexpected network access: {args}")


@pytest.fixture
def no_tfds_bucket(monkeypatch):
    """Fails on access to the tfds bucket, which uses TensorFlow and not Python's sockets."""
    import tensorflow_datasets as tfds

    monkeypatch.setattr(tfds.core.utils.gcs_utils, "gcs_path", fail_on_network_access)


@pytest.fixture
def offline(no_tfds_bucket, monkeypatch):
    """Fails on any network access."""
    monkeypatch.setattr(socket, "getaddrinfo", fail_on_network_access)
    monkeypatch.setattr(socket.socket, "connect", fail_on_network_access)


@pytest.fixture
def empty_tfds_cache(monkeypatch, tmp_path):
    """Redirects the cache. Setting `TFDS_DATA_DIR` would not, because tfds reads it on import."""
    import tensorflow_datasets as tfds

    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.delenv("TFDS_DATA_DIR", raising=False)


@pytest.fixture
def offline_tfds(offline, empty_tfds_cache, monkeypatch):
    """An empty tfds cache, in which any builder can be constructed without network access."""
    import tensorflow_datasets as tfds

    monkeypatch.setattr(tfds.core.DatasetInfo, "initialize_from_bucket", lambda self: None)


@pytest.fixture
def dataset_directory(tmp_path):
    """A directory with one subdirectory of PNG files for each class."""
    return write_class_directories(tmp_path / "dataset")
