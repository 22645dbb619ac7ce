"""Procedural pages, receipts and cards. None copies a real document. Lengths are in pixels."""

import enum
from typing import NamedTuple

import cv2
import numpy as np

from keras_stn.data.scenes.sampling import SceneRandom
from keras_stn.data.scenes.template_builder import IllustrationSampler, TemplateBuilder
from keras_stn.data.scenes.text import RECEIPT_FONTS, Box, TextStyle, draw_handwriting

_PAGE_LONG_SIDE = 768
_A4_RATIO = 1.414
_LETTER_RATIO = 1.294
_LANDSCAPE_PROBABILITY = 0.12
_COLORED_PAPER_PROBABILITY = 0.15
_COLUMN_GAP = 14
_LOGO_WIDTH = 70
_LOGO_HEIGHT = 50
_RECEIPT_MEAN_SIDE = 560
"""The geometric mean of a receipt's width and height."""
_CARD_WIDTH = 640
_BANK_CARD_RATIO = 1.586
_PASSPORT_RATIO = 1.42
_BUSINESS_CARD_RATIO = 1.75
_PORTRAIT_WIDTH = 160


class TemplateKind(enum.Enum):
    """The type of a document, which determines how a scene shows it."""

    PAGE = enum.auto()
    RECEIPT = enum.auto()
    CARD = enum.auto()
    CUSTOM = enum.auto()
    """One of the user's templates."""


class Template(NamedTuple):
    """A flat document.

    Attributes:
        pixels: Its upright uint8 RGB image.
        kind: Its type.
    """

    pixels: np.ndarray
    kind: TemplateKind


def generate_template(rng: SceneRandom, sample_illustration: IllustrationSampler) -> Template:
    """Returns a random page, receipt or card, with images from `sample_illustration`."""
    kind, draw_layout = rng.sample_choice(_LAYOUTS)
    return Template(draw_layout(rng, sample_illustration).composite_layers(), kind)


def _sample_paper_color(rng: SceneRandom) -> np.ndarray:
    if rng.sample_bernoulli(_COLORED_PAPER_PROBABILITY):
        return rng.sample_color(saturation=(0.03, 0.4), value=(0.75, 1))
    return np.full(3, 255.0)


def _sample_page_size(rng: SceneRandom) -> tuple[float, float]:
    """Returns `(width, height)`."""
    ratio = rng.sample_choice([_A4_RATIO, _A4_RATIO, _LETTER_RATIO, rng.uniform(1, 1.8)])
    short_side = _PAGE_LONG_SIDE / ratio
    if rng.sample_bernoulli(_LANDSCAPE_PROBABILITY):
        return _PAGE_LONG_SIDE, short_side
    return short_side, _PAGE_LONG_SIDE


def _draw_printed_page(
    rng: SceneRandom, sample_illustration: IllustrationSampler
) -> TemplateBuilder:
    """Draws a letter, a form or an article."""
    page = TemplateBuilder(
        rng, sample_illustration, _sample_page_size(rng), _sample_paper_color(rng)
    )
    if rng.sample_bernoulli(0.15):
        page.draw_color_bands()
    left = page.width * rng.uniform(0.03, 0.16)
    top = page.height * rng.uniform(0.025, 0.12)
    width = page.width - left * rng.uniform(1.7, 2.3)
    is_full = rng.sample_bernoulli(0.7)
    bottom = page.height - top if is_full else page.height * rng.uniform(0.25, 0.9)
    if rng.sample_bernoulli(0.12):  # A frame around the text.
        page.draw_border((left - 8, top - 8, width + 16, page.height - 2 * top + 16))
    if rng.sample_bernoulli(0.5):  # A footer.
        page.draw_heading((page.width * rng.uniform(0.1, 0.5), page.height - top * 0.8, 90, 9))
    if rng.sample_bernoulli(0.3):
        logo_left = left + (width - _LOGO_WIDTH) * rng.sample_choice([0, 0.5, 1])
        page.draw_illustration((logo_left, top, _LOGO_WIDTH, _LOGO_HEIGHT))
        top += _LOGO_HEIGHT + 5
    if rng.sample_bernoulli(0.75):
        title_height = rng.sample_log_uniform(14, 50)
        page.draw_heading((left, top, width, title_height))
        top += title_height * rng.uniform(1.2, 2.5)
    _draw_columns(page, rng, left=left, top=top, width=width, bottom=bottom)
    return page


def _draw_columns(
    page: TemplateBuilder, rng: SceneRandom, *, left: float, top: float, width: float, bottom: float
) -> None:
    """Fills a region with columns of headings, paragraphs, tables, illustrations and diagrams."""
    block_functions = [
        *[page.draw_paragraph] * rng.sample_choice([1, 4, 12]),
        *[page.draw_table] * rng.sample_choice([0, 1, 6]),
        *[page.draw_illustration] * rng.sample_choice([0, 0, 2]),
        *[page.draw_diagram] * rng.sample_integer(0, 1),
    ]
    column_count = rng.sample_choice([1, 1, 1, 2, 2, 3])
    column_pitch = (width + _COLUMN_GAP) / column_count
    for x in left + column_pitch * np.arange(column_count):
        y = top
        while y < bottom - 2 * page.line_height:
            if rng.sample_bernoulli(0.25):
                page.draw_heading((x, y, column_pitch * 0.7, page.line_height * 1.2))
                y += page.line_height * 1.6
            block_height = min(rng.uniform(40, 240), bottom - y)
            draw_block = rng.sample_choice(block_functions)
            draw_block((x, y, column_pitch - _COLUMN_GAP, block_height))
            y += block_height + rng.sample_log_uniform(2, 40)


def _draw_notebook_page(
    rng: SceneRandom, sample_illustration: IllustrationSampler
) -> TemplateBuilder:
    """Draws handwriting on plain, lined or squared paper."""
    page = TemplateBuilder(
        rng, sample_illustration, _sample_page_size(rng), _sample_paper_color(rng)
    )
    line_pitch = rng.uniform(14, 32)
    ruling_color = rng.sample_color(hue=(0.5, 0.7), saturation=(0, 0.35), value=(0.6, 0.9))
    ruling = rng.sample_choice(["plain", "lined", "lined", "squared"])
    left = rng.uniform(20, 90)
    if ruling != "plain":
        for y in np.arange(line_pitch * rng.uniform(0, 3), page.height, line_pitch):
            page.fill_box((0, y, page.width, 1), ruling_color)
        for x in np.arange(0, page.width, line_pitch) if ruling == "squared" else [left - 6]:
            page.fill_box((x, 0, 1, page.height), ruling_color)
    if rng.sample_bernoulli(0.5):  # The holes for a ring binder or a spiral binding.
        radius, hole_pitch = rng.sample_choice([(8, 230), (4, 22)])
        for y in range(hole_pitch // 2, page.height, hole_pitch):
            cv2.circle(page.foreground_mask, (3 * radius, y), radius, 255, cv2.FILLED, cv2.LINE_AA)
    page.foreground_color = rng.sample_color(
        hue=(0.55, 0.7), saturation=(0.2, 0.9), value=(0.1, 0.6)
    )
    for y in np.arange(2 * line_pitch, page.height * rng.uniform(0.2, 0.95), line_pitch):
        line_width = (page.width - left) * rng.uniform(0, 0.95)
        draw_handwriting(page.foreground_mask, rng, (left, y, line_width, line_pitch))
    return page


def _draw_cover_page(rng: SceneRandom, sample_illustration: IllustrationSampler) -> TemplateBuilder:
    """Draws a flyer, a book cover or a magazine page."""
    page = TemplateBuilder(rng, sample_illustration, _sample_page_size(rng), rng.sample_color())
    margin, top = rng.sample_choice([(0, 0), (0, 0), (30, 30), (0, 200), (50, 160)])
    height = rng.sample_choice([page.height - top - margin, page.height * rng.uniform(0.3, 0.6)])
    if rng.sample_bernoulli(0.8):
        box = margin, top, page.width - 2 * margin, height
        page.draw_illustration(box, opacity=rng.uniform(0.5, 1))
    if rng.sample_bernoulli(0.4):
        page.draw_color_bands()
    page.draw_heading((30, rng.uniform(20, 120), page.width - 60, rng.uniform(35, 100)))
    page.line_height *= rng.uniform(1, 2)
    for _ in range(rng.sample_integer(1, 3)):
        y = page.height * rng.uniform(0.3, 0.8)
        page.draw_paragraph((rng.uniform(30, 200), y, rng.uniform(120, 300), rng.uniform(40, 140)))
    return page


def _draw_receipt(rng: SceneRandom, sample_illustration: IllustrationSampler) -> TemplateBuilder:
    """Draws a narrow strip of items, prices, separators and barcodes."""
    height_to_width = rng.sample_log_uniform(1.3, 6)
    width = _RECEIPT_MEAN_SIDE / height_to_width**0.5
    size = width, width * height_to_width
    receipt = TemplateBuilder(rng, sample_illustration, size, _sample_paper_color(rng))
    font = rng.sample_choice(RECEIPT_FONTS)
    line_height = width / rng.uniform(16, 26)
    style = rng.sample_choice([TextStyle.UPPERCASE, TextStyle.PROSE])
    left = width * rng.uniform(0.03, 0.12)
    content_width = width - 2 * left
    y = line_height * rng.uniform(0.5, 4)
    receipt.draw_heading((left, y, content_width, 2 * line_height))
    y += 2.5 * line_height
    bottom = receipt.height - line_height * rng.uniform(1, 7)
    while y < bottom - line_height:
        item_width = content_width * rng.uniform(0.25, 0.7)
        centered_left = (width - item_width) / 2
        uniform_sample = rng.random()
        if uniform_sample < 0.62:  # An item and its price.
            receipt.draw_text((left, y, item_width, line_height), font, style)
            price_box = left + 0.8 * content_width, y, 0.2 * content_width, line_height
            receipt.draw_text(price_box, font, TextStyle.NUMERIC)
        elif uniform_sample < 0.78:
            receipt.draw_text((centered_left, y, item_width, line_height), font, style)
        elif uniform_sample < 0.86:  # A separator.
            receipt.draw_border((left, y + line_height / 2, content_width, 1), alpha=150)
        elif uniform_sample < 0.89:
            barcode_height = min(rng.sample_choice([2 * line_height, item_width]), bottom - y)
            receipt.draw_barcode((centered_left, y, item_width, barcode_height))
            y += barcode_height
        y += line_height * 1.1
    return receipt


def _draw_card(rng: SceneRandom, sample_illustration: IllustrationSampler) -> TemplateBuilder:
    """Draws an identity card, a bank card or a business card."""
    standard_ratios = _BANK_CARD_RATIO, _BANK_CARD_RATIO, _PASSPORT_RATIO, _BUSINESS_CARD_RATIO
    width = _CARD_WIDTH
    height = width / rng.sample_choice([*standard_ratios, rng.uniform(1.3, 2.6)])
    colors = [
        _sample_paper_color(rng),
        rng.sample_color(saturation=(0, 0.3), value=(0.7, 1)),
        rng.sample_color(),
    ]
    card = TemplateBuilder(rng, sample_illustration, (width, height), rng.sample_choice(colors))
    if rng.sample_bernoulli(0.6):
        card.draw_illustration(card.bounds, opacity=rng.sample_log_uniform(0.08, 0.9))
    if rng.sample_bernoulli(0.5):
        card.draw_color_bands()
    line_height = rng.uniform(16, 30)
    left = rng.uniform(20, 60)
    card.draw_heading((left, rng.uniform(12, 50), width - 2 * left, rng.uniform(24, 50)))
    if rng.sample_bernoulli(0.55):
        _draw_portrait(card, rng, left, card_height=height)
        left += _PORTRAIT_WIDTH + 25
    elif rng.sample_bernoulli(0.5):
        chip_color = rng.sample_color(hue=(0.1, 0.15), saturation=(0, 0.6), value=(0.6, 0.9))
        card.fill_box((left + 20, height * 0.33, 85, 65), chip_color)
    styles = TextStyle.PROSE, TextStyle.UPPERCASE, TextStyle.NUMERIC
    for y in np.arange(height * rng.uniform(0.25, 0.6), height * 0.8, line_height * 1.4):
        box: Box = (left, y, (width - left) * rng.uniform(0.2, 0.9), line_height)
        card.draw_text(box, card.body_font, rng.sample_choice(styles))
    if rng.sample_bernoulli(0.3):  # A machine-readable zone.
        card.draw_text((25, height - 45, width - 50, 30), RECEIPT_FONTS[0], TextStyle.UPPERCASE)
    elif rng.sample_bernoulli(0.3):
        card.draw_barcode((width - 250, height - 75, 220, 55))
    return card


def _draw_portrait(
    card: TemplateBuilder, rng: SceneRandom, left: float, card_height: float
) -> None:
    """Draws shoulders and a head as two ellipses on a plain backdrop."""
    top = card_height * rng.uniform(0.2, 0.3)
    backdrop_color = rng.sample_color(saturation=(0, 0.3), value=(0.5, 1))
    card.fill_box((left, top, _PORTRAIT_WIDTH, card_height * 0.55), backdrop_color)
    for relative_y, radii, start_angle in (0.55, (72, 55), 180), (0.2, (44, 56), 0):
        color = rng.sample_color(hue=(0.02, 0.1), saturation=(0, 0.6), value=(0.2, 0.9))
        cv2.ellipse(
            card.background,
            center=(round(left + _PORTRAIT_WIDTH / 2), round(top + card_height * relative_y)),
            axes=radii,
            angle=0,
            startAngle=start_angle,
            endAngle=360,
            color=color.tolist(),
            thickness=cv2.FILLED,
        )


_LAYOUTS = (
    *[(TemplateKind.PAGE, _draw_printed_page)] * 8,
    *[(TemplateKind.PAGE, _draw_notebook_page), (TemplateKind.PAGE, _draw_cover_page)] * 2,
    *[(TemplateKind.RECEIPT, _draw_receipt)] * 4,
    *[(TemplateKind.CARD, _draw_card)] * 4,
)
"""Equally likely entries. Repetition sets the probability of each layout."""
