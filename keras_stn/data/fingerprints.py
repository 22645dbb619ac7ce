"""Perceptual fingerprints of images, and the record of those that a model was trained on.

The distance between two images is 1 minus the correlation of their features.
"""

import base64
import functools
import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypedDict

import cv2
import numpy as np

BUCKET_SIZE = 2048
"""The largest number of images whose pairwise distances are computed at once."""
_TREE_COUNT = 6
_SPLIT_COLUMN_COUNT = 8
_THUMBNAIL_SIDE = 16
_FEATURE_COUNT = 256
_HASH_BYTE_COUNT = 8
_CHROMA_WEIGHT = 0.3
"""JPEG compression changes color much more than it changes luminance."""
_COPY_DISTANCE_FRACTION = 0.3
"""Copies, such as resized or recompressed files, are within this fraction of the distance below
which images are near duplicates."""


@dataclass(frozen=True)
class Fingerprints:
    """The fingerprints of a sequence of images.

    Attributes:
        hashes: A uint64 hash of the pixels of each image, `(image_count,)`.
        features: float16 unit vectors, `(image_count, 256)`, which are nearly equal for an image
            and its copy. The vector of a constant image is 0.
    """

    hashes: np.ndarray
    features: np.ndarray

    def __len__(self) -> int:
        return len(self.hashes)

    def take(self, indices: np.ndarray) -> Fingerprints:
        """Returns the fingerprints at integer `indices`, or under a Boolean mask."""
        return Fingerprints(self.hashes[indices], self.features[indices])


class TrainingRecord(TypedDict):
    """The fingerprints of a model's training images, as they are stored in its metadata.

    They take 40 bytes for each image, which is too few to reconstruct it.

    Attributes:
        hashes: The little-endian uint64 hash of each image, in Base64.
        signs: The packed sign bits of each image's features, in Base64.
        max_distance: The distance below which two images of that dataset are near duplicates.
    """

    hashes: str
    signs: str
    max_distance: float


def compute_fingerprints(images: Iterable[np.ndarray]) -> Fingerprints:
    """Fingerprints `(height, width, 1 or 3)` images, of which only one is in memory at a time."""
    hashes, features = bytearray(), bytearray()
    for image in images:
        hashes += hashlib.sha256(np.ascontiguousarray(image)).digest()[:_HASH_BYTE_COUNT]
        features += _compute_features(image).astype("<f2").tobytes()
    return Fingerprints(
        np.frombuffer(hashes, "<u8"), np.frombuffer(features, "<f2").reshape(-1, _FEATURE_COUNT)
    )


def encode_record(fingerprints: Fingerprints, max_distance: float) -> TrainingRecord:
    """Encodes the fingerprints of a model's training images for JSON."""
    return {
        "hashes": base64.b64encode(fingerprints.hashes.tobytes()).decode(),
        "signs": base64.b64encode(np.packbits(fingerprints.features > 0).tobytes()).decode(),
        "max_distance": max_distance,
    }


def find_recorded(images: Fingerprints, records: Iterable[TrainingRecord]) -> np.ndarray:
    """Returns a mask of the `images` that are a copy of an image in any of `records`."""
    is_recorded = np.zeros(len(images), bool)
    is_constant = ~images.features.any(axis=1)
    for record in records:
        hashes = np.frombuffer(base64.b64decode(record["hashes"]), "<u8")
        sign_bits = np.unpackbits(np.frombuffer(base64.b64decode(record["signs"]), "uint8"))
        # The fraction of signs that differ estimates the angle between two vectors divided by π,
        # and the distance between their sign vectors is twice that fraction.
        max_angle = np.arccos(1 - _COPY_DISTANCE_FRACTION * record["max_distance"])
        has_neighbor = _find_neighbors(
            queries=_convert_to_sign_vectors(images.features > 0),
            references=_convert_to_sign_vectors(sign_bits.reshape(len(hashes), -1)),
            max_distance=2 * max_angle / np.pi,
        )
        is_recorded |= (has_neighbor & ~is_constant) | np.isin(images.hashes, hashes)
    return is_recorded


def find_copies(images: Fingerprints, originals: Fingerprints, max_distance: float) -> np.ndarray:
    """Returns a mask of the `images` that a stored record of `originals` would match."""
    return find_recorded(images, [encode_record(originals, max_distance)])


def iterate_buckets(features: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Searches for near neighbors with a random projection forest, in O(n log n) time.

    Yields:
        The indices of at most `BUCKET_SIZE` similar rows of `features`, and their distance matrix.
    """
    rng = np.random.default_rng(0)
    tree_count = _TREE_COUNT if len(features) > BUCKET_SIZE else 1
    pending_nodes = [np.arange(len(features))] * tree_count
    while pending_nodes:
        indices = pending_nodes.pop()
        if len(indices) <= BUCKET_SIZE:
            vectors = features[indices].astype("float32")
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-6)
            yield indices, (1 - vectors @ vectors.T).clip(0)
            continue
        # The features are random projections already, so a few columns make a random direction.
        columns = rng.choice(_FEATURE_COUNT, _SPLIT_COLUMN_COUNT, replace=False)
        order = np.argsort(features[indices[:, None], columns].sum(axis=1, dtype="float32"))
        pending_nodes += np.array_split(indices[order], 2)


def _compute_features(image: np.ndarray) -> np.ndarray:
    """Returns a normalized random projection of the zero-mean thumbnail of `image`."""
    size = _THUMBNAIL_SIDE, _THUMBNAIL_SIDE
    thumbnail = cv2.resize(image.astype("float32"), size, interpolation=cv2.INTER_AREA)
    thumbnail = np.atleast_3d(thumbnail)
    gray = thumbnail.mean(axis=2, keepdims=True)
    values = (gray + _CHROMA_WEIGHT * (thumbnail - gray)).ravel()
    vector = (values - values.mean()) @ _get_projection_matrix()[: len(values)]
    norm = np.linalg.norm(vector)
    return vector / norm if norm > 1 else 0 * vector


def _convert_to_sign_vectors(sign_bits: np.ndarray) -> np.ndarray:
    """Converts rows of bits to unit vectors with those signs."""
    return (2 * sign_bits.astype("float16") - 1) / np.float16(_FEATURE_COUNT**0.5)


def _find_neighbors(queries: np.ndarray, references: np.ndarray, max_distance: float) -> np.ndarray:
    """Returns a mask of the `queries` that are within `max_distance` of any of `references`."""
    has_neighbor = np.zeros(len(queries), bool)
    for bucket, distances in iterate_buckets(np.concatenate([queries, references])):
        is_query = bucket < len(queries)
        is_near = distances[is_query][:, ~is_query] < max_distance
        has_neighbor[bucket[is_query]] |= is_near.any(axis=1)
    return has_neighbor


@functools.cache
def _get_projection_matrix() -> np.ndarray:
    """Stored records depend on this matrix. NumPy never changes the stream of `RandomState`."""
    shape = 3 * _THUMBNAIL_SIDE**2, _FEATURE_COUNT
    return np.random.RandomState(0).standard_normal(shape).astype("float32")
