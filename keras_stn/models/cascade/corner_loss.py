"""Supervision of a cascade's stages by a known perturbation."""

from keras import ops

from keras_stn.geometry.homography import (
    convert_to_float32,
    invert_homography,
    multiply_matrices,
    transform_points,
)
from keras_stn.models.cascade.aligner import Aligner, Pose
from keras_stn.validation import Tensor

_SQUARED_DISTANCE_EPSILON = 1e-6
"""Keeps the gradient of the square root finite at a distance of 0."""


def compute_corner_distances(
    aligner: Aligner, pose: Pose, images: Tensor, perturbation: Tensor
) -> Tensor:
    """Computes the distance of each landmark of `pose` from its ground-truth position.

    The distance is measured in the unperturbed image, because the inverse of a strong perturbation
    is ill-conditioned.

    Args:
        aligner: The aligner that computed `pose`.
        pose: The pose after a stage.
        images: The input images. Only their size is read.
        perturbation: `(batch, 3, 3)` homographies from normalized coordinates of `images` to those
            of the unperturbed images.

    Returns:
        `(batch, landmarks)`, in half windows.
    """
    landmarks = aligner.family.landmarks[None]
    input_to_window = multiply_matrices(
        invert_homography(aligner.compute_window_homography(images)),
        convert_to_float32(perturbation),
    )
    predicted_landmarks = transform_points(input_to_window, aligner.map_to_input(pose, landmarks))
    squared_distances = ops.sum(ops.square(predicted_landmarks - landmarks), axis=2)
    return ops.sqrt(squared_distances + _SQUARED_DISTANCE_EPSILON)


def compute_corner_loss(
    aligner: Aligner, poses: list[Pose], images: Tensor, perturbation: Tensor
) -> Tensor:
    """Computes the mean of `d / (1 + d)` over the `compute_corner_distances` of all `poses`.

    The loss is linear near 0 and less than 1, so outliers have a bounded effect.

    Returns:
        The loss of each image, `(batch,)`.
    """
    distances = ops.stack(
        [compute_corner_distances(aligner, pose, images, perturbation) for pose in poses]
    )
    return ops.mean(1 - 1 / (1 + distances), axis=(0, 2))
