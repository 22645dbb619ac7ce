import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from keras_stn.inference.preprocessing import Framing, compute_resize_geometry, downscale_image
from keras_stn.io.images import open_displayed_image

from support.image_files import encode_image
from support.smooth_images import make_smooth_images

PIXELS = make_smooth_images(1, 20, 30)[0]
GRAY = PIXELS[..., :1]
RGB_FRAMING = Framing((20, 30, 3))


def preprocess_file(content, framing=RGB_FRAMING):
    return framing(open_displayed_image(io.BytesIO(content), "image"))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (encode_image(GRAY[..., 0].astype("uint16") * 257), GRAY.repeat(3, axis=2)),
        (encode_image(Image.fromarray(PIXELS).convert("CMYK"), "TIFF"), PIXELS),
        (encode_image(Image.new("RGBA", (30, 20), (9, 9, 9, 0))), 255),
    ],
    ids=["16_bit", "cmyk", "transparent"],
)
def test_framing_converts_any_mode_to_displayed_rgb(content, expected):
    assert_array_equal(preprocess_file(content), expected)


@pytest.mark.parametrize("is_inverted", [False, True])
@pytest.mark.parametrize("has_margin", [False, True])
def test_framing_normalizes_polarity_and_margin(has_margin, is_inverted):
    expected = np.zeros((44, 44, 1), "uint8")
    expected[12:30, 20:23] = 255
    digit = expected[..., 0] if has_margin else expected[8:36, 8:36, 0]
    content = encode_image(255 - digit if is_inverted else digit)
    framing = Framing((44, 44, 1), margin=8, light_on_dark=True)
    assert_array_equal(preprocess_file(content, framing), expected)


@pytest.mark.parametrize(("background", "expected_midtone"), [(0, 153), (100, 0)])
def test_framing_stretches_contrast_above_background(background, expected_midtone):
    pixels = np.uint8([[background] * 3 + [120, 200]])
    actual = Framing((1, 5, 1), black_ground=True)(Image.fromarray(pixels))
    assert actual.ravel().tolist() == [0, 0, 0, expected_midtone, 255]


def test_framing_pads_with_median():
    actual = Framing((3, 3, 1), keep_aspect=True)(Image.fromarray(np.uint8([[10, 20, 90]])))
    assert actual[..., 0].tolist() == [[20, 20, 20], [10, 20, 90], [20, 20, 20]]


def test_framing_scales_8_bit_image_to_levels():
    actual = Framing((1, 3, 1), levels=(1000, 2020))(Image.fromarray(np.uint8([[0, 1, 255]])))
    assert_array_equal(actual, np.uint16([[[1000], [1004], [2020]]]), strict=True)


def test_framing_converts_16_bit_color_to_luma():
    actual = Framing((1, 1, 1), levels=(0, 4095))(np.uint16([[[1000, 2000, 3000]]]))
    assert_array_equal(actual, np.uint16([[[1815]]]), strict=True)


def test_framing_without_levels_reduces_16_bit_pixels():
    assert_array_equal(RGB_FRAMING(np.uint16(PIXELS) * 257), PIXELS, strict=True)


def test_framing_rejects_unsupported_channel_count():
    with pytest.raises(ValueError, match="the model takes 2 channels, expected 1 or 3"):
        Framing((20, 30, 2))(Image.fromarray(PIXELS))


@pytest.mark.parametrize(
    ("framing", "image_size", "expected"),
    [
        (Framing((28, 28, 1), margin=4), (28, 28), (28, 28, 0, 0, 0, 0)),
        (Framing((28, 28, 1), margin=4), (28, 50), (20, 20, 4, 4, 4, 4)),
        (Framing((28, 28, 1), keep_aspect=True), (1, 500), (1, 28, 13, 14, 0, 0)),
        (Framing((None, None, 3)), (30, 40), (30, 40, 0, 0, 0, 0)),
    ],
)
def test_resize_geometry_fills_input_shape(framing, image_size, expected):
    assert compute_resize_geometry(framing, *image_size) == expected


@pytest.mark.parametrize(("max_side", "expected_block_size"), [(50, 1), (17, 3), (13, 4)])
def test_downscale_image_averages_whole_blocks(max_side, expected_block_size):
    pixels = np.random.default_rng(0).integers(0, 256, (25, 50), "uint8")
    actual, block_size = downscale_image(pixels, max_side)
    assert block_size == expected_block_size
    height, width = 25 // block_size, 50 // block_size
    blocks = pixels[: height * block_size, : width * block_size]
    expected = blocks.reshape(height, block_size, width, block_size).mean(axis=(1, 3))
    assert np.abs(actual - expected).max() <= 1
