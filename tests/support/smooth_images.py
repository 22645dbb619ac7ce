"""Random images without high frequencies. This module does not import Keras."""

import numpy as np
from scipy.ndimage import zoom

_GRID_SIDE = 5


def make_smooth_images(count=3, height=20, width=24, channels=3, seed=0):
    """Returns uint8 images that are interpolated from a coarse grid of noise."""
    grid = np.random.default_rng(seed).uniform(0, 255, (count, _GRID_SIDE, _GRID_SIDE, channels))
    return zoom(grid, (1, height / _GRID_SIDE, width / _GRID_SIDE, 1), order=1).astype("uint8")
