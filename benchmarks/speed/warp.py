"""Times the perspective warp and its gradients, against PyTorch, Kornia and TensorFlow's op.

python -m benchmarks.speed.warp
"""

from functools import partial

import kornia.geometry as kornia
import numpy as np
import torch

from benchmarks.peers.torch_models import IMAGE_CORNERS, Warp, compute_homography
from benchmarks.speed.warp_comparison import build_torch_call, print_comparison_table

import tensorflow as tf  # isort: skip  (after keras_stn, which enables oneDNN)

SHAPES = [
    (1, 28, 28, 1),
    (100, 36, 36, 3),
    (1000, 28, 28, 1),
    (8, 256, 256, 3),
    (32, 56, 56, 64),
    (1, 3000, 4000, 3),
    (37, 75, 61, 3),
    (5, 131, 97, 7),
]


def compute_matrices(params):
    return compute_homography(params.view(-1, 4, 2) + IMAGE_CORNERS)


def build_tensorflow_call(inputs):
    """TensorFlow's own op. Its eight coefficients are computed in advance, and are not timed."""
    _, height, width, _ = inputs.images.shape
    to_normalized = np.array(
        [[2 / width, 0, 1 / width - 1], [0, 2 / height, 1 / height - 1], [0, 0, 1]]
    )
    matrices = compute_matrices(torch.from_numpy(inputs.params)).numpy()
    matrices = np.linalg.inv(to_normalized) @ matrices @ to_normalized
    coefficients = (matrices / matrices[:, 2:, 2:]).astype("float32").reshape(-1, 9)[:, :8]
    operation = partial(
        tf.raw_ops.ImageProjectiveTransformV3,
        images=tf.constant(inputs.images),
        transforms=tf.constant(coefficients),
        output_shape=tf.constant((height, width)),
        fill_value=tf.constant(0.0),
        interpolation="BILINEAR",
    )
    return lambda: [operation()]


def build_peers(gradient_count, inputs):
    _, height, width, _ = inputs.images.shape
    sampler = Warp(height, width)

    def warp_with_grid_sample(images, params):
        return sampler(images, compute_matrices(params))

    def warp_with_kornia(images, params):
        return kornia.homography_warp(images, compute_matrices(params), (height, width))

    build_call = partial(build_torch_call, gradient_count=gradient_count, inputs=inputs)
    peers = {
        "`grid_sample`, channels last": build_call(warp_with_grid_sample),
        "`grid_sample`": build_call(warp_with_grid_sample, memory_format=torch.contiguous_format),
        "`torch.compile`": build_call(torch.compile(warp_with_grid_sample)),
        "Kornia": build_call(warp_with_kornia),
    }
    if gradient_count == 0:  # the op has no gradient with respect to the transform
        peers["TensorFlow's op"] = build_tensorflow_call(inputs)
    return peers


if __name__ == "__main__":
    print_comparison_table("Perspective warp", "perspective", SHAPES, build_peers)
