"""The random number generator of synthetic scenes."""

import colorsys
import enum
import math
from collections.abc import Sequence

import cv2
import numpy as np

type Range = tuple[float, float]

_MAX_ANGLE = 7
"""A little over 2π. The value is part of what a seed generates."""


class RandomStream(enum.IntEnum):
    """The seed key that makes the generators of different purposes independent."""

    SCENE = 0
    TEMPLATE = 1
    TEXTURE = 2
    BATCH = 3


class SceneRandom(np.random.Generator):
    """A NumPy generator with the distributions that scenes use.

    Args:
        *keys: Non-negative integers that seed it, such as a seed, a `RandomStream` and an index.
    """

    def __init__(self, *keys: int) -> None:
        super().__init__(np.random.PCG64(keys))

    def sample_bernoulli(self, probability: float) -> bool:
        """Returns `True` with `probability`."""
        return self.random() < probability

    def sample_log_uniform(self, low: float, high: float) -> float:
        """Returns a number between `low` and `high` whose logarithm is uniform."""
        return low * (high / low) ** self.random()

    def sample_integer(self, low: int, high: int) -> int:
        """Returns a uniform integer from `low` to `high`, both inclusive."""
        return int(self.integers(low, high + 1))

    def sample_choice[Item](self, items: Sequence[Item]) -> Item:
        """Returns one of `items`, uniformly. Repeating an item raises its probability."""
        return items[int(self.integers(len(items)))]

    def sample_angle(self) -> float:
        """Returns an approximately uniform angle in radians."""
        return self.uniform(0, _MAX_ANGLE)

    def sample_direction(self) -> np.ndarray:
        """Returns a uniform unit vector `(x, y)`."""
        angle = self.uniform(0, 2 * math.pi)
        return np.array([math.cos(angle), math.sin(angle)])

    def sample_color(
        self, *, hue: Range = (0, 1), saturation: Range = (0, 0.9), value: Range = (0.05, 1)
    ) -> np.ndarray:
        """Returns an RGB color in 0..255 that is uniform in the given HSV ranges."""
        hsv = self.uniform(*hue) % 1, self.uniform(*saturation), self.uniform(*value)
        return 255 * np.array(colorsys.hsv_to_rgb(*hsv))

    def sample_smooth_noise(self, grid_size: tuple[int, int], size: tuple[int, int]) -> np.ndarray:
        """Returns bicubically upsampled Gaussian noise of about unit variance.

        Args:
            grid_size: The `(width, height)` of the grid of independent samples.
            size: The `(width, height)` of the result.
        """
        samples = self.standard_normal(grid_size[::-1], "float32")
        return cv2.resize(samples, size, interpolation=cv2.INTER_CUBIC)
