"""Illumination, and the effects of a phone camera's lens, sensor and encoder."""

import functools
import math

import cv2
import numpy as np

from keras_stn.data.scenes.canvas import Canvas
from keras_stn.data.scenes.matrices import rotate_quarter
from keras_stn.data.scenes.sampling import SceneRandom

_FIELD_SIDE = 32
"""Illumination is smooth, so it is computed at this resolution and then upsampled."""
_FIELD_SIZE = _FIELD_SIDE, _FIELD_SIDE
_FIELD_X, _FIELD_Y = np.meshgrid(*[np.linspace(-1, 1, _FIELD_SIDE, dtype="float32")] * 2)
_UNIT_GAIN = 128
"""The uint8 value that encodes a gain of 1."""
_AUTO_EXPOSURE_PROBABILITY = 0.9
_HIGHLIGHT_QUANTILE = 0.93
_MAX_HIGHLIGHT = 245
"""Auto exposure darkens an image until `_HIGHLIGHT_QUANTILE` of its pixels are below this."""
_GLARE_PROBABILITY = 0.3
_MOTION_BLUR_KERNEL_SIZES = ((1, 3), (3, 1), (1, 5), (5, 1), (3, 7), (7, 3))
_NOISE_PROBABILITY = 0.7
_NOISE_BLOCK_SIDE = 256
_NOISE_MEAN = 128
_NOISE_STDDEV = 32
_JPEG_PROBABILITY = 0.5
_UNDEREXPOSURE_PROBABILITY = 0.2
_GRAYSCALE_PROBABILITY = 0.04


def apply_lighting(canvas: Canvas, rng: SceneRandom) -> None:
    """Adds cast shadows, uneven and colored illumination, and glare to `canvas`, in place."""
    for _ in range(rng.sample_choice([0, 0, 0, 1, 1, 2])):
        _draw_cast_shadow(canvas, rng)
    _apply_illumination(canvas.pixels, rng)
    if rng.sample_bernoulli(_GLARE_PROBABILITY):
        _add_glare(canvas.pixels, rng)


def apply_sensor_effects(pixels: np.ndarray, rng: SceneRandom) -> np.ndarray:
    """Returns `pixels` with random blur or sharpening, sensor noise and JPEG artifacts."""
    pixels = _blur_or_sharpen(pixels, rng)
    if rng.sample_bernoulli(_NOISE_PROBABILITY):
        height, width = pixels.shape[:2]
        top, left = rng.integers(0, _NOISE_BLOCK_SIDE, 2)
        noise = _get_noise_image(math.ceil(max(height, width) / _NOISE_BLOCK_SIDE))
        noise = noise[top : top + height, left : left + width]
        weight = rng.sample_log_uniform(0.7, 7) / _NOISE_STDDEV
        pixels = cv2.addWeighted(pixels, 1, noise, weight, -_NOISE_MEAN * weight)
    if rng.sample_bernoulli(_JPEG_PROBABILITY):
        parameters = cv2.IMWRITE_JPEG_QUALITY, rng.sample_integer(30, 92)
        _, encoded = cv2.imencode(".jpg", pixels, parameters)
        pixels = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
    return pixels


def apply_tone_curve(pixels: np.ndarray, rng: SceneRandom) -> np.ndarray:
    """Returns `pixels` with random gamma, exposure and white balance, and rarely in grayscale."""
    gammas = rng.sample_log_uniform(0.7, 1.4) * rng.normal(1, 0.03, 3)
    if rng.sample_bernoulli(_UNDEREXPOSURE_PROBABILITY):
        exposure = rng.sample_log_uniform(0.35, 1)
    else:
        exposure = rng.uniform(0.85, 1.07)
    white_balance = rng.normal(1, 0.04, 3)
    black_level = rng.sample_choice([0, 0, rng.uniform(-20, 40)])
    curve = 255 * np.linspace(0, 1, 256)[:, None] ** gammas * exposure * white_balance + black_level
    pixels = cv2.LUT(pixels, curve.clip(0, 255).round().astype("uint8")[:, None])
    if rng.sample_bernoulli(_GRAYSCALE_PROBABILITY):
        return cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    return pixels


def _draw_cast_shadow(canvas: Canvas, rng: SceneRandom) -> None:
    """Draws a long, soft shadow, such as that of a phone, an arm or a window frame."""
    direction = rng.sample_direction()
    half_width = rotate_quarter(direction) * rng.sample_log_uniform(0.08, 1.5)
    start = direction * rng.uniform(-0.5, 0.6) + rng.normal(0, 0.3, 2)
    end = start + 3 * direction
    corners = np.array([start - half_width, end - half_width, end + half_width, start + half_width])
    canvas.draw_shadow(
        corners + rng.normal(0, 0.08, (4, 2)),
        blur_sigma=rng.sample_log_uniform(1.5, 25),
        opacity=rng.uniform(0.1, 0.6),
    )


def _apply_illumination(pixels: np.ndarray, rng: SceneRandom) -> None:
    """Multiplies `pixels` in place by a smooth gain, with vignetting and a color cast."""
    log_gain = rng.sample_smooth_noise((3, 3), _FIELD_SIZE) * rng.uniform(0, 0.15)
    log_gain -= (_FIELD_X**2 + _FIELD_Y**2) * rng.uniform(0, 0.2)
    color_cast = rng.normal(0, rng.sample_log_uniform(0.01, 0.1), 3)
    color_cast = color_cast + _FIELD_X[..., None] * rng.normal(0, 0.02, 3)
    gain = np.exp(log_gain[..., None] + color_cast) * rng.uniform(0.85, 1.3)
    if rng.sample_bernoulli(_AUTO_EXPOSURE_PROBABILITY):
        preview = cv2.resize(pixels, _FIELD_SIZE, interpolation=cv2.INTER_NEAREST) * gain
        gain /= max(1, np.quantile(preview.max(axis=2), _HIGHLIGHT_QUANTILE) / _MAX_HIGHLIGHT)
    gain = cv2.resize((gain * _UNIT_GAIN).clip(0, 255).astype("uint8"), pixels.shape[1::-1])
    cv2.multiply(pixels, gain, dst=pixels, scale=1 / _UNIT_GAIN)


def _add_glare(pixels: np.ndarray, rng: SceneRandom) -> None:
    """Adds a sheared Gaussian highlight to `pixels`, in place."""
    x = _FIELD_X - rng.uniform(-0.8, 0.8)
    y = _FIELD_Y - rng.uniform(-0.8, 0.8)
    x_radius = rng.sample_log_uniform(0.06, 0.5)
    shear = rng.normal()
    y_radius = rng.sample_log_uniform(0.06, 0.5)
    squared_distance = (x / x_radius) ** 2 + ((y + x * shear) / y_radius) ** 2
    glare = (np.exp(-squared_distance) * rng.uniform(30, 200)).astype("uint8")
    glare = cv2.resize(glare, pixels.shape[1::-1])
    cv2.add(pixels, cv2.cvtColor(glare, cv2.COLOR_GRAY2RGB), dst=pixels)


def _blur_or_sharpen(pixels: np.ndarray, rng: SceneRandom) -> np.ndarray:
    uniform_sample = rng.random()
    if uniform_sample < 0.3:  # Defocus.
        return cv2.GaussianBlur(pixels, (0, 0), rng.sample_log_uniform(0.5, 2))
    if uniform_sample < 0.42:  # Camera shake.
        return cv2.blur(pixels, rng.sample_choice(_MOTION_BLUR_KERNEL_SIZES))
    if uniform_sample < 0.65:  # Unsharp masking.
        amount = rng.uniform(0.3, 1.2)
        return cv2.addWeighted(pixels, 1 + amount, cv2.GaussianBlur(pixels, (5, 5), 0), -amount, 0)
    return pixels


@functools.cache
def _get_noise_image(block_count: int) -> np.ndarray:
    """Returns fixed uint8 noise of about `_NOISE_STDDEV`, with one spare block for random crops."""
    rng, side = SceneRandom(0), (block_count + 1) * _NOISE_BLOCK_SIDE
    luminance_noise = rng.normal(_NOISE_MEAN, 29, (side, side, 1))
    color_noise = rng.normal(0, 13, (side, side, 3))
    return (luminance_noise + color_noise).clip(0, 255).astype("uint8")
