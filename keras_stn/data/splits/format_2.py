"""The splits with which runs of format 2 began. They do not separate duplicates.

Such a run must resume, and be scored, with the split that it was trained on.
"""

import math

import numpy as np

from keras_stn.data.fingerprints import find_copies
from keras_stn.data.labeled_images import LabelledImages
from keras_stn.data.splits.rules import (
    HELD_OUT_FRACTION,
    LEAK_NOTE,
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


def select_format_2_classifier_split(
    dataset: IndexedDataset, validation_fraction: float
) -> TrainingSplit:
    """Splits a classification dataset by its declared groups.

    Held-out images that duplicate a training image are excluded from the evaluation split.

    Args:
        dataset: A dataset with a `"train"` split.
        validation_fraction: As for `select_training_split`.
    """
    index = dataset.get_split_index("train")
    training = select_all_images(dataset, "train")
    if split := find_report_split(dataset.split_sizes, is_tuning=bool(validation_fraction)):
        held_out = select_all_images(dataset, split)
        fingerprints = dataset.get_split_index(split).fingerprints
        is_seen = find_copies(fingerprints, index.fingerprints, index.grouping.max_distance)
    else:
        labeled_indices = LabelledImages(training.indices, index.labels, index.declared_groups)
        subsets = labeled_indices.hold_out(validation_fraction or HELD_OUT_FRACTION)
        training, held_out = (ImageSelection("train", subset.images) for subset in subsets)
        groups = index.grouping.groups
        is_seen = np.isin(groups[held_out.indices], groups[training.indices])
    evaluation = build_evaluation_split(dataset, held_out, ~is_seen)
    calibration = None if evaluation.name == "test" else evaluation.images
    return TrainingSplit(training, evaluation, calibration)


def select_format_2_document_split(
    dataset: IndexedDataset, validation_fraction: float
) -> TrainingSplit:
    """Splits a dataset of documents by a random permutation of its images.

    Args:
        dataset: A dataset with a `"train"` split.
        validation_fraction: As for `select_training_split`.
    """
    if split := find_report_split(dataset.split_sizes, is_tuning=bool(validation_fraction)):
        evaluation = EvaluationSplit(select_all_images(dataset, split), split)
        return TrainingSplit(select_all_images(dataset, "train"), evaluation)
    groups = dataset.get_split_index("train").grouping.groups
    order = np.random.default_rng(0).permutation(len(groups))
    held_out_count = math.ceil(len(order) * (validation_fraction or HELD_OUT_FRACTION))
    held_out_indices, training_indices = order[:held_out_count], order[held_out_count:]
    is_leaking = np.isin(groups[held_out_indices], groups[training_indices]).any()
    evaluation = EvaluationSplit(
        ImageSelection("train", held_out_indices), "validation", LEAK_NOTE if is_leaking else ""
    )
    return TrainingSplit(ImageSelection("train", training_indices), evaluation)
