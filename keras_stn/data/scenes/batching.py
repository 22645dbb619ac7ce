"""Infinite `tf.data` batches of synthetic scenes and labeled images."""

import functools
from collections.abc import Sequence

import cv2
import numpy as np
import tensorflow as tf

from keras_stn.data.labeled_images import disable_autotune
from keras_stn.data.scenes.camera_effects import (
    apply_lighting,
    apply_sensor_effects,
    apply_tone_curve,
)
from keras_stn.data.scenes.canvas import Canvas
from keras_stn.data.scenes.generator import Scene, SceneGenerator
from keras_stn.data.scenes.matrices import (
    compose_with_normalization,
    make_denormalization_matrix,
    make_similarity_matrix,
    project_points,
)
from keras_stn.data.scenes.orientation_tiles import sample_orientation_tile
from keras_stn.data.scenes.sampling import RandomStream, SceneRandom
from keras_stn.inference.quadrilateral import warp_image
from keras_stn.rectification.orientation import TILE_SIZE
from keras_stn.validation import validate_integer

TRAINING_IMAGE_SIDE = 448
"""Training images are stretched to this square. The model is invariant to size and aspect ratio."""
_IMAGE_SIZE = TRAINING_IMAGE_SIDE, TRAINING_IMAGE_SIDE
_REUSE_INTERVAL = 7
"""The number of steps between two uses of one scene."""
_PREFETCH_BATCH_COUNT = 3
_LIGHTING_PROBABILITY = 0.5
_SENSOR_EFFECT_PROBABILITY = 0.3


def scene_batches(
    generator: SceneGenerator,
    batch_size: int = 32,
    photos: Sequence[Scene] = (),
    photo_share: float = 0.9,
    reuse: int = 6,
    start: int = 0,
) -> tf.data.Dataset:
    """Builds an infinite dataset of `(images, targets)` for `DocumentAligner.fit`.

    A batch depends only on these arguments and on its step, so training can resume at any step.

    Args:
        generator: The source of synthetic scenes and of the random seed.
        batch_size: The total number of images in a batch.
        photos: Labeled images of any size, as `(image, corners)` tuples of type `Scene`. They are
            randomly warped, relit and rotated.
        photo_share: The fraction of each batch that comes from `photos`, if there are any.
        reuse: How often each scene is used, each time with a new rotation, reflection and tone
            curve. Rendering a scene takes longer than training on it.
        start: The step of the first batch.

    Returns:
        A dataset whose `images` are uint8 `(batch_size, 448, 448, 3)`. Its `targets` are a dict of
        `corners`, float32 `(batch_size, 4, 2)` in pixels, which are NaN for an image without a
        document. Without `photos`, it also has the orientation classifier's inputs and labels:
        `tiles`, which are grayscale crops of documents, and `turns`, the number of counterclockwise
        quarter rotations of each.

    Raises:
        ValueError: If `batch_size` or `reuse` is not a positive integer.

    Examples:
        >>> images, targets = next(iter(scene_batches(SceneGenerator(), batch_size=2)))
        >>> images.shape, targets["corners"].shape
        (TensorShape([2, 448, 448, 3]), TensorShape([2, 4, 2]))
    """
    validate_integer("batch_size", batch_size)
    validate_integer("reuse", reuse)
    builder = _BatchBuilder(generator, batch_size, photos, photo_share, reuse)
    specs = {
        "images": tf.TensorSpec((batch_size, *_IMAGE_SIZE, 3), "uint8"),
        "corners": tf.TensorSpec((batch_size, 4, 2), "float32"),
    }
    if not len(photos):
        specs["tiles"] = tf.TensorSpec((batch_size, TILE_SIZE, TILE_SIZE, 1), "uint8")
        specs["turns"] = tf.TensorSpec((batch_size,), "int32")

    def build_arrays(step: np.int64) -> list[np.ndarray]:
        batch = builder.build_batch(int(step))
        return [batch[name] for name in specs]

    @tf.autograph.experimental.do_not_convert
    def load_batch(step: tf.Tensor) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
        dtypes = [spec.dtype for spec in specs.values()]
        tensors = tf.numpy_function(build_arrays, [step], dtypes, stateful=False)
        targets = {
            name: tf.ensure_shape(tensor, spec.shape)
            for tensor, (name, spec) in zip(tensors, specs.items(), strict=True)
        }
        images = targets.pop("images")
        return images, targets

    dataset = tf.data.Dataset.counter(start).map(load_batch).prefetch(_PREFETCH_BATCH_COUNT)
    return disable_autotune(dataset)


class _BatchBuilder:
    """Computes the batches of `scene_batches` in NumPy, and caches the scenes that it reuses."""

    def __init__(
        self,
        generator: SceneGenerator,
        batch_size: int,
        labeled_scenes: Sequence[Scene],
        labeled_fraction: float,
        reuse_count: int,
    ) -> None:
        self._generator = generator
        self._batch_size = batch_size
        self._labeled_scenes = labeled_scenes
        self._reuse_count = reuse_count
        self._labeled_count = round(batch_size * labeled_fraction) if len(labeled_scenes) else 0
        self._synthetic_count = batch_size - self._labeled_count
        # A slot is the position of a synthetic image in the concatenation of all batches.
        self._slots_between_uses = _REUSE_INTERVAL * self._synthetic_count
        render_scene = functools.partial(generator.scene, size=_IMAGE_SIZE, stretch=True)
        self._get_scene = functools.lru_cache(2 * self._slots_between_uses + 1)(render_scene)

    def build_batch(self, step: int) -> dict[str, np.ndarray]:
        """Returns the images and the targets of `step`."""
        rng = SceneRandom(self._generator.seed, RandomStream.BATCH, step)
        first_slot = step * self._synthetic_count
        slots = range(first_slot, first_slot + self._synthetic_count)
        scenes = [self._get_scene(self._compute_scene_index(slot)) for slot in slots]
        for _ in range(self._labeled_count):
            scenes.append(_augment_labeled_scene(rng.sample_choice(self._labeled_scenes), rng))
        images = np.empty((self._batch_size, *_IMAGE_SIZE, 3), "uint8")
        corners = np.empty((self._batch_size, 4, 2), "float32")
        for index, scene in enumerate(scenes):
            images[index], corners[index] = _reorient_and_recolor(scene, rng)
        batch = {"images": images, "corners": corners}
        if not len(self._labeled_scenes):
            batch["tiles"], batch["turns"] = self._sample_tiles(rng, first_slot)
        return batch

    def _compute_scene_index(self, slot: int) -> int:
        """Maps `reuse_count` slots to each scene, about `_REUSE_INTERVAL` steps apart."""
        use_index = slot % self._reuse_count
        return (slot + use_index * self._slots_between_uses) // self._reuse_count

    def _sample_tiles(self, rng: SceneRandom, first_slot: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns rotated orientation tiles and their numbers of quarter rotations."""
        # The middle of this step's scene indices, whose templates are already in the cache.
        middle_slot = first_slot + self._reuse_count * self._slots_between_uses // 2
        scene_index = middle_slot // self._reuse_count
        rotation_counts = rng.integers(0, 4, self._batch_size, "int32")
        tiles = []
        for rotation_count in rotation_counts:
            template = self._generator.assets.sample_template(rng, scene_index)
            tiles.append(np.rot90(sample_orientation_tile(template.pixels, rng), rotation_count))
        return np.stack(tiles)[..., None], rotation_counts


def _reorient_and_recolor(scene: Scene, rng: SceneRandom) -> Scene:
    """Applies one of the eight symmetries of the square, and a random tone curve."""
    image, corners = scene
    if rng.sample_bernoulli(0.5):
        image, corners = cv2.transpose(image), corners[:, ::-1]
    flips_x, flips_y = rng.sample_choice([(0, 0), (0, 1), (1, 0), (1, 1)])
    if flips_x and flips_y:
        image = cv2.flip(image, -1)
    elif flips_x or flips_y:
        image = cv2.flip(image, 1 if flips_x else 0)
    corners = np.where((flips_x, flips_y), TRAINING_IMAGE_SIDE - corners, corners)
    return Scene(apply_tone_curve(image, rng), corners)


def _augment_labeled_scene(scene: Scene, rng: SceneRandom) -> Scene:
    """Resamples a labeled image to the training size, from a slightly different viewpoint."""
    strength = rng.sample_choice([0, 0.5, 1, 1])
    view = make_similarity_matrix(
        angle=rng.normal(0, 0.12 * strength), offset=rng.normal(0, 0.06 * strength, 2)
    )
    log_scales = rng.uniform(-0.35, 0.08) + rng.normal(0, 0.06, 2)
    view[:2, :2] *= np.exp(strength * log_scales)
    view[2, :2] = rng.normal(0, 0.06 * strength, 2)  # Perspective.
    to_pixels = make_denormalization_matrix(np.full(2, TRAINING_IMAGE_SIDE / 2))
    matrix = compose_with_normalization(to_pixels @ view, scene.image)
    image = warp_image(scene.image, matrix, _IMAGE_SIZE, cv2.BORDER_REPLICATE)
    if rng.sample_bernoulli(_LIGHTING_PROBABILITY):
        apply_lighting(Canvas(image, to_pixels), rng)
    if rng.sample_bernoulli(_SENSOR_EFFECT_PROBABILITY):
        image = apply_sensor_effects(image, rng)
    return Scene(image, project_points(matrix, scene.corners))
