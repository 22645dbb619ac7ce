"""Loads the data of a document aligner's run: labeled photos, templates and backgrounds."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from keras_stn.data.documents import (
    DocumentDataset,
    IndexedDocuments,
    load_documents,
    load_labeled_scenes,
    load_scene_assets,
)
from keras_stn.data.scenes import Scene, SceneGenerator
from keras_stn.data.scenes.generator import EASY_EMPTY_PROBABILITY, EMPTY_PROBABILITY
from keras_stn.data.splits import (
    TRAINING_IMAGES,
    TrainingRecord,
    TrainingSplit,
    compute_data_digest,
    select_format_2_document_split,
    select_training_split,
)
from keras_stn.evaluation.document import DocumentCase
from keras_stn.inference.artifacts import list_preset_names
from keras_stn.io.paths import PathArg
from keras_stn.io.skipped_inputs import SkippedInputs
from keras_stn.models.loading import from_preset
from keras_stn.recipes.document import DocumentRecipe
from keras_stn.training.splits import Splits

_TEST_SEED_OFFSET = 2**20
_TEST_SCENE_SIZES = (480, 640), (640, 480), (405, 720)


@dataclass(frozen=True)
class DocumentTrainingData:
    """The sources of a document aligner's batches.

    Attributes:
        generator: Generates the scenes.
        easy_generator: Generates the scenes of the recipe's `easy_steps`.
        photos: The labeled photos.
    """

    generator: SceneGenerator
    easy_generator: SceneGenerator
    photos: Sequence[Scene]


type DocumentSplits = Splits[DocumentTrainingData, list[DocumentCase]]


class _SceneAssets(NamedTuple):
    templates: list[np.ndarray]
    backgrounds: list[np.ndarray]


def load_document_splits(recipe: DocumentRecipe, source: PathArg | None) -> DocumentSplits:
    """Loads and splits the data. Without training photos, the run reports on generated scenes.

    Args:
        recipe: The recipe.
        source: A directory or zip archive, as for `load_documents`. It may be `None` if the
            recipe's `photo_share` is 0.

    Raises:
        ValueError: If the recipe needs data and there is nothing to train on.
    """
    uses_photos = bool(recipe.photo_share)
    if source is not None:
        documents = load_documents(source, uses_photos)
    elif uses_photos:
        raise ValueError("data is missing: expected a directory of labeled photos or of templates")
    else:
        documents = DocumentDataset([], [], [])
    assets = _SceneAssets(
        load_scene_assets(documents.templates), load_scene_assets(documents.backgrounds)
    )
    if documents.get_labels("train"):
        return _load_photo_splits(recipe, documents, assets)
    if uses_photos and not (assets.templates or assets.backgrounds):
        raise ValueError(f"{source} has no photo to train on, beyond those held out to report on")
    splits = _build_splits(recipe, assets, [], _generate_test_cases(recipe, assets))
    return dataclasses.replace(splits, skipped=documents.skipped)


def _load_photo_splits(
    recipe: DocumentRecipe, documents: DocumentDataset, assets: _SceneAssets
) -> DocumentSplits:
    photos = list(load_labeled_scenes(documents.get_labels("train")))
    dataset = IndexedDocuments(documents, photos)

    def apply_split(split: TrainingSplit) -> DocumentSplits:
        training_photos = [photos[index] for index in split.training.indices]
        labels = documents.select_labels(split.evaluation.images)
        cases = [DocumentCase.from_label(label) for label in labels]
        return dataclasses.replace(
            _build_splits(recipe, assets, training_photos, cases),
            split_name=split.evaluation.name,
            leak_note=split.evaluation.leak_note,
            training_records=split.training_records,
        )

    def split_as_format_2() -> DocumentSplits:
        return apply_split(select_format_2_document_split(dataset, recipe.validation))

    skipped, initial_records = SkippedInputs(), _read_initial_records(recipe.start)
    split = select_training_split(dataset, recipe.validation, skipped, base_records=initial_records)
    skipped.log_summary()
    return dataclasses.replace(
        apply_split(split),
        skipped=[*documents.skipped, *skipped.list_messages()],
        split_as_format_2=split_as_format_2,
    )


def _build_splits(
    recipe: DocumentRecipe, assets: _SceneAssets, photos: list[Scene], cases: list[DocumentCase]
) -> DocumentSplits:
    templates, backgrounds = assets
    empty_probability, easy_empty_probability = EMPTY_PROBABILITY, EASY_EMPTY_PROBABILITY
    if photos and not templates:  # the photos supply the documents, and the scenes the negatives
        empty_probability = easy_empty_probability = 1.0
    training = DocumentTrainingData(
        generator=SceneGenerator(*assets, recipe.invented, empty_probability, recipe.seed),
        easy_generator=SceneGenerator(
            *assets, recipe.invented, easy_empty_probability, recipe.seed, easy=True
        ),
        photos=photos,
    )
    photo_arrays = [array for photo in photos for array in (photo.image, photo.corners)]
    return Splits(
        recipe=recipe,
        training=training,
        upright=training,
        held_out=cases,
        title="the photos" if photos else "GENERATED scenes",
        summary=(
            f"{len(photos):,} photos, {len(templates)} templates, {len(backgrounds)} backgrounds"
        ),
        is_generated=not photos,
        digest=compute_data_digest([*photo_arrays, *templates, *backgrounds]),
    )


def _generate_test_cases(recipe: DocumentRecipe, assets: _SceneAssets) -> list[DocumentCase]:
    seed = _TEST_SEED_OFFSET + recipe.seed
    generator = SceneGenerator(*assets, recipe.invented, EMPTY_PROBABILITY, seed)
    return [_generate_test_case(generator, index) for index in range(recipe.test_scenes)]


def _generate_test_case(generator: SceneGenerator, scene_index: int) -> DocumentCase:
    """Returns a case that renders its image on demand, so that only the corners stay in memory."""
    size = _TEST_SCENE_SIZES[scene_index % len(_TEST_SCENE_SIZES)]

    def render_image() -> np.ndarray:
        return generator.scene(scene_index, size).image

    corners = generator.scene(scene_index, size).corners
    return DocumentCase(f"scene {scene_index}", "generated scenes", render_image, corners)


def _read_initial_records(start: str | None) -> list[TrainingRecord]:
    """Returns the records of the images that the initial model was trained on."""
    if start is None or start in list_preset_names():  # a preset has none, and loads for seconds
        return []
    return list(from_preset(start).metadata.get(TRAINING_IMAGES, ()))
