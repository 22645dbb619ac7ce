"""The drawing operations from which procedural templates are built."""

from collections.abc import Callable

import cv2
import numpy as np

from keras_stn.data.scenes.sampling import SceneRandom
from keras_stn.data.scenes.text import BODY_FONTS, BOLD_FONTS, Box, TextStyle, crop_box, draw_text

type IllustrationSampler = Callable[[SceneRandom], np.ndarray]
"""Returns a random uint8 RGB image to print on a template."""

_DARK_PAPER_THRESHOLD = 110
"""Paper with a lower mean value gets light text."""
_QR_CODE_SHAPE = (21, 21)
_BARCODE_SHAPE = (1, 90)


class TemplateBuilder:
    """Draws a flat document as a color background and a one-color foreground, in pixels.

    Args:
        rng: The random number generator.
        sample_illustration: The source of printed images.
        size: The document's `(width, height)`.
        paper_color: The RGB color of the background.

    Attributes:
        background: The uint8 RGB layer of filled areas and illustrations.
        foreground_mask: The uint8 alpha mask of text and lines.
        foreground_color: The RGB color of text and lines.
        line_height: The height of a line of body text.
    """

    def __init__(
        self,
        rng: SceneRandom,
        sample_illustration: IllustrationSampler,
        size: tuple[float, float],
        paper_color: np.ndarray,
    ) -> None:
        self._rng = rng
        self._sample_illustration = sample_illustration
        self.width, self.height = round(size[0]), round(size[1])
        self.bounds: Box = (0, 0, self.width, self.height)
        self.background = np.empty((self.height, self.width, 3), "uint8")
        self.foreground_mask = np.zeros((self.height, self.width), "uint8")
        self.fill_box(self.bounds, paper_color)
        self.body_font = rng.sample_choice(BODY_FONTS)
        self._heading_font = rng.sample_choice(BOLD_FONTS)
        self.line_height = rng.uniform(9, 16)
        if paper_color.mean() < _DARK_PAPER_THRESHOLD:
            self.foreground_color = rng.sample_color(saturation=(0, 0.3), value=(0.8, 1))
        else:
            self.foreground_color = rng.sample_color(value=(0, 0.3))

    def fill_box(self, box: Box, color: np.ndarray) -> None:
        """Fills `box` of the background with an RGB color."""
        cv2.rectangle(self.background, [round(value) for value in box], color.tolist(), cv2.FILLED)

    def draw_border(self, box: Box, alpha: int = 220) -> None:
        """Outlines `box` in the foreground. A box of height 1 is a horizontal line."""
        cv2.rectangle(self.foreground_mask, [max(1, round(value)) for value in box], alpha)

    def draw_text(self, box: Box, font: str, style: TextStyle = TextStyle.PROSE) -> None:
        """Fills `box` with one line of text."""
        draw_text(self.foreground_mask, self._rng, box, font, style)

    def draw_illustration(self, box: Box, opacity: float = 1.0) -> None:
        """Blends a random image into `box` of the background."""
        region = crop_box(self.background, box)
        if region.size:
            illustration = cv2.resize(self._sample_illustration(self._rng), region.shape[1::-1])
            region[:] = cv2.addWeighted(illustration, opacity, region, 1 - opacity, 0)

    def draw_heading(self, box: Box) -> None:
        """Draws one bold line of a random width, left-aligned or centered in `box`."""
        left, top, width, height = box
        text_width = width * self._rng.uniform(0.3, 1)
        left += (width - text_width) * self._rng.sample_choice([0, 0, 0.5])
        style = self._rng.sample_choice([TextStyle.PROSE, TextStyle.UPPERCASE])
        self.draw_text((left, top, text_width, height), self._heading_font, style)

    def draw_paragraph(self, box: Box) -> None:
        """Fills `box` with justified or ragged lines of text, of which the last is shorter."""
        left, top, width, height = box
        raggedness = self._rng.sample_choice([0, 0, 0.12, 0.6])
        line_pitch = self.line_height * self._rng.uniform(1, 1.4)
        line_tops = np.arange(top, top + height - self.line_height, line_pitch)
        for y in line_tops:
            max_gap = 0.9 if y == line_tops[-1] else raggedness
            text_width = width * (1 - self._rng.uniform(0, max_gap))
            self.draw_text((left, y, text_width, self.line_height), self.body_font)

    def draw_table(self, box: Box) -> None:
        """Fills `box` with a table that has words in its first column and numbers in the others."""
        rng = self._rng
        left, top, width, height = box
        row_height = self.line_height * rng.uniform(1.2, 2.4)
        dividers = rng.uniform(0.15, 0.9, rng.sample_integer(1, 4))
        column_edges = left + width * np.sort([0, 1, *dividers])
        columns = list(zip(column_edges[:-1], np.diff(column_edges), strict=True))
        has_cell_borders = rng.sample_bernoulli(0.7)
        text_probability = rng.uniform(0.2, 1)
        if rng.sample_bernoulli(0.4):
            header_color = rng.sample_color(saturation=(0, 0.6), value=(0.4, 0.95))
            self.fill_box((left, top, width, row_height), header_color)
        for y in np.arange(top, top + height - row_height, row_height):
            for column_index, (x, column_width) in enumerate(columns):
                self.draw_border(
                    (x, y, column_width + 1, row_height + 1 if has_cell_borders else 1)
                )
                if rng.sample_bernoulli(text_probability):
                    text_box = x + 3, y + 2, column_width * rng.uniform(0.3, 0.9), self.line_height
                    style = TextStyle.PROSE if column_index == 0 else TextStyle.NUMERIC
                    self.draw_text(text_box, self.body_font, style)

    def draw_diagram(self, box: Box) -> None:
        """Draws random rectangles and polylines in `box`."""
        rng = self._rng
        origin, size = np.array(box[:2]), np.array(box[2:])
        for _ in range(rng.sample_integer(2, 8)):
            points = (origin + size * rng.random((rng.sample_integer(2, 6), 2))).astype("int32")
            if rng.sample_bernoulli(0.5):
                left, top, width, height = cv2.boundingRect(points)
                self.draw_border((left, top, width, height))
            else:
                cv2.polylines(
                    self.foreground_mask, [points], isClosed=False, color=200, lineType=cv2.LINE_AA
                )

    def draw_barcode(self, box: Box) -> None:
        """Fills `box` with a barcode, which is two-dimensional if `box` is nearly square."""
        region = crop_box(self.foreground_mask, box)
        if region.size:
            is_square = round(box[2]) < 1.5 * round(box[3])
            shape = _QR_CODE_SHAPE if is_square else _BARCODE_SHAPE
            modules = 255 * self._rng.integers(0, 2, shape, "uint8")
            region[:] = cv2.resize(modules, region.shape[::-1], interpolation=cv2.INTER_NEAREST)

    def draw_color_bands(self) -> None:
        """Draws edge-to-edge color bands, whose borders a detector may take for the document's."""
        rng = self._rng
        for _ in range(rng.sample_integer(1, 2)):
            is_horizontal = rng.sample_bernoulli(0.75)
            extent = self.height if is_horizontal else self.width
            thickness = extent * rng.sample_log_uniform(0.02, 0.3)
            start = (extent - thickness) * rng.sample_choice([0, 1, rng.random()])
            if is_horizontal:
                self.fill_box((0, start, self.width, thickness), rng.sample_color())
            else:
                self.fill_box((start, 0, thickness, self.height), rng.sample_color())

    def composite_layers(self) -> np.ndarray:
        """Returns the uint8 RGB image, with the foreground at a random opacity."""
        alpha = self.foreground_mask.astype("float32") * (self._rng.uniform(0.6, 1) / 255)
        foreground = np.empty_like(self.background)
        color = self.foreground_color.tolist()
        cv2.rectangle(foreground, (0, 0, self.width, self.height), color, cv2.FILLED)
        return cv2.blendLinear(foreground, self.background, alpha, 1 - alpha)
