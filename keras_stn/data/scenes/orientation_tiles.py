"""The training inputs of the orientation classifier: small grayscale crops of templates."""

import cv2
import numpy as np

from keras_stn.data.scenes.matrices import make_rotation_matrix, make_translation_matrix
from keras_stn.data.scenes.sampling import SceneRandom
from keras_stn.inference.quadrilateral import warp_image
from keras_stn.rectification.orientation import PAGE_SCALES, TILE_SIZE

_CANDIDATE_COUNT = 3
_CONTRAST_STRIDE = 7
_ROTATION_MARGIN = 4
"""The pixels around a tile that its small rotation may sample."""


def sample_orientation_tile(page: np.ndarray, rng: SceneRandom) -> np.ndarray:
    """Returns a degraded crop of `page`, as `estimate_quarter_rotations` takes from a real image.

    Args:
        page: An upright uint8 RGB template.
        rng: The random number generator.

    Returns:
        An upright uint8 tile, `(TILE_SIZE, TILE_SIZE)`.
    """
    crop = cv2.cvtColor(_sample_high_contrast_crop(page, rng), cv2.COLOR_RGB2GRAY)
    padded_side = TILE_SIZE + 2 * _ROTATION_MARGIN
    crop = cv2.resize(crop, (padded_side, padded_side), interpolation=cv2.INTER_AREA)
    matrix = (
        make_translation_matrix(np.full(2, TILE_SIZE / 2))
        @ make_rotation_matrix(rng.normal(0, 0.025))
        @ make_translation_matrix(np.full(2, -padded_side / 2))
    )
    tile = warp_image(crop, matrix, (TILE_SIZE, TILE_SIZE), cv2.BORDER_REPLICATE)
    tile = cv2.GaussianBlur(tile, (0, 0), rng.sample_log_uniform(0.25, 1.8))
    contrast = rng.uniform(0.3, 0.9)
    illumination = rng.sample_smooth_noise((2, 2), (TILE_SIZE, TILE_SIZE)) * rng.uniform(0, 10) + 20
    noise = rng.normal(0, rng.sample_log_uniform(0.3, 4), tile.shape)
    return (tile * contrast + illumination + noise).clip(0, 255).astype("uint8")


def _sample_high_contrast_crop(page: np.ndarray, rng: SceneRandom) -> np.ndarray:
    """Returns the one of a few random, nearly square crops that most likely contains text."""
    page_height, page_width = page.shape[:2]
    page_scale = rng.sample_log_uniform(0.8 * PAGE_SCALES[0], 1.4 * PAGE_SCALES[-1])
    side = TILE_SIZE * (page_height * page_width) ** 0.5 / page_scale
    height = max(1, min(page_height, round(side * rng.uniform(0.85, 1.15))))
    width = max(1, min(page_width, round(side * rng.uniform(0.85, 1.15))))
    origin_counts = [page_height - height + 1, page_width - width + 1]
    origins = rng.integers(0, origin_counts, (_CANDIDATE_COUNT, 2))
    crops = [page[top : top + height, left : left + width] for top, left in origins]
    return max(crops, key=lambda crop: crop[::_CONTRAST_STRIDE, ::_CONTRAST_STRIDE, 1].std())
