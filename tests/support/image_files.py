"""Encodes test images, optionally with an EXIF orientation or with several frames."""

import io

import numpy as np
from PIL import ExifTags, Image

STORED_FOR_ORIENTATION = {
    1: lambda pixels: pixels,
    2: np.fliplr,
    3: lambda pixels: np.rot90(pixels, 2),
    4: np.flipud,
    5: lambda pixels: pixels.transpose(1, 0, 2),
    6: np.rot90,
    7: lambda pixels: np.rot90(pixels, 2).transpose(1, 0, 2),
    8: lambda pixels: np.rot90(pixels, -1),
}
"""For each EXIF orientation, the function from the displayed pixels to the stored ones."""


def encode_image(pixels, image_format="PNG", orientation=None, **options):
    """Returns the content of an image file that is displayed as `pixels`, an array or an image."""
    if orientation:
        options["exif"] = Image.Exif()
        options["exif"][ExifTags.Base.Orientation] = orientation
        pixels = STORED_FOR_ORIENTATION[orientation](np.asarray(pixels))
    image = Image.fromarray(pixels) if isinstance(pixels, np.ndarray) else pixels
    file = io.BytesIO()
    image.save(file, image_format, **options)
    return file.getvalue()


def save_frames(path, frames):
    """Saves Pillow images as one multi-page or animated file."""
    frames[0].save(path, save_all=True, append_images=frames[1:])
