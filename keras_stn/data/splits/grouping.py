"""Groups duplicate images, and holds out whole groups."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_stn.data.fingerprints import Fingerprints
from keras_stn.data.labeled_images import NO_HELD_OUT_GROUP_MESSAGE
from keras_stn.data.splits.duplicates import estimate_duplicate_distance, group_duplicates


class Grouping(NamedTuple):
    """The groups of images that must stay on one side of a split.

    Attributes:
        groups: The group index of each image, `(image_count,)`.
        max_distance: The fingerprint distance below which two images are near duplicates.
        is_complete: Whether all duplicates share a group. It is `False` if most classes consist
            of duplicates alone, which must then be separated to hold out any image.
    """

    groups: np.ndarray
    max_distance: float
    is_complete: bool


def group_images(
    fingerprints: Fingerprints, labels: np.ndarray, groups: np.ndarray, names: Sequence[str]
) -> Grouping:
    """Merges the declared groups that contain duplicates, or frames of one video.

    If merging near duplicates leaves most classes with one group, only exact duplicates are merged.
    If that does too, the declared groups are kept.

    Args:
        fingerprints: The fingerprint of each image.
        labels: The class index of each image.
        groups: The group index that the dataset declares for each image.
        names: The file path of each image, which gives the order of video frames.
    """
    max_distance = estimate_duplicate_distance(fingerprints, labels)
    near_groups = group_duplicates(fingerprints, labels, groups, names, max_distance)
    if _can_split_most_classes(labels, near_groups):
        return Grouping(near_groups, max_distance, is_complete=True)
    exact_groups = group_duplicates(fingerprints, labels, groups, names, max_distance=None)
    if _can_split_most_classes(labels, exact_groups):
        return Grouping(exact_groups, max_distance, is_complete=False)
    is_unchanged = len(np.unique(exact_groups)) == len(np.unique(groups))
    return Grouping(groups, max_distance, is_complete=is_unchanged)


def select_held_out(labels: np.ndarray, groups: np.ndarray, fraction: float) -> np.ndarray:
    """Selects whole groups with about `fraction` of the images of each class, deterministically.

    Every class keeps at least one image.

    Args:
        labels: The class index of each image.
        groups: The group index of each image.
        fraction: The fraction of each class to hold out.

    Returns:
        A Boolean mask of the held-out images.

    Raises:
        ValueError: If no class has two groups.
    """
    rng = np.random.default_rng(0)
    is_held_out = np.zeros(len(labels), bool)
    remaining_counts = np.bincount(labels)
    group_members: dict[int, list[int]] = {}
    for index, group in enumerate(groups.tolist()):
        group_members.setdefault(group, []).append(index)

    def try_hold_out(group: int) -> bool:
        members = group_members[group]
        classes, counts = np.unique(labels[members], return_counts=True)
        if is_held_out[members[0]] or (counts >= remaining_counts[classes]).any():
            return False
        remaining_counts[classes] -= counts
        is_held_out[members] = True
        return True

    for label, class_size in enumerate(remaining_counts.tolist()):
        candidates = rng.permutation(np.unique(groups[labels == label])).tolist()
        target_size = class_size - max(1, round(fraction * class_size))
        for group in candidates:
            # Holding out such a group brings the size of the class closer to `target_size`.
            if len(group_members[group]) < 2 * (remaining_counts[label] - target_size):
                try_hold_out(group)
        if remaining_counts[label] == class_size:  # Every group is too large: take the smallest.
            for group in sorted(candidates, key=lambda group: len(group_members[group])):
                if try_hold_out(group):
                    break
    if not is_held_out.any():
        raise ValueError(NO_HELD_OUT_GROUP_MESSAGE)
    return is_held_out


def _can_split_most_classes(labels: np.ndarray, groups: np.ndarray) -> bool:
    """Whether more than half of the classes have at least two groups."""
    label_of_each_group = np.unique(np.stack([labels, groups]), axis=1)[0]
    group_counts = np.bincount(label_of_each_group)
    return bool(np.mean(group_counts[group_counts > 0] > 1) > 0.5)
