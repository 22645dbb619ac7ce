import pytest

from keras_stn.io.paths import list_entries, list_files, open_source_path
from keras_stn.io.skipped_inputs import SkippedInputs, SkipReason


@pytest.fixture
def root(tmp_path):
    (tmp_path / "nested").mkdir()
    (tmp_path / "a.txt").touch()
    (tmp_path / "nested" / "b.txt").touch()
    return tmp_path


@pytest.mark.parametrize(("max_depth", "expected"), [(1, ["a.txt"]), (2, ["a.txt", "b.txt"])])
def test_list_files_stops_at_max_depth(root, max_depth, expected):
    assert [file.name for file in list_files(root, max_depth)] == expected


def test_list_files_visits_linked_directory_once(root):
    (root / "second").symlink_to("nested")
    skipped = SkippedInputs()
    assert [file.name for file in list_files(root, skipped=skipped)] == ["a.txt", "b.txt"]
    assert skipped.count(SkipReason.REPEATED_DIRECTORY) == 1


@pytest.mark.parametrize("list_paths", [list_entries, list_files])
def test_traversal_logs_only_with_explicit_record(root, caplog, list_paths):
    (root / "broken").symlink_to("missing")
    list(list_paths(root))
    assert not caplog.messages
    list(list_paths(root, skipped=SkippedInputs()))
    assert caplog.messages == [f"skipped: {root / 'broken'} is a broken symbolic link"]


def test_open_source_path_rejects_corrupt_archive(tmp_path):
    (tmp_path / "data.zip").write_text("text")
    with pytest.raises(ValueError, match=r"data\.zip is truncated or is not a zip archive"):
        open_source_path(tmp_path / "data.zip" / "pages")


def test_open_source_path_rejects_missing_path(tmp_path):
    with pytest.raises(FileNotFoundError, match="missing does not exist"):
        open_source_path(tmp_path / "missing")
