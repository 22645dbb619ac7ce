"""Conversions between normalized coordinates and pixel coordinates.

Points are `(x, y)`. In normalized coordinates, -1 and 1 are the outer edges of the image. In pixel
coordinates, `(0, 0)` is the outer corner of the top-left pixel.
"""

from collections.abc import Callable

from keras import ops

from keras_stn.geometry.families import MatrixFamily, TransformFamily
from keras_stn.geometry.homography import (
    IMAGE_CORNERS,
    compute_pixel_homography,
    convert_to_float32,
)
from keras_stn.validation import Tensor


def compute_aspect_ratio(images: Tensor) -> Tensor:
    """Returns the width of `images` divided by their height, as a float32 scalar."""
    return compute_size_ratio(*ops.shape(images)[1:3])


def compute_size_ratio(height: Tensor, width: Tensor) -> Tensor:
    """Returns `width / height` as a float32 scalar."""
    return convert_to_float32(width) / convert_to_float32(height)


def compute_half_size(images: Tensor) -> Tensor:
    """Returns `(width / 2, height / 2)`: the image center, and the pixels per normalized unit."""
    return convert_to_float32(ops.stack(ops.shape(images)[2:0:-1])) / 2


def compute_pixel_centers(length: Tensor) -> Tensor:
    """Returns the normalized coordinates of the `length` pixel centers along an axis."""
    return (convert_to_float32(ops.arange(length)) * 2 + 1) / convert_to_float32(length) - 1


def to_pixel_coordinates(points: Tensor, images: Tensor) -> Tensor:
    """Converts normalized `points`, `(..., 2)`, to pixel coordinates of `images`."""
    return (points + 1) * compute_half_size(images)


def to_normalized_coordinates(points: Tensor, images: Tensor) -> Tensor:
    """Converts `points`, `(..., 2)` in pixel coordinates of `images`, to normalized ones."""
    return convert_to_float32(points) / compute_half_size(images) - 1


def compute_pixel_outputs(
    map_to_input: Callable[[Tensor], Tensor],
    family: TransformFamily,
    images: Tensor,
    output_size: tuple[Tensor, Tensor],
) -> dict[str, Tensor]:
    """Converts a pose to the outputs that locate the aligned image in the input.

    Args:
        map_to_input: Maps normalized points of the aligned image, `(1, n, 2)`, to normalized
            points of the input, `(batch, n, 2)`.
        family: The transform family of the pose.
        images: The input images, `(batch, height, width, channels)`. Only their size is read.
        output_size: `(height, width)` of the aligned image.

    Returns:
        `corners`, `(batch, 4, 2)` in input pixels. A `MatrixFamily` adds `homography`,
        `(batch, 3, 3)` from aligned pixels to input pixels. Any other family adds
        `control_points`, `(batch, n, 2)`: its landmarks in input pixels.
    """
    corners = to_pixel_coordinates(map_to_input(IMAGE_CORNERS[None]), images)
    if isinstance(family, MatrixFamily):
        return compute_corner_outputs(corners, output_size)
    control_points = to_pixel_coordinates(map_to_input(family.landmarks[None]), images)
    return {"corners": corners, "control_points": control_points}


def compute_corner_outputs(
    corners: Tensor, output_size: tuple[Tensor, Tensor]
) -> dict[str, Tensor]:
    """Returns the outputs of `compute_pixel_outputs` for a pose that is given by its corners.

    Args:
        corners: `(batch, 4, 2)` in input pixels.
        output_size: `(height, width)` of the aligned image.

    Returns:
        `corners`, and `homography`, `(batch, 3, 3)` from aligned pixels to input pixels.
    """
    return {"corners": corners, "homography": compute_pixel_homography(corners, output_size)}
