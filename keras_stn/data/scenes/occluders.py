"""The objects that cover or surround a document: pens, cables, mugs, notes and hands."""

import numpy as np

from keras_stn.data.scenes.canvas import Canvas, make_stroke_polygon
from keras_stn.data.scenes.matrices import rotate_quarter
from keras_stn.data.scenes.sampling import SceneRandom

_CIRCLE_ANGLES = np.linspace(0, 2 * np.pi, 28, endpoint=False)
_UNIT_CIRCLE = np.stack([np.cos(_CIRCLE_ANGLES), np.sin(_CIRCLE_ANGLES)], axis=1)
_WHITE = np.full(3, 255)
_SHADOW_PROBABILITY = 0.7
_SATURATION_AND_VALUE_RANGES = (
    ((0, 0.3), (0, 0.2)),  # Black.
    ((0, 0.1), (0.6, 1)),  # White or silver.
    ((0.4, 1), (0.3, 1)),  # A saturated color.
)
_FINGER_SPACING = 2.2
"""The distance between fingertips, in finger radii."""


def draw_occluder(canvas: Canvas, rng: SceneRandom, center: np.ndarray) -> None:
    """Draws a random small object at `center`, a point in the plane of `canvas`."""
    draw = rng.sample_choice([*[_draw_pen] * 3, *[_draw_cable] * 2, *[_draw_disk] * 2, _draw_block])
    draw(canvas, rng, center)


def draw_hand(
    canvas: Canvas, rng: SceneRandom, grip_point: np.ndarray, finger_radius: float, is_below: bool
) -> None:
    """Draws one of the two layers of a hand that holds a document.

    Args:
        canvas: The image to draw on.
        rng: The random number generator. Both layers need one with the same seed.
        grip_point: A point on the edge of the document, which is centered on the origin.
        finger_radius: Half of the width of a finger.
        is_below: Whether to draw the palm and the fingers below the document, and not the thumb
            or the fingers above it.
    """
    skin_color = rng.sample_color(hue=(0.01, 0.09), saturation=(0.2, 0.6), value=(0.3, 0.95))
    outward = grip_point / np.linalg.norm(grip_point) + rng.sample_direction() * 0.5
    outward /= np.linalg.norm(outward)
    outward_step = outward * finger_radius
    sideways_step = rotate_quarter(outward) * finger_radius
    palm = grip_point + outward_step * rng.uniform(4, 7) + sideways_step * rng.uniform(-2, 2)
    if is_below:
        arm_path = np.array([palm - outward_step * 3, palm + 3 * outward])
        canvas.fill_polygon(make_stroke_polygon(arm_path, 4 * finger_radius), skin_color)
        finger_indices = range(-1, 3)
    else:
        finger_indices = range(rng.sample_choice([1, 1, 1, 2, 4]))
    for finger_index in finger_indices:
        tip = grip_point - outward_step * rng.uniform(-0.5, 3)
        tip += sideways_step * _FINGER_SPACING * finger_index
        hidden_length = rng.uniform(2, 9)
        if is_below:
            tip -= outward_step * hidden_length
        knuckle = palm + sideways_step * finger_index
        path = np.array([tip, knuckle, palm + 2 * outward])
        _draw_with_shadow(canvas, rng, make_stroke_polygon(path, finger_radius), skin_color * 0.8)
        highlight = make_stroke_polygon(path, finger_radius * 0.6)
        canvas.fill_polygon(highlight, skin_color, blur_sigma=2.5)
        if not is_below:
            nail_path = np.array([tip, tip + (knuckle - tip) * 0.12])
            nail = make_stroke_polygon(nail_path, finger_radius * 0.6)
            canvas.fill_polygon(nail, (skin_color + 230) / 2, opacity=0.7)


def _draw_with_shadow(
    canvas: Canvas, rng: SceneRandom, polygon: np.ndarray, color: np.ndarray
) -> None:
    if rng.sample_bernoulli(_SHADOW_PROBABILITY):
        canvas.draw_shadow(
            polygon + rng.sample_direction() * rng.sample_log_uniform(0.005, 0.05),
            blur_sigma=rng.sample_log_uniform(1, 5),
            opacity=rng.uniform(0.1, 0.6),
        )
    canvas.fill_polygon(polygon, color)


def _sample_object_color(rng: SceneRandom) -> np.ndarray:
    saturation, value = rng.sample_choice(_SATURATION_AND_VALUE_RANGES)
    return rng.sample_color(saturation=saturation, value=value)


def _draw_pen(canvas: Canvas, rng: SceneRandom, center: np.ndarray) -> None:
    half_axis = rng.sample_direction() * rng.uniform(0.15, 0.35)
    radius = rng.sample_log_uniform(0.012, 0.055)
    path = np.array([center - half_axis, center + half_axis])
    _draw_with_shadow(canvas, rng, make_stroke_polygon(path, radius), _sample_object_color(rng))
    cap_path = np.array([center + half_axis * rng.uniform(0.2, 0.7), center + half_axis])
    canvas.fill_polygon(make_stroke_polygon(cap_path, radius * 1.1), _sample_object_color(rng))
    highlight = make_stroke_polygon(path, radius / 4)
    canvas.fill_polygon(highlight, _WHITE, blur_sigma=1, opacity=rng.uniform(0, 0.5))


def _draw_cable(canvas: Canvas, rng: SceneRandom, center: np.ndarray) -> None:
    positions = np.linspace(-1, 1, 32)[:, None]
    path = center + rng.sample_direction() * positions * rng.uniform(0.8, 2.5)
    for _ in range(2):
        amplitude = rng.sample_direction() * rng.uniform(0, 0.25)
        path += amplitude * np.sin(positions * rng.uniform(1, 6))
    polygon = make_stroke_polygon(path, radius=rng.sample_log_uniform(0.005, 0.02))
    _draw_with_shadow(canvas, rng, polygon, _sample_object_color(rng))


def _draw_disk(canvas: Canvas, rng: SceneRandom, center: np.ndarray) -> None:
    """Draws an ellipse that resembles a mug, a fruit, a coin or a computer mouse."""
    ellipse = _UNIT_CIRCLE * rng.sample_log_uniform(0.04, 0.2) * rng.uniform(0.7, 1.3, 2)
    color = _sample_object_color(rng)
    _draw_with_shadow(canvas, rng, center + ellipse, color)
    if rng.sample_bernoulli(0.5):
        interior = center + ellipse * rng.uniform(0.6, 0.9)
        canvas.fill_polygon(interior, color * rng.uniform(0.1, 0.8))
    highlight = center + ellipse * 0.35 + ellipse[rng.sample_integer(0, len(ellipse) - 1)] * 0.4
    canvas.fill_polygon(highlight, _WHITE, blur_sigma=4, opacity=rng.uniform(0, 0.6))


def _draw_block(canvas: Canvas, rng: SceneRandom, center: np.ndarray) -> None:
    """Draws a rectangle that resembles a sticky note, a clip or an eraser."""
    x_axis = rng.sample_direction() * rng.sample_log_uniform(0.04, 0.16)
    y_axis = rotate_quarter(x_axis) * rng.uniform(0.3, 1)
    corners = np.array([-x_axis - y_axis, x_axis - y_axis, x_axis + y_axis, y_axis - x_axis])
    _draw_with_shadow(canvas, rng, center + corners, _sample_object_color(rng))
