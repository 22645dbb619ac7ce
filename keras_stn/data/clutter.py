"""The two types of clutter of the Deformable Classifiers paper, for bright objects on black."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from keras_stn.validation import validate_image_shape, validate_integer, validate_non_negative

# At these strengths, the paper's spline model without a mask has about the reported error rates.
_DEFAULT_GAP = -1.0
_DEFAULT_PATCH_COUNT = 5.5


def flanking_digits(images: np.ndarray, gap: float = _DEFAULT_GAP, seed: int = 0) -> np.ndarray:
    """Adds a random other image to the left and to the right of each object.

    The image's border crops these neighbors. Their pixels that would touch the object are omitted.

    Args:
        images: At least two images of bright objects on a background of 0,
            `(image_count, height, width, channels)`.
        gap: The mean number of empty columns between the bounding boxes of an object and of its
            neighbor. If it is negative, they overlap.
        seed: The random seed.

    Returns:
        The cluttered images, with the shape and dtype of `images`.

    Raises:
        ValueError: If `images` is not a batch of at least two images, or `gap` is not finite.

    Examples:
        >>> dots = np.zeros((2, 1, 7, 1), "uint8")
        >>> dots[:, 0, 3] = 9
        >>> flanking_digits(dots, gap=1)[0].ravel()
        array([0, 9, 0, 9, 0, 9, 0], dtype=uint8)
    """
    images = _convert_images(images)
    validate_non_negative("abs(gap)", abs(gap))
    rng = np.random.default_rng(seed)
    image_count, _, width, _ = images.shape
    has_foreground = images.max(axis=(1, 3)) > 0
    left_edges = has_foreground.argmax(axis=1)
    right_edges = width - 1 - has_foreground[:, ::-1].argmax(axis=1)
    clutter = np.zeros_like(images)
    sides = (-1, left_edges, right_edges), (1, right_edges, left_edges)
    for direction, object_edges, neighbor_edges in sides:
        offsets = rng.integers(1, image_count, image_count)
        neighbor_indices = (np.arange(image_count) + offsets) % image_count
        gaps = _round_stochastically(gap, image_count, rng)
        shifts = object_edges + direction * (1 + gaps) - neighbor_edges[neighbor_indices]
        clutter = np.maximum(clutter, _shift_horizontally(images[neighbor_indices], shifts))
    return _add_clutter(images, clutter)


def random_patches(
    images: np.ndarray, count: float = _DEFAULT_PATCH_COUNT, size: int = 6, seed: int = 0
) -> np.ndarray:
    """Adds square patches of other images at random positions around each object.

    Their pixels that would touch the object are omitted.

    Args:
        images: At least two images of bright objects on a background of 0,
            `(image_count, height, width, channels)`.
        count: The mean number of patches in each image.
        size: The side of a patch in pixels. A patch is centered on a random bright pixel.
        seed: The random seed.

    Returns:
        The cluttered images, with the shape and dtype of `images`.

    Raises:
        ValueError: If `images` is not a batch of at least two images, `count` is negative, or
            `size` is not a positive integer.

    Examples:
        >>> random_patches(np.full((3, 8, 8, 1), 5, "uint8")).max()  # The objects fill the images.
        np.uint8(5)
    """
    images = _convert_images(images)
    validate_non_negative("count", count)
    validate_integer("size", size)
    rng = np.random.default_rng(seed)
    image_count, height, width, _ = images.shape
    margin = size // 2
    padded = np.pad(images, ((0, 0), (margin, size - margin), (margin, size - margin), (0, 0)))
    clutter = np.zeros_like(padded)
    brightness = images.max(axis=3).reshape(image_count, -1)
    for index, patch_count in enumerate(_round_stochastically(count, image_count, rng)):
        for source_index in (index + rng.integers(1, image_count, patch_count)) % image_count:
            is_bright = brightness[source_index] >= brightness[source_index].max() / 2
            top, left = divmod(rng.choice(np.flatnonzero(is_bright)), width)
            patch = padded[source_index, top : top + size, left : left + size]
            y, x = rng.integers((height, width))
            region = clutter[index, y : y + size, x : x + size]
            np.maximum(region, patch, out=region)
    return _add_clutter(images, clutter[:, margin : margin + height, margin : margin + width])


def mask_to_center(images: np.ndarray, side: int = 20) -> np.ndarray:
    """Sets all pixels outside a central square to 0. MNIST's digits fit a `side` of 20 pixels."""
    height, width = images.shape[1:3]
    is_central_row = np.abs(np.arange(height) - (height - 1) / 2) < side / 2
    is_central_column = np.abs(np.arange(width) - (width - 1) / 2) < side / 2
    mask = is_central_row[:, None] & is_central_column
    return images * mask[:, :, None]


def _convert_images(images: np.ndarray) -> np.ndarray:
    images = np.asarray(images)
    validate_image_shape(images.shape)
    validate_integer("the number of images, which clutter each other,", len(images), minimum=2)
    return images


def _round_stochastically(value: float, count: int, rng: np.random.Generator) -> np.ndarray:
    """Returns `count` integers adjacent to `value`, whose expectation is `value`."""
    return np.floor(value + rng.random(count)).astype(int)


def _shift_horizontally(images: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Moves each image to the right by its number of columns, and fills with 0."""
    width = images.shape[2]
    source_columns = (np.arange(width) - shifts[:, None])[:, None, :, None]
    shifted = np.take_along_axis(images, source_columns.clip(0, width - 1), axis=2)
    return np.where(
        (source_columns >= 0) & (source_columns < width), shifted, np.zeros_like(shifted)
    )


def _add_clutter(images: np.ndarray, clutter: np.ndarray) -> np.ndarray:
    """Adds `clutter` outside the 8-connected neighborhood of each object."""
    foreground_mask = np.pad(images.any(axis=3), ((0, 0), (1, 1), (1, 1)))
    dilated_mask = sliding_window_view(foreground_mask, (3, 3), axis=(1, 2)).max(axis=(3, 4))
    return np.where(dilated_mask[..., None], images, clutter)
