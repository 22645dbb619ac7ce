"""Generates images of random words on a curved, tilted baseline, for `read_text.py`."""

import string

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

ALPHABET = string.digits + string.ascii_uppercase.replace("O", "").replace("I", "")
MAX_WORD_LENGTH = 7
IMAGE_SHAPE = 64, 128, 1
GLYPH_HEIGHT = 24

# The limits of the tilt, curvature, slant, x and y scale changes, and y shift in pixels.
DISTORTION_LIMITS = np.array([0.35, 0.007, 0.4, 0.25, 0.3, 8])
Y, X = np.mgrid[-31.5:32, -63.5:64].astype("float32")  # pixel centers, from the image's center


def render_glyph(character):
    font = ImageFont.load_default(20)
    glyph = Image.new("L", (round(font.getlength(character)) + 1, GLYPH_HEIGHT))
    ImageDraw.Draw(glyph).text((0, 0), character, 255, font)
    return np.asarray(glyph)


def distort_word(word_image, rng):
    """Warps a straight word randomly, and returns its foreground mask in 0..1."""
    distortion = rng.uniform(-DISTORTION_LIMITS, DISTORTION_LIMITS).tolist()
    tilt, curvature, slant, x_scale, y_scale, y_shift = distortion
    x, y = X + tilt * Y, Y - tilt * X - y_shift
    x, y = x + (2 * curvature * x + slant) * y, y - curvature * (X**2 - 900)
    columns = x * (1.15 + x_scale) + word_image.shape[1] / 2
    rows = y * (1.15 + y_scale) + GLYPH_HEIGHT / 2
    return cv2.remap(word_image, columns, rows, cv2.INTER_LINEAR) / 255


def generate_curved_words(count, seed):
    """Returns uint8 images, and their characters as 1-based indices that are padded with zeros."""
    rng = np.random.default_rng(seed)
    glyphs = [render_glyph(character) for character in ALPHABET]
    images = np.empty((count, *IMAGE_SHAPE), "uint8")
    labels = np.zeros((count, MAX_WORD_LENGTH), "int32")
    for image, label in zip(images, labels, strict=True):
        indices = rng.integers(len(ALPHABET), size=rng.integers(4, MAX_WORD_LENGTH + 1))
        label[: len(indices)] = indices + 1
        mask = distort_word(np.hstack([glyphs[index] for index in indices]), rng)
        background, contrast = rng.uniform(150, 240), rng.uniform(60, 140)
        image[..., 0] = (background - contrast * mask + rng.normal(0, 8, mask.shape)).clip(0, 255)
    return images, labels
