"""A document run that is interrupted after its last step, and the data that it resumes on."""

import shutil
from unittest.mock import Mock

import pytest

from keras_stn import RECIPES, evaluate_corners, train
from keras_stn.training.tasks.document import DocumentTask

from support.grappler import without_grappler  # noqa: F401
from support.training_runs import skip_exports, skip_figures, write_labeled_photos

RECIPE = RECIPES["document_aligner"].override(
    {"steps": 2, "batch_size": 2, "network.stages": ["page"], "photo_share": 1.0}
)
ANGLES = [0, 45, 90, 135]


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="module")
def unfinished_run(data_directory, tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("unfinished")
    write_labeled_photos(data_directory, ANGLES)
    with pytest.MonkeyPatch.context() as monkeypatch, pytest.raises(KeyboardInterrupt):
        monkeypatch.setattr(DocumentTask, "finalize_model", Mock(side_effect=KeyboardInterrupt))
        train(RECIPE, data_directory, run_directory, verbose=False)
    return run_directory


def test_resume_rejects_other_data(unfinished_run, data_directory):
    write_labeled_photos(data_directory, [angle + 5 for angle in ANGLES])
    with pytest.raises(FileExistsError, match="unfinished run on other data"):
        train(RECIPE, data_directory, unfinished_run, verbose=False)


def test_resumed_run_is_evaluated_only_on_unseen_images(
    unfinished_run, data_directory, tmp_path, monkeypatch
):
    skip_exports(monkeypatch)
    skip_figures(monkeypatch, DocumentTask)
    write_labeled_photos(data_directory, ANGLES)
    run_directory = shutil.copytree(unfinished_run, tmp_path / "run")
    run = train(RECIPE, data_directory, run_directory, verbose=False)
    write_labeled_photos(data_directory, [*ANGLES, 22])
    assert (run.scores[0].total, evaluate_corners(run.model, data_directory)[0].total) == (1, 2)
