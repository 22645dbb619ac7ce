"""Rasterizes polygons that lie in a plane, as a camera sees them."""

from dataclasses import dataclass

import cv2
import numpy as np

from keras_stn.data.scenes.matrices import make_translation_matrix, project_points
from keras_stn.inference.quadrilateral import warp_image

SUBPIXEL_BITS = 4
"""The number of fractional bits in the coordinates that OpenCV draws."""
_BLACK = np.zeros(3)
_BLUR_RADIUS_IN_SIGMAS = 3
_SUPERSAMPLING = 2
_MAX_MASK_SIGMA = 1.5
"""A mask with a stronger blur is drawn at a lower resolution, which is faster."""
_EDGE_INSET = 0.22
"""In pixels. It compensates for `cv2.fillPoly` also filling the pixels that an edge touches."""
_MAX_COORDINATE = 9e3
"""Keeps fixed-point coordinates in range."""
_CAP_DIRECTIONS = np.exp(1j * np.linspace(-1.1, 1.1, 5))
"""The vertices of a round line cap, as complex rotations of the tangent."""


def make_stroke_polygon(path: np.ndarray, radius: float) -> np.ndarray:
    """Returns the polygon of a line with round caps along `path`, which is `(point_count, 2)`."""
    centers = path[:, 0] + 1j * path[:, 1]
    tangents = np.gradient(centers)
    tangents *= radius / np.abs(tangents)
    vertices = np.concatenate(
        [
            centers - 1j * tangents,
            centers[-1] + tangents[-1] * _CAP_DIRECTIONS,
            (centers + 1j * tangents)[::-1],
            centers[0] - tangents[0] * _CAP_DIRECTIONS,
        ]
    )
    return np.stack([vertices.real, vertices.imag], axis=1)


@dataclass
class Canvas:
    """An image of a plane, which is drawn on in place.

    Polygons are `(vertex_count, 2)`, clockwise, in the plane's coordinates.

    Attributes:
        pixels: The uint8 RGB image.
        camera: The homography from the plane to pixels.
    """

    pixels: np.ndarray
    camera: np.ndarray

    def fill_polygon(
        self,
        polygon: np.ndarray,
        fill: np.ndarray,
        texture_matrix: np.ndarray | None = None,
        *,
        blur_sigma: float = 0.0,
        opacity: float = 1.0,
    ) -> None:
        """Alpha-blends a color or a texture into `polygon`.

        Args:
            polygon: The region to fill.
            fill: An RGB color in 0..255, or with `texture_matrix` an RGB image.
            texture_matrix: The homography from the pixels of `fill` to the plane.
            blur_sigma: The standard deviation of the blur of the polygon's edge, in pixels.
            opacity: The alpha value inside the polygon, from 0 to 1.
        """
        points = project_points(self.camera, polygon)
        margin = _BLUR_RADIUS_IN_SIGMAS * blur_sigma
        low = np.maximum(np.floor(points.min(0) - margin - 1), 0).astype(int)
        high = np.minimum(points.max(0) + margin + 2, self.pixels.shape[1::-1]).astype(int)
        size = int(high[0] - low[0]), int(high[1] - low[1])
        if min(size) < 2:
            return
        region = self.pixels[low[1] : high[1], low[0] : high[0]]
        mask = _rasterize_polygon(points - low, size, blur_sigma, opacity)
        alpha = cv2.cvtColor(mask, cv2.COLOR_GRAY2RGB)
        cv2.multiply(region, cv2.bitwise_not(alpha), dst=region, scale=1 / 255)
        if texture_matrix is not None:
            matrix = make_translation_matrix(-low) @ self.camera @ texture_matrix
            texture = warp_image(fill, matrix, size, cv2.BORDER_REPLICATE)
            cv2.multiply(texture, alpha, dst=texture, scale=1 / 255)
            cv2.add(region, texture, dst=region)
        elif fill.any():
            cv2.add(region, cv2.transform(alpha, np.diag(fill / 255)), dst=region)

    def draw_shadow(self, polygon: np.ndarray, *, blur_sigma: float, opacity: float) -> None:
        """Darkens `polygon`. The arguments are those of `fill_polygon`."""
        self.fill_polygon(polygon, _BLACK, blur_sigma=blur_sigma, opacity=opacity)


def _rasterize_polygon(
    points: np.ndarray, size: tuple[int, int], blur_sigma: float, opacity: float
) -> np.ndarray:
    """Returns the antialiased or blurred uint8 alpha mask, of `size` `(width, height)`."""
    if blur_sigma:
        scale = 1 / max(1, blur_sigma / _MAX_MASK_SIGMA)
    else:
        scale = _SUPERSAMPLING
        points = _inset_polygon(points, _EDGE_INSET)
    mask = np.zeros([max(1, round(scale * side)) for side in size[::-1]], "uint8")
    points = points * np.divide(mask.shape[::-1], size) - 0.5
    fixed_points = np.round(points.clip(-_MAX_COORDINATE, _MAX_COORDINATE) * 2**SUBPIXEL_BITS)
    cv2.fillPoly(mask, [fixed_points.astype("int32")], round(255 * opacity), shift=SUBPIXEL_BITS)
    if blur_sigma:
        mask = cv2.GaussianBlur(mask, (0, 0), blur_sigma * scale)
    return cv2.resize(mask, size)


def _inset_polygon(points: np.ndarray, distance: float) -> np.ndarray:
    """Moves each edge of a clockwise polygon inward by `distance`, with mitered joins."""
    edges = np.roll(points, -1, axis=0) - points
    normals = edges[:, ::-1] * [-1, 1] / (np.hypot(*edges.T)[:, None] + 1e-9)
    previous_normals = np.roll(normals, 1, axis=0)
    cosines = (normals * previous_normals).sum(axis=1).clip(0)
    return points + distance * (normals + previous_normals) / (1 + cosines)[:, None]
