"""The images on which an export is compared with its model."""

import math
from collections.abc import Sequence

import cv2
import keras
import numpy as np
import numpy.typing as npt

from keras_stn.data import SceneGenerator
from keras_stn.export.signatures import SignatureSet
from keras_stn.inference.pixel_range import validate_pixel_range
from keras_stn.models import PoseModel
from keras_stn.validation import Shape

type ImageCollection = np.ndarray | Sequence[np.ndarray]
"""A batch of images, or a sequence of images that may differ in size."""

_MAX_CALIBRATION_IMAGES = 16
"""The number of calibration images that also serve as check images."""
_SCENE_SIZE = 240, 320
"""The `(height, width)` of generated scenes, if the model takes any size."""
_SMOOTH_IMAGE_SIDE = 96
"""The height and width of generated smooth images, if the model takes any size."""
_SMOOTH_GRID_SIDE = 6
_BLUR_SIGMA = 1.5
"""In pixels, for an image of `_SCENE_SIZE`."""
_STABILITY_TRIAL_COUNT = 4


def select_check_images(
    signatures: SignatureSet,
    check_images: npt.ArrayLike | None = None,
    calibration_images: ImageCollection | None = None,
) -> np.ndarray:
    """Selects the images to verify an export on.

    Args:
        signatures: The export's signatures.
        check_images: The user's 0..255 images, which take precedence.
        calibration_images: The second choice. Of the first 16, those of the first one's size are
            used. Without these either, images are generated.

    Returns:
        uint8 images, shape `(batch, height, width, channels)`.

    Raises:
        ValueError: If `check_images` were rescaled, for example to 0..1.
    """
    model, spec = signatures.model, signatures.spec
    if check_images is not None:
        validate_pixel_range("check_images", check_images)
        images = convert_to_uint8(check_images)
    elif calibration_images is not None:
        candidates = calibration_images[:_MAX_CALIBRATION_IMAGES]
        shape = np.shape(candidates[0])
        images = convert_to_uint8([image for image in candidates if np.shape(image) == shape])
    else:
        images = _PROBE_GENERATORS[spec.probe_kind](spec.probe_count, model.input_shape[1:])
    return _select_stable_images(model, images) if spec.selects_stable_images else images


def compute_size_factor(images: np.ndarray) -> float:
    """Returns the longer side of `images` over that of a generated scene, but at least 1."""
    return max(1.0, max(images.shape[1:3]) / max(_SCENE_SIZE))


def add_noise(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Returns uint8 `images` with each value changed by at most 1."""
    return convert_to_uint8(images + rng.integers(-1, 2, images.shape, "int16"))


def convert_to_uint8(images: npt.ArrayLike) -> np.ndarray:
    """Clips `images` to 0..255 and truncates them to uint8."""
    return np.asarray(images).clip(0, 255).astype("uint8")


def _generate_smooth_images(count: int, image_shape: Shape) -> np.ndarray:
    """Upsampled noise. On sharp images, a rounding error in a pose would change the output."""
    height, width, channels = (length or _SMOOTH_IMAGE_SIDE for length in image_shape)
    grid_shape = count, _SMOOTH_GRID_SIDE, _SMOOTH_GRID_SIDE, channels
    grids = np.random.default_rng(0).uniform(0, 255, grid_shape)
    return np.asarray(keras.ops.image.resize(grids, (height, width))).astype("uint8")


def _generate_scenes(count: int, image_shape: Shape) -> np.ndarray:
    """Scenes that all contain a document. Without one, a document aligner's output is unstable."""
    size = image_shape[0] or _SCENE_SIZE[0], image_shape[1] or _SCENE_SIZE[1]
    generator = SceneGenerator(empty=0)
    return np.stack([generator.scene(index, size).image for index in range(count)])


_PROBE_GENERATORS = {"smooth": _generate_smooth_images, "scenes": _generate_scenes}
"""The generator of each `ExportSpec.probe_kind`."""


def _select_stable_images(model: PoseModel, images: np.ndarray) -> np.ndarray:
    """Blurs `images`, and returns the half whose corners move least under one gray level of noise.

    On sharp print, a rounding error in a corner changes `aligned` by many gray levels. And no
    export can match the Keras model on an image where that model itself is unstable.
    """
    sigma = _BLUR_SIGMA * compute_size_factor(images)
    blurred = np.stack([cv2.GaussianBlur(image, (0, 0), sigma) for image in images])
    rng = np.random.default_rng(1)
    trials = [
        model.align(add_noise(blurred, rng))["corners"] for _ in range(_STABILITY_TRIAL_COUNT)
    ]
    max_movements = np.ptp(trials, axis=0).max(axis=(1, 2))
    return blurred[np.argsort(max_movements)[: math.ceil(len(blurred) / 2)]]
