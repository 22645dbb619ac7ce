"""Datasets of randomly rotated objects, derived from upright ones with a fixed seed."""

from dataclasses import replace

import numpy as np
from PIL import Image

from keras_stn.data.labeled_images import LabelledImages

_ROTATION_SEED = 2019
_MNIST_TRAINING_SIZE = 60_000
_MNIST_ROT_SLICES = {
    "train": slice(0, 12_000),
    "validation": slice(12_000, 20_000),
    "test": slice(20_000, _MNIST_TRAINING_SIZE),
}
_MNIST_ROT_STREAMS = {"train": 0, "validation": 1, "test": 2}
_UPRIGHT_DIGITS_PER_CLASS = 100
_TRIANGLE_STREAMS = {"train": 0, "test": 1}
_WARNING_SIGN_CLASSES = range(18, 32)
_OTHER_TRIANGULAR_CLASSES = (11, 13)
"""These are no warning signs, but their shape makes them unsuitable as background."""
_BACKGROUND_STRIDE = 12


def rotate_at_random(data: LabelledImages, stream_index: int) -> LabelledImages:
    """Rotates each image bilinearly by a uniform angle, and records it in `angles`.

    Args:
        data: Upright uint8 images.
        stream_index: Selects one of several independent sequences of angles.
    """
    rng = np.random.default_rng([_ROTATION_SEED, stream_index])
    angles = 180 - rng.uniform(0, 360, len(data))  # In (-180, 180].
    rotated_images = np.empty_like(data.images)
    for index, (pixels, angle) in enumerate(zip(data.images, angles, strict=True)):
        image = Image.fromarray(pixels.squeeze()).rotate(angle, Image.Resampling.BILINEAR)
        rotated_images[index] = np.asarray(image).reshape(pixels.shape)
    return replace(data, images=rotated_images, angles=angles)


def make_mnist_rot(train: LabelledImages, test: LabelledImages, split: str) -> LabelledImages:
    """Regenerates a split of MNIST-rot from the two splits of MNIST.

    Args:
        train: MNIST's training split, in its published order.
        test: MNIST's test split. These digits come first in the `"test"` split.
        split: `"train"`, `"validation"`, `"test"`, or `"upright"` for 100 unrotated digits of each
            class.

    Raises:
        ValueError: If `train` is incomplete.
    """
    if len(train) != _MNIST_TRAINING_SIZE:
        raise ValueError(
            f"the data has {len(train):,} training digits, expected all {_MNIST_TRAINING_SIZE:,} "
            "for MNIST-rot"
        )
    if split == "upright":
        return train.first_of_each_class(_UPRIGHT_DIGITS_PER_CLASS)
    digits = train.take(_MNIST_ROT_SLICES[split])
    if split == "test":
        digits = LabelledImages(
            images=np.concatenate([test.images, digits.images]),
            labels=np.concatenate([test.labels, digits.labels]),
            groups=np.arange(len(test) + len(digits)),
        )
    return rotate_at_random(digits, _MNIST_ROT_STREAMS[split])


def make_rotated_triangles(signs: LabelledImages, split: str) -> LabelledImages:
    """Derives a dataset with warning signs as class 1 and a twelfth of the other signs as class 0.

    The images are masked to a circle, so that their borders do not reveal the rotation. The angle
    of class 0 is NaN.

    Args:
        signs: A split of GTSRB.
        split: `"train"`, `"test"`, or `"upright"` for no rotation.
    """
    is_warning_sign = np.isin(signs.labels, _WARNING_SIGN_CLASSES)
    is_triangular = is_warning_sign | np.isin(signs.labels, _OTHER_TRIANGULAR_CLASSES)
    is_background = ~is_triangular & (np.arange(len(signs)) % _BACKGROUND_STRIDE == 0)
    data = replace(signs, labels=is_warning_sign.astype("int64"))
    data = data.take(is_warning_sign | is_background)
    if split != "upright":
        data = rotate_at_random(data, _TRIANGLE_STREAMS[split])
        data = replace(data, angles=np.where(data.labels, np.asarray(data.angles), np.nan))
    side = data.images.shape[1]
    offsets = np.arange(side) - (side - 1) / 2
    circle_mask = np.hypot(offsets[:, None], offsets) <= side / 2 - 1
    return replace(data, images=data.images * circle_mask[:, :, None])
