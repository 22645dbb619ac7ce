"""MNIST and CIFAR-10 in their published order, from an `.npz` file or tensorflow-datasets."""

import numpy as np

from keras_stn.data.datasets.tfds_reader import read_examples, restore_published_order
from keras_stn.data.labeled_images import LabelledImages
from keras_stn.data.npz import open_npz
from keras_stn.io.paths import PathArg

DOWNLOAD = "download"
"""The source that stands for tensorflow-datasets and its cache."""
CLASS_COUNT = 10
_IMAGE_SHAPES = {"mnist": (28, 28, 1), "cifar10": (32, 32, 3)}


def read_arrays(name: str, source: PathArg, split: str) -> LabelledImages:
    """Reads one split. The group of each image is its index in that split.

    Args:
        name: `"mnist"` or `"cifar10"`.
        source: `DOWNLOAD`, or an `.npz` file with the arrays `x_<split>` and `y_<split>`.
        split: `"train"` or `"test"`.

    Raises:
        ValueError: If the file is corrupt, or its arrays are missing or are not of that dataset.
    """
    if source == DOWNLOAD:
        images, labels = _download_arrays(name, split)
    else:
        images, labels = _read_npz_arrays(source, split)
    shape = _IMAGE_SHAPES[name]
    squeezed_shape = shape[:2] if shape[2] == 1 else shape
    if images.shape[1:] not in (shape, squeezed_shape) or images.dtype != np.uint8:
        raise ValueError(
            f"{source}: x_{split} is {images.dtype} {images.shape}, expected uint8 "
            f"(n, {', '.join(map(str, squeezed_shape))})"
        )
    has_valid_shape = labels.size > 0 and labels.shape in ((len(images),), (len(images), 1))
    if not has_valid_shape or not np.isin(labels, range(CLASS_COUNT)).all():
        raise ValueError(
            f"{source}: y_{split} is {labels.dtype} {labels.shape}, expected one integer from 0 to "
            f"{CLASS_COUNT - 1} for each of {len(images)} images, and at least one image"
        )
    labels = labels.ravel().astype("int64")
    return LabelledImages(images.reshape(-1, *shape), labels, groups=np.arange(len(labels)))


def _download_arrays(name: str, split: str) -> tuple[np.ndarray, np.ndarray]:
    import tensorflow_datasets as tfds  # It is slow to import.

    examples = read_examples(tfds.builder(name, try_gcs=False), split)
    examples = restore_published_order(examples, split)
    images = np.stack([example["image"] for example in examples])
    labels = np.stack([example["label"] for example in examples])
    return images, labels


def _read_npz_arrays(path: PathArg, split: str) -> tuple[np.ndarray, np.ndarray]:
    image_key, label_key = f"x_{split}", f"y_{split}"
    with open_npz(path) as arrays:
        if image_key not in arrays or label_key not in arrays:
            raise ValueError(f"{path} lacks the arrays {image_key} and {label_key}")
        return arrays[image_key], arrays[label_key]
