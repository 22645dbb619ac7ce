"""The augmentation and the perspective perturbation of the recipe `gtsrb`, in PyTorch."""

import math

import torch

from benchmarks.peers.torch_models import IMAGE_CORNERS, Warp, compute_homography

IMAGE_SIZE = 50
WINDOW_SIZE = 36
CLASS_COUNT = 43
WINDOW_MATRIX = torch.diag(torch.tensor([WINDOW_SIZE / IMAGE_SIZE, WINDOW_SIZE / IMAGE_SIZE, 1]))

_SYMMETRIC_CLASSES = 11, 12, 13, 15, 17, 18, 22, 26, 30, 35
_MIRRORED_CLASS_PAIRS = (19, 20), (33, 34), (36, 37), (38, 39)
_CORNER_DEVIATION = 0.2
_UNPERTURBED_FRACTION = 0.1

_IMAGE_WARP = Warp(IMAGE_SIZE, IMAGE_SIZE)
_X, _Y = _IMAGE_WARP.grid[:2].view(2, 1, 1, IMAGE_SIZE, IMAGE_SIZE)


def _build_flipped_labels():
    """Each class's label after a horizontal flip, or -1 if the result is not a traffic sign."""
    labels = torch.full((CLASS_COUNT,), -1)
    for label in _SYMMETRIC_CLASSES:
        labels[label] = label
    for left, right in _MIRRORED_CLASS_PAIRS:
        labels[left], labels[right] = right, left
    return labels


_FLIPPED_LABELS = _build_flipped_labels()


def augment_batch(images, labels):
    """Flips, occludes, blurs and relights 0..255 images. It modifies its arguments."""
    # Each item has one uniform sample per image.
    samples = iter(torch.rand(32, len(images), 1, 1, 1))
    is_flipped = (next(samples).flatten() < 0.5) & (_FLIPPED_LABELS[labels] >= 0)
    images[is_flipped] = images[is_flipped].flip(3)
    labels[is_flipped] = _FLIPPED_LABELS[labels[is_flipped]]
    images = _blur_images(_occlude_images(images, samples), samples) / 255
    return 255 * _adjust_lighting(images, samples), labels


def _compute_line_coordinates(angle_fraction, offset):
    """Each pixel's coordinates normal and tangent to a line at a fraction of the full circle."""
    cos, sin = (2 * math.pi * angle_fraction).cos(), (2 * math.pi * angle_fraction).sin()
    return _X * cos + _Y * sin - offset, _Y * cos - _X * sin


def _occlude_images(images, samples):
    """Blends a rotated rectangle of another image over some of the images."""
    normal, tangent = _compute_line_coordinates(next(samples), 0.7 * next(samples))
    half_width = 0.04 + 0.2 * next(samples)
    center_distance = (tangent - next(samples) + 0.5).abs()
    half_length = (0.02 + 0.07 * next(samples)) / half_width
    is_occluded = (normal.abs() < half_width) & (center_distance < half_length)
    occluders, brightness = images.roll(1, 0).flip(2), images.mean((1, 2, 3), keepdim=True)
    occluders *= (0.3 + 1.7 * next(samples)) * brightness / (brightness.roll(1, 0) + 1)
    opacity = (next(samples) < 0.4) * (0.5 + next(samples)).clamp(max=1)
    return images.lerp(occluders.clamp_(max=255), is_occluded * opacity)


def _blur_images(images, samples):
    """Applies a separable Gaussian blur, as two matrix products, to some of the images."""
    is_blurred = next(samples) < 0.4
    positions = torch.arange(float(IMAGE_SIZE))
    distances = positions[:, None] - positions

    def sample_kernel():
        sigma = 0.1 + 2.5 * is_blurred * next(samples) ** 2
        return (-0.5 * (distances / sigma) ** 2).softmax(3)

    y_kernel, x_kernel = sample_kernel(), sample_kernel()
    return y_kernel @ images @ x_kernel.mT


def _adjust_lighting(images, samples):
    """Changes the saturation, shading, color balance, exposure, gamma and haze of 0..1 images."""

    def sample_factor(log_range, channel_count=1):
        return ((2 * torch.rand(len(images), channel_count, 1, 1) - 1) * log_range).exp()

    images = images.mean(1, keepdim=True).lerp(images, sample_factor(0.6))
    normal, _ = _compute_line_coordinates(next(samples), 0.6 * next(samples))
    shade = (normal * (1 + 20 * next(samples) ** 3)).clamp_(-1, 1)
    images *= (shade * (0.6 * next(samples) * (next(samples) < 0.5))).exp_()
    images *= sample_factor(0.15, 3) * sample_factor(0.6) * (1 + 1.5 * next(samples) ** 6)
    images = images.clamp_(1e-4, 1).pow_(sample_factor(0.4))
    return images.lerp(torch.tensor(0.6), 0.5 * next(samples) ** 4)


def perturb_batch(images):
    """Returns randomly warped images, a third with each padding mode, and their homographies."""
    # The offsets of the four corners, and then a translation.
    offsets = _CORNER_DEVIATION * torch.randn(len(images), 5, 2)
    offsets = offsets * (torch.rand(len(images), 1, 1) >= _UNPERTURBED_FRACTION)
    homographies = compute_homography(IMAGE_CORNERS + offsets[:, :4] + offsets[:, 4:])
    matrices = WINDOW_MATRIX @ homographies @ WINDOW_MATRIX.inverse()
    chunks = zip(images.chunk(3), matrices.chunk(3), ("reflection", "zeros", "border"), strict=True)
    return torch.cat([_IMAGE_WARP(*chunk) for chunk in chunks]).round_(), homographies
