"""Loads the images on which `keras-stn export --precision int8` calibrates."""

import numpy as np

from keras_stn.cli.prediction import read_preprocessed_images
from keras_stn.data import DATASETS, load_dataset, load_images
from keras_stn.inference.preprocessing import Framing
from keras_stn.io.image_files import list_images
from keras_stn.io.paths import open_source_path
from keras_stn.io.skipped_inputs import SkippedInputs
from keras_stn.models import PoseModel

_IMAGE_COUNT = 300
_DEFAULT_IMAGE_SIZE = 480, 640


def load_calibration_images(
    model: PoseModel, source: str, input_size: tuple[int, int] | None
) -> np.ndarray | list[np.ndarray]:
    """Samples up to 300 images from `source`, and preprocesses them for `model`.

    Args:
        model: The model to quantize.
        source: A directory or zip archive of image files, which need no labels. Otherwise the
            model's built-in dataset, or anything that `load_images` takes.
        input_size: The `(height, width)` for a model that takes any size. Defaults to 480×640.

    Returns:
        Images of shape `(count, height, width, channels)` in 0..255.
    """
    skipped = SkippedInputs()
    files = list(list_images(open_source_path(source), skipped))
    if not files:
        return _sample_dataset(model, source)
    framing = model.framing
    if None in framing.shape:
        framing = Framing((*(input_size or _DEFAULT_IMAGE_SIZE), framing.shape[2]))
    indices = np.random.default_rng(0).permutation(len(files))[:_IMAGE_COUNT]
    sampled_files = [files[index] for index in indices]
    images = [pixels for _, pixels in read_preprocessed_images(sampled_files, framing, skipped)]
    skipped.log_summary()
    if framing.levels:
        return [framing.scale_levels(pixels.astype("float32")) for pixels in images]
    return images


def _sample_dataset(model: PoseModel, source: str) -> np.ndarray:
    """Samples the first split of a dataset that is not stored as image files."""
    dataset_name = model.metadata.get("recipe", {}).get("dataset")
    if dataset_name in DATASETS:
        data = load_dataset(dataset_name, source)
    else:
        data = next(iter(load_images(source, framing=model.framing).splits.values()))
    return np.asarray(data.sample(_IMAGE_COUNT).images)
