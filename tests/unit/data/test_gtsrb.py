import functools
import hashlib
import http.server
import threading

import pytest
import tensorflow_datasets as tfds

from keras_stn import load_dataset
from keras_stn.data import gtsrb

from support.gtsrb_copies import (
    assert_loads_miniature_gtsrb,
    make_kaggle_files,
    make_official_archives,
    write_files,
)


@pytest.fixture
def served_directory(tmp_path, monkeypatch, no_tfds_bucket, empty_tfds_cache):
    """The official archives, served on the loopback interface to an empty tfds cache."""
    directory = tmp_path / "served"
    archives = make_official_archives()
    assert archives.keys() == gtsrb.ARCHIVES.keys()
    checksums = {
        name: hashlib.md5(write_files(directory / name, files).read_bytes()).hexdigest()
        for name, files in archives.items()
    }
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=directory)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(gtsrb, "URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(gtsrb, "ARCHIVES", checksums)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield directory
        server.shutdown()


def prepare_local_copy(directory, files):
    """Returns the builder, and its test examples by key."""
    builder = gtsrb.Gtsrb(write_files(directory / "copy.zip", files), data_dir=directory / "cache")
    builder.download_and_prepare()
    examples = tfds.as_numpy(builder.as_dataset(split="test"))
    return builder, {example["key"]: example for example in examples}


def test_builder_reads_local_copy_at_original_sizes(tmp_path, offline):
    builder, test_examples = prepare_local_copy(tmp_path, make_kaggle_files())
    assert builder.info.splits["train"].num_examples == 8
    assert test_examples[b"00000"]["label"] == 42
    assert test_examples[b"00002"]["image"].shape == (28, 32, 3)


def test_builder_invalidates_cache_when_local_copy_changes(tmp_path, offline):
    files = make_kaggle_files()
    prepare_local_copy(tmp_path, files)
    files["Test.csv"] = files["Test.csv"].replace(b"42", b"41")
    builder, test_examples = prepare_local_copy(tmp_path, files)
    assert builder.info.splits["train"].num_examples == 8
    assert test_examples[b"00000"]["label"] == 41
    assert test_examples[b"00002"]["image"].shape == (28, 32, 3)


def test_builder_rejects_missing_source(tmp_path, offline):
    with pytest.raises(FileNotFoundError, match="typo does not exist"):
        gtsrb.Gtsrb(tmp_path / "typo", data_dir=tmp_path)


def test_download_can_be_retried_after_checksum_error(served_directory):
    archive = served_directory / "GTSRB_Final_Test_Images.zip"
    content = archive.read_bytes()
    archive.write_bytes(content[:-50])
    with pytest.raises(ValueError, match=r"GTSRB_Final_Test_Images\.zip is truncated"):
        load_dataset("gtsrb", "download")
    archive.write_bytes(content)
    assert_loads_miniature_gtsrb("download")


def test_download_error_names_url(served_directory):
    (served_directory / "GTSRB_Final_Test_GT.zip").unlink()
    with pytest.raises(OSError, match=r"could not download http://127.*Test_GT"):
        load_dataset("gtsrb", "download")
