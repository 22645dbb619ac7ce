"""Converts the outlines that annotation tools export to quadrilaterals in the displayed image."""

import cv2
import numpy as np

from keras_stn.inference.preprocessing import downscale_image
from keras_stn.io.image_metadata import ImageHeader
from keras_stn.io.images import ImageSource, read_pixels

MAX_VERTEX_COUNT = 1000
_MAX_AREA_CHANGE = 0.03
"""An outline is not a quadrilateral if reducing it changes more than this fraction of its area."""
_MAX_CORNER_FRACTION = 0.04
"""An edge shorter than this fraction of the perimeter may be a rounded or folded corner."""
_MAX_BORDER_DISTANCE = 1.5
"""A vertex within this many pixels of the image's border is on it."""
_CLIPPED_COST_WEIGHT = 0.05
"""Discounts the area of a corner outside the image, where no annotation tool can draw."""

_MAX_CENTER_DISTANCE = 0.52
"""In image sizes. An outline fits the image if it extends at most 2% beyond it."""
_CONTRAST_IMAGE_SIDE = 400
_CONTRAST_SAMPLE_POSITIONS = np.linspace(0.1, 0.9, 20)
"""The fractions of each edge's length at which its contrast is measured."""
_CONTRAST_SAMPLE_OFFSET = 3
"""The distance of the samples from the edge, in pixels of the downscaled image."""
_MIN_CONTRAST_RATIO = 1.5
"""Image content decides between coordinate systems if one has this many times the contrast."""


def reduce_to_quadrilateral(points: np.ndarray, image_size: tuple[int, int]) -> np.ndarray:
    """Removes repeated and collinear vertices, and restores clipped or rounded corners.

    Each step removes one vertex, by the operation that changes the area least: either dropping the
    vertex, or collapsing its edge to the intersection of the two adjacent edges.

    Args:
        points: `(vertex_count, 2)` pixels, in order around the outline.
        image_size: The image's `(width, height)`.

    Returns:
        `(4, 2)` pixels, in the same winding.

    Raises:
        ValueError: If there are too few or too many points, or they outline another shape.

    Examples:
        >>> points = np.array([[0, 0], [4, 0], [8, 0], [8, 6], [0, 6]])
        >>> reduce_to_quadrilateral(points, (9, 9)).tolist()
        [[0.0, 0.0], [8.0, 0.0], [8.0, 6.0], [0.0, 6.0]]
    """
    points = np.array(points, "float64")
    vertex_count = len(points)
    if not 4 <= vertex_count <= MAX_VERTEX_COUNT:
        raise ValueError(f"it has {vertex_count} points, expected 4 to {MAX_VERTEX_COUNT:,}")
    # The budget and the costs are all twice an area, as cross products are.
    area_budget = _MAX_AREA_CHANGE * abs(_cross_multiply(points, np.roll(points, -1, 0)).sum())
    while len(points) > 4:
        costs, intersections = _compute_reduction_costs(points, image_size)
        area_budget -= costs.min()
        if not area_budget >= 0:  # NaN also fails.
            raise ValueError(f"its {vertex_count} points do not outline a quadrilateral")
        # Searching from the last vertex means that a tie preserves the first one.
        collapses_edge, reverse_index = np.unravel_index(costs[:, ::-1].argmin(), costs.shape)
        index = len(points) - 1 - reverse_index
        if collapses_edge:
            points[(index + 1) % len(points)] = intersections[index]
        points = np.delete(points, index, 0)
    return points


def orient_points(
    points: np.ndarray, source: ImageSource, header: ImageHeader, is_label_studio: bool
) -> np.ndarray:
    """Converts an outline whose annotation file states the image size before EXIF rotation.

    A tool that ignores EXIF writes stored pixels. Label Studio shows the rotated image, and scales
    its percentages by the stored size. Others write displayed pixels. The interpretation that
    follows the image's edges is selected. If none clearly does, it is the first that fits in the
    image, starting with the tool's own.

    Args:
        points: `(vertex_count, 2)` coordinates, as the tool wrote them.
        source: The image.
        header: Its metadata, with an orientation that swaps the axes.
        is_label_studio: Whether Label Studio wrote the coordinates.

    Returns:
        The points in pixels of the displayed image.
    """
    size = np.array(header.size)
    is_axis_flipped = np.array([header.orientation in (6, 7), header.orientation in (7, 8)])
    from_stored = np.where(is_axis_flipped, size - points[:, ::-1], points[:, ::-1])
    from_percentages = points * size / size[::-1]
    if is_label_studio:
        candidates = [from_percentages, from_stored, points]
    else:
        candidates = [from_stored, from_percentages, points]
    candidates = [outline for outline in candidates if _fits_image(outline, size)] or candidates
    pixels, block_size = downscale_image(read_pixels(source), _CONTRAST_IMAGE_SIDE)
    contrasts = [_measure_edge_contrast(pixels, outline / block_size) for outline in candidates]
    if max(contrasts) > _MIN_CONTRAST_RATIO * contrasts[0] + 1:
        return candidates[int(np.argmax(contrasts))]
    return candidates[0]


def _compute_reduction_costs(
    points: np.ndarray, image_size: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the costs of dropping and collapsing, `(2, n)`, and each collapsed edge's point."""
    edges = np.roll(points, -1, 0) - points
    previous_edges, next_edges = np.roll(edges, 1, 0), np.roll(edges, -1, 0)
    drop_costs = np.abs(_cross_multiply(previous_edges, edges))
    with np.errstate(all="ignore"):  # Parallel edges have no intersection.
        # How far the adjacent edges must be extended to meet, in multiples of their lengths.
        determinants = _cross_multiply(previous_edges, next_edges)
        previous_extensions = _cross_multiply(edges, next_edges) / determinants
        next_extensions = _cross_multiply(previous_edges, edges) / determinants
        intersections = points + previous_extensions[:, None] * previous_edges
        collapse_costs = drop_costs * previous_extensions
    lengths = np.linalg.norm(edges, axis=1)
    is_clipped = _find_border_edges(points, image_size)
    is_corner = is_clipped | (lengths < _MAX_CORNER_FRACTION * lengths.sum())
    is_corner &= (previous_extensions > 0) & (next_extensions > 0)
    collapse_costs = np.where(is_corner, collapse_costs, np.inf)
    collapse_costs[is_clipped] *= _CLIPPED_COST_WEIGHT
    return np.stack([drop_costs, collapse_costs]), intersections


def _find_border_edges(points: np.ndarray, image_size: tuple[int, int]) -> np.ndarray:
    """Returns whether each edge has both its ends on the same border of the image."""
    is_on_border = np.abs(np.hstack([points, points - image_size])) <= _MAX_BORDER_DISTANCE
    return np.any(is_on_border & np.roll(is_on_border, -1, 0), axis=1)


def _fits_image(points: np.ndarray, image_size: np.ndarray) -> bool:
    return bool((np.abs(points / image_size - 0.5) < _MAX_CENTER_DISTANCE).all())


def _measure_edge_contrast(pixels: np.ndarray, points: np.ndarray) -> float:
    """Returns the median difference in intensity between the two sides of an outline."""
    edges = np.roll(points, -1, 0) - points
    samples = points + _CONTRAST_SAMPLE_POSITIONS[:, None, None] * edges
    lengths = np.linalg.norm(edges, axis=1, keepdims=True).clip(1e-6)
    offsets = _CONTRAST_SAMPLE_OFFSET * edges[:, ::-1] * (1, -1) / lengths
    differences = cv2.absdiff(
        _sample_pixels(pixels, samples + offsets), _sample_pixels(pixels, samples - offsets)
    )
    return float(np.median(differences.max(axis=2)))


def _sample_pixels(pixels: np.ndarray, positions: np.ndarray) -> np.ndarray:
    x, y = np.moveaxis(positions, -1, 0).astype("float32", order="C")
    return cv2.remap(pixels, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _cross_multiply(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0]
