import pytest

from keras_stn.io.locks import DirectoryLockedError, lock_directory


def test_lock_directory_raises_if_locked_and_not_waiting(tmp_path):
    with (
        lock_directory(tmp_path),
        pytest.raises(DirectoryLockedError, match="in use by another process"),
        lock_directory(tmp_path, wait=False),
    ):
        pass


def test_lock_directory_removes_new_empty_directory(tmp_path):
    with lock_directory(tmp_path / "new"):
        assert (tmp_path / "new").is_dir()
    assert not list(tmp_path.iterdir())
