"""Rectifies a document from the full-resolution image, at its physical aspect ratio."""

import re
from dataclasses import dataclass

import cv2
import numpy as np
import numpy.typing as npt
from PIL import Image

from keras_stn.inference.quadrilateral import (
    UNIT_SQUARE,
    compute_page_size,
    compute_unit_square_homography,
    estimate_aspect_ratio,
    is_convex,
    measure_longest_edges,
    order_corners_clockwise,
    warp_image,
)

PAPER_ASPECT_RATIOS = {
    **dict.fromkeys(["a3", "a4", "a5", "a6"], 297 / 210),
    "letter": 11 / 8.5,
    "legal": 14 / 8.5,
    "id-1": 85.6 / 53.98,
    "id-2": 105 / 74,
    "id-3": 125 / 88,
}
"""The long side of each paper format, divided by its short side."""
MAX_PIXELS = 178_956_970
"""Pillow's limit on the area of an image."""
MAX_SIDE = 32_000
"""OpenCV's limit on each side of a warp's input and output."""
_MAX_DIRECT_DOWNSCALE = 1.1
"""Bilinear sampling aliases when it downscales by more than this factor."""


@dataclass(frozen=True)
class PageLayout:
    """The size of a rectified page. By default it is estimated from the perspective.

    Attributes:
        paper_ratio: A fixed ratio of the long side to the short side.
        pixel_size: A fixed `(width, height)`.
        margin: The surroundings to include on each side, as a fraction of the page.
    """

    paper_ratio: float | None = None
    pixel_size: tuple[int, int] | None = None
    margin: float = 0.0

    @classmethod
    def from_arguments(cls, size: str | None, margin: float) -> PageLayout:
        """Parses the arguments `size` and `margin` of `rectify`, or raises `ValueError`."""
        if not -0.5 < margin <= 1:
            raise ValueError(f"margin is {margin!r}, expected a fraction above -0.5 and up to 1")
        if size is None:
            return cls(margin=margin)
        name = re.sub(r"^id[-_ ]?", "id-", str(size).strip().lower())
        if name in PAPER_ASPECT_RATIOS:
            return cls(paper_ratio=PAPER_ASPECT_RATIOS[name], margin=margin)
        if not (match := re.fullmatch(r"([1-9]\d*) ?[x×*] ?([1-9]\d*)", name)):
            raise ValueError(
                f"size is {size!r}, expected WIDTHxHEIGHT in pixels or one of "
                f"{', '.join(PAPER_ASPECT_RATIOS)}"
            )
        return cls(pixel_size=_validate_page_size(int(match[1]), int(match[2])), margin=margin)

    def rectify_page(
        self, pixels: np.ndarray, corners: np.ndarray, focal_length: float | None
    ) -> np.ndarray:
        """Warps a quadrilateral to a page of this layout.

        Args:
            pixels: uint8 pixels, of shape `(height, width)` or `(height, width, channels)`.
            corners: `(4, 2)` convex, clockwise pixels. The first becomes the top left.
            focal_length: The 35 mm equivalent focal length, if it is known.

        Returns:
            The page, with the channels of `pixels`.

        Raises:
            ValueError: If the image or the page exceeds `MAX_SIDE`, or the page `MAX_PIXELS`.
        """
        image_height, image_width = pixels.shape[:2]
        if max(image_height, image_width) > MAX_SIDE:
            raise ValueError(
                f"the image is {image_width}×{image_height} pixels, expected at most "
                f"{MAX_SIDE:,} a side"
            )
        source_size = np.array(measure_longest_edges(corners)) * (1 + 2 * self.margin)
        page_size = self.pixel_size
        if page_size is None:
            aspect_ratio = estimate_aspect_ratio(corners, (image_width, image_height), focal_length)
            page_size = self._select_page_size(source_size, aspect_ratio)
        # A smaller page is warped at the source's resolution, and then averaged down.
        would_alias = source_size > _MAX_DIRECT_DOWNSCALE * np.array(page_size)
        warp_width, warp_height = np.where(would_alias, np.ceil(source_size), page_size)
        warp_size = _validate_page_size(int(warp_width), int(warp_height))
        matrix = self._compute_homography(corners, warp_size)
        page = warp_image(pixels, matrix, warp_size, cv2.BORDER_CONSTANT)
        if warp_size == page_size:
            return page
        return cv2.resize(page, page_size, interpolation=cv2.INTER_AREA)

    def _select_page_size(self, source_size: np.ndarray, aspect_ratio: float) -> tuple[int, int]:
        """For a paper format, the estimated `aspect_ratio` only selects landscape or portrait."""
        if self.paper_ratio:
            aspect_ratio = self.paper_ratio if aspect_ratio >= 1 else 1 / self.paper_ratio
        width, height = compute_page_size(source_size[0], source_size[1], aspect_ratio)
        return _validate_page_size(width, height)

    def _compute_homography(self, corners: np.ndarray, page_size: tuple[int, int]) -> np.ndarray:
        """Returns the homography from the image's pixels to those of the page with its margin."""
        width, height = page_size
        padded_square = (UNIT_SQUARE - 0.5) * (1 + 2 * self.margin) + 0.5
        normalization = np.diag([1 / width, 1 / height, 1])
        page_to_square = compute_unit_square_homography(padded_square) @ normalization
        return np.linalg.inv(compute_unit_square_homography(corners) @ page_to_square)


def rectify(
    photo: npt.ArrayLike | Image.Image,
    corners: npt.ArrayLike,
    size: str | None = None,
    margin: float = 0.0,
    focal: float | None = None,
) -> np.ndarray:
    """Corrects the perspective of a document whose corners are known.

    The page is sampled once from the full-resolution image. Any part outside the image is white.

    Args:
        photo: The image: a uint8 array of shape `(height, width)` or `(height, width, channels)`,
            or a Pillow image.
        corners: The document's `(x, y)` corners in pixels, of shape `(4, 2)`, in either winding.
            The first becomes the top left of the page.
        size: The page's size as `"WIDTHxHEIGHT"` in pixels, or a paper format: `"a3"` to `"a6"`,
            `"letter"`, `"legal"`, or `"id-1"` to `"id-3"`. A format fixes the aspect ratio and
            keeps the image's resolution. By default the ratio is estimated from the perspective.
        margin: The surroundings to include on each side, as a fraction of the page, above -0.5
            and up to 1. A negative margin crops the page.
        focal: The camera's 35 mm equivalent focal length in millimeters, if it is known. It
            improves the estimate of the aspect ratio.

    Returns:
        The rectified page: a uint8 array with the channels of `photo`.

    Raises:
        ValueError: If an argument is invalid, or the image or the page is too large.

    Examples:
        >>> image = np.zeros((60, 80, 3), "uint8")
        >>> rectify(image, [[10, 10], [50, 10], [50, 30], [10, 30]]).shape
        (20, 40, 3)
    """
    pixels, points = np.asarray(photo), np.asarray(corners, "float64")
    if pixels.dtype != "uint8" or pixels.ndim not in (2, 3) or not pixels.size:
        raise ValueError(
            f"photo is {pixels.dtype} of shape {pixels.shape}, expected one uint8 image"
        )
    if points.shape != (4, 2) or not is_convex(points):
        raise ValueError(f"corners is {points.tolist()}, expected 4 points around a convex shape")
    layout = PageLayout.from_arguments(size, margin)
    return layout.rectify_page(pixels, order_corners_clockwise(points), focal)


def _validate_page_size(width: int, height: int) -> tuple[int, int]:
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise ValueError(
            f"the page would be {width}×{height} pixels, expected at most {MAX_PIXELS:,} in total "
            f"and {MAX_SIDE:,} a side"
        )
    return width, height
