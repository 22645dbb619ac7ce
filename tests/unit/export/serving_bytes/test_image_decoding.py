import io
import struct

import cv2
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, PngImagePlugin

from keras_stn.export.serving_bytes.image_decoding import decode_image
from keras_stn.io.images import open_displayed_image, open_full_depth_image

from support.image_files import encode_image
from support.smooth_images import make_smooth_images

PIXELS = make_smooth_images(1, 60, 120)[0]
GRAY_PIXELS = PIXELS[..., 0]
PIXELS_16_BIT = 1000 + 8 * PIXELS.astype("uint16") + 3
XMP_CHUNK = PngImagePlugin.PngInfo()
XMP_CHUNK.add_itxt("XML:com.adobe.xmp", "<tiff:Orientation>8</tiff:Orientation>")
FILES = {
    **{
        f"{image_format} {orientation}": encode_image(PIXELS, image_format, orientation, quality=95)
        for image_format in ("JPEG", "PNG")
        for orientation in range(1, 9)
    },
    "gray": encode_image(GRAY_PIXELS, "JPEG"),
    "CMYK": encode_image(Image.fromarray(PIXELS).convert("CMYK"), "JPEG"),
    "palette": encode_image(Image.fromarray(PIXELS).quantize(), transparency=3),
    "alpha": encode_image(np.dstack([PIXELS, GRAY_PIXELS[::-1]])),
    "1-bit": encode_image(GRAY_PIXELS > 128),
    "16-bit": encode_image(PIXELS_16_BIT[..., 0] * 20),
    "12-bit": encode_image(GRAY_PIXELS.astype("uint16") * 16 + 3),
    "12-bit color": cv2.imencode(".png", PIXELS.astype("uint16") * 16 + 3)[1].tobytes(),
    "dark 16-bit": encode_image(GRAY_PIXELS.astype("uint16") // 20 * 257),
    "white on transparent": encode_image(np.dstack([np.full_like(PIXELS, 255), GRAY_PIXELS])),
    "XMP JPEG": encode_image(np.rot90(PIXELS), "JPEG", xmp=b'\xff<x tiff:Orientation="6"/>'),
    "XMP PNG": encode_image(np.rot90(PIXELS, -1), pnginfo=XMP_CHUNK),
    "EXIF over XMP": encode_image(PIXELS, "JPEG", 1, xmp=b'<x tiff:Orientation="6"/>'),
}
APP1, APP13 = 0xE1, 0xED
WIDTH_TAG, ORIENTATION_TAG = 0x100, 0x112

decode_in_graph = tf.function(decode_image, [tf.TensorSpec((), "string")], autograph=False)


def make_jpeg_segment(marker, content):
    return struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content


def make_exif_segment(byte_order, values_by_tag):
    """Returns a segment of entries that each hold one 16-bit integer. `byte_order` is < or >."""
    header = {"<": b"II", ">": b"MM"}[byte_order]
    header += struct.pack(f"{byte_order}HIH", 42, 8, len(values_by_tag))
    entries = b"".join(
        struct.pack(f"{byte_order}HHIHH", tag, 3, 1, value, 0)
        for tag, value in values_by_tag.items()
    )
    return make_jpeg_segment(APP1, b"Exif\0\0" + header + entries + bytes(4))


def decode_with_segments(segments):
    content = encode_image(PIXELS, "JPEG")
    return decode_in_graph(content[:2] + segments + content[2:]).pixels


@pytest.mark.parametrize("name", FILES)
def test_decode_image_matches_pillow(name):
    expected = open_displayed_image(io.BytesIO(FILES[name]), name).convert("RGB")
    image = decode_in_graph(FILES[name])
    assert_array_equal(image.size, [60, 120])
    assert_allclose(image.pixels.numpy().astype(int), expected, atol=2)


@pytest.mark.parametrize(
    "segments",
    [
        make_jpeg_segment(APP1, b"http://ns.adobe.com/xap/1.0/\0")
        + make_exif_segment("<", {WIDTH_TAG: 7, ORIENTATION_TAG: 6}),
        b"\xff" + make_exif_segment(">", {ORIENTATION_TAG: 8}),
    ],
    ids=["little-endian after XMP", "big-endian after a fill byte"],
)
def test_decode_image_reads_exif_in_both_byte_orders(segments):
    assert decode_with_segments(segments).shape[0] == 120


@pytest.mark.parametrize(
    "segments",
    [
        make_exif_segment("<", {ORIENTATION_TAG: 77}),
        make_exif_segment("<", {}),
        make_jpeg_segment(APP1, b"Exif\0\0MM\0*\xff\xff\xff\xff"),
        make_jpeg_segment(APP13, FILES["JPEG 6"]),
    ],
    ids=["invalid value", "no entries", "directory past the end", "thumbnail"],
)
def test_decode_image_ignores_inapplicable_exif(segments):
    assert decode_with_segments(segments).shape[0] == 60


def test_decode_image_rejects_other_formats():
    with pytest.raises(tf.errors.InvalidArgumentError, match="not a JPEG or PNG"):
        decode_in_graph(encode_image(PIXELS, "GIF"))


@pytest.mark.parametrize(
    ("name", "size_offset", "size_format"),
    [("alpha", 16, ">II"), ("gray", FILES["gray"].index(b"\xff\xc0") + 5, ">HH")],
    ids=["PNG", "JPEG"],
)
def test_decode_image_rejects_too_many_pixels_before_decoding(name, size_offset, size_format):
    content = bytearray(FILES[name])
    struct.pack_into(size_format, content, size_offset, 20000, 20000)
    with pytest.raises(tf.errors.InvalidArgumentError, match="has over 178,956,970 pixels"):
        decode_in_graph(bytes(content))


def test_decode_image_keeps_16_bit_color():
    content = cv2.imencode(".png", PIXELS_16_BIT[..., ::-1])[1].tobytes()
    assert_array_equal(open_full_depth_image(io.BytesIO(content), "image"), PIXELS_16_BIT)
    assert_array_equal(decode_image(tf.constant(content), keep_16_bits=True).pixels, PIXELS_16_BIT)
