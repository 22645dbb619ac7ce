"""Decodes image files as they are displayed."""

import contextlib
import math
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np
import pillow_heif
from PIL import Image

from keras_stn.io.image_metadata import (
    METADATA_ERRORS,
    TRANSPOSITIONS,
    ImageHeader,
    parse_header,
    read_orientation,
    read_stretch,
)
from keras_stn.io.intensity import convert_to_8_bit_image, convert_to_integers, remove_transparency
from keras_stn.io.paths import SourcePath
from keras_stn.io.warning_filter import suppress_warnings

UNDECODABLE_FORMATS = "BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"
"""Pillow identifies these but has no decoder, or would execute the file with Ghostscript."""
_BAND_PIXEL_COUNT = 2**16
"""Pixels copied out of Pillow at a time. Copying all at once would make two temporary copies."""
_MAX_14_BIT_UPPER_BYTE = 63
_DECODING_ERRORS = (
    *METADATA_ERRORS,
    *(OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error),
    Image.DecompressionBombError,
)

type DecodedImage = Image.Image | np.ndarray
"""An 8-bit image, or uint16 pixels of shape `(height, width, 1 or 3)`."""

pillow_heif.register_heif_opener(thumbnails=False)


class UnreadableImageError(ValueError):
    """A file cannot be decoded. The message names the file and the cause."""


@dataclass(frozen=True)
class Frame:
    """One image of a multi-page file, named like `scan.tif#2`.

    The file's default image, usually its first, is represented by the path alone.

    Attributes:
        file: The multi-page file.
        index: The zero-based index of the image.
    """

    file: SourcePath
    index: int

    @property
    def name(self) -> str:
        """The file's name with the one-based page number."""
        return f"{self.file.name}#{self.index + 1}"

    def __str__(self) -> str:
        return f"{self.file}#{self.index + 1}"


ImageSource = SourcePath | Frame


def split_source(source: ImageSource) -> tuple[SourcePath, int | None]:
    """Returns the file, and the frame's index unless it is the file's default image."""
    return (source.file, source.index) if isinstance(source, Frame) else (source, None)


def get_source_file(source: ImageSource) -> SourcePath:
    """Returns the file that contains `source`."""
    return source.file if isinstance(source, Frame) else source


@contextlib.contextmanager
def open_image(file: IO[bytes], name: str, frame_index: int | None = None) -> Iterator[Image.Image]:
    """Opens `file` with Pillow, and suppresses Pillow's warnings about it inside the block.

    Args:
        file: A seekable binary stream.
        name: The file's name, for error messages.
        frame_index: The frame to select, or `None` for the default image.

    Yields:
        The image, whose pixels are not loaded yet.

    Raises:
        UnreadableImageError: For any decoding error, including those inside the block.
    """
    try:
        # Pillow rejects more than 179 megapixels before decoding, and only warns from half of that.
        with suppress_warnings(), Image.open(file) as image:
            if image.format in UNDECODABLE_FORMATS:
                raise ValueError(f"{image.format} files are not supported")
            if frame_index is not None:
                image.seek(frame_index)
            yield image
    except Image.UnidentifiedImageError as error:
        message = f"{name} is not a readable image: its format is unknown"
        raise UnreadableImageError(message) from error
    except _DECODING_ERRORS as error:
        raise UnreadableImageError(f"{name} is not a readable image: {error}") from error


def open_displayed_image(
    file: IO[bytes], name: str, min_side: int | None = None, frame_index: int | None = None
) -> Image.Image:
    """Decodes an image as it is displayed: oriented, opaque, 8-bit and with square pixels.

    Args:
        file: A seekable binary stream.
        name: The file's name, for error messages.
        min_side: If given, a JPEG may be decoded at a reduced scale that leaves both sides at
            least this long.
        frame_index: The frame to decode, or `None` for the default image.

    Returns:
        A Pillow image in any 8-bit mode.

    Raises:
        UnreadableImageError: If the file cannot be decoded.
    """
    image, stretch = _decode_image(file, name, min_side, frame_index, keep_depth=False)
    return _stretch_image(_convert_to_pillow(image), stretch)


def open_full_depth_image(
    file: IO[bytes], name: str, min_side: int | None = None, frame_index: int | None = None
) -> DecodedImage:
    """Like `open_displayed_image`, but returns a 16-bit file's values, without any alpha."""
    image, stretch = _decode_image(file, name, min_side, frame_index, keep_depth=True)
    if isinstance(image, Image.Image):
        return _stretch_image(image, stretch)
    return np.atleast_3d(stretch_pixels(image, stretch))


def read_pixels(source: ImageSource) -> np.ndarray:
    """Decodes `source` to oriented uint8 RGB pixels, of shape `(height, width, 3)`.

    Non-square pixels are not stretched, since corner labels refer to the file's own pixels.
    """
    file, frame_index = split_source(source)
    with file.open("rb") as stream:
        image, _ = _decode_image(stream, str(source), None, frame_index, keep_depth=False)
    image = _convert_to_pillow(image)
    pixels = np.empty((image.height, image.width, 3), "uint8")
    row_count = math.ceil(_BAND_PIXEL_COUNT / image.width)
    for top in range(0, image.height, row_count):
        band = image.crop((0, top, image.width, min(top + row_count, image.height)))
        pixels[top : top + row_count] = band if band.mode == "RGB" else band.convert("RGB")
    return pixels


def read_header(source: ImageSource) -> ImageHeader:
    """Reads the metadata of `source` without decoding its pixels."""
    file, frame_index = split_source(source)
    with file.open("rb") as stream, open_image(stream, str(source), frame_index) as image:
        return parse_header(image)


def stretch_pixels(pixels: np.ndarray, stretch: tuple[float, float]) -> np.ndarray:
    """Resizes `pixels` by the factors for x and y of `ImageHeader.stretch`."""
    if stretch == (1, 1):
        return pixels
    import cv2  # Imported on first use, since `predict` starts faster without it.

    return cv2.resize(pixels, None, fx=stretch[0], fy=stretch[1], interpolation=cv2.INTER_LINEAR)


def _stretch_image(image: Image.Image, stretch: tuple[float, float]) -> Image.Image:
    if stretch == (1, 1):
        return image
    return Image.fromarray(stretch_pixels(np.asarray(image.convert("RGB")), stretch))


def _convert_to_pillow(image: DecodedImage) -> Image.Image:
    return convert_to_8_bit_image(image) if isinstance(image, np.ndarray) else image


def _decode_image(
    file: IO[bytes], name: str, min_side: int | None, frame_index: int | None, keep_depth: bool
) -> tuple[DecodedImage, tuple[float, float]]:
    """Returns the oriented, opaque image, and its `ImageHeader.stretch`."""
    with open_image(file, name, frame_index) as image:
        is_16_bit = _has_16_bit_samples(image)
        if min_side and image.format in ("JPEG", "MPO"):
            image.draft(None, (min_side, min_side))
        if image.format == "PNG":
            image.load()  # Its metadata may follow its pixels.
        orientation = read_orientation(image)
        stretch = read_stretch(image, orientation)
        # Pillow and OpenCV both orient a TIFF as they decode it.
        transposition = None if image.format == "TIFF" else TRANSPOSITIONS.get(orientation)
        image.load()

        def orient_image(stored: Image.Image) -> Image.Image:
            return stored if transposition is None else stored.transpose(transposition)

        if image.mode.startswith(("I", "F")):  # One channel of 16 bits, 32 bits or floats.
            values = convert_to_integers(np.asarray(orient_image(image)))
            if values.dtype == "uint16":
                return values[..., None], stretch
            return Image.fromarray(values), stretch
        # Pillow keeps only the upper byte of 16-bit color, which nearly erases 10 to 14-bit data.
        if is_16_bit and (keep_depth or _fits_14_bits(image)):
            channels = np.moveaxis(_decode_16_bit_color(file, frame_index or 0), 2, 0)
            oriented = [np.asarray(orient_image(Image.fromarray(channel))) for channel in channels]
            return np.dstack(oriented), stretch
        return remove_transparency(orient_image(image)), stretch


def _has_16_bit_samples(image: Image.Image) -> bool:
    """Only the decoder's raw mode, such as `RGB;16B`, shows this, and only before loading."""
    tiles = getattr(image, "tile", [])
    if image.format not in ("PNG", "TIFF") or not tiles:
        return False
    arguments = tiles[0].args
    raw_mode = arguments if isinstance(arguments, str) else arguments[0]
    return ";16" in raw_mode


def _fits_14_bits(upper_bytes: Image.Image) -> bool:
    return np.asarray(upper_bytes.convert("RGB")).max() <= _MAX_14_BIT_UPPER_BYTE


def _decode_16_bit_color(file: IO[bytes], frame_index: int) -> np.ndarray:
    import cv2

    file.seek(0)
    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
    content = np.frombuffer(file.read(), "uint8")
    _, frames = cv2.imdecodemulti(content, flags, range=(frame_index, frame_index + 1))
    if not frames or frames[0].dtype != "uint16":
        raise ValueError("its 16-bit layout is not supported")
    return frames[0]
