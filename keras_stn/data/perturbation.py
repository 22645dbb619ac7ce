"""The random perspective noise of the DeSTNet paper, applied inside a `tf.data` pipeline."""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from keras_stn import backend
from keras_stn.data.labeled_images import disable_autotune
from keras_stn.geometry import Perspective, homography, warp
from keras_stn.geometry.interpolation import FILL_MODES
from keras_stn.geometry.sampling import convert_images
from keras_stn.validation import Size, Tensor, normalize_optional_size

type _TensorOrDict = Tensor | dict[str, Tensor]

_PROTOCOLS = ("baked", "source")
_MIXED_FILL_MODES = ("reflect", "constant", "nearest")


@dataclass(frozen=True)
class Perturbation:
    """Random perspective noise on the four corners of a central window of each image.

    Each corner moves by N(0, (σ·side)²) on each axis, and all four move by one more such draw. The
    noise is not truncated.

    Attributes:
        sigma: σ, the standard deviation as a fraction of the window's side, from 0 to 1.
        window: The window's side or `(height, width)` in pixels. `None` is the whole image.
        protocol: `"baked"` (pre-warped) resamples the whole image, and the model gets only those
            pixels. `"source"` gives the model the clean image, and the noise as its `initial_warp`.
        fill: How a `"baked"` image is filled outside the clean one: a fill mode of `Warp`, or
            `"mixed"`, which divides each batch among `"reflect"`, `"constant"` and `"nearest"` so
            that a model cannot infer the warp from one type of border.
        clean_share: The probability that an image is not perturbed.

    Raises:
        ValueError: If a setting is out of range or unknown.
    """

    sigma: float = 0.1
    window: Size | None = None
    protocol: str = "baked"
    fill: str = "reflect"
    clean_share: float = 0.0

    def __post_init__(self) -> None:
        normalize_optional_size("window", self.window)
        if not 0 <= self.sigma <= 1:
            raise ValueError(
                f"sigma is {self.sigma!r}, expected a fraction from 0 to 1, such as 0.1"
            )
        if not 0 <= self.clean_share <= 1:
            raise ValueError(
                f"clean_share is {self.clean_share!r}, expected a fraction from 0 to 1"
            )
        if self.protocol not in _PROTOCOLS:
            raise ValueError(f"protocol is {self.protocol!r}, expected {' or '.join(_PROTOCOLS)}")
        if self.fill not in (*FILL_MODES, "mixed"):
            raise ValueError(f"fill is {self.fill!r}, expected mixed, {', '.join(FILL_MODES)}")

    def __call__(self, images: Tensor, seed: Tensor) -> tuple[_TensorOrDict, Tensor]:
        """Perturbs a batch.

        Args:
            images: Values in 0..255, `(batch, height, width, channels)`.
            seed: Two integers, as for `tf.random.stateless_uniform`.

        Returns:
            The model's input, and the `(batch, 3, 3)` homographies from the normalized coordinates
            of its images to those of the clean images. With `"baked"`, the input is the float32
            images. With `"source"`, it is a dict of `images` and `initial_warp`, `(batch, 8)`, and
            the homographies are the identity.
        """
        images = convert_images(images)
        batch_size = images.shape[0] or tf.shape(images)[0]
        params = self._sample_corner_offsets(batch_size, seed)
        if self.protocol == "source":
            return {"images": images, "initial_warp": params}, tf.eye(3, batch_shape=[batch_size])
        matrices = self._compute_image_homographies(images, params)
        fill_modes = _MIXED_FILL_MODES if self.fill == "mixed" else (self.fill,)
        warped_chunks = []
        for index, fill_mode in enumerate(fill_modes):
            rows = slice(
                batch_size * index // len(fill_modes), batch_size * (index + 1) // len(fill_modes)
            )
            identity = tf.zeros_like(params[:, :2])[rows]
            with backend.enable_xla_sampler():
                warped = warp(
                    images[rows], identity, "translation", fill_mode=fill_mode, frame=matrices[rows]
                )
            warped_chunks.append(warped)
        # A deployed model reads its images from files, whose values are integers.
        return tf.round(tf.concat(warped_chunks, axis=0)), matrices

    def _sample_corner_offsets(self, batch_size: int | Tensor, seed: Tensor) -> Tensor:
        """Returns `Perspective` parameters in the window's coordinates, in which a side is 2."""
        offset_seed, clean_seed = tf.unstack(tf.random.split(seed))
        samples = tf.random.stateless_normal((batch_size, 5, 2), offset_seed, stddev=2 * self.sigma)
        corner_offsets, shared_offset = samples[:, :4], samples[:, 4:]
        is_perturbed = tf.random.stateless_uniform((batch_size, 1), clean_seed) >= self.clean_share
        return tf.where(is_perturbed, tf.reshape(corner_offsets + shared_offset, (-1, 8)), 0.0)

    def _compute_image_homographies(self, images: Tensor, params: Tensor) -> Tensor:
        """Converts `params` from the window's coordinates to matrices in the image's."""
        image_size = tf.cast(tf.shape(images)[1:3], "float32")
        window = normalize_optional_size("window", self.window)
        scales = tf.ones(2) if window is None else np.array(window, "float32") / image_size
        y_scale, x_scale = scales[0], scales[1]
        window_to_image = homography.make_scaling_matrix(x_scale, y_scale)
        image_to_window = homography.make_scaling_matrix(1 / x_scale, 1 / y_scale)
        matrices = homography.multiply_matrices(window_to_image, Perspective().to_matrix(params))
        return homography.multiply_matrices(matrices, image_to_window)


def perturb(
    dataset: tf.data.Dataset,
    sigma: float = 0.1,
    window: Size | None = None,
    protocol: str = "baked",
    fill: str | None = None,
    seed: int = 0,
    training: bool = False,
) -> tf.data.Dataset:
    """Adds the perspective noise of `Perturbation` to a batched dataset.

    Autotuning is disabled for the pipeline, because in TensorFlow 2.22 it can delay the end of an
    epoch by a minute.

    Args:
        dataset: Batches of `(images, labels)` or `(images, labels, sample_weights)`. The images are
            in 0..255, `(batch, height, width, channels)`.
        sigma: The noise's standard deviation as a fraction of the window's side, from 0 to 1.
        window: The central window's side or `(height, width)` in pixels. `None` is the whole image.
            With `protocol="source"`, it must be the model's window.
        protocol: `"baked"` gives the warped images. `"source"` gives a dict of the clean `images`
            and the noise as `initial_warp`.
        fill: A fill mode of `Warp`, or `"mixed"`. The default is `"mixed"` with `training`, and
            `"reflect"` without.
        seed: The random seed. The noise also depends on the batch size.
        training: If true, each epoch has new noise, and the target is a dict of `labels` and the
            `(batch, 3, 3)` `perturbation`, with which a cascade supervises its corners. If false,
            every epoch has the same noise, and the target is the labels.

    Returns:
        A dataset of `(inputs, target)` or `(inputs, target, sample_weights)` batches.

    Raises:
        ValueError: If `dataset` does not yield such batches, or a setting is invalid.

    Examples:
        >>> clean = tf.data.Dataset.from_tensors((np.zeros((4, 44, 44, 1), "uint8"), np.arange(4)))
        >>> images, target = next(iter(perturb(clean, 0.125, window=28, training=True)))
        >>> images.shape, target["perturbation"].shape
        (TensorShape([4, 44, 44, 1]), TensorShape([4, 3, 3]))
    """
    fill = fill or ("mixed" if training else "reflect")
    perturbation = Perturbation(sigma=sigma, window=window, protocol=protocol, fill=fill)
    spec = dataset.element_spec
    if not isinstance(spec, tuple) or len(spec) not in (2, 3) or spec[0].shape.rank != 4:
        raise ValueError(f"dataset yields {spec}, expected batches of (images, labels)")

    @tf.autograph.experimental.do_not_convert
    def perturb_batch(batch: tuple[Tensor, ...], batch_seed: Tensor) -> tuple[_TensorOrDict, ...]:
        images, labels, *sample_weights = batch
        inputs, matrices = perturbation(images, tf.stack([tf.cast(seed, "int64"), batch_seed]))
        target = {"labels": labels, "perturbation": matrices} if training else labels
        return inputs, target, *sample_weights

    if training:
        # The seed is made odd, because `tf.data` treats 0 as unseeded.
        batch_seeds = tf.data.Dataset.random(2 * seed + 1, rerandomize_each_iteration=True)
    else:
        batch_seeds = tf.data.Dataset.counter()
    return disable_autotune(
        tf.data.Dataset.zip(dataset, batch_seeds).map(perturb_batch).prefetch(2)
    )
