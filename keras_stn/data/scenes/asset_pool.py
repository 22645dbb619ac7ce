"""The templates and textures of scenes: the user's images, and a cache of procedural ones."""

import functools
from collections.abc import Sequence

import numpy as np

from keras_stn.data.scenes.sampling import RandomStream, SceneRandom
from keras_stn.data.scenes.templates import Template, TemplateKind, generate_template
from keras_stn.data.scenes.textures import generate_keyboard, generate_surface_texture

_POOL_SIZE = 96
"""The number of procedural assets of each type from which one scene samples."""
_REPLACEMENT_INTERVAL = 10
"""The pool slides by one asset after this many scenes. This amortizes the cost of generation and
bounds memory, while the number of distinct assets is unlimited."""
_CACHE_SIZE = _POOL_SIZE + 32
_NOISE_IMAGE_SIZE = (96, 96)


class AssetPool:
    """Samples the images that the scene with a given `scene_index` is composed of.

    Args:
        templates: The user's images of flat documents.
        backgrounds: The user's images without a document.
        procedural_probability: The probability of a procedural template if there are `templates`.
        seed: The random seed of procedural assets.
    """

    def __init__(
        self,
        templates: Sequence[np.ndarray],
        backgrounds: Sequence[np.ndarray],
        procedural_probability: float,
        seed: int,
    ) -> None:
        self.templates = templates
        self.backgrounds = backgrounds
        self._procedural_probability = procedural_probability if len(templates) else 1

        @functools.lru_cache(_CACHE_SIZE)
        def get_template(asset_index: int) -> Template:
            rng = SceneRandom(seed, RandomStream.TEMPLATE, asset_index)
            return generate_template(rng, self.sample_illustration)

        @functools.lru_cache(_CACHE_SIZE)
        def get_texture(asset_index: int) -> np.ndarray:
            return generate_surface_texture(SceneRandom(seed, RandomStream.TEXTURE, asset_index))

        self._get_template = get_template
        self._get_texture = get_texture

    def sample_template(self, rng: SceneRandom, scene_index: int) -> Template:
        """Returns a procedural template or one of the user's."""
        if rng.sample_bernoulli(self._procedural_probability):
            return self._get_template(_sample_asset_index(rng, scene_index))
        return Template(rng.sample_choice(self.templates), TemplateKind.CUSTOM)

    def sample_surface_texture(self, rng: SceneRandom, scene_index: int) -> np.ndarray:
        """Returns a procedural texture of a desk, a floor or a cloth."""
        return self._get_texture(_sample_asset_index(rng, scene_index))

    def sample_illustration(self, rng: SceneRandom) -> np.ndarray:
        """Returns a crop of a background, or smooth color noise if there are no backgrounds."""
        if not len(self.backgrounds):
            channels = []
            for _ in range(3):
                grid_side = rng.sample_integer(2, 9)
                channels.append(rng.sample_smooth_noise((grid_side, grid_side), _NOISE_IMAGE_SIZE))
            return (128 + 70 * np.dstack(channels)).clip(0, 255).astype("uint8")
        background = rng.sample_choice(self.backgrounds)
        top, left = (rng.sample_integer(0, side // 3) for side in background.shape[:2])
        return background[top:, left:]

    def sample_distractor_texture(
        self, rng: SceneRandom, scene_index: int, allow_illustration: bool
    ) -> np.ndarray:
        """Returns the texture of a rectangular object that is not a document."""
        uniform_sample = rng.random()
        if uniform_sample < 0.15:
            return generate_keyboard(rng)
        if uniform_sample < 0.4 and allow_illustration:
            return self.sample_illustration(rng)
        if uniform_sample < 0.6:
            return self.sample_surface_texture(rng, scene_index)
        color = rng.sample_color(value=rng.sample_choice([(0, 0.2), (0.1, 0.8)]))
        return (color + rng.normal(0, 8, (2, 2, 1))).clip(0, 255).astype("uint8")


def _sample_asset_index(rng: SceneRandom, scene_index: int) -> int:
    return scene_index // _REPLACEMENT_INTERVAL + rng.sample_integer(1, _POOL_SIZE)
