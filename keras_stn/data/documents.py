"""The training data of a document aligner: labeled images, flat templates and backgrounds."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath

import cv2
import numpy as np

from keras_stn.annotations.corner_labels import CornerLabel, read_corner_labels
from keras_stn.data.fingerprints import Fingerprints, TrainingRecord, compute_fingerprints
from keras_stn.data.scenes import Scene
from keras_stn.data.scenes.batching import TRAINING_IMAGE_SIDE
from keras_stn.data.splits import (
    ImageSelection,
    SplitIndex,
    group_images,
    select_scoring_split,
)
from keras_stn.io.image_files import is_image_file, list_frames
from keras_stn.io.images import ImageSource, read_pixels
from keras_stn.io.paths import PathArg, list_files, open_source_path, resolve_path
from keras_stn.io.skipped_inputs import SkippedInputs, SkipReason

_TEMPLATE_DIRECTORIES = ("templates", "flat_pages")
_BACKGROUND_DIRECTORIES = ("backgrounds",)
_ANNOTATION_SUFFIXES = (".csv", ".json")
_MAX_ASSET_SIDE = 768
"""No scene shows a template or a background at a higher resolution, in pixels."""


@dataclass(frozen=True)
class DocumentDataset:
    """The contents of a directory, a zip archive or one annotation file.

    Attributes:
        labels: The corner labels of all splits.
        templates: Flat images of documents, from which scenes are generated.
        backgrounds: Images without a document, from which scenes are generated.
        skipped: Messages about the inputs that were skipped.
        title: The name of the dataset in error messages.
    """

    labels: list[CornerLabel]
    templates: list[ImageSource]
    backgrounds: list[ImageSource]
    skipped: Sequence[str] = ()
    title: str = "the dataset"

    def get_labels(self, split: str) -> list[CornerLabel]:
        """Returns the labels of `split`, which is `"train"`, `"validation"` or `"test"`."""
        return [label for label in self.labels if label.split == split]

    def select_labels(self, selection: ImageSelection) -> list[CornerLabel]:
        """Returns the labels that `selection` refers to."""
        labels = self.get_labels(selection.split)
        return [labels[index] for index in selection.indices]


class IndexedDocuments:
    """The `IndexedDataset` of labeled documents. It decodes a split once, on first use.

    Args:
        documents: The dataset.
        training_scenes: The result of `load_labeled_scenes` for the `"train"` split, if the caller
            has it in memory.
    """

    def __init__(
        self, documents: DocumentDataset, training_scenes: Sequence[Scene] | None = None
    ) -> None:
        self.title = documents.title
        self.split_sizes = Counter(label.split for label in documents.labels)
        self._documents = documents
        self._training_scenes = training_scenes
        self._split_indexes: dict[str, SplitIndex] = {}

    def get_split_index(self, split: str) -> SplitIndex:
        """Returns the per-image metadata of `split`."""
        if split not in self._split_indexes:
            labels = self._documents.get_labels(split)
            scenes: Iterable[Scene] = load_labeled_scenes(labels)
            if split == "train" and self._training_scenes is not None:
                scenes = self._training_scenes
            fingerprints = compute_fingerprints(scene.image for scene in scenes)
            self._split_indexes[split] = _build_split_index(labels, fingerprints)
        return self._split_indexes[split]


def load_documents(path: PathArg, labels: bool = True) -> DocumentDataset:
    """Reads the corner labels under `path`, and lists its templates and backgrounds.

    Skipped inputs are logged as warnings.

    Args:
        path: A directory, a zip archive or an annotation file. Templates are the images in any
            directory named `templates` or `flat_pages`, and backgrounds those in `backgrounds`.
        labels: Whether to read the labels.

    Raises:
        ValueError: If there are no labels, templates or backgrounds.
    """
    root, skipped = open_source_path(path), SkippedInputs()
    corner_labels = read_corner_labels(root, skipped=skipped) if labels else []
    labeled_names = {str(label.image_source) for label in corner_labels}
    templates: list[ImageSource] = []
    backgrounds: list[ImageSource] = []
    for file in list_files(root, skipped=skipped):
        directory_name = PurePath(str(file)).parent.name.lower()
        if not is_image_file(file):
            if not file.name.lower().endswith(_ANNOTATION_SUFFIXES):
                skipped.add(SkipReason.NOT_IMAGE, file)
        elif directory_name in _TEMPLATE_DIRECTORIES:
            templates += list_frames(file, skipped)
        elif directory_name in _BACKGROUND_DIRECTORIES:
            backgrounds += list_frames(file, skipped)
        elif labels:
            for frame in list_frames(resolve_path(file), skipped):
                if str(frame) not in labeled_names:
                    skipped.add(SkipReason.UNLABELED, frame)
    if not (corner_labels or templates or backgrounds):
        raise ValueError(
            f"{path} has no labels (corners.csv, LabelMe or COCO), and no templates or "
            "backgrounds directory that contains images"
        )
    skipped.log_summary()
    messages = skipped.list_messages()
    return DocumentDataset(corner_labels, templates, backgrounds, messages, title=str(path))


def select_test_labels(
    documents: DocumentDataset, records: Sequence[TrainingRecord] = ()
) -> list[CornerLabel]:
    """Returns the labels to score a model on, by the rule of `select_scoring_split`.

    Args:
        documents: The dataset.
        records: The `TRAINING_IMAGES` in the model's metadata. They are excluded, with a warning.

    Raises:
        ValueError: If there are no labels, or the model was trained on every labeled image.
    """
    if not documents.labels:
        raise ValueError(f"{documents.title} has no labeled images to score")
    skipped = SkippedInputs()
    evaluation = select_scoring_split(IndexedDocuments(documents), records, skipped)
    skipped.log_summary()
    return documents.select_labels(evaluation.images)


def load_scene_assets(files: Sequence[ImageSource]) -> list[np.ndarray]:
    """Decodes templates or backgrounds, and downscales those larger than a scene can show."""
    assets = []
    for pixels in map(read_pixels, files):
        height, width = pixels.shape[:2]
        scale = min(1, _MAX_ASSET_SIDE / max(pixels.shape))
        size = [max(1, round(scale * side)) for side in (width, height)]
        assets.append(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA))
    return assets


def load_labeled_scenes(labels: Sequence[CornerLabel]) -> Iterator[Scene]:
    """Decodes labeled images one at a time, and downscales each axis to the training size."""
    for label in labels:
        pixels = read_pixels(label.image_source)
        height, width = pixels.shape[:2]
        size = np.minimum((width, height), TRAINING_IMAGE_SIDE)
        corners = label.corners * size / (width, height)
        yield Scene(cv2.resize(pixels, size.tolist(), interpolation=cv2.INTER_AREA), corners)


def _build_split_index(labels: Sequence[CornerLabel], fingerprints: Fingerprints) -> SplitIndex:
    """Groups duplicates, the frames of each video, and images with the same `scene`."""
    names = [str(label.image_source) for label in labels]
    group_keys = [
        f"{label.group}/{label.scene}" if label.scene else name
        for label, name in zip(labels, names, strict=True)
    ]
    declared_groups = np.unique(group_keys, return_inverse=True)[1]
    class_indices = np.zeros(len(labels), int)
    grouping = group_images(fingerprints, class_indices, declared_groups, names)
    return SplitIndex(names, class_indices, fingerprints, grouping, declared_groups)
