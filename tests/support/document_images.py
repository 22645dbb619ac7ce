"""A printed page and its images through a pinhole camera, rendered without the package."""

import functools

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.spatial.transform import Rotation

PAGE_SIZE = 630, 891
PAGE_ASPECT_RATIO = PAGE_SIZE[0] / PAGE_SIZE[1]
_TEXT = "the quick report of a page that lay flat on the desk was printed in black ink and filed"
_SUPERSAMPLING = 2


@functools.cache
def render_printed_page(size=PAGE_SIZE):
    """Returns a page with lines of text, and a red marker at its top left. Do not modify it."""
    page = Image.new("RGB", size, (240, 238, 232))
    draw, rng = ImageDraw.Draw(page), np.random.default_rng(0)
    draw.rectangle((50, 40, 120, 110), (220, 20, 20))
    for top in range(140, size[1] - 70, 28):
        line = " ".join(rng.choice(_TEXT.split(), size[0] // 62)).capitalize()
        draw.text((50, top), line, (20, 20, 20), ImageFont.load_default(20))
    return page


def project_page_corners(aspect, angles=(20, -15, 8), size=(800, 600), focal=28, distance=1.8):
    """Projects a rectangle of unit diagonal that is rotated by `angles` about x, y and z."""
    half_size = np.array([aspect, 1, 0]) / np.hypot(aspect, 1) / 2
    points = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]) * half_size
    points = Rotation.from_euler("xyz", angles, degrees=True).apply(points)
    points += 0.05, 0, distance
    focal_pixels = focal / np.hypot(36, 24) * np.hypot(*size)
    return points[:, :2] / points[:, 2:] * focal_pixels + np.divide(size, 2)


def make_background(size=(800, 600)):
    """Returns a wood-like texture with no document."""
    texture = np.random.default_rng(0).normal((95, 70, 50), 6, (40, 6, 3)).astype("uint8")
    return Image.fromarray(texture).resize(size, Image.Resampling.BICUBIC)


def render_document_image(corners, page=None, size=(800, 600)):
    """Returns an image of `page` at `corners` on the background."""
    page = page or render_printed_page()
    page_corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * page.size
    equations = []
    for (x, y), (u, v) in zip(corners * _SUPERSAMPLING, page_corners, strict=True):
        equations += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
    coefficients = np.linalg.solve(equations, page_corners.ravel())
    warped_page = page.convert("RGBA").transform(
        (_SUPERSAMPLING * size[0], _SUPERSAMPLING * size[1]),
        Image.Transform.PERSPECTIVE,
        coefficients,
        Image.Resampling.BILINEAR,
    )
    background = make_background(size).convert("RGBA")
    return Image.alpha_composite(background, warped_page.reduce(_SUPERSAMPLING)).convert("RGB")


def find_marker_corner(page):
    """Returns the corner of a rectified page that has the marker, clockwise from the top left."""
    pixels = np.asarray(page).astype(int)
    is_red = pixels[..., 0] - pixels[..., 1] > 100
    is_bottom, is_right = np.argwhere(is_red).mean(axis=0) > np.array(pixels.shape[:2]) / 2
    return [[0, 1], [3, 2]][int(is_bottom)][int(is_right)]


DOCUMENT_CORNERS = project_page_corners(PAGE_ASPECT_RATIO)
DOCUMENT_IMAGE = render_document_image(DOCUMENT_CORNERS)
