"""Synthetic traffic signs, with which the whole pipeline runs without any downloaded data."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from keras_stn.data.labeled_images import LabelledImages

_SPEED_LIMITS = {f"limit {speed}": speed for speed in (20, 30, 50, 60, 80, 100)}
_ARROW_ANGLES = {"ahead": 0, "left": 90, "right": -90}
CLASS_NAMES = (*_SPEED_LIMITS, "stop", "no entry", "give way", "danger", "priority", *_ARROW_ANGLES)

_SIDE = 100
"""The side of the image on which a sign is drawn, in pixels."""
_CENTER = (_SIDE / 2, _SIDE / 2)
_RADIUS = 40
_BORDER_WIDTH = 9
_RED, _BLUE, _YELLOW = (200, 30, 40), (25, 70, 170), (245, 190, 30)
_ARROW_POLYGON = [(50, 20), (68, 46), (56, 46), (56, 78), (44, 78), (44, 46), (32, 46)]
_BACKGROUND_GRID_SHAPE = (6, 6)
_EXPOSURE_RANGE = (0.25, 1.1)
_NOISE_STDDEV = 4


def generate_signs(count: int, size: int, seed: int) -> LabelledImages:
    """Generates upright signs of random sharpness and exposure, on smooth random backgrounds.

    Args:
        count: The number of images. Their labels cycle through `CLASS_NAMES`.
        size: The side of each image in pixels.
        seed: The random seed.
    """
    rng = np.random.default_rng(seed)
    signs = [_draw_sign(class_name) for class_name in CLASS_NAMES]
    labels = np.arange(count) % len(signs)
    images = np.empty((count, size, size, 3), "uint8")
    for index, label in enumerate(labels):
        luminance = rng.integers(0, 200, (*_BACKGROUND_GRID_SHAPE, 1))
        tint = rng.integers(0, 56, (*_BACKGROUND_GRID_SHAPE, 3))
        image = Image.fromarray((luminance + tint).astype("uint8")).resize((_SIDE, _SIDE))
        image.paste(signs[label], mask=signs[label])
        resolution = int(rng.integers(size // 2, size + 1))
        pixels = np.asarray(image.resize((resolution, resolution)).resize((size, size)))
        exposure = rng.uniform(*_EXPOSURE_RANGE)
        images[index] = (pixels * exposure + rng.normal(0, _NOISE_STDDEV, pixels.shape)).clip(
            0, 255
        )
    return LabelledImages(images, labels, groups=np.arange(count))


def _draw_sign(class_name: str) -> Image.Image:
    """Returns the sign on a transparent background."""
    sign = Image.new("RGBA", (_SIDE, _SIDE))
    draw = ImageDraw.Draw(sign)

    def draw_text(text: str, font_size: int, color: str) -> None:
        font = ImageFont.load_default(font_size)
        draw.text(_CENTER, text, fill=color, font=font, anchor="mm", stroke_width=1)

    if class_name in _SPEED_LIMITS:
        draw.circle(_CENTER, _RADIUS, fill="white", outline=_RED, width=_BORDER_WIDTH)
        draw_text(str(_SPEED_LIMITS[class_name]), font_size=30, color="black")
    elif class_name == "stop":
        draw.regular_polygon((_CENTER, 42), n_sides=8, fill=_RED)
        draw_text("STOP", font_size=24, color="white")
    elif class_name == "no entry":
        draw.circle(_CENTER, _RADIUS, fill=_RED)
        draw.rectangle((20, 43, 80, 57), fill="white")
    elif class_name == "give way":
        draw.polygon([(8, 14), (92, 14), (50, 88)], fill="white", outline=_RED, width=_BORDER_WIDTH)
    elif class_name == "danger":
        draw.polygon([(8, 84), (92, 84), (50, 10)], fill="white", outline=_RED, width=_BORDER_WIDTH)
        draw_text("!", font_size=32, color="black")
    elif class_name == "priority":
        diamond = [(50, 8), (92, 50), (50, 92), (8, 50)]
        draw.polygon(diamond, fill=_YELLOW, outline="white", width=10)
    else:
        draw.circle(_CENTER, _RADIUS, fill=_BLUE)
        draw.polygon(_ARROW_POLYGON, fill="white")
        return sign.rotate(_ARROW_ANGLES[class_name])
    return sign
