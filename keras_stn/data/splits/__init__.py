"""The choice of training, calibration and evaluation images, for classifiers and documents."""

from keras_stn.data.fingerprints import TrainingRecord
from keras_stn.data.splits.format_2 import (
    select_format_2_classifier_split,
    select_format_2_document_split,
)
from keras_stn.data.splits.grouping import group_images, select_held_out
from keras_stn.data.splits.rules import LEAK_NOTE
from keras_stn.data.splits.selection import (
    LARGE_DATASET_SIZE,
    TRAINING_IMAGES,
    UNKNOWN_LEAK_NOTE,
    compute_data_digest,
    select_scoring_split,
    select_training_split,
)
from keras_stn.data.splits.types import (
    EvaluationSplit,
    ImageSelection,
    IndexedDataset,
    SplitIndex,
    TrainingSplit,
)

__all__ = [
    "LARGE_DATASET_SIZE",
    "LEAK_NOTE",
    "TRAINING_IMAGES",
    "UNKNOWN_LEAK_NOTE",
    "EvaluationSplit",
    "ImageSelection",
    "IndexedDataset",
    "SplitIndex",
    "TrainingRecord",
    "TrainingSplit",
    "compute_data_digest",
    "group_images",
    "select_format_2_classifier_split",
    "select_format_2_document_split",
    "select_held_out",
    "select_scoring_split",
    "select_training_split",
]
