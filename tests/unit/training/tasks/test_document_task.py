from keras_stn.training.registry import create_task
from keras_stn.training.tasks.document import DocumentEvaluation

from support.training_runs import write_labeled_photos


def test_load_test_data_returns_every_labeled_photo(tmp_path):
    cases = create_task("document_aligner").load_test_data(write_labeled_photos(tmp_path, [0, 45]))
    assert len(cases) == 2


def test_evaluation_without_documents_writes_nothing(tmp_path):
    assert DocumentEvaluation([]).write_outputs(tmp_path) is None
    assert not list(tmp_path.iterdir())
