"""The rules that new runs and runs of format 2 share."""

from collections.abc import Collection

import numpy as np

from keras_stn.data.splits.types import EvaluationSplit, ImageSelection, IndexedDataset

HELD_OUT_FRACTION = 0.15
"""The default fraction of the training split to hold out if a dataset has no other split."""
LEAK_NOTE = " (OPTIMISTIC: its images are near duplicates of training images)"


def find_report_split(splits: Collection[str], is_tuning: bool) -> str | None:
    """Returns the one of `splits` to report on, or `None` if images must be held out.

    With `is_tuning`, the test split is never chosen.
    """
    candidates = ("validation",) if is_tuning else ("test", "validation")
    return next((split for split in candidates if split in splits), None)


def select_all_images(dataset: IndexedDataset, split: str) -> ImageSelection:
    """Selects every image of `split`."""
    return ImageSelection(split, np.arange(dataset.split_sizes[split]))


def build_evaluation_split(
    dataset: IndexedDataset, held_out: ImageSelection, is_unseen: np.ndarray
) -> EvaluationSplit:
    """Keeps the `is_unseen` images of `held_out`. If there are none, keeps all and notes the leak.

    Images held out from the training split also leak if its duplicates could not all be grouped.
    """
    name, is_leaking = held_out.split, not is_unseen.any()
    if held_out.split == "train":
        name = "validation"
        is_leaking = is_leaking or not dataset.get_split_index("train").grouping.is_complete
    images = held_out.filter(is_unseen) if is_unseen.any() else held_out
    return EvaluationSplit(images, name, LEAK_NOTE if is_leaking else "")
