"""Estimates the orientation of a rectified page from its text and its layout."""

import cv2
import numpy as np

from keras_stn.rectification.detection import Runner

TILE_SIZE = 64
PAGE_SCALES = 90, 180, 360, 720
"""The square roots of the areas at which a page is classified, from its layout to its letters."""
_TILES_PER_SCALE = 12
_ROTATION_COUNT = 4
_ROTATION_MARGINS = np.array([0, 0.7, 0.1, 0.7])
"""The mean log odds by which each rotation must exceed none. Lines of text exceed 0.7 by far."""


def estimate_quarter_rotations(page: np.ndarray, model: Runner) -> int:
    """Classifies the orientation of a page, from tiles at several scales.

    Each tile is classified in all four rotations, and the logits are averaged.

    Args:
        page: uint8 RGB or grayscale pixels.
        model: A document aligner with the signature `upright`.

    Returns:
        The number of quarter rotations, 0 to 3, by which the page is rotated counterclockwise.
        It is 0 if the evidence is weak.

    Raises:
        ValueError: If the model's orientation classifier is untrained.
    """
    gray_page = page if page.ndim == 2 else cv2.cvtColor(page, cv2.COLOR_RGB2GRAY)
    tiles = np.concatenate([_select_high_gradient_tiles(gray_page, scale) for scale in PAGE_SCALES])
    rotations = range(_ROTATION_COUNT)
    rotated_tiles = np.concatenate([np.rot90(tiles, rotation, (1, 2)) for rotation in rotations])
    outputs = model.run("upright", tiles=rotated_tiles[..., None])
    logits = np.asarray(outputs["turns"]).reshape(_ROTATION_COUNT, len(tiles), _ROTATION_COUNT)
    if np.ptp(logits) == 0:
        raise ValueError(
            "upright=True requires a trained orientation classifier, but signature 'upright' "
            "returned constant logits. Train with recipe 'document_scenes' or pass upright=False."
        )
    # Rolling the classes undoes the rotation that was applied to the tiles.
    page_logits = [np.roll(logits[rotation].mean(axis=0), -rotation) for rotation in rotations]
    return int(np.argmax(np.mean(page_logits, axis=0) - _ROTATION_MARGINS))


def _select_high_gradient_tiles(gray_page: np.ndarray, scale: int) -> np.ndarray:
    """Divides the page into tiles at `scale`, and returns those of the highest total variation."""
    row_count, column_count = (
        max(1, round(side * scale / gray_page.size**0.5 / TILE_SIZE)) for side in gray_page.shape
    )
    size = column_count * TILE_SIZE, row_count * TILE_SIZE
    resized = cv2.resize(gray_page, size, interpolation=cv2.INTER_AREA)
    tile_grid = resized.reshape(row_count, TILE_SIZE, column_count, TILE_SIZE).swapaxes(1, 2)
    tiles = tile_grid.reshape(-1, TILE_SIZE, TILE_SIZE)
    signed_tiles = tiles.astype("int16")
    variations = sum(np.abs(np.diff(signed_tiles, axis=axis)).sum((1, 2)) for axis in (1, 2))
    return tiles[np.argsort(-variations, kind="stable")[:_TILES_PER_SCALE]]
