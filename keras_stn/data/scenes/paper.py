"""Draws one flat rectangle, with its contact shadow and the deformations of paper."""

import math

import cv2
import numpy as np

from keras_stn.data.scenes.canvas import Canvas
from keras_stn.data.scenes.matrices import (
    make_scaling_matrix,
    make_similarity_matrix,
    make_translation_matrix,
    project_points,
    rotate_quarter,
)
from keras_stn.data.scenes.sampling import SceneRandom
from keras_stn.geometry.homography import IMAGE_CORNERS

_SHADOW_PROBABILITY = 0.7
_CURVED_EDGE_PROBABILITY = 0.45
_TORN_EDGE_PROBABILITY = 0.15
_FOLDED_CORNER_PROBABILITY = 0.015
_FOLD_PROBABILITY = 0.25
_CRUMPLE_PROBABILITY = 0.15
_MIN_TEXTURE_SIDE = 8
_SHADING_SIDE = 48
_EDGE_POSITIONS = np.linspace(0, 1, 17)[:, None]
"""The vertices of one edge, as fractions of its length."""
_EDGE_BASIS = np.hstack(
    [
        np.sin(np.pi * _EDGE_POSITIONS),  # An arc.
        np.sin(2 * np.pi * _EDGE_POSITIONS) / 2,  # A wave.
        1 - abs(2 * _EDGE_POSITIONS - 1),  # A kink.
    ]
)
"""The displacements that curve an edge. All are 0 at its corners."""
_CORNER_ARC_ANGLES = np.linspace(0.3, 1.3, 4)[:, None]


def draw_sheet(
    canvas: Canvas,
    rng: SceneRandom,
    texture: np.ndarray,
    half_size: np.ndarray,
    placement: np.ndarray,
    paper_color: np.ndarray | None = None,
    *,
    has_round_corners: bool = False,
    is_rigid: bool = False,
    is_shadowless: bool = False,
) -> None:
    """Draws a textured rectangle.

    Args:
        canvas: The image to draw on.
        rng: The random number generator.
        texture: The uint8 RGB image that is stretched over the rectangle.
        half_size: Half of the rectangle's `(width, height)`.
        placement: The homography that moves the rectangle from the origin to its position.
        paper_color: The RGB color that white in `texture` becomes, or `None` if it is not paper.
        has_round_corners: Whether the corners are rounded.
        is_rigid: Whether paper is never curved, torn, folded or crumpled.
        is_shadowless: Whether it never has a shadow.
    """
    is_deformable = paper_color is not None and not is_rigid
    polygon = _sample_polygon(rng, half_size, has_round_corners, is_deformable)
    if not is_shadowless and rng.sample_bernoulli(_SHADOW_PROBABILITY):
        _draw_contact_shadow(canvas, rng, polygon, placement)
    if paper_color is not None:
        corners = project_points(canvas.camera @ placement, IMAGE_CORNERS * half_size)
        texture = _downscale_texture(rng, texture, corners)
        shading = _sample_shading(rng, paper_color, is_deformable)
        texture = cv2.multiply(texture, cv2.resize(shading, texture.shape[1::-1]), scale=1 / 255)
    texture_matrix = (
        placement
        @ make_translation_matrix(-half_size)
        @ make_scaling_matrix(2 * half_size / texture.shape[1::-1])
    )
    canvas.fill_polygon(project_points(placement, polygon), texture, texture_matrix)


def _draw_contact_shadow(
    canvas: Canvas, rng: SceneRandom, polygon: np.ndarray, placement: np.ndarray
) -> None:
    """Paper lifts unevenly, so the shadow is a perturbed copy that shows at only some edges."""
    stddev = rng.sample_log_uniform(0.002, 0.015)
    perturbation = make_similarity_matrix(
        angle=rng.normal(0, stddev),
        offset=rng.normal(0, stddev, 2),
        scale=1 + rng.normal(0, stddev),
    )
    canvas.draw_shadow(
        project_points(placement @ perturbation, polygon),
        blur_sigma=rng.sample_log_uniform(0.5, 4),
        opacity=rng.sample_log_uniform(0.06, 0.7),
    )


def _downscale_texture(rng: SceneRandom, texture: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Halves `texture` until it is near the size of the quadrilateral `corners`, in pixels.

    Some aliasing is left at random, as in a subsampled view of a much larger image.
    """
    rendered_side = cv2.contourArea(corners.astype("float32")) ** 0.5
    while True:
        height, width = texture.shape[:2]
        max_side = max(_MIN_TEXTURE_SIDE, rendered_side * rng.uniform(1.3, 3.2))
        if (height * width) ** 0.5 <= max_side:
            return texture
        texture = cv2.resize(texture, (math.ceil(width / 2), math.ceil(height / 2)))


def _sample_polygon(
    rng: SceneRandom, half_size: np.ndarray, has_round_corners: bool, is_deformable: bool
) -> np.ndarray:
    """Returns a rectangle whose edges may be curved or torn. Its corners do not move."""
    # These two are drawn even if unused, so that a seed generates the same scene.
    corner_radius = half_size.min() * rng.uniform(0.04, 0.16)
    curvature = rng.sample_log_uniform(0.002, 0.025)
    if not has_round_corners:
        corner_radius = 0
    is_curved = is_deformable and rng.sample_bernoulli(_CURVED_EDGE_PROBABILITY)
    corners = IMAGE_CORNERS * half_size
    segments = []
    for start, end in zip(corners, np.roll(corners, -1, axis=0), strict=True):
        tangent = np.sign(end - start)
        normal = rotate_quarter(tangent)
        edge_vector = end - start - 2 * tangent * corner_radius
        edge = start + tangent * corner_radius + edge_vector * _EDGE_POSITIONS
        if is_curved:
            edge += normal * (_EDGE_BASIS @ rng.normal(0, curvature * 0.6, (3, 1)))
            roughness = 0.003 if rng.sample_bernoulli(_TORN_EDGE_PROBABILITY) else 0
            edge[1:-1] += normal * rng.normal(0, roughness, (len(edge) - 2, 1))
        is_corner_folded = is_deformable and rng.sample_bernoulli(_FOLDED_CORNER_PROBABILITY)
        segments.append(edge[:-2] if is_corner_folded else edge)
        if has_round_corners:
            arc = tangent * np.sin(_CORNER_ARC_ANGLES) + normal * (1 - np.cos(_CORNER_ARC_ANGLES))
            segments.append(edge[-1] + corner_radius * arc)
    return np.concatenate(segments)


def _sample_shading(rng: SceneRandom, paper_color: np.ndarray, is_deformable: bool) -> np.ndarray:
    """Returns a small uint8 image of the paper's color, shaded by any folds and crumples."""
    size = _SHADING_SIDE, _SHADING_SIDE
    shading = rng.sample_smooth_noise((3, 3), size) * rng.sample_log_uniform(0.002, 0.03)
    if is_deformable and rng.sample_bernoulli(_FOLD_PROBABILITY):
        for axis in rng.permutation(2)[: rng.sample_integer(1, 2)]:
            panel_count = rng.sample_integer(2, 3)
            ramps = [
                np.linspace(start, stop, _SHADING_SIDE // panel_count)
                for start, stop in rng.normal(0, 0.05, (panel_count, 2))
            ]
            shading += np.expand_dims(np.concatenate(ramps), axis)
    if is_deformable and rng.sample_bernoulli(_CRUMPLE_PROBABILITY):
        grid_side = rng.sample_integer(4, 14)
        shading += (np.abs(rng.sample_smooth_noise((grid_side, grid_side), size)) - 0.8) * 0.06
    return (paper_color * (1 + shading[..., None])).clip(0, 255).astype("uint8")
