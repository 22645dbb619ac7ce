"""The public generator of synthetic scenes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_stn.data.scenes.asset_pool import AssetPool
from keras_stn.data.scenes.composer import SceneComposer
from keras_stn.data.scenes.sampling import RandomStream, SceneRandom
from keras_stn.validation import validate_non_negative

EMPTY_PROBABILITY = 0.18
"""The default probability that a scene has no document."""
EASY_EMPTY_PROBABILITY = 0.08
"""The same probability during the first, easy phase of a training run."""
_CAMERA_ASPECT_RATIOS = (4 / 3, 4 / 3, 4 / 3, 16 / 9, 16 / 9, 1)


class Scene(NamedTuple):
    """An image and the corners of the document in it.

    Attributes:
        image: The uint8 RGB image, `(height, width, 3)`.
        corners: `(4, 2)` pixel coordinates, clockwise from the top left of the document's own
            content. They are NaN if there is no document.
    """

    image: np.ndarray
    corners: np.ndarray


class SceneGenerator:
    """Renders camera images of documents on backgrounds, with their exact corners.

    A scene depends only on these arguments and on those of `scene`.

    Args:
        templates: Upright uint8 RGB images of flat documents, cropped to their edges. Without any,
            all documents are procedurally generated pages, receipts and cards.
        backgrounds: uint8 RGB images that contain no document. Procedural textures are mixed in.
        invented: The probability that a document is procedurally generated, if there are
            `templates`.
        empty: The probability that a scene has no document.
        seed: The random seed.
        easy: Whether to render fewer cluttered scenes, and no unaltered backgrounds. Use it for the
            first steps of training.

    Raises:
        ValueError: If `invented` or `empty` is not a number from 0 to 1.

    Examples:
        >>> scene = SceneGenerator(empty=0).scene(0, (240, 320))
        >>> scene.image.shape, scene.corners.shape
        ((240, 320, 3), (4, 2))
    """

    def __init__(
        self,
        templates: Sequence[np.ndarray] = (),
        backgrounds: Sequence[np.ndarray] = (),
        invented: float = 0.0,
        empty: float = EMPTY_PROBABILITY,
        seed: int = 0,
        easy: bool = False,
    ) -> None:
        for name, probability in ("invented", invented), ("empty", empty):
            validate_non_negative(name, probability)
            if probability > 1:
                raise ValueError(f"{name} is {probability!r}, expected a probability from 0 to 1")
        self.assets = AssetPool(templates, backgrounds, invented, seed)
        self.empty = empty
        self.seed = seed
        self.easy = easy

    def scene(self, number: int, size: tuple[int, int], stretch: bool = False) -> Scene:
        """Renders one scene.

        Args:
            number: The index of the scene. Consecutive indices share cached assets, so they render
                faster than scattered ones.
            size: The image's `(height, width)` in pixels.
            stretch: Whether to render an image of a random aspect ratio that is resized to `size`.

        Returns:
            A named tuple of `image`, uint8 `(height, width, 3)`, and `corners`, float32 `(4, 2)` in
            pixels. The corners are NaN if the scene has no document.
        """
        rng = SceneRandom(self.seed, RandomStream.SCENE, number)
        # It is drawn without `stretch` too, so that the later draws are the same.
        aspect_ratio = rng.sample_choice(_CAMERA_ASPECT_RATIOS) ** rng.sample_choice([1, -1])
        if not stretch:
            aspect_ratio = size[1] / size[0]
        composer = SceneComposer(self.assets, rng, number, size, aspect_ratio, is_easy=self.easy)
        return Scene(*composer.render_scene(has_document=not rng.sample_bernoulli(self.empty)))
