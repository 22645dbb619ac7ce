"""Loads a user's own labeled images, to train a classifier or to evaluate a stored one."""

import dataclasses
import math
from typing import Any

import numpy as np

from keras_stn.data import LabelledImages, OwnImages, load_images
from keras_stn.data.datasets.registry import DatasetSpec
from keras_stn.data.splits import (
    TRAINING_IMAGES,
    TrainingRecord,
    TrainingSplit,
    compute_data_digest,
    select_format_2_classifier_split,
    select_scoring_split,
    select_training_split,
)
from keras_stn.evaluation.plots.common import truncate_label
from keras_stn.inference.preprocessing import Framing
from keras_stn.io.skipped_inputs import SkippedInputs
from keras_stn.models import PoseModel
from keras_stn.recipes.classification import CUSTOM_DATASET, ClassRecipe
from keras_stn.training.splits import EvaluationData, ImageSplits, Splits

_DEFAULT_SIGMA = 0.06
_MAX_CLASS_COUNT = 5000
_MAX_LISTED_CLASS_COUNT = 50
_MAX_LISTED_NAME_LENGTH = 40


def load_custom_splits(
    recipe: ClassRecipe, source: Any, initial_model: PoseModel | None, keeps_initial_classes: bool
) -> ImageSplits:
    """Loads and splits a custom dataset for training.

    Args:
        recipe: The recipe. The result has a copy with `seen` filled in and `epochs` applied.
        source: An `OwnImages`, or anything that `load_images` accepts.
        initial_model: The model that the new one is derived from. It sets the preprocessing, and
            no image that it was trained on is reported on.
        keeps_initial_classes: Whether the data must have the classes of `initial_model`.

    Raises:
        ValueError: If the data has no training split, or its classes cannot be trained on.
    """
    if isinstance(source, OwnImages):
        dataset = source
    elif initial_model is None:
        dataset = load_images(source, **recipe.images)
    else:
        class_names = initial_model.class_names if keeps_initial_classes else None
        dataset = load_images(source, class_names=class_names, framing=initial_model.framing)
    _validate_training_dataset(dataset)
    skipped = SkippedInputs()
    split = select_training_split(
        dataset,
        recipe.validation,
        skipped,
        base_records=_get_training_records(initial_model),
        needs_calibration=True,
    )
    skipped.log_summary()

    def split_as_format_2() -> ImageSplits:
        format_2_split = select_format_2_classifier_split(dataset, recipe.validation)
        return _build_splits(recipe, dataset, format_2_split, initial_model)

    return dataclasses.replace(
        _build_splits(recipe, dataset, split, initial_model),
        skipped=[*dataset.skipped, *skipped.list_messages()],
        split_as_format_2=split_as_format_2,
    )


def load_evaluation_data(
    recipe: ClassRecipe, model: PoseModel | DatasetSpec, source: Any
) -> EvaluationData[LabelledImages]:
    """Loads the custom images on which to evaluate a stored classifier.

    They are the test or validation split, or else all images, without those that it was trained on.

    Args:
        recipe: The recipe that trained the classifier.
        model: The classifier, or a spec with its classes and preprocessing.
        source: Anything that `load_images` accepts.
    """
    dataset = load_images(source, class_names=model.class_names, framing=model.framing)
    training_digest = (recipe.seen or {}).get("digest")
    skipped = SkippedInputs()
    split = select_scoring_split(
        dataset,
        _get_training_records(model),
        skipped,
        is_training_data="train" in dataset.splits and dataset.digest == training_digest,
        validation_fraction=recipe.validation,
        is_custom_model=bool(recipe.seen),
    )
    skipped.log_summary()
    dataset_metadata = _build_dataset_metadata(dataset, model)
    return EvaluationData(
        recipe=dataclasses.replace(recipe, dataset=CUSTOM_DATASET, seen=dataset_metadata),
        held_out=dataset.select_images(split.images),
        split_name=split.name,
        title=dataset.title,
        skipped=[*dataset.skipped, *skipped.list_messages()],
        leak_note=split.leak_note,
    )


def build_dataset_spec(recipe: ClassRecipe) -> DatasetSpec:
    """Returns the spec of the custom dataset that `recipe.seen` describes."""
    if recipe.seen is None:
        raise ValueError(
            "the recipe has dataset='own' and seen=None, expected the metadata of its data: pass "
            "the recipe and the data to train"
        )
    return DatasetSpec(
        title="your images",
        framing=Framing(**recipe.seen["framing"]),
        window=recipe.seen["window"],
        sigma=_DEFAULT_SIGMA,
        class_names=tuple(recipe.seen["class_names"]),
    )


def _build_dataset_metadata(
    dataset: OwnImages, model: PoseModel | DatasetSpec | None
) -> dict[str, Any]:
    """Returns the value of `ClassRecipe.seen`. The window is that of `model`, if it has one."""
    window_owner = getattr(model, "aligner", model)
    return {
        "framing": dataclasses.asdict(dataset.framing),
        "window": getattr(window_owner, "window", None),
        "class_names": dataset.class_names,
        "digest": dataset.digest,
    }


def _get_training_records(model: PoseModel | DatasetSpec | None) -> list[TrainingRecord]:
    return list(getattr(model, "metadata", {}).get(TRAINING_IMAGES, ()))


def _build_splits(
    recipe: ClassRecipe, dataset: OwnImages, split: TrainingSplit, initial_model: PoseModel | None
) -> ImageSplits:
    training = dataset.select_images(split.training)
    steps_for_epochs = math.ceil((recipe.epochs or 0) * len(training) / recipe.batch_size)
    hashes = dataset.get_split_index("train").fingerprints.hashes[split.training.indices]
    height, width, channels = dataset.framing.shape
    color_mode = "grey" if channels == 1 else "colour"  # spelled as stored in `run.json`
    return Splits(
        recipe=dataclasses.replace(
            recipe,
            seen=_build_dataset_metadata(dataset, initial_model),
            steps=max(recipe.steps, steps_for_epochs),
        ),
        training=training,
        upright=training,
        held_out=dataset.select_images(split.evaluation.images),
        calibration=None if split.calibration is None else dataset.select_images(split.calibration),
        split_name=split.evaluation.name,
        title=dataset.title,
        summary=(
            f"{len(training):,} images of {len(dataset.class_names)} classes, "
            f"at {width}×{height} in {color_mode}"
        ),
        class_summary=_describe_classes(dataset),
        skipped=dataset.skipped,
        leak_note=split.evaluation.leak_note,
        digest=compute_data_digest([hashes, training.labels]),
        training_records=split.training_records,
    )


def _describe_classes(dataset: OwnImages) -> str:
    """Lists the classes, their origin, and their image counts in each split."""
    class_count = len(dataset.class_names)
    image_counts = {
        split_name: np.bincount(images.labels, minlength=class_count)
        for split_name, images in dataset.splits.items()
    }
    lines = [f"{class_count:,} classes, from {dataset.label_origin}:"]
    for class_index, name in enumerate(dataset.class_names[:_MAX_LISTED_CLASS_COUNT]):
        sizes = [f"{counts[class_index]:,} {split}" for split, counts in image_counts.items()]
        lines.append(f"{truncate_label(name, _MAX_LISTED_NAME_LENGTH)}: {', '.join(sizes)}")
    if class_count > _MAX_LISTED_CLASS_COUNT:
        lines.append(f"and {class_count - _MAX_LISTED_CLASS_COUNT:,} more")
    return "\n  ".join(lines)


def _validate_training_dataset(dataset: OwnImages) -> None:
    title, class_names = dataset.title, dataset.class_names
    if "train" not in dataset.splits:
        raise ValueError(f"{title} has only a {' and a '.join(dataset.splits)} split, and no train")
    if len(class_names) < 2:
        raise ValueError(f'{title} has the one class "{class_names[0]}", expected at least two')
    if len(class_names) > _MAX_CLASS_COUNT:
        raise ValueError(
            f"{title} has {len(class_names):,} classes, expected at most {_MAX_CLASS_COUNT:,}"
        )
    missing_classes = np.setdiff1d(np.arange(len(class_names)), dataset.splits["train"].labels)
    if len(missing_classes):
        raise ValueError(f'the class "{class_names[missing_classes[0]]}" has no image to train on')
