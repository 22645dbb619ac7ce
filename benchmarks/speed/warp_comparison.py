"""Compares a warp and its gradients with PyTorch peers, for the benchmarks `warp` and `spline`."""

import statistics
from typing import NamedTuple

import numpy as np
import torch
import torch._inductor.compile_fx  # imported once, before each row's process is forked

from benchmarks import timing
from benchmarks.speed.warp_calls import GRADIENT_LABELS, build_warp_call
from keras_stn.geometry import get_family

IMAGE_TOLERANCE = 2e-3
# Rounding can put a point on either side of a pixel boundary, where the gradient is discontinuous.
PARAMS_GRADIENT_TOLERANCE = 0.1


class WarpInputs(NamedTuple):
    """Channels-last images, their transform parameters, and the gradient of the warped images."""

    images: np.ndarray
    params: np.ndarray
    upstream_gradient: np.ndarray


def build_torch_call(warp_function, gradient_count, inputs, memory_format=torch.channels_last):
    """The PyTorch counterpart of `build_warp_call`, for `warp_function(images, params)`."""

    def to_channels_first(array):
        return torch.from_numpy(array).permute(0, 3, 1, 2).contiguous(memory_format=memory_format)

    images = to_channels_first(inputs.images).detach().requires_grad_(gradient_count > 1)
    params = torch.from_numpy(inputs.params).requires_grad_(gradient_count > 0)
    upstream_gradient = to_channels_first(inputs.upstream_gradient)
    sources = [params, images][:gradient_count]

    def call():
        warped = warp_function(images, params)
        gradients = torch.autograd.grad(warped, sources, upstream_gradient) if sources else ()
        return [result.movedim(1, -1) for result in (warped.detach(), *gradients)]

    return call


def assert_results_agree(results, peer_results):
    """Compares the mean absolute difference of each result with its mean magnitude."""
    for result, peer_result in zip(results, peer_results, strict=True):
        actual, expected = np.asarray(result), np.asarray(peer_result)
        tolerance = IMAGE_TOLERANCE if actual.ndim == 4 else PARAMS_GRADIENT_TOLERANCE
        assert np.abs(actual - expected).mean() < tolerance * np.abs(expected).mean()


def print_comparison_row(family, shape, gradient_count, build_peers):
    """Prints one row, and returns its speed-up."""
    rng = np.random.default_rng(0)
    images, upstream_gradient = rng.random((2, *shape), "float32")
    params = rng.normal(0, 0.1, (shape[0], get_family(family).num_params)).astype("float32")
    inputs = WarpInputs(images, params, upstream_gradient)
    label = f"{'×'.join(map(str, shape))}, {GRADIENT_LABELS[gradient_count]}"
    (speed_up,) = timing.compare_with_peers(
        {label: build_warp_call(family, gradient_count, *inputs)},
        build_peers(gradient_count, inputs),
        assert_results_agree,
        warm_up_count=3 if images.size > 1e6 else 25,
    )
    return speed_up


def print_comparison_table(title, family, shapes, build_peers):
    """Prints a row for each shape and gradient count, each measured in a new process."""
    timing.print_header(title, *timing.COMPARISON_COLUMNS)
    speed_ups = [
        timing.call_in_fork(print_comparison_row, family, shape, gradient_count, build_peers)
        for shape in shapes
        for gradient_count in range(len(GRADIENT_LABELS))
    ]
    print(f"\nGeometric mean: {statistics.geometric_mean(speed_ups):.2f}")
