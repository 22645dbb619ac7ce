"""The inputs and results of the choice of split. They hold indices, and no pixels."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from keras_stn.data.fingerprints import Fingerprints, TrainingRecord
from keras_stn.data.splits.grouping import Grouping


class SplitIndex(NamedTuple):
    """The per-image metadata of one split of a dataset.

    Attributes:
        names: The file path of each image, or its position in an array.
        labels: The class index of each image. All images of documents have class 0.
        fingerprints: The fingerprint of each image.
        grouping: The groups, with duplicates and the frames of each video merged.
        declared_groups: The group index that the dataset declares for each image.
    """

    names: Sequence[str]
    labels: np.ndarray
    fingerprints: Fingerprints
    grouping: Grouping
    declared_groups: np.ndarray


class IndexedDataset(Protocol):
    """A dataset whose splits are named `"train"`, `"validation"` or `"test"`."""

    @property
    def title(self) -> str:
        """The name of the dataset in error messages."""

    @property
    def split_sizes(self) -> Mapping[str, int]:
        """The number of images in each split that has any."""

    def get_split_index(self, split: str) -> SplitIndex:
        """Returns the metadata of `split`. The first call may decode its images."""


class ImageSelection(NamedTuple):
    """A subset of one split of a dataset.

    Attributes:
        split: The name of the dataset's split.
        indices: The indices of the selected images within that split.
    """

    split: str
    indices: np.ndarray

    def filter(self, mask: np.ndarray) -> ImageSelection:
        """Returns the images for which the Boolean `mask` is true."""
        return ImageSelection(self.split, self.indices[mask])


class EvaluationSplit(NamedTuple):
    """The images on which metrics are reported.

    Attributes:
        images: The selected images.
        name: Their name in reports: `"test"`, `"validation"`, `"unseen"` for a dataset without
            splits from which training images were excluded, or `""` for all of such a dataset.
        leak_note: A suffix for the report's heading if the metrics may be optimistic, or `""`.
    """

    images: ImageSelection
    name: str
    leak_note: str = ""


class TrainingSplit(NamedTuple):
    """The division of a dataset for one training run.

    Attributes:
        training: The images to train on, from the `"train"` split.
        evaluation: The images to report on.
        calibration: Images that are in neither `training` nor a test split, or `None`.
        training_records: The value for `TRAINING_IMAGES` in the trained model's metadata.
    """

    training: ImageSelection
    evaluation: EvaluationSplit
    calibration: ImageSelection | None = None
    training_records: Sequence[TrainingRecord] = ()
