"""Decodes and resizes each image of a dataset once, and stores the result on disk."""

import dataclasses
import hashlib
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from PIL import Image

from keras_stn.data.custom.default_preprocessing import IDENTITY_LEVELS
from keras_stn.data.custom.disk_cache import ArrayFile, LazyImageArray
from keras_stn.data.custom.examples import Example, Label
from keras_stn.inference.pixel_range import validate_extremes
from keras_stn.inference.preprocessing import Framing
from keras_stn.io.images import ImageSource
from keras_stn.io.intensity import MAX_16_BIT
from keras_stn.io.parallel import map_with_errors
from keras_stn.io.skipped_inputs import SkippedInputs, SkipReason

_DIGEST_LENGTH = 16


class StoredExample(NamedTuple):
    """An `Example` whose image is at `storage_index` in an `ImageStore`."""

    name: str
    storage_index: int
    label: Label
    group: str


class ImageStore:
    """The resized images of all splits.

    They are stored with their 8-bit or 16-bit values, and scaled to 0..255 when they are read. So
    the 16-bit range can be fitted after a single pass over the data.

    Args:
        framing: The preprocessing.
        skipped: Receives the unreadable files.
    """

    def __init__(self, framing: Framing, skipped: SkippedInputs) -> None:
        self.framing = framing
        self._skipped = skipped
        levels = IDENTITY_LEVELS if framing.levels else framing.levels
        self._unscaled_framing = dataclasses.replace(framing, levels=levels)
        self._file = ArrayFile(framing.shape, "uint16" if framing.levels else "uint8")
        self._is_16_bit = bytearray()
        self._training_hash = hashlib.sha256()
        self._training_16_bit_range = MAX_16_BIT, 0

    @property
    def training_digest(self) -> str:
        """A hash of the training images and labels. Runs store it, so it must not change."""
        return self._training_hash.hexdigest()[:_DIGEST_LENGTH]

    def add_split(
        self, split: str, examples: Iterable[Example], is_training: bool
    ) -> list[StoredExample]:
        """Stores the images of one split, and skips its unreadable files.

        Raises:
            ValueError: If an image in memory is invalid, or the values are not in 0..255.
        """
        stored_examples = []
        value_range = math.inf, -math.inf
        for example, result in map_with_errors(self._preprocess_image, examples):
            if isinstance(result, Exception):
                if not isinstance(example.image, ImageSource):
                    raise result
                self._skipped.add(SkipReason.UNREADABLE, example.name, str(result))
                continue
            pixels, is_16_bit = result
            index = len(self._is_16_bit)
            stored_examples.append(StoredExample(example.name, index, example.label, example.group))
            self._file.append(pixels)
            self._is_16_bit.append(is_16_bit)
            # An array is checked before it is rounded and resized, which would hide its range.
            is_array = not isinstance(example.image, ImageSource | Image.Image)
            value_range = _extend_range(
                value_range, np.asarray(example.image) if is_array else pixels
            )
            if is_training:
                self._training_hash.update(pixels.tobytes() + ascii(example.label).encode())
                if is_16_bit:
                    self._training_16_bit_range = _extend_range(self._training_16_bit_range, pixels)
        if stored_examples:
            validate_extremes(f"the {split} images", *value_range)
        return stored_examples

    def fit_levels(self) -> None:
        """Sets the `levels` of `framing` to the range of the 16-bit training images."""
        low, high = self._training_16_bit_range
        self.framing = dataclasses.replace(self.framing, levels=(low, max(high, low + 1)))

    def create_view(self, indices: np.ndarray) -> LazyImageArray:
        """Returns an array-like view of the images at the storage `indices`, in 0..255."""
        return LazyImageArray(self._read_images, indices, self.framing.shape)

    def _read_images(self, indices: np.ndarray) -> np.ndarray:
        images = self._file.read(indices)
        if not self.framing.levels:
            return images
        images = images.astype("float32")
        is_16_bit = np.reshape([self._is_16_bit[index] for index in indices], (-1, 1, 1, 1))
        return np.where(is_16_bit, self.framing.scale_levels(images), images)

    def _preprocess_image(self, example: Example) -> tuple[np.ndarray, bool]:
        """Returns the resized pixels, and whether they have 16 bits."""
        image = example.decode(self._unscaled_framing)
        return self._unscaled_framing(image), isinstance(image, np.ndarray)


def _extend_range[Number: (int, float)](
    value_range: tuple[Number, Number], values: np.ndarray
) -> tuple[Number, Number]:
    low, high = value_range
    return min(low, values.min().item()), max(high, values.max().item())
