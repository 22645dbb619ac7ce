import json

import pytest

from keras_stn.training.run_directory import (
    initialize_run_directory,
    remove_files,
    validate_run_directory,
)


@pytest.fixture
def finished_run(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"format": 2, "results": {}}))
    (tmp_path / "saved_model" / "1").mkdir(parents=True)
    for name in "model.keras", "checkpoint.npz", "stages.png", "worst_cases.png", "notes.txt":
        (tmp_path / name).touch()
    return tmp_path


def test_validate_run_directory_rejects_a_file(finished_run):
    with pytest.raises(FileExistsError, match="is a file, expected a directory"):
        validate_run_directory(finished_run / "notes.txt", [], overwrite=True)


def test_validate_run_directory_does_not_take_a_preset_name_for_a_path(finished_run, monkeypatch):
    monkeypatch.chdir(finished_run)
    validate_run_directory(finished_run, ["destnet_mnist"], overwrite=True)
    with pytest.raises(FileExistsError, match="holds the model to start from"):
        validate_run_directory(finished_run, ["model.keras"], overwrite=True)


@pytest.mark.parametrize(("overwrite", "kept_files"), [(True, []), (False, ["checkpoint.npz"])])
def test_initialize_run_directory_removes_only_files_of_a_run(finished_run, overwrite, kept_files):
    initialize_run_directory(finished_run, {"format": 2}, overwrite)
    assert {path.name for path in finished_run.iterdir()} == {"run.json", "notes.txt", *kept_files}
    assert json.loads((finished_run / "run.json").read_text()) == {"format": 2}


def test_remove_files_does_not_follow_a_link(finished_run):
    (finished_run / "link").symlink_to(finished_run / "saved_model")
    remove_files(finished_run, "link")
    assert not (finished_run / "link").exists()
    assert (finished_run / "saved_model" / "1").exists()
