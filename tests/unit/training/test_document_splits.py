import numpy as np
import pytest

from keras_stn import RECIPES
from keras_stn.training.registry import create_task

from support.training_runs import write_labeled_photos


@pytest.fixture(scope="module")
def photo_splits(tmp_path_factory):
    directory = write_labeled_photos(tmp_path_factory.mktemp("photos"), [0, 45, 90, 135])
    return create_task("document_aligner").load_splits(directory)


def test_scenes_have_no_document_if_the_data_has_photos_and_no_templates(photo_splits):
    assert photo_splits.summary == "3 photos, 0 templates, 0 backgrounds"
    assert photo_splits.training.generator.empty == photo_splits.training.easy_generator.empty == 1


def test_format_2_split_has_no_training_records(photo_splits):
    format_2_splits = photo_splits.split_as_format_2()
    assert photo_splits.training_records and not format_2_splits.training_records
    assert (len(format_2_splits.training.photos), len(format_2_splits.held_out)) == (3, 1)


def test_run_without_photos_reports_on_scenes_that_it_does_not_train_on():
    splits = create_task(RECIPES["document_scenes"].override({"test_scenes": 1})).load_splits(None)
    (case,) = splits.held_out
    assert splits.is_generated and "GENERATED" in splits.heading
    training_scene = splits.training.generator.scene(0, (480, 640))
    assert case.load_pixels().shape == training_scene.image.shape
    assert not np.array_equal(case.load_pixels(), training_scene.image)


def test_load_splits_requires_data_if_the_recipe_uses_photos():
    with pytest.raises(ValueError, match="data is missing"):
        create_task("document_aligner").load_splits(None)


def test_load_splits_rejects_data_with_only_test_photos(tmp_path):
    table = write_labeled_photos(tmp_path, [0]) / "corners.csv"
    header, row = table.read_text().splitlines()
    table.write_text(f"{header},split\n{row},test")
    with pytest.raises(ValueError, match="has no photo to train on"):
        create_task("document_aligner").load_splits(tmp_path)
