"""3×3 homographies in NumPy, which map points `(x, y)`."""

import numpy as np

_MIN_HOMOGENEOUS_W = 0.1
"""Keeps projected points in front of the camera."""


def project_points(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Applies the homography `matrix` to `(point_count, 2)` points."""
    homogeneous = points @ matrix[:, :2].T + matrix[:, 2]
    return homogeneous[:, :2] / np.maximum(homogeneous[:, 2:], _MIN_HOMOGENEOUS_W)


def make_similarity_matrix(angle: float, offset: np.ndarray, scale: float = 1.0) -> np.ndarray:
    """Returns the matrix that scales, rotates by `angle` radians, and translates by `offset`."""
    cos, sin = scale * np.cos(angle), scale * np.sin(angle)
    return np.array([[cos, -sin, offset[0]], [sin, cos, offset[1]], [0, 0, 1]])


def make_translation_matrix(offset: np.ndarray) -> np.ndarray:
    """Returns the matrix that translates by `offset`."""
    return make_similarity_matrix(0, offset)


def make_rotation_matrix(angle: float, scale: float = 1.0) -> np.ndarray:
    """Returns the matrix that scales and rotates about the origin, by `angle` radians."""
    return make_similarity_matrix(angle, np.zeros(2), scale)


def make_scaling_matrix(factors: np.ndarray) -> np.ndarray:
    """Returns the matrix that multiplies `(x, y)` by `factors`."""
    return np.diag([*factors, 1])


def make_denormalization_matrix(half_size: np.ndarray) -> np.ndarray:
    """Returns the matrix from normalized coordinates to the pixels of an image.

    Args:
        half_size: Half of the image's `(width, height)`.
    """
    return make_translation_matrix(half_size) @ make_scaling_matrix(half_size)


def compose_with_normalization(matrix: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Converts a `matrix` from normalized coordinates into one from the pixels of `image`."""
    half_size = np.array(image.shape[1::-1]) / 2
    return matrix @ make_scaling_matrix(1 / half_size) @ make_translation_matrix(-half_size)


def rotate_quarter(vector: np.ndarray) -> np.ndarray:
    """Rotates `(x, y)` by 90 degrees, clockwise when y points down."""
    return np.array([-vector[1], vector[0]])
