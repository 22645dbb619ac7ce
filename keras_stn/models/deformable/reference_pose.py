"""Reference poses, and the outputs of `align` relative to them.

A class's reference pose is the angle and mirror flag that the search finds for an upright object.
Without upright training images it is arbitrary, so `set_reference` measures it.
"""

import math
from collections.abc import Callable

import numpy as np
from keras import ops

from keras_stn.geometry import Rotation, sample
from keras_stn.geometry.coordinates import (
    compute_aspect_ratio,
    compute_half_size,
    compute_pixel_centers,
    compute_pixel_outputs,
)
from keras_stn.models.deformable.poses import split_pose
from keras_stn.models.deformable.search_layer import LatentTransformSearch
from keras_stn.validation import Tensor

_CROSS_POINTS = np.array([[[-0.5, 0], [0.5, 0], [0, -0.5], [0, 0.5]]], "float32")
"""The left, right, top and bottom ends of a cross at the center, where the object is."""
_MIN_ANGLE = -179.999
"""In degrees. Lower angles are rounding errors of a half rotation, which is reported as 180."""
_INLIER_RADIUS = math.pi / 8


def compute_alignment_outputs(
    search: LatentTransformSearch, images: Tensor, poses: Tensor, references: Tensor
) -> dict[str, Tensor]:
    """Computes the outputs of `DeformableClassifier.align` for one pose of each image.

    Args:
        search: The layer that found the poses.
        images: `(batch, height, width, channels)`.
        poses: `(batch, pose_size)`.
        references: Each image's reference angle in radians, and mirror flag, `(batch, 2)`.

    Returns:
        `aligned`, `corners`, `homography` or `control_points`, `mirrored`, and `angle` if the
        family can rotate.
    """
    family, aspect_ratio = search.family, compute_aspect_ratio(images)
    params, mirror_flags = split_pose(poses)
    reference_angles, reference_flags = split_pose(references)
    x_signs = (1 - 2 * mirror_flags) * (1 - 2 * reference_flags)  # -1 if only one is mirrored.
    axis_signs = ops.concatenate([x_signs, ops.ones_like(x_signs)], axis=1)[:, None]

    def map_to_input(points: Tensor) -> Tensor:
        view_points = Rotation().map_points(-reference_angles, points, aspect_ratio)
        return family.map_points(params, view_points * axis_signs, aspect_ratio)

    height, width, _ = search.view_shape
    grid = ops.meshgrid(compute_pixel_centers(width), compute_pixel_centers(height))
    grid = ops.reshape(ops.stack(grid, axis=2), (1, -1, 2))
    sampling_points = ops.reshape(map_to_input(grid), (-1, height, width, 2))
    outputs = {
        "aligned": sample(images, sampling_points, search.fill_mode, search.fill_value),
        **compute_pixel_outputs(map_to_input, family, images, (height, width)),
        "mirrored": x_signs[:, 0] < 0,
    }
    if family.rotates:
        outputs["angle"] = _fit_angle(map_to_input, x_signs, compute_half_size(images))
    return outputs


def _fit_angle(
    map_to_input: Callable[[Tensor], Tensor], x_signs: Tensor, half_size: Tensor
) -> Tensor:
    """Returns the rotation that best fits the transform at the center, in degrees."""
    cross = _CROSS_POINTS / half_size * ops.min(half_size)  # Its arms are equally long in pixels.
    left, right, top, bottom = ops.unstack(map_to_input(cross) * half_size, axis=1)
    x_axis, y_axis = (right - left) * x_signs, bottom - top
    radians = ops.arctan2(y_axis[:, 0] - x_axis[:, 1], x_axis[:, 0] + y_axis[:, 1])
    degrees = radians * (180 / math.pi)
    return ops.where(degrees < _MIN_ANGLE, 180.0, ops.minimum(degrees, 180.0))


def estimate_reference_pose(angles: np.ndarray, mirrored: np.ndarray) -> tuple[float, bool]:
    """Estimates one class's reference pose from several images, ignoring outliers.

    Args:
        angles: The angle of each image in degrees, `(count,)`.
        mirrored: Whether each image is mirrored, `(count,)`.

    Returns:
        The circular mean of the densest cluster of angles, in radians, and the majority's mirror
        flag.
    """
    is_mirrored = bool(np.mean(mirrored) > 0.5)
    directions = np.exp(1j * np.radians(angles[mirrored == is_mirrored]))
    cluster_centers = np.exp(1j * np.radians(np.arange(360)))
    is_inlier = np.real(directions / cluster_centers[:, None]) > math.cos(_INLIER_RADIUS)
    inliers = directions[is_inlier[is_inlier.sum(axis=1).argmax()]]
    return float(np.angle(inliers.sum())), is_mirrored
