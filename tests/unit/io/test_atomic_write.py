import errno
import os
import stat

import pytest

from keras_stn.io.atomic_write import (
    translate_disk_errors,
    validate_output_directory,
    write_atomically,
)


def test_write_atomically_keeps_old_file_on_failure(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(OSError, match="full"), write_atomically(tmp_path / "file") as path:
        path.write_text("partial")
        raise OSError("the disk is full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_write_atomically_names_target_when_disk_is_full(tmp_path):
    with (
        pytest.raises(OSError, match=r"target\.txt could not be written"),
        write_atomically(tmp_path / "target.txt"),
    ):
        raise OSError(errno.ENOSPC, "no space")


def test_staging_directory_has_default_permissions(tmp_path):
    (tmp_path / "reference").mkdir()
    with write_atomically(tmp_path / "file") as temporary_path:
        temporary_path.touch()
        mode = stat.S_IMODE(temporary_path.parent.stat().st_mode)
    assert mode == stat.S_IMODE((tmp_path / "reference").stat().st_mode)


@pytest.mark.parametrize(
    ("message", "expected_type"),
    [(f"write failed: {os.strerror(errno.ENOSPC)}", OSError), ("invalid shape", RuntimeError)],
)
def test_translate_disk_errors_converts_only_full_disk(message, expected_type):
    with pytest.raises(expected_type), translate_disk_errors("model.keras", RuntimeError):
        raise RuntimeError(message)


def test_validate_output_directory_rejects_only_file_format_suffixes(tmp_path):
    validate_output_directory(tmp_path / "v1.2", "the run")
    with pytest.raises(ValueError, match=r"a \.PPM file cannot be written here"):
        validate_output_directory(tmp_path / "v1.PPM", "the run")
