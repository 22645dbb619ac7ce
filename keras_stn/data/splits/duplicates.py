"""Finds the connected components of duplicate images and video frames.

Edges of the graph are arrays of image indices with shape `(2, edge_count)`.
"""

import re
from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from keras_stn.data.fingerprints import Fingerprints, iterate_buckets
from keras_stn.io.paths import get_natural_sort_key

_MAX_DISTANCE = 0.04
"""The fingerprints of near duplicates are at most this far apart."""
_CLASS_DISTANCE_FRACTION = 0.1
"""They are also within this fraction of the median distance to the nearest image of another class,
so that the images of a fixed camera, which differ only in details, are not all duplicates."""
_MAX_POSSIBLE_DISTANCE = 2
_SAMPLE_SIZE = 2048
_SPREAD_QUANTILE = 0.75
"""The spread of a class is this quantile of the distances between its random pairs of images."""
_FRAME_DISTANCE_FRACTION = 0.15
"""Consecutive files within this fraction of the spread of their class are frames of a video."""
_VIDEO_DISTANCE_FRACTION = 0.4
"""The higher limit that applies in a class that mostly consists of video frames."""
_VIDEO_WINDOW = 10
"""The number of following files with which a frame is compared in such a class."""
_FRAME_SUFFIX_PATTERN = r"\d+(\.\w+)?$"


def estimate_duplicate_distance(fingerprints: Fingerprints, labels: np.ndarray) -> float:
    """Returns the distance below which two images of this dataset are near duplicates."""
    if len(np.unique(labels)) < 2:
        return _MAX_DISTANCE / 2
    sample = np.random.default_rng(0).permutation(len(labels))[:_SAMPLE_SIZE]
    features = fingerprints.features[sample].astype("float32")
    is_same_class = labels[sample, None] == labels[sample]
    distances = np.where(is_same_class, _MAX_POSSIBLE_DISTANCE, 1 - features @ features.T)
    class_distance = float(np.median(distances.min(axis=1)))
    return min(_MAX_DISTANCE, _CLASS_DISTANCE_FRACTION * max(class_distance, 0))


def group_duplicates(
    fingerprints: Fingerprints,
    labels: np.ndarray,
    groups: np.ndarray,
    names: Sequence[str],
    max_distance: float | None,
) -> np.ndarray:
    """Merges the groups that share an exact duplicate, or within a class a near duplicate or video.

    Args:
        fingerprints: The fingerprint of each image.
        labels: The class index of each image.
        groups: The group index of each image.
        names: The file path of each image.
        max_distance: The result of `estimate_duplicate_distance`, or `None` to merge exact
            duplicates only.

    Returns:
        The new group index of each image.
    """
    edges = [_link_equal_values(groups), _link_equal_values(fingerprints.hashes)]
    if max_distance is not None:
        for indices in _list_class_indices(labels, names):
            features = fingerprints.features[indices]
            edges.append(indices[_link_frames(features, [names[index] for index in indices])])
            for bucket, distances in iterate_buckets(features):
                _, components = connected_components(distances < max_distance, directed=False)
                edges.append(indices[bucket][_link_equal_values(components)])
    sources, targets = np.concatenate(edges, axis=1)
    shape = len(labels), len(labels)
    graph = coo_array((np.ones(len(sources), bool), (sources, targets)), shape)
    return connected_components(graph, directed=False)[1]


def _list_class_indices(labels: np.ndarray, names: Sequence[str]) -> list[np.ndarray]:
    """Returns the indices of the images of each class, in the natural order of their names."""
    name_order = sorted(range(len(names)), key=lambda index: get_natural_sort_key(names[index]))
    indices = np.array(name_order)[np.argsort(labels[name_order], kind="stable")]
    return np.split(indices, np.flatnonzero(np.diff(labels[indices])) + 1)


def _link_frames(features: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """Returns edges between the frames of each video in one class, which is in file order."""
    random_pairs = np.random.default_rng(0).integers(0, len(features), (2, _SAMPLE_SIZE))
    random_distances = _compute_row_distances(*features[random_pairs])
    spread = float(np.quantile(random_distances, _SPREAD_QUANTILE))
    video_distance = _VIDEO_DISTANCE_FRACTION * spread
    # A class consists of videos if consecutive files are similar far more often than random pairs.
    consecutive_rate = _link_rows_at_lag(features, 1, video_distance).shape[1] / len(features)
    random_rate = np.mean(random_distances < video_distance)
    if consecutive_rate < (1 + random_rate) / 2:
        return _link_rows_at_lag(features, 1, _FRAME_DISTANCE_FRACTION * spread)
    # Names such as clip3_0012.jpg identify the video.
    video_names = np.array([re.sub(_FRAME_SUFFIX_PATTERN, "", name) for name in names])
    if 1 < len(set(video_names)) <= len(video_names) / _VIDEO_WINDOW:
        return _link_equal_values(video_names)
    lags = range(1, _VIDEO_WINDOW + 1)
    return np.hstack([_link_rows_at_lag(features, lag, video_distance) for lag in lags])


def _link_rows_at_lag(features: np.ndarray, lag: int, max_distance: float) -> np.ndarray:
    """Returns edges between the rows that are `lag` indices apart and within `max_distance`."""
    starts = np.flatnonzero(_compute_row_distances(features[:-lag], features[lag:]) < max_distance)
    return np.stack([starts, starts + lag])


def _compute_row_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return 1 - np.einsum("ij,ij->i", first, second, dtype="float32")


def _link_equal_values(values: np.ndarray) -> np.ndarray:
    """Returns edges from each index to the first one with the same value."""
    _, first_indices, inverse = np.unique(values, return_index=True, return_inverse=True)
    return np.stack([np.arange(len(values)), first_indices[inverse]])
