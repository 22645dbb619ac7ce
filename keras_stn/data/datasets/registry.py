"""The named datasets of the built-in recipes, which are preprocessed into memory."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from PIL import Image

from keras_stn.data.datasets import arrays, gtsrb_files, rotated, synthetic_signs
from keras_stn.data.datasets.arrays import DOWNLOAD, read_arrays
from keras_stn.data.datasets.gtsrb_files import SignRecord, list_signs
from keras_stn.data.datasets.tfds_reader import read_examples
from keras_stn.data.labeled_images import LabelledImages
from keras_stn.inference.preprocessing import Framing
from keras_stn.io.paths import PathArg
from keras_stn.validation import Size

_STANDARD_SPLITS = ("train", "test")
_SIGN_FRAMING = Framing((50, 50, 3))
_PADDED_DIGIT_FRAMING = Framing((44, 44, 1), margin=8, light_on_dark=True)
_DIGIT_FRAMING = Framing((28, 28, 1), light_on_dark=True, black_ground=True)
_GTSRB_CLASS_NAMES = tuple(map(str, range(gtsrb_files.CLASS_COUNT)))
_TEN_CLASS_NAMES = tuple(map(str, range(arrays.CLASS_COUNT)))


@dataclass(frozen=True)
class DatasetSpec:
    """The description of a dataset and of its perturbation protocol.

    Attributes:
        title: The name in reports.
        framing: The preprocessing that converts an image to the model's input.
        window: The size of the central window that a cascade starts from, in pixels.
        sigma: The default `sigma` of `Perturbation`.
        class_names: The name of each class index.
        read: A function from a source and the name of a split to its images. It is `None` for a
            user's images.
        generated: Whether the dataset is synthetic, and so takes no source.
        splits: The names of the splits.
    """

    title: str
    framing: Framing
    window: Size | None
    sigma: float
    class_names: tuple[str, ...]
    read: Callable[..., LabelledImages] | None = None
    generated: bool = False
    splits: tuple[str, ...] = _STANDARD_SPLITS


def _download_signs(split: str) -> list[SignRecord]:
    from keras_stn.data.gtsrb import Gtsrb  # It imports tensorflow-datasets, which is slow.

    signs = [
        SignRecord(
            key=example["key"].decode(),
            label=example["label"],
            track=example["track"],
            load_image=partial(Image.fromarray, example["image"]),
        )
        for example in read_examples(Gtsrb(), split)
    ]
    return sorted(signs, key=lambda sign: sign.key)


def _read_gtsrb(source: PathArg, split: str) -> LabelledImages:
    signs = _download_signs(split) if source == DOWNLOAD else list_signs(source)[split]
    images = np.empty((len(signs), *_SIGN_FRAMING.shape), "uint8")
    for index, sign in enumerate(signs):
        images[index] = _SIGN_FRAMING(sign.load_image())
    labels = np.array([sign.label for sign in signs])
    return LabelledImages(images, labels, groups=np.array([sign.track for sign in signs]))


def _read_padded_mnist(source: PathArg, split: str) -> LabelledImages:
    digits = read_arrays("mnist", source, split)
    padding = _PADDED_DIGIT_FRAMING.margin, _PADDED_DIGIT_FRAMING.margin
    return replace(digits, images=np.pad(digits.images, ((0, 0), padding, padding, (0, 0))))


def _read_mnist_rot(source: PathArg, split: str) -> LabelledImages:
    train, test = read_arrays("mnist", source, "train"), read_arrays("mnist", source, "test")
    return rotated.make_mnist_rot(train, test, split)


def _read_mnist_upright(source: PathArg, split: str) -> LabelledImages:
    digits = read_arrays("mnist", source, split)
    if split == "train":
        return digits
    # The rest of MNIST-rot's test split comes from the training digits.
    return _read_mnist_rot(source, split).take(slice(len(digits)))


def _read_subset(
    source: PathArg, split: str, *, name: str, images_per_class: int
) -> LabelledImages:
    """Returns the first `images_per_class` training images of each class, or the test split."""
    data = read_arrays(name, source, split)
    return data.first_of_each_class(images_per_class) if split == "train" else data


def _read_rotated_triangles(source: PathArg, split: str) -> LabelledImages:
    signs = _read_gtsrb(source, "test" if split == "test" else "train")
    return rotated.make_rotated_triangles(signs, split)


def _generate_signs(source: None, split: str) -> LabelledImages:
    count, seed = (5600, 0) if split == "train" else (1400, 1)
    return synthetic_signs.generate_signs(count, size=_SIGN_FRAMING.shape[0], seed=seed)


DATASETS = {
    "gtsrb": DatasetSpec(
        title="GTSRB",
        framing=_SIGN_FRAMING,
        window=36,
        sigma=0.1,
        class_names=_GTSRB_CLASS_NAMES,
        read=_read_gtsrb,
    ),
    "mnist": DatasetSpec(
        title="MNIST",
        framing=_PADDED_DIGIT_FRAMING,
        window=28,
        sigma=0.125,
        class_names=_TEN_CLASS_NAMES,
        read=_read_padded_mnist,
    ),
    "drawn_signs": DatasetSpec(
        title="generated signs",
        framing=_SIGN_FRAMING,
        window=36,
        sigma=0.1,
        class_names=synthetic_signs.CLASS_NAMES,
        read=_generate_signs,
        generated=True,
    ),
    "mnist_rot": DatasetSpec(
        title="MNIST-rot (regenerated)",
        framing=_DIGIT_FRAMING,
        window=28,
        sigma=0.0,
        class_names=_TEN_CLASS_NAMES,
        read=_read_mnist_rot,
        splits=(*_STANDARD_SPLITS, "validation", "upright"),
    ),
    "mnist_upright": DatasetSpec(
        title="upright MNIST, tested rotated",
        framing=_DIGIT_FRAMING,
        window=28,
        sigma=0.0,
        class_names=_TEN_CLASS_NAMES,
        read=_read_mnist_upright,
    ),
    "mnist1000": DatasetSpec(
        title="MNIST-1000",
        framing=_DIGIT_FRAMING,
        window=28,
        sigma=0.0,
        class_names=_TEN_CLASS_NAMES,
        read=partial(_read_subset, name="mnist", images_per_class=100),
    ),
    "cifar10_400": DatasetSpec(
        title="CIFAR-10(400)",
        framing=Framing((32, 32, 3)),
        window=32,
        sigma=0.0,
        class_names=_TEN_CLASS_NAMES,
        read=partial(_read_subset, name="cifar10", images_per_class=400),
    ),
    "gtsrb_triangles": DatasetSpec(
        title="rotated GTSRB triangles",
        framing=_SIGN_FRAMING,
        window=50,
        sigma=0.0,
        class_names=("background", "triangle"),
        read=_read_rotated_triangles,
        splits=(*_STANDARD_SPLITS, "upright"),
    ),
}
"""The datasets that `load_dataset` reads, by name.

Each value has the dataset's `title`, `framing`, `window`, `sigma`, `class_names` and `splits`.
"""


def get_dataset(name: str) -> DatasetSpec:
    """Returns `DATASETS[name]`, or raises a `ValueError` that lists the valid names."""
    if name not in DATASETS:
        raise ValueError(f"dataset is {name!r}, expected one of {', '.join(DATASETS)}")
    return DATASETS[name]


def load_dataset(name: str, source: PathArg | None = None, split: str = "train") -> LabelledImages:
    """Reads one split of a named dataset into memory.

    The images have the model's input shape, and no perturbation. For example, GTSRB is resized to
    50×50, and MNIST is padded to 44×44.

    Args:
        name: A key of `DATASETS`.
        source: The path of a local copy, which is read in place, or `"download"` to use
            tensorflow-datasets and its cache. It must be `None` for the synthetic `"drawn_signs"`.
        split: `"train"` or `"test"`, or `"validation"` or `"upright"` if the dataset has it.

    Returns:
        The uint8 images, `(image_count, height, width, channels)`, with their labels and groups.

    Raises:
        ValueError: If an argument is invalid for the dataset, or the data is incomplete or corrupt.
        OSError: If `source` does not exist, or a download fails.

    Examples:
        >>> load_dataset("drawn_signs", split="test").images.shape
        (1400, 50, 50, 3)
    """
    spec = get_dataset(name)
    if split not in spec.splits:
        raise ValueError(f"split is {split!r}, expected {' or '.join(spec.splits)}")
    if spec.generated and source is not None:
        raise ValueError(f"the data source is {source}, expected none because {name} is generated")
    if not spec.generated and not source:
        raise ValueError(f"{spec.title} needs data: pass the path of a local copy, or '{DOWNLOAD}'")
    assert spec.read is not None, "every entry of DATASETS has a reader"
    return spec.read(source, split)
