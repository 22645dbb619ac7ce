"""Procedural textures of desks, floors, cloths and keyboards."""

import cv2
import numpy as np

from keras_stn.data.scenes.sampling import SceneRandom

_TEXTURE_SIDE = 640
_TEXTURE_SIZE = _TEXTURE_SIDE, _TEXTURE_SIDE
_COORDINATES = np.arange(_TEXTURE_SIDE, dtype="float32")
_LEVELS_PER_STDDEV = 50
_MOTIF_SIDE = 80
_KEY_PITCH = 24
_KEY_SIDE = 20


def generate_surface_texture(rng: SceneRandom) -> np.ndarray:
    """Returns a square uint8 RGB texture, in which a random pattern blends two colors."""
    generate_pattern = rng.sample_choice(_PATTERN_GENERATORS)
    pattern = generate_pattern(rng)
    is_wood = generate_pattern is _generate_wood
    if is_wood:
        first_color = rng.sample_color(hue=(0.03, 0.12), saturation=(0.1, 0.75), value=(0.25, 0.95))
    else:
        max_saturation = rng.sample_choice([0.1, 0.3, 0.8])
        first_color = rng.sample_color(saturation=(0, max_saturation), value=(0.1, 1))
    second_color = first_color * (1 - rng.sample_log_uniform(0.08, 0.8))
    if not is_wood and rng.sample_bernoulli(0.35):
        second_color = rng.sample_color()
    palette = np.linspace(first_color, second_color, 256).astype("uint8")[:, None]
    palette_indices = cv2.addWeighted(pattern, _LEVELS_PER_STDDEV, pattern, 0, 128, dtype=cv2.CV_8U)
    return cv2.LUT(cv2.cvtColor(palette_indices, cv2.COLOR_GRAY2RGB), palette)


def generate_keyboard(rng: SceneRandom) -> np.ndarray:
    """Returns a keyboard or a laptop's base, which is a printed rectangle but no document."""
    body_value = rng.sample_choice([(0.03, 0.25), (0.6, 0.95)])
    body_color = rng.sample_color(saturation=(0, 0.1), value=body_value)
    dark_color = rng.sample_color(saturation=(0, 0.1), value=(0.03, 0.2))
    key_color = rng.sample_choice([body_color * 0.8, dark_color])
    pixels = np.full((rng.sample_choice([130, 260]), 370, 3), body_color, "uint8")
    for top in range(8, 120, _KEY_PITCH):
        for left in range(rng.sample_integer(4, 16), 345, _KEY_PITCH):
            pixels[top : top + _KEY_SIDE, left : left + _KEY_SIDE] = key_color
            pixels[top + 6 : top + 11, left + 6 : left + 10] = 255 - key_color  # The key's label.
    pixels[150:240, 120:250] = body_color * 0.9  # The touchpad, which only the taller size has.
    return pixels


def _sample_noise(rng: SceneRandom, grid_width: int, grid_height: int) -> np.ndarray:
    return rng.sample_smooth_noise((grid_width, grid_height), _TEXTURE_SIZE)


def _generate_wood(rng: SceneRandom) -> np.ndarray:
    grain = _sample_noise(rng, rng.sample_integer(3, 12), rng.sample_integer(60, 400))
    rings = np.sin(_sample_noise(rng, 2, rng.sample_integer(4, 12)) * rng.uniform(2, 12))
    pattern = 0.6 * grain + rng.uniform(0, 0.7) * rings
    if rng.sample_bernoulli(0.5):
        plank_indices = (_COORDINATES // rng.uniform(50, 260)).astype(int)
        plank_offsets = rng.normal(0, 0.6, plank_indices.max() + 1).astype("float32")
        pattern += plank_offsets[plank_indices, None]
        is_joint = np.diff(plank_indices) > 0
        pattern[1:][is_joint] = 4
    return pattern


def _generate_stone(rng: SceneRandom) -> np.ndarray:
    """Returns fractal noise, or marble with veins where that noise is 0."""
    base_grid_side = rng.sample_integer(2, 8)
    octaves = []
    for octave in range(4):
        grid_side = base_grid_side * 3**octave
        octaves.append(_sample_noise(rng, grid_side, grid_side) * 0.5**octave)
    pattern = np.add.reduce(octaves)
    if rng.sample_bernoulli(0.5):
        return 3 * np.exp(-np.abs(pattern) * rng.uniform(3, 15)) - 1
    return pattern


def _generate_speckle(rng: SceneRandom) -> np.ndarray:
    grid_side = round(rng.sample_log_uniform(50, 400))
    return _sample_noise(rng, grid_side, grid_side) + _sample_noise(rng, 5, 5) / 3


def _generate_weave(rng: SceneRandom) -> np.ndarray:
    threads = np.sin(_COORDINATES * rng.sample_log_uniform(0.3, 2))
    folds = _sample_noise(rng, rng.sample_integer(3, 6), rng.sample_integer(4, 14))
    return threads * threads[:, None] + rng.uniform(0.2, 1) * folds + _generate_speckle(rng) / 3


def _generate_printed_cloth(rng: SceneRandom) -> np.ndarray:
    """Returns a repeated motif, stripes or checks."""
    if rng.sample_bernoulli(0.3):
        grid_side = rng.sample_integer(4, 9)
        noise = rng.sample_smooth_noise((grid_side, grid_side), (_MOTIF_SIDE, _MOTIF_SIDE))
        motif = np.sign(noise - rng.uniform(0, 1))
        repeat_count = _TEXTURE_SIDE // _MOTIF_SIDE
        return np.tile(motif, (repeat_count, repeat_count)).astype("float32") * 2
    frequency = rng.sample_log_uniform(0.03, 0.5)
    stripes = np.sign(np.sin(_COORDINATES * frequency) + rng.uniform(-0.8, 0.8))
    cross_stripe_weight = rng.sample_choice([0, 1, 1])
    return stripes + stripes[:, None] * cross_stripe_weight + _generate_speckle(rng) / 5


def _generate_tiles(rng: SceneRandom) -> np.ndarray:
    pitch = rng.sample_log_uniform(25, 300)
    is_joint = _COORDINATES % pitch < max(2, pitch * rng.sample_log_uniform(0.01, 0.1))
    joint_value = np.float32(rng.sample_choice([-3, 3]))
    return np.where(is_joint | is_joint[:, None], joint_value, _generate_stone(rng) / 2)


_PATTERN_GENERATORS = (
    *[_generate_wood] * 3,
    *[_generate_stone] * 2,
    _generate_speckle,
    _generate_weave,
    _generate_printed_cloth,
    _generate_tiles,
)
"""Equally likely functions that return a float32 pattern of about unit variance."""
