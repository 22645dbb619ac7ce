"""Parses JPEG, PNG, EXIF and XMP metadata in a graph, for which TensorFlow has no ops.

A read past the end of a string gives zeros, so malformed metadata never raises an error.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from keras_stn.validation import Tensor

_JPEG_SIGNATURE = b"\xff\xd8"
_JPEG_APP0, _JPEG_APP1, _JPEG_START_OF_SCAN = 0xFFE0, 0xFFE1, 0xFFDA
_JPEG_MARKER_PREFIX, _JPEG_FILL_BYTES = 0xFF00, 0xFFFF
_JFIF_X_DENSITY_OFFSET, _JFIF_Y_DENSITY_OFFSET = 3, 5

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_WIDTH_OFFSET, _PNG_HEIGHT_OFFSET = 16, 20
_PNG_BIT_DEPTH_OFFSET, _PNG_COLOR_TYPE_OFFSET = 24, 25
_PNG_FIRST_ALPHA_COLOR_TYPE = 4

_EXIF_ORIENTATION_TAG = 0x0112
_EXIF_ENTRY_SIZE, _EXIF_VALUE_OFFSET = 12, 8
_XMP_ORIENTATION_PATTERN = r'^\C*?tiff:Orientation(?:="|>)([0-9])\C*$|^\C*$'
"""Matches any string, and captures the digit of an orientation attribute or element."""


class DisplayMetadata(NamedTuple):
    """The parts of an image file that determine how it is displayed.

    Attributes:
        exif: The EXIF block, from its TIFF header on. It is empty if the file has none.
        xmp: The XMP packet. It is empty if the file has none.
        densities: The int64 `(x, y)` pixels per unit of length. They are 0 if the file has none.
    """

    exif: Tensor
    xmp: Tensor
    densities: Tensor


class PngHeader(NamedTuple):
    """The pixel format of a PNG file.

    Attributes:
        size: The int64 `(height, width)`.
        is_16_bit: Whether a sample has 16 bits.
        has_alpha: Whether the file has an alpha channel or a transparent color.
    """

    size: Tensor
    is_16_bit: Tensor
    has_alpha: Tensor


def is_jpeg(content: Tensor) -> Tensor:
    """Returns whether a scalar string tensor starts with the JPEG signature."""
    return _read_bytes(content, 0, len(_JPEG_SIGNATURE)) == _JPEG_SIGNATURE


def is_png(content: Tensor) -> Tensor:
    """Returns whether a scalar string tensor starts with the PNG signature."""
    return _read_bytes(content, 0, len(_PNG_SIGNATURE)) == _PNG_SIGNATURE


def read_jpeg_metadata(content: Tensor) -> DisplayMetadata:
    """Reads the JFIF, EXIF and XMP segments of a JPEG file."""
    jfif = _find_jpeg_segment(content, _JPEG_APP0, b"JFIF\0")
    x_density = _read_integer(jfif, _JFIF_X_DENSITY_OFFSET, 2)
    y_density = _read_integer(jfif, _JFIF_Y_DENSITY_OFFSET, 2)
    return DisplayMetadata(
        exif=_find_jpeg_segment(content, _JPEG_APP1, b"Exif\0\0"),
        xmp=_find_jpeg_segment(content, _JPEG_APP1, b"http://ns.adobe.com/xap/1.0/\0"),
        densities=tf.stack([x_density, y_density]),
    )


def read_png_metadata(content: Tensor) -> DisplayMetadata:
    """Reads the EXIF, XMP and physical size chunks of a PNG file."""
    physical_size = _find_png_chunk(content, b"pHYs")
    x_density = _read_integer(physical_size, 0, 4)
    y_density = _read_integer(physical_size, 4, 4)
    return DisplayMetadata(
        exif=_find_png_chunk(content, b"eXIf"),
        xmp=_find_png_chunk(content, b"iTXtXML:com.adobe.xmp"),
        densities=tf.stack([x_density, y_density]),
    )


def read_png_header(content: Tensor) -> PngHeader:
    """Reads the size and the pixel format of a PNG file, without decoding it."""
    height = _read_integer(content, _PNG_HEIGHT_OFFSET, 4)
    width = _read_integer(content, _PNG_WIDTH_OFFSET, 4)
    color_type = _read_integer(content, _PNG_COLOR_TYPE_OFFSET, 1)
    has_transparent_color = _find_png_chunk(content, b"tRNS") != b""
    return PngHeader(
        size=tf.stack([height, width]),
        is_16_bit=_read_integer(content, _PNG_BIT_DEPTH_OFFSET, 1) == 16,
        has_alpha=(color_type >= _PNG_FIRST_ALPHA_COLOR_TYPE) | has_transparent_color,
    )


def read_orientation(metadata: DisplayMetadata) -> Tensor:
    """Returns the int32 orientation, from 1 to 8: the EXIF tag, or else the XMP property, or 1."""
    entry_offset = _find_exif_entry(metadata.exif, _EXIF_ORIENTATION_TAG)
    # In every type and byte order that fits in the entry, a small value is its only nonzero byte.
    value_offsets = tf.maximum(entry_offset, 0) + _EXIF_VALUE_OFFSET + tf.range(4, dtype="int64")
    exif_value = tf.reduce_max(_read_integer(metadata.exif, value_offsets, 1))
    xmp_digit = tf.strings.regex_replace(metadata.xmp, _XMP_ORIENTATION_PATTERN, r"\1")
    value = tf.where(entry_offset >= 0, exif_value, _read_integer(xmp_digit, 0, 1))
    # The value is an ASCII digit in XMP, and in an EXIF entry that has the text type.
    value = tf.cast(tf.where(value >= ord("0"), value - ord("0"), value), "int32")
    return tf.where((value >= 1) & (value <= 8), value, 1)


def _find_exif_entry(exif: Tensor, tag: int) -> Tensor:
    """Returns the offset of the last entry for `tag` in the first directory, or -1."""
    # The TIFF header is a 2-byte byte order, a 2-byte magic number and a 4-byte directory offset.
    is_little_endian = _read_bytes(exif, 0, 2) == b"II"
    directory_offset = _read_integer(exif, 4, 4, is_little_endian)
    # A directory is a 2-byte entry count and the entries, each of which starts with a 2-byte tag.
    entry_count = _read_integer(exif, directory_offset, 2, is_little_endian)
    entry_offsets = directory_offset + 2 + _EXIF_ENTRY_SIZE * tf.range(entry_count)
    tags = _read_integer(exif, entry_offsets, 2, is_little_endian)
    return tf.reduce_max(tf.where(tags == tag, entry_offsets, -1))


def _find_jpeg_segment(content: Tensor, marker: int, prefix: bytes) -> Tensor:
    """Returns the data after `prefix` of the first matching segment, or an empty string.

    A segment is a 2-byte marker, a 2-byte length that counts itself, and the data. The segments are
    traversed and not searched for, because a thumbnail inside one has its own EXIF block.
    """

    def is_match(offset: Tensor) -> Tensor:
        has_prefix = _read_bytes(content, offset + 4, len(prefix)) == prefix
        return (_read_integer(content, offset, 2) == marker) & has_prefix

    def should_continue(offset: Tensor) -> Tensor:
        current_marker = _read_integer(content, offset, 2)
        is_header = (current_marker > _JPEG_MARKER_PREFIX) & (current_marker != _JPEG_START_OF_SCAN)
        return is_header & ~is_match(offset)

    def advance_offset(offset: Tensor) -> list[Tensor]:
        is_fill_byte = _read_integer(content, offset, 2) == _JPEG_FILL_BYTES
        segment_size = 2 + _read_integer(content, offset + 2, 2)
        return [offset + tf.where(is_fill_byte, tf.ones_like(offset), segment_size)]

    first_offset = tf.constant(len(_JPEG_SIGNATURE), "int64")
    (offset,) = tf.while_loop(should_continue, advance_offset, [first_offset])
    data_length = tf.maximum(_read_integer(content, offset + 2, 2) - 2 - len(prefix), 0)
    data = _read_bytes(content, offset + 4 + len(prefix), data_length)
    return tf.where(is_match(offset), data, b"")


def _find_png_chunk(content: Tensor, prefix: bytes) -> Tensor:
    """Returns the data of the first chunk whose type and data start with `prefix`, or `b""`.

    A chunk is a 4-byte data length, a 4-byte type, the data, and a 4-byte checksum.
    """

    def is_match(offset: Tensor) -> Tensor:
        return _read_bytes(content, offset + 4, len(prefix)) == prefix

    def should_continue(offset: Tensor) -> Tensor:
        chunk_type = _read_bytes(content, offset + 4, 4)
        return ~is_match(offset) & (chunk_type != b"IEND") & (chunk_type != b"")

    def advance_offset(offset: Tensor) -> list[Tensor]:
        return [offset + 12 + _read_integer(content, offset, 4)]

    first_offset = tf.constant(len(_PNG_SIGNATURE), "int64")
    (offset,) = tf.while_loop(should_continue, advance_offset, [first_offset])
    data = _read_bytes(content, offset + 8, _read_integer(content, offset, 4))
    return tf.where(is_match(offset), data, b"")


def _read_bytes(content: Tensor, offset: Tensor, length: Tensor) -> Tensor:
    """Returns the substring at a scalar `offset`, or at each of a vector, cut off at the end."""
    offset = tf.minimum(tf.cast(offset, "int64"), tf.cast(tf.strings.length(content), "int64"))
    if offset.shape.rank:
        content = tf.broadcast_to(content, tf.shape(offset))
    # `substr` requires its offsets and lengths to have the same shape and dtype.
    return tf.strings.substr(content, offset, length + tf.zeros_like(offset))


def _read_integer(
    content: Tensor, offset: Tensor, byte_count: int, is_little_endian: Tensor = False
) -> Tensor:
    """Returns the unsigned integer at a scalar `offset`, or at each of a vector, as int64."""
    substring = _read_bytes(content, offset, byte_count)
    byte_values = tf.io.decode_raw(substring, "uint8", fixed_length=byte_count)
    little_endian_weights = 256 ** np.arange(byte_count, dtype="int64")
    weights = tf.where(is_little_endian, little_endian_weights, little_endian_weights[::-1])
    return tf.reduce_sum(tf.cast(byte_values, "int64") * weights, axis=-1)
