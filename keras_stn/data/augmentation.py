"""Random training-time augmentation of batches of images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from keras_stn import backend
from keras_stn.data import photometric
from keras_stn.geometry import Affine, Similarity, ThinPlateSpline, homography, warp
from keras_stn.validation import Tensor

_SEED_COUNT = 11
"""The number of random tensors that are drawn if every augmentation is enabled."""
_FLIP_PROBABILITY = 0.5
_DISTORTION_PROBABILITY = 0.5
_SPLINE_GRID_SIZE = 5
_AFFINE_SAMPLE_COUNT = 8
_NO_FLIP_LABEL = -1


@dataclass(frozen=True)
class Augmentation:
    """Random augmentation of a batch of images. A setting of 0 disables that augmentation.

    Attributes:
        lighting: The strength of changes in exposure, gamma, color, shadow, glare and haze. 1 is
            strong.
        blur: The probability of a Gaussian blur, with an independent width for each axis.
        occlusion: The probability that a strip of another image is blended over an image.
        bend: Elastic distortion: the standard deviation, in normalized coordinates, of the control
            points of a thin-plate spline. It is applied with probability 0.5.
        mirrors: Horizontal flips: pairs of class indices that a flip exchanges. A symmetric class
            is paired with itself. Images of these classes are flipped with probability 0.5.
        turn: The maximum rotation in either direction, in degrees.
        shift: The maximum translation along each axis, as a fraction of the image's side.
        zoom: The maximum relative change of scale. The factor is between `1 / (1 + zoom)` and
            `1 + zoom`.
        skew: The maximum shear, and the maximum relative stretch of one axis.
        stroke: The maximum dilation or erosion of bright strokes on a dark background, in pixels on
            each side. Values above 1 act as 1.
        erase: Random erasing: the probability that a patch is filled with the image's mean color.
        noise: The maximum standard deviation of Gaussian pixel noise, as a fraction of 255.

    Examples:
        >>> augmentation = Augmentation(noise=0.05)
        >>> images, labels = augmentation(np.zeros((2, 8, 8, 1)), np.array([0, 1]), seed=[0, 0])
        >>> images.shape
        TensorShape([2, 8, 8, 1])
    """

    lighting: float = 0.0
    blur: float = 0.0
    occlusion: float = 0.0
    bend: float = 0.0
    mirrors: Sequence[Sequence[int]] = ()
    turn: float = 0.0
    shift: float = 0.0
    zoom: float = 0.0
    skew: float = 0.0
    stroke: float = 0.0
    erase: float = 0.0
    noise: float = 0.0

    def __call__(self, images: Tensor, labels: Tensor, seed: Tensor) -> tuple[Tensor, Tensor]:
        """Augments a batch.

        Args:
            images: Values in 0..255, `(batch, height, width, channels)`. Only `batch` may be
                unknown when the function is traced.
            labels: Class indices, `(batch,)`. Only `mirrors` reads and changes them.
            seed: Two integers, as for `tf.random.stateless_uniform`.

        Returns:
            The float32 images in 0..255, and their labels.
        """
        images = tf.cast(images, "float32")
        rng = _BatchRandom(seed, batch_size=images.shape[0] or tf.shape(images)[0])
        if self.mirrors:
            is_selected = rng.sample_uniforms(1)[0] < _FLIP_PROBABILITY
            images, labels = _flip_horizontally(images, labels, self.mirrors, is_selected)
        if self.stroke:
            images = photometric.dilate_or_erode(images, rng.sample_uniforms(1)[0], self.stroke)
        images = self._warp_images(images, rng)
        for operation, amount in (
            (photometric.OCCLUSION, self.occlusion),
            (photometric.BLUR, self.blur),
            (photometric.LIGHTING, self.lighting),
            (photometric.ERASING, self.erase),
        ):
            if amount:
                uniforms = rng.sample_uniforms(operation.sample_count)
                images = backend.compile_with_xla(operation.function)(images, uniforms, amount)
        if self.noise:
            noise = rng.sample_normal(tf.shape(images), stddev=255 * self.noise)
            images = tf.clip_by_value(images + rng.sample_uniforms(1)[0] * noise, 0, 255)
        return images, labels

    def _warp_images(self, images: Tensor, rng: _BatchRandom) -> Tensor:
        """Applies the affine transform and the elastic distortion in one resampling."""
        matrices = None
        if self.turn or self.shift or self.zoom or self.skew:
            matrices = self._sample_affine_matrices(images, rng)
        if self.bend:
            spline = ThinPlateSpline(grid=_SPLINE_GRID_SIZE)
            offsets = rng.sample_normal((rng.batch_size, spline.num_params))
            is_distorted = rng.sample_uniforms(1)[0, :, 0, 0] < _DISTORTION_PROBABILITY
            offsets *= tf.where(is_distorted, self.bend, 0.0)
            with backend.enable_xla_sampler():
                return warp(images, offsets, spline, fill_mode="nearest", frame=matrices)
        if matrices is None:
            return images
        identity = tf.zeros((rng.batch_size, 2))
        with backend.enable_xla_sampler():
            return warp(images, identity, "translation", fill_mode="nearest", frame=matrices)

    def _sample_affine_matrices(self, images: Tensor, rng: _BatchRandom) -> Tensor:
        """Returns `(batch, 3, 3)` matrices in normalized coordinates, in which a side is 2."""
        uniforms = rng.sample_uniforms(_AFFINE_SAMPLE_COUNT)[:, :, 0, 0, 0]
        samples = tf.transpose(2 * uniforms - 1)
        limits = 2 * self.shift, 2 * self.shift, np.radians(self.turn), np.log1p(self.zoom)
        aspect_ratio = images.shape[2] / images.shape[1]
        similarity = Similarity().to_matrix(samples[:, :4] * limits, aspect_ratio)
        # The last four samples are the linear part of a 2×3 matrix whose translation is 0.
        skew = tf.gather(samples, [4, 5, 0, 6, 7, 0], axis=1) * [1, 1, 0, 1, 1, 0] * self.skew
        return homography.multiply_matrices(similarity, Affine().to_matrix(skew))


class _BatchRandom:
    """Draws stateless random tensors, each with the next seed that is split from `seed`."""

    def __init__(self, seed: Tensor, batch_size: int | Tensor) -> None:
        self.batch_size = batch_size
        self._seeds = iter(tf.unstack(tf.random.split(seed, _SEED_COUNT)))

    def sample_uniforms(self, count: int) -> Tensor:
        """Returns `count` values in 0..1 for each image, `(count, batch, 1, 1, 1)`."""
        return tf.random.stateless_uniform((count, self.batch_size, 1, 1, 1), next(self._seeds))

    def sample_normal(self, shape: Tensor, stddev: float = 1.0) -> Tensor:
        return tf.random.stateless_normal(shape, next(self._seeds), stddev=stddev)


def _flip_horizontally(
    images: Tensor, labels: Tensor, label_pairs: Sequence[Sequence[int]], is_selected: Tensor
) -> tuple[Tensor, Tensor]:
    """Flips the selected images whose labels are in `label_pairs`, and exchanges those labels."""
    first_labels, second_labels = np.array(label_pairs).T
    # The table's last entry stands for all larger labels.
    label_table = np.full(np.max(label_pairs) + 2, _NO_FLIP_LABEL)
    label_table[first_labels], label_table[second_labels] = second_labels, first_labels
    table_indices = tf.minimum(labels, len(label_table) - 1)
    flipped_labels = tf.gather(tf.cast(label_table, labels.dtype), table_indices)
    is_flipped = is_selected[:, 0, 0, 0] & (flipped_labels > _NO_FLIP_LABEL)
    images = backend.compile_with_xla(_flip_selected)(images, is_flipped)
    return images, tf.where(is_flipped, flipped_labels, labels)


def _flip_selected(images: Tensor, is_flipped: Tensor) -> Tensor:
    return tf.where(is_flipped[:, None, None, None], images[:, :, ::-1], images)
