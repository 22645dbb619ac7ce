"""The augmentations that change pixel values and move no pixel.

Each function takes float32 `images` in 0..255 with a static height and width, and `uniforms` in
0..1, `(sample_count, batch, 1, 1, 1)`. They draw no random numbers, so that XLA can compile them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from keras_stn.geometry.coordinates import compute_pixel_centers
from keras_stn.validation import Tensor

_IMAGE_AXES = (1, 2, 3)
_MIN_BLUR_SIGMA = 0.1
"""In pixels. A Gaussian this narrow is the identity."""
_MAX_BLUR_FRACTION = 0.05
"""The largest further standard deviation of a blur, as a fraction of the image's side."""
_HAZE_VALUE = 0.6


class PhotometricOp(NamedTuple):
    """An augmentation, `function(images, uniforms, amount)`, and its `len(uniforms)`."""

    function: Callable[[Tensor, Tensor, float], Tensor]
    sample_count: int


def dilate_or_erode(images: Tensor, uniform: Tensor, max_pixels: float) -> Tensor:
    """Blends each image with its dilation or erosion. `uniform` is `(batch, 1, 1, 1)`."""
    amount = (2 * uniform - 1) * min(max_pixels, 1.0)
    dilated = tf.nn.max_pool2d(images, 3, 1, "SAME")
    eroded = -tf.nn.max_pool2d(-images, 3, 1, "SAME")
    blended = images + tf.abs(amount) * (tf.where(amount > 0, dilated, eroded) - images)
    # Restoring the peak keeps erosion from fading a thin stroke.
    peak = tf.reduce_max(blended, _IMAGE_AXES, keepdims=True)
    original_peak = tf.reduce_max(images, _IMAGE_AXES, keepdims=True)
    return blended * original_peak / tf.maximum(peak, 1.0)


def _erase_patch(images: Tensor, uniforms: Tensor, probability: float) -> Tensor:
    """Fills a rotated square with the image's mean color."""
    gate, angle, normal_offset, tangent_offset, size = tf.unstack(uniforms)
    normal, tangent = _compute_line_coordinates(images, angle, normal_offset)
    distance = tf.maximum(tf.abs(normal), tf.abs(tangent - tangent_offset + 0.5))
    is_covered = distance < 0.15 + 0.3 * size
    mean_color = tf.reduce_mean(images, (1, 2), keepdims=True)
    return tf.where(is_covered & (gate < probability), mean_color, images)


def _occlude_with_strip(images: Tensor, uniforms: Tensor, probability: float) -> Tensor:
    """Blends in a rotated rectangle of the batch's previous image, flipped vertically."""
    gate, angle, normal_offset, tangent_offset, width, area, opacity, gain = tf.unstack(uniforms)
    normal, tangent = _compute_line_coordinates(images, angle, 0.7 * normal_offset)
    half_width = 0.04 + 0.2 * width
    half_length = (0.02 + 0.07 * area) / half_width
    is_within_length = tf.abs(tangent - tangent_offset + 0.5) < half_length
    is_covered = (tf.abs(normal) < half_width) & is_within_length
    occluders = tf.roll(images, 1, axis=0)[:, ::-1]
    brightness = tf.reduce_mean(images, _IMAGE_AXES, keepdims=True)
    occluder_brightness = tf.reduce_mean(occluders, _IMAGE_AXES, keepdims=True)
    occluders *= (0.3 + 1.7 * gain) * brightness / (occluder_brightness + 1)
    alpha = tf.where(is_covered & (gate < probability), tf.minimum(0.5 + opacity, 1.0), 0.0)
    return images + alpha * (tf.minimum(occluders, 255.0) - images)


def _blur_axes(images: Tensor, uniforms: Tensor, probability: float) -> Tensor:
    """Applies a separable Gaussian blur, as one matrix product for each axis."""
    gate, *amounts = tf.unstack(uniforms[..., 0])
    equations = "bij,bjwc->biwc", "bij,bhjc->bhic"
    for amount, length, equation in zip(amounts, images.shape[1:3], equations, strict=True):
        sigma = _MIN_BLUR_SIGMA + _MAX_BLUR_FRACTION * length * amount**2
        sigma = tf.where(gate < probability, sigma, _MIN_BLUR_SIGMA)
        distances = np.subtract.outer(np.arange(length), np.arange(length)).astype("float32")
        images = tf.einsum(equation, tf.nn.softmax(-0.5 * (distances / sigma) ** 2), images)
    return images


def _apply_lighting(images: Tensor, uniforms: Tensor, strength: float) -> Tensor:
    """Changes saturation and white balance, adds a shadow, and changes exposure, gamma and haze."""
    gamma, saturation, exposure, glare, haze, *other_uniforms = tf.unstack(uniforms)
    angle, normal_offset, sharpness, shadow_depth, shadow_gate, *channel_gains = other_uniforms

    def to_log_uniform(uniform: Tensor, max_log: float) -> Tensor:
        return tf.exp((2 * uniform - 1) * max_log * strength)

    images /= 255
    channel_count = images.shape[3]
    gray = tf.add_n(tf.split(images, channel_count, axis=3)) / channel_count
    images = gray + (images - gray) * to_log_uniform(saturation, 0.6)
    if channel_count == 3:
        images *= to_log_uniform(tf.concat(channel_gains, axis=3), 0.15)
    normal, _ = _compute_line_coordinates(images, angle, 0.6 * normal_offset)
    shadow_profile = tf.clip_by_value(normal * (1 + 20 * sharpness**3), -1, 1)
    log_shadow_gain = 0.6 * strength * shadow_depth * shadow_profile
    images *= tf.exp(tf.where(shadow_gate < 0.5, log_shadow_gain, 0.0))
    # The high powers make strong glare and haze rare.
    images *= to_log_uniform(exposure, 0.6) * (1 + 1.5 * strength * glare**6)
    images = tf.clip_by_value(images, 1e-4, 1.0) ** to_log_uniform(gamma, 0.4)
    return 255 * (images + 0.5 * min(strength, 1.0) * haze**4 * (_HAZE_VALUE - images))


def _compute_line_coordinates(
    images: Tensor, angle: Tensor, offset: Tensor
) -> tuple[Tensor, Tensor]:
    """Returns each pixel's normalized coordinates normal and tangent to a line.

    The line's normal has `angle`, in full rotations, and the line is `offset` from the center.
    """
    x = compute_pixel_centers(images.shape[2])[None, None, :, None]
    y = compute_pixel_centers(images.shape[1])[None, :, None, None]
    cos, sin = tf.cos(2 * np.pi * angle), tf.sin(2 * np.pi * angle)
    return x * cos + y * sin - offset, y * cos - x * sin


OCCLUSION = PhotometricOp(_occlude_with_strip, sample_count=8)
BLUR = PhotometricOp(_blur_axes, sample_count=3)
LIGHTING = PhotometricOp(_apply_lighting, sample_count=13)
ERASING = PhotometricOp(_erase_patch, sample_count=5)
