import numpy as np
import pytest

from keras_stn import load_images
from keras_stn.data import fingerprints
from keras_stn.data.splits import (
    LEAK_NOTE,
    select_format_2_classifier_split,
    select_scoring_split,
    select_training_split,
    selection,
)
from keras_stn.io.skipped_inputs import SkippedInputs

from support.custom_datasets import recompress_image
from support.smooth_images import make_smooth_images

IMAGES, LABELS = make_smooth_images(60, 40, 40), np.arange(60) % 2


def load_ranges(**ranges):
    """Loads a dataset whose splits are the given ranges of `IMAGES`."""
    return load_images({split: (IMAGES[rows], LABELS[rows]) for split, rows in ranges.items()})


def split_for_training(dataset, validation_fraction=0, **options):
    return select_training_split(dataset, validation_fraction, SkippedInputs(), **options)


def reduce_contrast(image):
    return image // 2 + 9


@pytest.mark.parametrize("copy_image", [np.copy, recompress_image, reduce_contrast])
@pytest.mark.parametrize("bucket_size", [2048, 16])
def test_training_split_keeps_duplicates_on_one_side(copy_image, bucket_size, monkeypatch):
    monkeypatch.setattr(fingerprints, "BUCKET_SIZE", bucket_size)
    split = split_for_training(
        load_images(([*IMAGES, *map(copy_image, IMAGES)], np.tile(LABELS, 2)))
    )
    held_out_indices = split.evaluation.images.indices
    assert not set(held_out_indices % 60) & set(split.training.indices % 60)
    assert 16 <= len(held_out_indices) <= 20
    assert not split.evaluation.leak_note


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_training_split_keeps_video_frames_on_one_side(is_shuffled):
    scenes, rng = make_smooth_images(12, 60, 80), np.random.default_rng(0)
    frames = np.array([scene[10:50, x : x + 40] for scene in scenes for x in range(30)])
    frames = (frames + rng.normal(0, 4, frames.shape)).clip(0, 255)
    order = rng.permutation(360) if is_shuffled else np.arange(360)
    video_indices = order // 30
    split = split_for_training(load_images((frames[order], video_indices % 2)))
    held_out_videos = video_indices[split.evaluation.images.indices]
    assert len(held_out_videos) == 60
    assert not set(held_out_videos) & set(video_indices[split.training.indices])


def test_training_split_does_not_merge_images_of_fixed_camera():
    images = np.repeat(IMAGES[:1], 60, axis=0)
    positions = 2 * np.random.default_rng(0).permutation(np.argwhere(np.ones((19, 19))))[:60]
    for image, label, (x, y) in zip(images, LABELS, positions, strict=True):
        image[y : y + 3, x : x + 3] = 255 * label
    evaluation = split_for_training(load_images((images, LABELS))).evaluation
    assert len(evaluation.images.indices) == 8
    assert not evaluation.leak_note


def test_training_split_drops_copies_of_test_images():
    test_data = [recompress_image(image) for image in IMAGES[30:]], LABELS[30:]
    split = split_for_training(
        load_images({"train": (IMAGES[:40], LABELS[:40]), "test": test_data})
    )
    assert split.training.indices.tolist() == list(range(30))
    assert len(split.evaluation.images.indices) == 30


def test_training_split_notes_leak_if_test_split_equals_training_split():
    split = split_for_training(load_ranges(train=range(20), test=range(20)))
    assert len(split.training.indices) == len(split.evaluation.images.indices) == 20
    assert split.evaluation.leak_note == LEAK_NOTE


def test_validation_fraction_excludes_test_split():
    split = split_for_training(load_ranges(train=range(40), test=range(40, 60)), 0.5)
    assert (split.evaluation.images.split, split.evaluation.name) == ("train", "validation")
    assert len(split.evaluation.images.indices) == 20


def test_training_split_does_not_report_on_images_of_base_model():
    base_split = split_for_training(load_ranges(train=range(40, 50), test=range(10)))
    dataset = load_ranges(train=range(40), test=range(40, 60))
    split = split_for_training(dataset, base_records=base_split.training_records)
    assert split.evaluation.images.indices.tolist() == list(range(10, 20))
    assert len(split.training_records) == 2


def test_calibration_uses_held_out_images_that_are_no_test_split():
    split = split_for_training(load_ranges(train=range(40)), needs_calibration=True)
    assert split.calibration.indices.tolist() == split.evaluation.images.indices.tolist()


def test_calibration_uses_validation_split_without_its_training_copies():
    dataset = load_ranges(train=range(40), validation=range(30, 50), test=range(50, 60))
    split = split_for_training(dataset, needs_calibration=True)
    assert (split.calibration.split, split.evaluation.name) == ("validation", "test")
    assert split.training.indices.tolist() == list(range(30))


@pytest.mark.parametrize(("large_size", "training_size"), [(40, 38), (41, 40)])
def test_calibration_is_held_out_of_large_dataset_only(large_size, training_size, monkeypatch):
    monkeypatch.setattr(selection, "LARGE_DATASET_SIZE", large_size)
    dataset = load_ranges(train=range(40), test=range(40, 60))
    split = split_for_training(dataset, needs_calibration=True)
    calibration_indices = [] if split.calibration is None else split.calibration.indices
    assert len(split.training.indices) == training_size
    assert sorted([*split.training.indices, *calibration_indices]) == list(range(40))


@pytest.mark.parametrize("ranges", [{"train": range(40)}, {"train": range(9), "test": range(9)}])
def test_scoring_split_of_training_data_equals_that_of_run(ranges):
    dataset = load_ranges(**ranges)
    run = split_for_training(dataset)
    actual = select_scoring_split(
        dataset, run.training_records, SkippedInputs(), is_training_data=True
    )
    np.testing.assert_equal(actual, run.evaluation)


def test_scoring_split_of_training_data_without_records_is_that_of_format_2():
    dataset = load_ranges(train=range(40))
    actual = select_scoring_split(dataset, (), SkippedInputs(), is_training_data=True)
    np.testing.assert_equal(actual, select_format_2_classifier_split(dataset, 0).evaluation)


def test_scoring_split_of_new_data_is_unseen_part_of_test_split():
    records = split_for_training(load_ranges(train=range(45), test=range(50, 60))).training_records
    dataset = load_ranges(train=range(10), validation=range(10, 20), test=range(40, 60))
    evaluation = select_scoring_split(dataset, records, SkippedInputs())
    assert evaluation.name == evaluation.images.split == "test"
    assert evaluation.images.indices.tolist() == list(range(5, 20))


@pytest.mark.parametrize(
    ("is_custom_model", "leak_note"), [(False, ""), (True, selection.UNKNOWN_LEAK_NOTE)]
)
def test_scoring_split_notes_missing_records_of_custom_model(is_custom_model, leak_note):
    dataset = load_ranges(train=range(10))
    evaluation = select_scoring_split(dataset, (), SkippedInputs(), is_custom_model=is_custom_model)
    assert (len(evaluation.images.indices), evaluation.name) == (10, "")
    assert evaluation.leak_note == leak_note
