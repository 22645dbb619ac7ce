"""Loads the labeled images of a user for classification."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from keras_stn.data.custom.class_mapping import ClassMapping, map_labels_to_classes
from keras_stn.data.custom.default_preprocessing import infer_preprocessing, sample_examples
from keras_stn.data.custom.disk_cache import LazyImageArray
from keras_stn.data.custom.image_store import ImageStore, StoredExample
from keras_stn.data.custom.sources import DataSource, open_source
from keras_stn.data.fingerprints import compute_fingerprints
from keras_stn.data.labeled_images import LabelledImages
from keras_stn.data.splits import ImageSelection, SplitIndex, group_images
from keras_stn.inference.preprocessing import Framing
from keras_stn.io.skipped_inputs import SkippedInputs
from keras_stn.validation import Size

_READ_BATCH_SIZE = 64


@dataclasses.dataclass(frozen=True)
class OwnImages:
    """A custom classification dataset, as `load_images` returns it.

    Attributes:
        title: The name of the dataset in reports.
        splits: The images of `"train"`, `"validation"` and `"test"`, as far as the data has them.
            Within a split, duplicates and the frames of one video share a value in `groups`.
        class_names: The name of each class index.
        framing: The preprocessing that converted each image to the model's input.
        skipped: Messages about the inputs that were skipped, such as corrupt files.
        digest: A hash of the training images and their labels.
        label_origin: Where the labels came from, such as the name of a CSV file.
        split_indexes: The per-image metadata of each split, with which `train` separates
            duplicates.
    """

    title: str
    splits: dict[str, LabelledImages]
    class_names: list[str]
    framing: Framing
    skipped: list[str]
    digest: str
    label_origin: str
    split_indexes: dict[str, SplitIndex]

    @property
    def model_options(self) -> dict[str, Any]:
        """The keyword arguments of a classifier for this dataset.

        They are `input_shape`, `num_classes`, `class_names` and `metadata`. The last one stores
        `framing`, so that the model preprocesses new images in the same way.
        """
        return {
            "input_shape": self.framing.shape,
            "num_classes": len(self.class_names),
            "class_names": self.class_names,
            "metadata": {"framing": dataclasses.asdict(self.framing)},
        }

    @property
    def split_sizes(self) -> dict[str, int]:
        """The number of images in each split."""
        return {split: len(images) for split, images in self.splits.items()}

    def get_split_index(self, split: str) -> SplitIndex:
        """Returns the per-image metadata of one split.

        Args:
            split: A key of `splits`.
        """
        return self.split_indexes[split]

    def select_images(self, selection: ImageSelection) -> LabelledImages:
        """Returns a subset of one split.

        Args:
            selection: The name of the split, and the indices of the images in it.
        """
        return self.splits[selection.split].take(selection.indices)


def load_images(
    source: DataSource,
    size: Size | None = None,
    channels: int | None = None,
    keep_aspect: bool = True,
    class_names: Sequence[str] | None = None,
    framing: Framing | None = None,
) -> OwnImages:
    """Reads labeled images of any sizes in one pass, and caches them resized in a temporary file.

    Inputs that are skipped, such as corrupt files, are logged as warnings on the `keras_stn` logger
    and listed in the result's `skipped`.

    Args:
        source: A directory with a subdirectory for each class, a CSV file of paths and labels, a
            zip archive of either, an `.npz` file, `(images, labels)`, a `tf.data.Dataset`, the name
            of a tensorflow-datasets dataset, or a dict of these by split. Arrays must be in 0..255,
            or uint16.
        size: The side or `(height, width)` to resize to. The default is the median shape and size
            of the images, with a longer side of 24 to 64 pixels.
        channels: 1 or 3. The default is 1 if the images are grayscale.
        keep_aspect: Whether to keep the aspect ratio by padding, and not to stretch the images.
        class_names: The classes in order. An integer label is an index into them. The default is
            the order that the source defines, or else the labels in natural sort order.
        framing: The `framing` of a trained model. It overrides `size`, `channels` and
            `keep_aspect`.

    Returns:
        The dataset. Its images are in 0..255, `(image_count, height, width, channels)`.

    Raises:
        ValueError: If `source` has no supported format or no readable image, or a label or an
            image in memory is invalid.
        OSError: If `source` does not exist, or the temporary directory is full.

    Examples:
        >>> images = [np.full((30, 60), 9), np.full((50, 100), 200)]
        >>> dataset = load_images((images, ["dark", "light"]))
        >>> dataset.splits["train"].images.shape, dataset.class_names
        ((2, 32, 64, 1), ['dark', 'light'])
    """
    skipped = SkippedInputs()
    opened_source = open_source(source, skipped)
    # The first split determines the preprocessing and the digest. It is "train", if that exists.
    example_splits = dict(sorted(opened_source.splits.items(), key=lambda item: item[0] != "train"))
    first_split = next(iter(example_splits))
    sample, example_splits[first_split] = sample_examples(example_splits[first_split])
    store = ImageStore(framing or infer_preprocessing(sample, size, channels, keep_aspect), skipped)

    stored_splits = {}
    for split, examples in example_splits.items():
        if stored_examples := store.add_split(split, examples, is_training=split == first_split):
            stored_splits[split] = stored_examples
    if first_split not in stored_splits:
        raise ValueError(f"no image of {opened_source.title} could be read")
    if framing is None and store.framing.levels:
        store.fit_levels()

    labels = {example.label for examples in stored_splits.values() for example in examples}
    classes = map_labels_to_classes(labels, class_names, opened_source.class_names)
    splits, split_indexes = {}, {}
    for split, stored_examples in stored_splits.items():
        splits[split], split_indexes[split] = _build_split(store, stored_examples, classes)
    skipped.log_summary()
    return OwnImages(
        title=opened_source.title,
        splits=splits,
        class_names=classes.class_names,
        framing=store.framing,
        skipped=skipped.list_messages(),
        digest=store.training_digest,
        label_origin=opened_source.label_origin,
        split_indexes=split_indexes,
    )


def _build_split(
    store: ImageStore, examples: Sequence[StoredExample], classes: ClassMapping
) -> tuple[LabelledImages, SplitIndex]:
    """Returns the images of one split, with duplicates grouped, and their metadata."""
    images = store.create_view(np.array([example.storage_index for example in examples]))
    labels = np.array([classes.class_indices[example.label] for example in examples])
    names = [example.name for example in examples]
    declared_groups = _index_declared_groups(examples)
    fingerprints = compute_fingerprints(_iterate_images(images))
    grouping = group_images(fingerprints, labels, declared_groups, names)
    return (
        LabelledImages(images, labels, grouping.groups, names=np.array(names, object)),
        SplitIndex(names, labels, fingerprints, grouping, declared_groups),
    )


def _index_declared_groups(examples: Sequence[StoredExample]) -> np.ndarray:
    """Identifies each group by the storage index of its first image."""
    first_indices: dict[str, int] = {}
    groups = []
    for example in examples:
        if example.group:
            groups.append(first_indices.setdefault(example.group, example.storage_index))
        else:
            groups.append(example.storage_index)
    return np.array(groups)


def _iterate_images(images: LazyImageArray) -> Iterator[np.ndarray]:
    for start in range(0, len(images), _READ_BATCH_SIZE):
        yield from np.asarray(images[start : start + _READ_BATCH_SIZE])
