"""Samples the viewpoint from which a scene's document is seen."""

import numpy as np

from keras_stn.data.scenes.matrices import (
    make_rotation_matrix,
    make_scaling_matrix,
    make_similarity_matrix,
    project_points,
)
from keras_stn.data.scenes.sampling import SceneRandom
from keras_stn.geometry.homography import IMAGE_CORNERS

_FILL_RANGES = ((0.33, 0.7), (0.5, 0.9), (0.6, 0.98), (0.8, 1.12))
"""Equally likely ranges of the size of the document's bounding box, relative to the image."""
_CLUTTERED_FILL_RANGE = (0.4, 0.9)
_TILT_STDDEV = 0.38
_MAX_TILT = 0.95
"""The largest angle between the optical axis and the plane's normal, in radians."""
_DISTANCE_RANGE = (1.5, 3.2)
"""The camera's distance, in half-lengths of a document that fills the image."""
_OVERSHOOT = 0.1
"""How far, in normalized coordinates, a document may extend beyond the image."""
_OVERSHOOT_PROBABILITY = 0.15
_ANY_ROLL_PROBABILITY = 0.25
_MISMATCHED_ORIENTATION_PROBABILITY = 0.35
"""The probability of a portrait document in a landscape image, or the reverse."""


def sample_camera_matrix(
    rng: SceneRandom, half_size: np.ndarray, aspect_ratio: float, is_cluttered: bool
) -> np.ndarray:
    """Returns a random homography from the document's plane to normalized image coordinates.

    Args:
        rng: The random number generator.
        half_size: Half of the `(width, height)` of the document, which is centered on the origin.
        aspect_ratio: The image's width divided by its height.
        is_cluttered: Whether to leave room for clutter around the document.
    """
    roll = _sample_roll(
        rng, is_same_orientation=(half_size[0] > half_size[1]) == (aspect_ratio > 1)
    )
    fill = rng.uniform(*rng.sample_choice(_FILL_RANGES))
    if is_cluttered:
        fill = rng.uniform(*_CLUTTERED_FILL_RANGE)
    tilt = min(abs(rng.normal(0, _TILT_STDDEV)), _MAX_TILT)
    tilt_axis = rng.sample_angle()
    distance = half_size.max() * rng.uniform(*_DISTANCE_RANGE) / fill
    tilt_matrix = np.array([[1, 0, 0], [0, np.cos(tilt), 0], [0, np.sin(tilt) / distance, 1]])
    view = make_rotation_matrix(roll - tilt_axis) @ tilt_matrix @ make_rotation_matrix(tilt_axis)

    corners = project_points(view, IMAGE_CORNERS * half_size)
    low, high = corners.min(axis=0), corners.max(axis=0)
    image_half_size = np.array([aspect_ratio, 1]) / max(aspect_ratio, 1)
    scale = fill * (2 * image_half_size / (high - low)).min()
    max_offset = np.maximum(image_half_size - scale * (high - low) / 2, 0)
    if rng.sample_bernoulli(_OVERSHOOT_PROBABILITY):
        max_offset += _OVERSHOOT
    offset = max_offset * rng.triangular(-1, 0, 1, 2) - scale * (low + high) / 2
    return (
        make_scaling_matrix(1 / image_half_size) @ make_similarity_matrix(0, offset, scale) @ view
    )


def _sample_roll(rng: SceneRandom, is_same_orientation: bool) -> float:
    """Returns the rotation about the optical axis, which is mostly near a multiple of π/2."""
    quarter_rotation_count = rng.sample_choice([0, 0, 0, 2])
    should_mismatch = rng.sample_bernoulli(_MISMATCHED_ORIENTATION_PROBABILITY)
    direction = rng.sample_choice([-1, 1])
    if should_mismatch == is_same_orientation:
        quarter_rotation_count += direction
    if rng.sample_bernoulli(_ANY_ROLL_PROBABILITY):
        return rng.sample_angle()
    return quarter_rotation_count * np.pi / 2 + rng.normal(0, 0.12)
