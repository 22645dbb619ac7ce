"""Validation of the pixel range on the host."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from keras_stn.inference.pixel_range import validate_pixel_range


def is_concrete_array(value: object) -> bool:
    """Returns whether `value` is a NumPy array. A backend tensor may be an abstract tracer."""
    return isinstance(value, np.ndarray)


@contextlib.contextmanager
def validate_dataset(dataset: Any, find_images: Callable[[Any], Any]) -> Iterator[Any]:
    """Validates the pixel range of the first batch of `dataset`, and yields `dataset`.

    Unlike the TensorFlow implementation, this opens an extra iterator, so it advances a dataset
    that is stateful or that reshuffles on each iteration.
    """
    images = find_images(next(iter(dataset), None))
    if images is not None:
        validate_pixel_range("images", images)
    yield dataset
