"""Reads an image's orientation, pixel aspect ratio and EXIF fields, tolerating malformed ones."""

import contextlib
import struct
from typing import NamedTuple

from PIL import ExifTags, Image

SOURCE_DIGEST_PREFIX = "keras-stn align "
"""The start of a rectified page's EXIF `Software`. A digest of its source's path follows."""
PIXEL_ASPECT_LIMITS = 1.02, 4.5
"""Resolutions that differ by a smaller factor were rounded, and by a larger one are invalid."""
TRANSPOSITIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""The operation that displays a file of each EXIF orientation."""
METADATA_ERRORS = ArithmeticError, LookupError, SyntaxError, TypeError, ValueError, struct.error
"""What Pillow raises for malformed metadata."""

_RESOLUTION_KEYS = "jfif_density", "dpi", "resolution", "aspect"
_MIN_FOCAL_LENGTH, _MAX_FOCAL_LENGTH = 8, 1000
_ICC_COLOR_SPACE = slice(16, 20)
"""The bytes of an ICC profile's header that name its color space."""


class ImageHeader(NamedTuple):
    """The metadata of an image, which is read without decoding its pixels.

    Attributes:
        size: `(width, height)` after the orientation is applied.
        focal_length: The 35 mm equivalent focal length, if the file has a plausible one.
        icc_profile: The color profile, if it is for RGB.
        source_digest: The digest that `align` stored in a page that it wrote, or an empty string.
        orientation: The EXIF or XMP orientation, from 1 to 8.
        stretch: The factors for x and y that make the pixels square. One of them is 1.
    """

    size: tuple[int, int]
    focal_length: float | None
    icc_profile: bytes | None
    source_digest: str
    orientation: int
    stretch: tuple[float, float]


def parse_header(image: Image.Image) -> ImageHeader:
    """Collects the metadata of an open image whose pixels are not loaded yet."""
    width, height = image.size
    icc_profile = image.info.get("icc_profile")
    orientation = read_orientation(image)
    # Pillow applies a TIFF's own orientation tag to its size, and no other orientation.
    is_size_oriented = ExifTags.Base.Orientation in getattr(image, "tag_v2", ())
    if swaps_axes(orientation) and not is_size_oriented:
        width, height = height, width
    is_rgb_profile = isinstance(icc_profile, bytes) and icc_profile[_ICC_COLOR_SPACE] == b"RGB "
    return ImageHeader(
        size=(width, height),
        focal_length=_read_focal_length(image),
        icc_profile=icc_profile if is_rgb_profile else None,
        source_digest=_read_source_digest(image),
        orientation=orientation,
        stretch=read_stretch(image, orientation),
    )


def swaps_axes(orientation: int) -> bool:
    """Returns whether displaying a file of this EXIF orientation swaps its width and height."""
    return orientation >= 5


def read_orientation(image: Image.Image) -> int:
    """Returns the EXIF or XMP orientation, whatever type it was stored as, or 1 if invalid."""
    try:
        value = image.getexif().get(ExifTags.Base.Orientation, 1)
        orientation = int(value[0] if isinstance(value, tuple | bytes) else value)
    except METADATA_ERRORS:
        return 1
    return orientation if orientation in TRANSPOSITIONS else 1


def read_stretch(image: Image.Image, orientation: int) -> tuple[float, float]:
    """Returns the factors for x and y that make the oriented image's pixels square."""
    resolutions = (image.info[key] for key in _RESOLUTION_KEYS if key in image.info)
    min_ratio, max_ratio = PIXEL_ASPECT_LIMITS
    with contextlib.suppress(*METADATA_ERRORS):
        x_resolution, y_resolution = next(resolutions, (1, 1))
        pixel_aspect = float(y_resolution) / float(x_resolution)
        if swaps_axes(orientation):
            pixel_aspect = 1 / pixel_aspect
        if min_ratio < max(pixel_aspect, 1 / pixel_aspect) < max_ratio:
            return max(pixel_aspect, 1), max(1 / pixel_aspect, 1)
    return 1, 1


def _read_focal_length(image: Image.Image) -> float | None:
    with contextlib.suppress(*METADATA_ERRORS):
        value = image.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.FocalLengthIn35mmFilm)
        if isinstance(value, int) and _MIN_FOCAL_LENGTH <= value <= _MAX_FOCAL_LENGTH:
            return float(value)
    return None


def _read_source_digest(image: Image.Image) -> str:
    with contextlib.suppress(*METADATA_ERRORS):
        software = str(image.getexif().get(ExifTags.Base.Software, ""))
        if software.startswith(SOURCE_DIGEST_PREFIX):
            return software.removeprefix(SOURCE_DIGEST_PREFIX)
    return ""
