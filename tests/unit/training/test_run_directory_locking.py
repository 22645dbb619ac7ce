import numpy as np
import pytest

from keras_stn.training.registry import create_task
from keras_stn.training.run_directory import reserve_run_directory


@pytest.fixture(scope="module")
def splits():
    return create_task("destnet").load_splits((np.zeros((4, 9, 9)), [0, 0, 1, 1]))


@pytest.fixture
def locked_directory(splits, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with reserve_run_directory(None, splits, overwrite=False) as directory:
        yield directory


def test_reserve_run_directory_skips_locked_default_directory(splits, locked_directory):
    with reserve_run_directory(None, splits, overwrite=False) as directory:
        assert (locked_directory.name, directory.name) == ("destnet", "destnet-2")


def test_reserve_run_directory_rejects_locked_explicit_directory(splits, locked_directory):
    with (
        pytest.raises(FileExistsError, match="in use"),
        reserve_run_directory(locked_directory, splits, overwrite=True),
    ):
        pass
