"""The task of document aligners."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf
from matplotlib.figure import Figure

from keras_stn.data.scenes import scene_batches
from keras_stn.evaluation import CornerScore, corner_figures, save_figures
from keras_stn.evaluation.document import (
    DocumentCase,
    DocumentResult,
    evaluate_cases,
    load_test_cases,
    summarize_results,
)
from keras_stn.evaluation.plots.document import DOCUMENT_FIGURE_FILES
from keras_stn.inference.artifacts import needs_keras
from keras_stn.io.manifest import stage_outputs
from keras_stn.io.paths import PathArg
from keras_stn.models import DocumentAligner
from keras_stn.models.loading import from_preset
from keras_stn.recipes.document import DOCUMENT_RECIPES, DocumentRecipe
from keras_stn.rectification.pipeline import open_aligner
from keras_stn.training.calibration import calibrate_confidence
from keras_stn.training.document_splits import (
    DocumentSplits,
    DocumentTrainingData,
    load_document_splits,
)
from keras_stn.training.schedules import compute_curriculum_factor
from keras_stn.training.tasks.base import Phase, Task

_MAX_CALIBRATION_BATCH_COUNT = 50
_STEPS_PER_CALIBRATION_BATCH = 50


@dataclass(frozen=True)
class DocumentEvaluation:
    """The `Evaluation` of a document aligner.

    Attributes:
        results: The detection and the error for each image.
    """

    results: list[DocumentResult]

    output_description = "draws the cumulative error curve and the worst cases"

    @property
    def scores(self) -> list[CornerScore]:
        """One score for each group of images."""
        return summarize_results(self.results)

    @property
    def summary(self) -> str:
        """One line for each score."""
        return "\n".join(map(str, self.scores))

    def write_outputs(self, output_directory: Path) -> str | None:
        """Writes the figures, if any image has a document, and returns a message about them."""
        figures = corner_figures(self.results)
        if not figures:
            return None
        with stage_outputs(output_directory) as directory:
            save_figures(figures, directory)
        return f"Wrote {output_directory}: {', '.join(figures)}."


class DocumentTask(Task[DocumentRecipe, DocumentAligner]):
    """Trains a `DocumentAligner` on generated scenes and labeled photos."""

    recipe_class = DocumentRecipe
    model_class = DocumentAligner
    figure_files = DOCUMENT_FIGURE_FILES

    def list_initial_models(self) -> list[str]:
        return [] if self.recipe.start is None else [self.recipe.start]

    def load_splits(self, source: PathArg | None) -> DocumentSplits:
        return load_document_splits(self.recipe, source)

    def build_model(self) -> DocumentAligner:
        return DocumentAligner(metadata=self.build_model_metadata(), **self.recipe.network)

    def load_initial_weights(self, model: DocumentAligner) -> None:
        if self.recipe.start is None:
            return
        initial_model = from_preset(self.recipe.start)
        if not isinstance(initial_model, DocumentAligner):
            raise ValueError(f"start is {self.recipe.start}, expected a document aligner")
        model.copy_weights_from(initial_model)

    def compile_model(self, model: DocumentAligner, optimizer: keras.Optimizer) -> None:
        model.compile(optimizer)

    def build_phases(self, model: DocumentAligner, splits: DocumentSplits) -> list[Phase]:
        easy_data = replace(splits.training, generator=splits.training.easy_generator)
        easy_phase = Phase(self.recipe.easy_steps, model.train_step, easy_data)
        return [easy_phase, *super().build_phases(model, splits)]

    def build_batches(self, phase: Phase, first_step: int) -> tf.data.Dataset:
        return self._build_scene_batches(phase.data, first_step, self.recipe.reuse)

    def compute_rate_factor(self, step: int, total_steps: int) -> float:
        schedule = super().compute_rate_factor
        return compute_curriculum_factor(schedule, step, total_steps, self.recipe.easy_steps)

    def finalize_model(
        self, model: DocumentAligner, splits: DocumentSplits, step_count: int
    ) -> None:
        """Calibrates the confidence on new scenes and on new augmentations of the photos."""
        first_unseen_step = 2 * step_count + 100  # beyond every scene that was trained on
        batches = self._build_scene_batches(splits.training, first_unseen_step, reuse=1)
        batch_count = 1 + step_count // _STEPS_PER_CALIBRATION_BATCH
        calibrate_confidence(model, batches.take(min(batch_count, _MAX_CALIBRATION_BATCH_COUNT)))

    def evaluate_model(self, model: DocumentAligner, data: list[DocumentCase]) -> list[CornerScore]:
        return summarize_results(evaluate_cases(model, data))

    def plot_results(self, model: DocumentAligner, splits: DocumentSplits) -> dict[str, Figure]:
        return corner_figures(evaluate_cases(model, splits.held_out))

    def load_test_data(self, source: PathArg | None) -> list[DocumentCase]:
        return load_test_cases(source)

    @classmethod
    def evaluate_stored_model(
        cls,
        model: DocumentAligner,
        model_path: PathArg,
        source: PathArg | None,
        noise_settings: dict[str, Any],
    ) -> DocumentEvaluation:
        """Evaluates the model's TFLite file if it has one, since that is what `align` runs."""
        runner = open_aligner(model if needs_keras(model_path) else model_path)
        return DocumentEvaluation(evaluate_cases(runner, load_test_cases(source, model)))

    def _build_scene_batches(
        self, data: DocumentTrainingData, first_step: int, reuse: int
    ) -> tf.data.Dataset:
        return scene_batches(
            data.generator,
            batch_size=self.recipe.batch_size,
            photos=data.photos,
            photo_share=self.recipe.photo_share,
            reuse=reuse,
            start=first_step,
        )


TASK_CLASSES = (DocumentTask,)
NAMED_RECIPES = DOCUMENT_RECIPES
