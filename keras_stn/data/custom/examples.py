"""One labeled image, and the conversion of its pixels and its label to common types."""

import os
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
from PIL import Image

from keras_stn.annotations.class_tables import clean_label
from keras_stn.inference.preprocessing import Framing
from keras_stn.io.images import DecodedImage, ImageSource
from keras_stn.io.intensity import convert_to_integers, remove_transparency

type Label = str | int
"""A class name or a class index."""

_ONE_HOT_THRESHOLD = 0.5
_MAX_ROUNDED_8_BIT = 255.5
"""The exclusive limit of the values that round to at most 255."""


class Example(NamedTuple):
    """One image of a user's dataset.

    Attributes:
        name: The file path, or the position in an array.
        image: A file, a Pillow image or an array.
        label: The class.
        group: If not empty, a key that the images of one object share.
    """

    name: str
    image: ImageSource | Image.Image | npt.ArrayLike
    label: Label
    group: str = ""

    def decode(self, framing: Framing) -> DecodedImage:
        """Returns the image. A file is decoded at the size and the depth that `framing` needs."""
        if isinstance(self.image, ImageSource):
            return framing.open(self.image)
        return _convert_to_decoded_image(self.image, self.name)


def parse_label(value: npt.ArrayLike) -> Label:
    """Converts a string, an integer-valued number or a one-hot vector to a `Label`.

    Raises:
        ValueError: If `value` is none of these.
    """
    values = np.ravel(value)
    is_numeric_vector = values.size > 1 and values.dtype.kind in "buif"
    if is_numeric_vector and np.sum(values > _ONE_HOT_THRESHOLD) == 1:
        return int(values.argmax())
    scalar = values.tolist()[0] if values.size == 1 else None
    if isinstance(scalar, str | bytes):
        return clean_label(os.fsdecode(scalar))
    if not isinstance(scalar, int | float) or not float(scalar).is_integer():
        raise ValueError(
            f"a label is {value!s}, expected a class name, a class index or a one-hot vector"
        )
    return int(scalar)


def _convert_to_decoded_image(image: Image.Image | npt.ArrayLike, name: str) -> DecodedImage:
    """Converts an image in memory to what decoding a file with its pixels would return."""
    if isinstance(image, Image.Image):
        has_high_depth = image.mode.startswith(("I", "F"))
        image = convert_to_integers(np.asarray(image)) if has_high_depth else image.convert("RGBA")
    pixels = np.asarray(image)
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or not pixels.size:
        raise ValueError(
            f"{name} has shape {pixels.shape}, expected (height, width) and 1, 3 or 4 channels"
        )
    if pixels.dtype == "uint16":
        return pixels[..., :3]
    is_numeric = pixels.dtype.kind in "buif"
    if not is_numeric or not 0 <= pixels.min() <= pixels.max() < _MAX_ROUNDED_8_BIT:
        raise ValueError(
            f"the values of {name} run from {pixels.min()} to {pixels.max()}, expected 0 to 255, "
            "or uint16"
        )
    if pixels.dtype != "uint8":
        pixels = pixels.astype("float32").round().astype("uint8")
    return remove_transparency(Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels))
