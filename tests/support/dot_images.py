"""Images of one bright dot, whose position reveals a rotation or a translation."""

import numpy as np
from scipy import ndimage

DOT_CENTER = (5.5, 13.5)
"""`(row, column)`, directly above the center of the image."""


def make_dot_images(count):
    images = np.zeros((count, 28, 28, 1), "uint8")
    images[:, 4:8, 12:16] = 255
    return images


def measure_dot_centers(images):
    return np.array([ndimage.center_of_mass(np.squeeze(image)) for image in images])


def measure_dot_angles(images):
    """Returns the counterclockwise angle from straight up to each dot, in degrees."""
    y, x = measure_dot_centers(images).T - 13.5
    return np.degrees(np.arctan2(-x, -y))
