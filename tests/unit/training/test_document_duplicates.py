from keras_stn.training.registry import create_task

from support.training_runs import write_labeled_photos


def test_split_keeps_duplicate_images_on_one_side(tmp_path):
    write_labeled_photos(tmp_path, [0, 45, 90, 135] * 3)
    splits = create_task("document_aligner").load_splits(tmp_path)
    assert len(splits.training.photos) == 9
    assert len({int(case.name.split(".")[0]) % 4 for case in splits.held_out}) == 1
