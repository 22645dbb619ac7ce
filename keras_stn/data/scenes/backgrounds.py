"""Renders the bottom layer of a scene. Sizes are `(height, width)` in pixels."""

import cv2
import numpy as np

from keras_stn.data.scenes.matrices import (
    compose_with_normalization,
    make_denormalization_matrix,
    make_rotation_matrix,
    make_translation_matrix,
)
from keras_stn.data.scenes.sampling import SceneRandom
from keras_stn.inference.quadrilateral import warp_image

_WHITE_PROBABILITY = 0.17
"""The probability that a surface has nearly the paper's color, which hides the document's edges."""
_CLUTTERED_WHITE_PROBABILITY = 0.65
_PLAIN_COLOR_PROBABILITY = 0.17
_MEAN_COLOR_STRIDE = 16


def render_surface(
    rng: SceneRandom,
    texture: np.ndarray,
    size: tuple[int, int],
    paper_color: np.ndarray,
    *,
    is_custom_texture: bool,
    is_cluttered: bool,
) -> np.ndarray:
    """Returns the surface on which a document lies: `texture`, randomly warped and recolored."""
    matrix = _sample_texture_matrix(rng, texture, size)
    surface = warp_image(texture, matrix, size[::-1], cv2.BORDER_REFLECT)
    color_matrix = np.eye(3, 4)  # An affine map of RGB values.
    white_probability = _CLUTTERED_WHITE_PROBABILITY if is_cluttered else _WHITE_PROBABILITY
    is_white = rng.sample_bernoulli(white_probability)
    if is_white or rng.sample_bernoulli(_PLAIN_COLOR_PROBABILITY):
        color = paper_color * rng.uniform(0.85, 1.06) * rng.normal(1, 0.03, 3)
        contrast = rng.sample_log_uniform(0.01, 0.3)
        if not is_white:
            color = rng.sample_color(saturation=(0, 0.6))
        mean_color = texture[::_MEAN_COLOR_STRIDE, ::_MEAN_COLOR_STRIDE].mean(axis=(0, 1))
        color_matrix *= contrast
        color_matrix[:, 3] = color - contrast * mean_color
    elif is_custom_texture:
        saturation = rng.uniform(0.3, 1)
        color_matrix[:, :3] = _sample_channel_permutation(rng) * saturation + (1 - saturation) / 3
    return cv2.transform(surface, color_matrix)


def render_full_background(
    rng: SceneRandom, background: np.ndarray, size: tuple[int, int]
) -> np.ndarray:
    """Returns most of `background`, with only a mild warp and at its original saturation."""
    angle = rng.normal(0, rng.sample_log_uniform(0.01, 0.4))
    view = make_rotation_matrix(angle, scale=rng.sample_log_uniform(1, 1.8))
    view[:2] *= np.exp(rng.uniform(0, 0.3, (2, 1)))  # Stretch.
    view[:2, 2] = rng.uniform(-1, 1, 2) * (view[0, 0] - 1)  # Translation.
    view[2, :2] = rng.normal(0, 0.07, 2)  # Perspective.
    matrix = make_denormalization_matrix(np.array(size[::-1]) / 2) @ view
    matrix = compose_with_normalization(matrix, background)
    color_matrix = _sample_channel_permutation(rng) if rng.sample_bernoulli(0.5) else np.eye(3)
    pixels = warp_image(background, matrix, size[::-1], cv2.BORDER_REFLECT)
    return cv2.transform(pixels, color_matrix)


def _sample_texture_matrix(
    rng: SceneRandom, texture: np.ndarray, size: tuple[int, int]
) -> np.ndarray:
    """Returns a random homography from the pixels of `texture` to those of the image."""
    texture_size = np.array(texture.shape[1::-1])
    angle = rng.sample_choice([rng.normal(0, 0.1), rng.normal(np.pi / 2, 0.1), rng.sample_angle()])
    scale = max(size) / min(texture.shape[:2]) * rng.sample_log_uniform(1.05, 3)
    perspective = np.eye(3)
    perspective[2, :2] = rng.normal(0, 0.15, 2) / max(size)
    texture_center = texture_size * rng.uniform(0.4, 0.6, 2)
    return (
        make_translation_matrix(np.array(size[::-1]) / 2)
        @ perspective
        @ make_rotation_matrix(angle, scale)
        @ make_translation_matrix(-texture_center)
    )


def _sample_channel_permutation(rng: SceneRandom) -> np.ndarray:
    return np.eye(3)[rng.permutation(3)]
