"""Converts each supported format of a labeled dataset to streams of examples."""

import itertools
import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import numpy.typing as npt
import tensorflow as tf
from PIL import Image

from keras_stn.annotations.class_labels import read_classes
from keras_stn.annotations.split_names import SPLIT_SYNONYMS
from keras_stn.data.custom.examples import Example, parse_label
from keras_stn.data.datasets.tfds_reader import open_split, prepare_builder
from keras_stn.data.labeled_images import disable_autotune
from keras_stn.data.npz import open_npz
from keras_stn.io.paths import PathArg, open_source_path
from keras_stn.io.skipped_inputs import SkippedInputs

if TYPE_CHECKING:
    from tensorflow_datasets.core import DatasetBuilder

logger = logging.getLogger(__name__)

type _Images = np.ndarray | Sequence[np.ndarray | Image.Image]
type _Labels = np.ndarray | Sequence[npt.ArrayLike]
type _Arrays = tuple[_Images, _Labels]
type DataSource = (
    PathArg | tf.data.Dataset | _Arrays | tuple[_Arrays, _Arrays] | Mapping[str, DataSource]
)
"""The formats that `load_images` accepts."""

_SUPPORTED_FORMATS = (
    "a directory of class directories, a CSV file, an .npz file, (images, labels), a "
    "tf.data.Dataset or a tfds name"
)
_NPZ_KEY_PREFIXES = (("x", "y"), ("images", "labels"))
_TFDS_NAME_PATTERN = r"(?P<prefix>tfds:)?(?P<full_name>(?P<dataset>[a-z0-9_]+)([/:][\w.*:-]+)?)"
_TFDS_HIDDEN_LABEL = -1
"""The label of every example in a split whose ground truth is not published."""
_MAX_CHANNEL_COUNT = 4


class ExampleSource(NamedTuple):
    """An opened dataset, whose images are not decoded yet.

    Attributes:
        title: The name of the dataset in messages.
        splits: The examples of `"train"`, `"validation"` and `"test"`, as far as they exist. Each
            may be an iterator that can be consumed only once.
        class_names: The name of each class index, if the dataset defines them.
        label_origin: Where the labels came from, for messages.
    """

    title: str
    splits: Mapping[str, Iterable[Example]]
    class_names: Sequence[str] | None = None
    label_origin: str = "the data's labels"


def open_source(source: object, skipped: SkippedInputs) -> ExampleSource:
    """Opens a `DataSource`, and adds the files that it ignores to `skipped`.

    Raises:
        ValueError: If `source` has no supported format.
    """
    if isinstance(source, str | os.PathLike):
        return _open_path_or_name(source, skipped)
    if isinstance(source, tf.data.Dataset):
        splits = {"train": _iterate_dataset(source, name_prefix="image")}
        return ExampleSource("the dataset", splits, getattr(source, "class_names", None))
    if isinstance(source, tuple) and len(source) == 2:
        first, second = source
        if isinstance(first, tuple) and isinstance(second, tuple):  # As from `keras.datasets`.
            return _open_splits({"train": first, "test": second}, skipped)
        return ExampleSource("the arrays", {"train": _iterate_arrays(first, second, "image")})
    if isinstance(source, Mapping) and source:
        return _open_splits(source, skipped)
    description = "missing" if source is None else f"a {type(source).__name__}"
    raise ValueError(f"data is {description}, expected {_SUPPORTED_FORMATS}")


def _open_splits(sources: Mapping[str, object], skipped: SkippedInputs) -> ExampleSource:
    """Combines one source for each split. The first one provides the title and the class names."""
    for key in sources:
        if key not in SPLIT_SYNONYMS:
            raise ValueError(f"data has the split {key!r}, expected train, validation or test")
    opened_sources = {
        SPLIT_SYNONYMS[key]: open_source(source, skipped) for key, source in sources.items()
    }
    splits = {}
    for split, source in opened_sources.items():
        if len(source.splits) > 1:
            raise ValueError(
                f"the {split} data has the splits {', '.join(source.splits)}, expected one set of "
                "images"
            )
        (examples,) = source.splits.values()
        if source.class_names is not None:
            # An index may stand for a different class in each source.
            examples = _replace_indices_with_names(examples, source.class_names)
        splits[split] = examples
    return next(iter(opened_sources.values()))._replace(splits=splits)


def _replace_indices_with_names(
    examples: Iterable[Example], class_names: Sequence[str]
) -> Iterator[Example]:
    return (example._replace(label=class_names[int(example.label)]) for example in examples)


def _open_path_or_name(source: PathArg, skipped: SkippedInputs) -> ExampleSource:
    path = Path(source)
    if isinstance(source, str) and not path.exists() and (builder := _find_tfds_builder(source)):
        logger.info("Reading %s from tensorflow-datasets", builder.name)
        return _open_tfds(builder)
    if path.suffix.lower() == ".npz":
        return _open_npz(path)
    entries, label_origin = read_classes(open_source_path(path), skipped)
    splits: dict[str, list[Example]] = {}
    for entry in entries:
        example = Example(str(entry.image_source), entry.image_source, entry.label, entry.group)
        splits.setdefault(entry.split, []).append(example)
    return ExampleSource(path.resolve().name, splits, label_origin=label_origin)


def _find_tfds_builder(name: str) -> DatasetBuilder | None:
    """Returns the builder of `[tfds:]dataset[/config][:version]`, or `None` if there is none."""
    match = re.fullmatch(_TFDS_NAME_PATTERN, name)
    if not match:
        return None
    import tensorflow_datasets as tfds  # It is slow to import.

    if match["dataset"] in tfds.list_builders(with_community_datasets=False):
        return tfds.builder(match["full_name"], try_gcs=False)
    if match["prefix"]:
        raise ValueError(f"tensorflow-datasets has no dataset named {match['dataset']}")
    return None


def _open_tfds(builder: DatasetBuilder) -> ExampleSource:
    features = builder.info.features
    image_key, label_key = builder.info.supervised_keys or ("image", "label")
    has_class_label = label_key in features and hasattr(features[label_key], "names")
    if not has_class_label or image_key not in features:
        raise ValueError(
            f"{builder.name} has the features {', '.join(features)}, expected an image and one "
            "class label"
        )
    prepare_builder(builder)
    splits = {
        SPLIT_SYNONYMS[split]: _iterate_dataset(
            open_split(builder, split), f"{split} image", image_key, label_key
        )
        for split in builder.info.splits
        if split in SPLIT_SYNONYMS
    }
    if not splits:
        raise ValueError(
            f"{builder.name} has the splits {', '.join(builder.info.splits)}, expected train, "
            "validation or test"
        )
    return ExampleSource(builder.name, splits, features[label_key].names)


def _open_npz(path: Path) -> ExampleSource:
    """Reads pairs of arrays such as `x_train` and `y_train`, with keys in any letter case."""
    splits = {}
    with open_npz(path) as arrays:
        stored_keys = {key.lower(): key for key in arrays}
        for (suffix, split), prefixes in itertools.product(
            SPLIT_SYNONYMS.items(), _NPZ_KEY_PREFIXES
        ):
            keys = [f"{prefix}_{suffix}" if suffix else prefix for prefix in prefixes]
            if all(key in stored_keys for key in keys):
                images, labels = (arrays[stored_keys[key]] for key in keys)
                splits[split] = _iterate_arrays(images, labels, f"{split} image")
    if not splits:
        raise ValueError(f"{path} lacks the arrays x_train and y_train, or images and labels")
    return ExampleSource(path.name, splits)


def _iterate_arrays(images: _Images, labels: _Labels, name_prefix: str) -> Iterator[Example]:
    if len(images) != len(labels):
        raise ValueError(
            f"there are {len(labels)} labels, expected one for each of {len(images)} images"
        )
    return _create_examples(zip(images, np.asarray(labels), strict=True), name_prefix)


def _iterate_dataset(
    dataset: tf.data.Dataset, name_prefix: str, image_key: str = "image", label_key: str = "label"
) -> Iterator[Example]:
    """Iterates over tuples `(image, label, ...)` or dicts, batched or not."""
    spec = dataset.element_spec
    is_dict = isinstance(spec, Mapping) and image_key in spec and label_key in spec
    if not is_dict and not isinstance(spec, tuple):
        raise ValueError(f"the dataset yields {spec}, expected (image, label), or batches of them")
    if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise ValueError("the dataset is infinite, expected one epoch: remove the call to repeat()")
    if not is_dict:
        return _create_examples(_iterate_unbatched(dataset, 0, 1), name_prefix)
    examples = _create_examples(_iterate_unbatched(dataset, image_key, label_key), name_prefix)
    return (example for example in examples if example.label != _TFDS_HIDDEN_LABEL)


def _iterate_unbatched(
    dataset: tf.data.Dataset, image_key: str | int, label_key: str | int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for element in disable_autotune(dataset).as_numpy_iterator():
        images, labels = np.asarray(element[image_key]), np.asarray(element[label_key])
        is_grayscale_batch = images.ndim == 3 and images.shape[2] > _MAX_CHANNEL_COUNT
        if images.ndim == 4 or is_grayscale_batch:
            yield from zip(images, labels, strict=True)
        else:
            yield images, labels


def _create_examples(
    pairs: Iterable[tuple[np.ndarray | Image.Image, npt.ArrayLike]], name_prefix: str
) -> Iterator[Example]:
    for index, (image, label) in enumerate(pairs):
        yield Example(f"{name_prefix} {index}", image, parse_label(label))
