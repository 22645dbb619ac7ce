"""Chooses the images to train on and to report on, so that no duplicate is on both sides."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np

from keras_stn.data.fingerprints import TrainingRecord, encode_record, find_copies, find_recorded
from keras_stn.data.splits.format_2 import select_format_2_classifier_split
from keras_stn.data.splits.grouping import select_held_out
from keras_stn.data.splits.rules import (
    HELD_OUT_FRACTION,
    build_evaluation_split,
    find_report_split,
    select_all_images,
)
from keras_stn.data.splits.types import (
    EvaluationSplit,
    ImageSelection,
    IndexedDataset,
    TrainingSplit,
)
from keras_stn.io.skipped_inputs import SkippedInputs, SkipReason

TRAINING_IMAGES = "training_images"
"""The key in a model's `metadata` of the records of the images that it was trained on."""
UNKNOWN_LEAK_NOTE = " (the model has no record of its training images, so any are included)"
LARGE_DATASET_SIZE = 5000
"""The minimum number of training images from which a calibration set is held out."""
_CALIBRATION_FRACTION = 0.04
_DIGEST_LENGTH = 16


def select_training_split(
    dataset: IndexedDataset,
    validation_fraction: float,
    skipped: SkippedInputs,
    *,
    base_records: Sequence[TrainingRecord] = (),
    needs_calibration: bool = False,
) -> TrainingSplit:
    """Divides a dataset for a new training run.

    The run reports on the test split, or else the validation split, or else whole groups held out
    from the training split. Training images that duplicate a held-out image are dropped. Held-out
    images that duplicate any image that the model is trained on are not reported on.

    Args:
        dataset: A dataset with a `"train"` split.
        validation_fraction: If nonzero, the test split is not used, and this is the fraction to
            hold out if there is no validation split. If 0, that fraction is `HELD_OUT_FRACTION`.
        skipped: Receives the dropped and the excluded images.
        base_records: The `TRAINING_IMAGES` of the model from which training starts.
        needs_calibration: Whether to select calibration images: the held-out images unless they
            are the test split, or else the validation split, or else 4% of a training split that
            has at least `LARGE_DATASET_SIZE` images.

    Raises:
        ValueError: If images must be held out, and no class has two groups.
    """
    training, held_out = _select_held_out_images(dataset, validation_fraction)
    if held_out.split != "train":
        training = _drop_duplicates(dataset, training, held_out.split, skipped)
    calibration = None
    if needs_calibration:
        if held_out.split != "test":
            calibration = held_out
        elif "validation" in dataset.split_sizes:
            calibration = select_all_images(dataset, "validation")
            training = _drop_duplicates(dataset, training, "validation", skipped)
        elif len(training.indices) >= LARGE_DATASET_SIZE:
            training, calibration = _hold_out_groups(dataset, training, _CALIBRATION_FRACTION)
    index = dataset.get_split_index("train")
    record = encode_record(index.fingerprints.take(training.indices), index.grouping.max_distance)
    records = [*base_records, record]
    is_unseen = _find_unseen_images(dataset, held_out, records, skipped)
    evaluation = build_evaluation_split(dataset, held_out, is_unseen)
    return TrainingSplit(training, evaluation, calibration, records)


def select_scoring_split(
    dataset: IndexedDataset,
    records: Sequence[TrainingRecord],
    skipped: SkippedInputs,
    *,
    is_training_data: bool = False,
    validation_fraction: float = 0.0,
    is_custom_model: bool = False,
) -> EvaluationSplit:
    """Selects the images on which to score a stored model.

    These are the test split, or else the validation split, or else all images, without those that
    the model was trained on. With no `records` and no `is_training_data`, no image is decoded.

    Args:
        dataset: The dataset to score on.
        records: The model's `TRAINING_IMAGES`. Presets and models of format 2 have none.
        skipped: Receives the excluded images.
        is_training_data: Whether the model is a classifier that was trained on this dataset's
            `"train"` split. The result is then the evaluation split of that run.
        validation_fraction: That run's argument of `select_training_split`.
        is_custom_model: Whether the model was trained on a user's images. If it then has no
            `records`, the result for a dataset without splits has `UNKNOWN_LEAK_NOTE`.

    Raises:
        ValueError: If the model was trained on every candidate image.
    """
    if is_training_data and not records:
        return select_format_2_classifier_split(dataset, validation_fraction).evaluation
    if is_training_data:
        _, candidates = _select_held_out_images(dataset, validation_fraction)
        is_unseen = _find_unseen_images(dataset, candidates, records, skipped)
        # In the other cases, the run itself reported on seen images, with `LEAK_NOTE`.
        if candidates.split == "train" and dataset.get_split_index("train").grouping.is_complete:
            _validate_any_unseen(dataset, is_unseen)
        return build_evaluation_split(dataset, candidates, is_unseen)
    split = find_report_split(dataset.split_sizes, is_tuning=False) or "train"
    candidates = select_all_images(dataset, split)
    is_unseen = _find_unseen_images(
        dataset, candidates, records, skipped, by_group=split == "train"
    )
    _validate_any_unseen(dataset, is_unseen)
    if split != "train":
        return EvaluationSplit(candidates.filter(is_unseen), split)
    name = "" if is_unseen.all() else "unseen"
    leak_note = UNKNOWN_LEAK_NOTE if is_custom_model and not records else ""
    return EvaluationSplit(candidates.filter(is_unseen), name, leak_note)


def compute_data_digest(arrays: Iterable[np.ndarray]) -> str:
    """Hashes the training data of a run, so that resuming it on other data can be rejected."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array))
    return digest.hexdigest()[:_DIGEST_LENGTH]


def _select_held_out_images(
    dataset: IndexedDataset, validation_fraction: float
) -> tuple[ImageSelection, ImageSelection]:
    """Returns the training images and the held-out images, before duplicates are removed."""
    training = select_all_images(dataset, "train")
    if split := find_report_split(dataset.split_sizes, is_tuning=bool(validation_fraction)):
        return training, select_all_images(dataset, split)
    return _hold_out_groups(dataset, training, validation_fraction or HELD_OUT_FRACTION)


def _hold_out_groups(
    dataset: IndexedDataset, images: ImageSelection, fraction: float
) -> tuple[ImageSelection, ImageSelection]:
    """Returns the remaining images and the held-out images."""
    index = dataset.get_split_index(images.split)
    labels, groups = index.labels[images.indices], index.grouping.groups[images.indices]
    is_held_out = select_held_out(labels, groups, fraction)
    return images.filter(~is_held_out), images.filter(is_held_out)


def _drop_duplicates(
    dataset: IndexedDataset, training: ImageSelection, held_out_split: str, skipped: SkippedInputs
) -> ImageSelection:
    """Drops the copies of images in `held_out_split`, except from a class with no other image."""
    index = dataset.get_split_index("train")
    is_copy = find_copies(
        index.fingerprints.take(training.indices),
        dataset.get_split_index(held_out_split).fingerprints,
        index.grouping.max_distance,
    )
    labels = index.labels[training.indices]
    is_dropped = is_copy & np.isin(labels, labels[~is_copy])
    for image_index in training.indices[is_dropped].tolist():
        skipped.add(SkipReason.DUPLICATE, index.names[image_index])
    return training.filter(~is_dropped)


def _find_unseen_images(
    dataset: IndexedDataset,
    images: ImageSelection,
    records: Sequence[TrainingRecord],
    skipped: SkippedInputs,
    by_group: bool = False,
) -> np.ndarray:
    """Returns a mask of the `images` that are in none of `records`.

    With `by_group`, an image is also excluded if another image of its group is. The excluded images
    are added to `skipped`, unless all are excluded.
    """
    if not records:
        return np.ones(len(images.indices), bool)
    index = dataset.get_split_index(images.split)
    is_seen = find_recorded(index.fingerprints.take(images.indices), records)
    if by_group:
        groups = index.grouping.groups[images.indices]
        is_seen = np.isin(groups, groups[is_seen])
    if not is_seen.all():
        for image_index in images.indices[is_seen].tolist():
            skipped.add(SkipReason.TRAINING_IMAGE, index.names[image_index])
    return ~is_seen


def _validate_any_unseen(dataset: IndexedDataset, is_unseen: np.ndarray) -> None:
    if not is_unseen.any():
        raise ValueError(
            f"the model was trained on every image of {dataset.title}, or on duplicates of them: "
            "expected images that it was not trained on"
        )
