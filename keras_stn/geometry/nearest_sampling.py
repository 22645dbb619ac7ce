"""Sampling of images of any size, with no conversion or padding of the full image.

`sample_nearest` reads the nearest pixel and has no gradient. A strided network averages these
samples, so they alias no more than bilinear samples at a quarter of the points.

In an image with a side longer than `MAX_DETECTION_SIDE`, single pixels would be noisy. There each
sample is the mean of a square block, the same that `downscale_image` averages before detection
with a TFLite file.
"""

from collections.abc import Callable

from keras import ops

from keras_stn import backend
from keras_stn.geometry import homography
from keras_stn.geometry.coordinates import compute_pixel_centers
from keras_stn.geometry.homography import convert_to_float32
from keras_stn.geometry.interpolation import interpolate_bilinear
from keras_stn.inference.array_ops import NUMPY_OPS
from keras_stn.inference.preprocessing import compute_block_size
from keras_stn.validation import Tensor

# With bounded matrix entries and denominators no coordinate is NaN, so clamping keeps it in range.
_MAX_MATRIX_ENTRY = 1e6
_MIN_DENOMINATOR = 1e-3
_MASK_EDGE_STEEPNESS = 1e3
"""The valid mask rises from 0 to 1 over the reciprocal of this, in normalized units."""
_DYNAMIC_SIZE_OPS = NUMPY_OPS._replace(minimum=ops.minimum, maximum=ops.maximum)


def sample_nearest(images: Tensor, matrices: Tensor, size: tuple[int, int]) -> Tensor:
    """Samples each image through several homographies, with the `"nearest"` fill mode.

    Args:
        images: `(batch, height, width, channels)`, of any numeric dtype.
        matrices: `(batch, views, 3, 3)`, between normalized coordinates, with a last entry of 1.
        size: `(rows, columns)` of a view.

    Returns:
        float32, `(batch * views, rows, columns, channels)`.
    """
    block_size = _compute_block_size(images)
    block_radius = (convert_to_float32(block_size) - 1) / 2
    x, y = _compute_pixel_coordinates(images, matrices, size, offset=block_radius)
    return _gather_blocks(images, x, y, size, view_count=matrices.shape[1], block_size=block_size)


def resize_nearest(images: Tensor, size: tuple[int, int]) -> Tensor:
    """Computes `sample_nearest` at the identity, as float32 `(batch, *size, channels)`."""
    _, height, width, channel_count = backend.get_shape(images)
    block_size = _compute_block_size(images)
    rows = _compute_block_starts(height, size[0], block_size)
    columns = _compute_block_starts(width, size[1], block_size)
    indices = ops.reshape(rows[:, None] * width + columns, (-1,))
    flat_images = ops.reshape(images, (-1, height * width, channel_count))

    def gather_pixels(offsets: Tensor) -> Tensor:
        return backend.take(flat_images, offsets[:, None] + indices, axis=1)

    means = _average_blocks(gather_pixels, block_size, width)
    return ops.reshape(means, (-1, *size, channel_count))


def warp_bilinear(images: Tensor, matrices: Tensor, size: tuple[int, int]) -> Tensor:
    """Computes `warp` with the `"nearest"` fill mode, and no gradient to the transform.

    Args:
        images: `(batch, height, width, channels)`, of any numeric dtype.
        matrices: `(batch, 3, 3)`, between normalized coordinates, with a last entry of 1.
        size: `(rows, columns)` of the result.

    Returns:
        float32, `(batch, rows, columns, channels)`.
    """
    x, y = _compute_pixel_coordinates(images, matrices[:, None], size, offset=0.5)
    left, top = ops.floor(x), ops.floor(y)
    neighbors = [
        _gather_blocks(images, left + dx, top + dy, size) for dy in (0, 1) for dx in (0, 1)
    ]
    values, _, _ = interpolate_bilinear(neighbors, (x - left)[..., None], (y - top)[..., None])
    return values


def compute_valid_mask(matrices: Tensor, size: tuple[int, int]) -> Tensor:
    """Computes where `sample_nearest` reads inside the image.

    Args:
        matrices: As in `sample_nearest`.
        size: As in `sample_nearest`.

    Returns:
        1 inside the image and 0 outside, float32 `(batch * views, rows, columns, 1)`.
    """
    x, y = _project_grid(_sanitize_matrices(matrices), size)
    edge_distance = 1 - ops.maximum(ops.abs(x), ops.abs(y))
    mask = ops.clip(edge_distance * _MASK_EDGE_STEEPNESS, 0.0, 1.0)
    return ops.reshape(mask, (-1, *size, 1))


def _compute_block_size(images: Tensor) -> Tensor:
    """Returns the side of the averaged blocks: an `int` if the image size is static."""
    height, width = backend.get_shape(images)[1:3]
    is_static = isinstance(height, int) and isinstance(width, int)
    return compute_block_size(height, width, ops=NUMPY_OPS if is_static else _DYNAMIC_SIZE_OPS)


def _compute_block_starts(length: Tensor, block_count: int, block_size: Tensor) -> Tensor:
    """Returns the first pixel of each of `block_count` evenly spaced blocks along an axis."""
    centers = (2 * ops.arange(block_count) + 1) * length // (2 * block_count)
    return ops.maximum(ops.minimum(centers - block_size // 2, length - block_size), 0)


def _compute_pixel_coordinates(
    images: Tensor, matrices: Tensor, size: tuple[int, int], offset: Tensor
) -> tuple[Tensor, Tensor]:
    """Returns each sample's pixel `x` and `y` minus `offset`, as `(batch * views, *size)`."""
    height, width = map(convert_to_float32, ops.shape(images)[1:3])
    to_pixels = homography.make_scaling_matrix(
        width / 2, height / 2, width / 2 - offset, height / 2 - offset
    )
    pixel_matrices = homography.multiply_matrices(to_pixels, _sanitize_matrices(matrices))
    return _project_grid(pixel_matrices, size)


def _sanitize_matrices(matrices: Tensor) -> Tensor:
    """Returns `(batch * views, 3, 3)` with no gradient, and 0 for each huge or NaN entry."""
    matrices = ops.reshape(ops.stop_gradient(matrices), (-1, 3, 3))
    return backend.where(ops.abs(matrices) < _MAX_MATRIX_ENTRY, matrices, 0.0)


def _project_grid(matrices: Tensor, size: tuple[int, int]) -> tuple[Tensor, Tensor]:
    x = compute_pixel_centers(size[1])[None, None, :]
    y = compute_pixel_centers(size[0])[None, :, None]
    return homography.project_coordinates(
        matrices, x, y, clamp=lambda homogeneous_w: ops.maximum(homogeneous_w, _MIN_DENOMINATOR)
    )


def _gather_blocks(
    images: Tensor,
    x: Tensor,
    y: Tensor,
    size: tuple[int, int],
    view_count: int = 1,
    block_size: Tensor = 1,
) -> Tensor:
    """Returns the means of the blocks whose top-left pixels contain `x` and `y`."""
    _, height, width, channel_count = ops.shape(images)
    column = _clamp_to_index(x, width - block_size)
    row = _clamp_to_index(y, height - block_size)
    indices = ops.reshape(row * width + column, (-1, 1, view_count * size[0] * size[1]))

    def gather_pixels(offsets: Tensor) -> Tensor:
        return backend.gather_pixels(images, indices + offsets[:, None])

    means = _average_blocks(gather_pixels, block_size, width)
    return ops.reshape(means, (-1, *size, channel_count))


def _clamp_to_index(coordinate: Tensor, max_index: Tensor) -> Tensor:
    coordinate = ops.maximum(ops.minimum(coordinate, convert_to_float32(max_index)), 0.0)
    return ops.cast(coordinate, "int32")


def _average_blocks(
    gather_pixels: Callable[[Tensor], Tensor], block_size: Tensor, width: Tensor
) -> Tensor:
    """Averages over the row-major offsets of the pixels in a block.

    `gather_pixels` maps the offsets to `(batch, offsets, points, channels)`.
    """
    steps = ops.arange(block_size)
    offsets = ops.reshape(steps[:, None] * width + steps, (-1,))
    pixels = convert_to_float32(gather_pixels(offsets))
    if isinstance(block_size, int) and block_size == 1:
        return pixels
    return ops.mean(pixels, axis=1)
