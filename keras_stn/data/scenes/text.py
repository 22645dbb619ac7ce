"""Renders lines of random text, in the fonts that come with Matplotlib."""

import enum
import functools
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from keras_stn.data.scenes.canvas import SUBPIXEL_BITS
from keras_stn.data.scenes.sampling import SceneRandom

type Box = tuple[float, float, float, float]
"""`(left, top, width, height)` in pixels."""

BODY_FONTS = (
    *("DejaVuSans", "DejaVuSerif", "STIXGeneral", "STIXGeneral", "cmr10", "cmss10", "cmss10"),
    *("STIXGeneralItalic", "DejaVuSans-Oblique", "cmtt10"),
)
BOLD_FONTS = "DejaVuSans-Bold", "DejaVuSerif-Bold", "STIXGeneralBol", "cmb10"
RECEIPT_FONTS = "DejaVuSansMono", "DejaVuSansMono-Bold", "cmtt10", "DejaVuSans"
# Rendering glyphs is slow, so all text is cropped from a few cached strips for each font and style.
_STRIP_COUNT = 6
_STRIP_WIDTH = 4096
_STRIP_HEIGHT = 28
_STRIP_WORD_COUNT = 260
_STRIP_CHARACTER_COUNT = 480
_FONT_SIZE = 24
_BASELINE = 21
_MIN_TEXT_SIDE = 3
_WORDS = """the of and to in a is that for it as with was on be by at this have from or are not an
    which you your will all we can their has been if would more when other than into any these may
    only such after between under each should through before number total amount date name address
    payment account order service information form report table figure section result system method
    value period income office company please following however therefore important different
    general public research development received required provided including question example paper
    people year time work group level market price change right high small large first second health
    der die und nicht mit von eine auch sich werden les des une pour dans que est avec sur para con
    los una por del che non della het een""".split()  # noqa: SIM905


class TextStyle(enum.Enum):
    """The content of a line of text."""

    PROSE = enum.auto()
    UPPERCASE = enum.auto()
    NUMERIC = enum.auto()


def crop_box(image: np.ndarray, box: Box) -> np.ndarray:
    """Returns a view of the part of `image` in `box`, whose negative values count as 0."""
    left, top, width, height = (max(0, round(value)) for value in box)
    return image[top : top + height, left : left + width]


def draw_text(
    mask: np.ndarray, rng: SceneRandom, box: Box, font: str, style: TextStyle = TextStyle.PROSE
) -> None:
    """Fills `box` of the uint8 alpha `mask` with one line of random text."""
    region = crop_box(mask, box)
    if min(region.shape) < _MIN_TEXT_SIDE:
        return
    line_height = round(box[3])
    crop_width = min(_STRIP_WIDTH, round(region.shape[1] * _STRIP_HEIGHT / line_height))
    start = rng.sample_integer(0, _STRIP_WIDTH - crop_width)
    strip = _render_text_strip(font, style, rng.sample_integer(1, _STRIP_COUNT))
    text = strip[:, start : start + crop_width]
    if 2 * line_height <= _STRIP_HEIGHT:
        text = cv2.pyrDown(text)
    np.maximum(region, cv2.resize(text, region.shape[::-1]), out=region)


def draw_handwriting(mask: np.ndarray, rng: SceneRandom, box: Box) -> None:
    """Fills `box` of the uint8 alpha `mask` with random polylines that resemble handwriting."""
    left, top, width, height = box
    x = left
    while x < left + width - height:
        word_width = min(rng.uniform(1, 4) * height, left + width - x)
        positions = np.linspace(0, 1, int(9 * word_width / height) + 2)
        baseline = np.full_like(positions, top + height * 0.6)
        points = np.stack([x + positions * word_width, baseline], axis=1)
        points += rng.normal(0, height * np.array([0.1, 0.18]), points.shape)
        cv2.polylines(
            mask,
            [(points * 2**SUBPIXEL_BITS).astype("int32")],
            isClosed=False,
            color=230,
            lineType=cv2.LINE_AA,
            shift=SUBPIXEL_BITS,
        )
        x += word_width + height * 0.5


@functools.cache
def _render_text_strip(font: str, style: TextStyle, strip_index: int) -> np.ndarray:
    """Returns the uint8 alpha mask of one long line of text."""
    rng = SceneRandom(strip_index, *font.encode())
    text = " ".join(_sample_word(rng, style) for _ in range(_STRIP_WORD_COUNT))
    if style != TextStyle.PROSE:
        text = text.upper()
    font_path = Path(matplotlib.get_data_path(), "fonts", "ttf", f"{font}.ttf")
    strip = Image.new("L", (_STRIP_WIDTH, _STRIP_HEIGHT))
    ImageDraw.Draw(strip).text(
        (0, _BASELINE),
        text[:_STRIP_CHARACTER_COUNT],
        fill=255,
        font=ImageFont.truetype(font_path, _FONT_SIZE),
        anchor="ls",
    )
    return np.asarray(strip)


def _sample_word(rng: SceneRandom, style: TextStyle) -> str:
    """Returns a word or a number, sometimes capitalized or followed by punctuation."""
    word = rng.sample_choice(_WORDS)
    if rng.sample_bernoulli(0.85 if style == TextStyle.NUMERIC else 0.03):
        value = rng.sample_log_uniform(1, 9999)
        decimal_count = rng.sample_choice([0, 2])
        word = f"{value:.{decimal_count}f}"
    if rng.sample_bernoulli(0.15):
        word = word.capitalize()
    if rng.sample_bernoulli(0.1):
        word += rng.sample_choice(",.,.:")
    return word
