"""Infers a model's input size, channels and bit depth from a sample of a dataset."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from keras_stn.data.custom.examples import Example
from keras_stn.inference.preprocessing import Framing
from keras_stn.io.parallel import map_with_errors
from keras_stn.validation import Size, normalize_size

IDENTITY_LEVELS = (0, 255)
"""The `levels` with which `Framing` keeps the values of both 8-bit and 16-bit images."""
_SAMPLE_SIZE = 128
_LONG_SIDE_RANGE = (24, 64)
_MIN_SIDE = 8
_MIN_SQUARE_RATIO = 0.85
"""Images of varying shapes get a square input if their median aspect ratio is this close to 1."""
_THUMBNAIL_FRAMING = Framing((16, 16, 3), levels=IDENTITY_LEVELS)


class _ImageProperties(NamedTuple):
    height: int = 1
    width: int = 1
    is_16_bit: bool = False
    has_color: bool = False


def sample_examples(examples: Iterable[Example]) -> tuple[list[Example], Iterable[Example]]:
    """Returns a sample of `examples`, and an iterable that still yields all of them.

    The sample is evenly spaced in a list, and the first examples of an iterator.
    """
    if isinstance(examples, list):
        return examples[:: max(1, len(examples) // _SAMPLE_SIZE)], examples
    iterator = iter(examples)
    sample = list(itertools.islice(iterator, _SAMPLE_SIZE))
    return sample, itertools.chain(sample, iterator)


def infer_preprocessing(
    sample: Iterable[Example], size: Size | None, channels: int | None, keep_aspect: bool
) -> Framing:
    """Returns the preprocessing that suits most of `sample`. The arguments are `load_images`'s.

    If at least half of the images have 16 bits, its `levels` are `IDENTITY_LEVELS`.
    """
    if channels not in (None, 1, 3):
        raise ValueError(f"channels is {channels!r}, expected 1 or 3")
    # Unreadable images are reported later, when all images are read.
    images = [
        result
        for _, result in map_with_errors(_read_properties, sample)
        if not isinstance(result, Exception)
    ] or [_ImageProperties()]
    height, width = normalize_size("size", _infer_size(images) if size is None else size)
    if channels is None:
        channels = 3 if any(image.has_color for image in images) else 1
    is_mostly_16_bit = np.mean([image.is_16_bit for image in images]) >= 0.5
    levels = IDENTITY_LEVELS if is_mostly_16_bit else None
    return Framing((height, width, channels), keep_aspect=keep_aspect, levels=levels)


def _read_properties(example: Example) -> _ImageProperties:
    image = example.decode(_THUMBNAIL_FRAMING)
    has_color = bool(np.ptp(_THUMBNAIL_FRAMING(image), axis=2).any())
    if isinstance(image, np.ndarray):
        return _ImageProperties(image.shape[0], image.shape[1], is_16_bit=True, has_color=has_color)
    return _ImageProperties(image.height, image.width, is_16_bit=False, has_color=has_color)


def _infer_size(images: Sequence[_ImageProperties]) -> tuple[int, int]:
    """Returns the `(height, width)` with the median aspect ratio and the clipped median length."""
    heights = np.array([image.height for image in images])
    widths = np.array([image.width for image in images])
    long_side = np.clip(np.median(np.maximum(heights, widths)), *_LONG_SIDE_RANGE)
    ratios = heights / widths
    ratio = np.median(ratios)
    if np.ptp(ratios) > 0 and _MIN_SQUARE_RATIO < ratio < 1 / _MIN_SQUARE_RATIO:
        ratio = 1
    height = max(_MIN_SIDE, round(long_side * min(1, ratio)))
    width = max(_MIN_SIDE, round(long_side * min(1, 1 / ratio)))
    return height, width
