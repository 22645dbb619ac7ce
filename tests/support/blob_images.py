"""Images of three Gaussian blobs in a known pose, and a classifier whose best pose is known."""

import keras
import numpy as np

BLOB_CENTERS = np.array(
    [
        [(0, -0.5), (0.3, 0.1), (0, 0.5)],
        [(-0.45, 0), (0, 0), (0.1, 0.55)],
        [(-0.3, -0.4), (0.45, -0.25), (0.5, 0.1)],
    ]
)
"""The normalized `(x, y)` of each class's blobs. No class has a symmetry."""
_BLOB_INTENSITIES = [250, 180, 130]
_BLOB_VARIANCE = 3
_CLASS_COUNT = len(BLOB_CENTERS)


def make_blob_image(label, angle=0.0, mirrored=False, shift=(0, 0), size=(24, 24)):
    """Draws the blobs analytically: mirrored, rotated counterclockwise, and then shifted."""
    x, y = (BLOB_CENTERS[label] * min(size) / 2).T
    if mirrored:
        x = -x
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    x, y = x * cos + y * sin + shift[0], y * cos - x * sin + shift[1]
    rows, columns = (np.arange(length) + 0.5 - length / 2 for length in size)
    squared_distances = (rows[:, None, None] - y) ** 2 + (columns[:, None] - x) ** 2
    pixels = np.exp(-squared_distances / (2 * _BLOB_VARIANCE)) @ _BLOB_INTENSITIES
    return pixels.clip(0, 255)[..., None].astype("float32")


def build_template_classifier(size=(24, 24)):
    """Builds a classifier that scores each class by correlation with its upright image."""
    templates = [make_blob_image(label, size=size).ravel() for label in range(_CLASS_COUNT)]
    kernel = np.stack(templates, axis=1)
    dense = keras.layers.Dense(_CLASS_COUNT, use_bias=False)
    network = keras.Sequential([keras.Input((*size, 1)), keras.layers.Flatten(), dense])
    network.set_weights([kernel / np.linalg.norm(kernel, axis=0) / 50])
    return network


def make_rotated_blobs(count, seed=0):
    """Returns `count` images at uniformly random angles, their labels, and the angles."""
    labels = np.arange(count) % _CLASS_COUNT
    angles = np.random.default_rng(seed).uniform(-180, 180, count)
    return np.stack(list(map(make_blob_image, labels, angles, strict=True))), labels, angles


def compute_angle_distance(first, second):
    """Returns the distance between two angles on the circle, in degrees."""
    return np.degrees(np.abs(np.angle(np.exp(1j * np.radians(np.subtract(first, second))))))
