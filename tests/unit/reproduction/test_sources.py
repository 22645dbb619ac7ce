from pathlib import Path

import pytest

from keras_stn.reproduction.sources import find_sources


def find_source_names(path):
    return {name: Path(source).name for name, source in find_sources(path).items()}


@pytest.fixture
def data_directory(tmp_path):
    directory = tmp_path / "data"
    directory.mkdir()
    for name in "CIFAR-10.npz", "fashion_mnist.npz", "GTSRB_Final_Test_GT.zip", "GTSRB_Final.zip":
        (directory / name).touch()
    return directory


def test_find_sources_matches_name_prefixes(data_directory):
    assert find_source_names(data_directory) == {"gtsrb": "data", "cifar10": "CIFAR-10.npz"}


def test_find_sources_accepts_single_file(data_directory):
    assert find_source_names(data_directory / "CIFAR-10.npz") == {"cifar10": "CIFAR-10.npz"}


def test_find_sources_downloads_all_but_documents():
    assert find_sources("download") == dict.fromkeys(["gtsrb", "mnist", "cifar10"], "download")


def test_find_sources_rejects_ambiguous_names(data_directory):
    (data_directory / "cifar10_400.npz").touch()
    with pytest.raises(ValueError, match="has both"):
        find_sources(data_directory)


def test_find_sources_rejects_directory_without_datasets(tmp_path):
    with pytest.raises(ValueError, match="none of the papers' datasets"):
        find_sources(tmp_path)


def test_find_sources_rejects_missing_path(tmp_path):
    with pytest.raises(FileNotFoundError, match="does not exist"):
        find_sources(tmp_path / "mnist.npz")
