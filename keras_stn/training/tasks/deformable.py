"""The tasks of classifiers that search over transforms."""

from functools import partial
from typing import Any, ClassVar

import keras
import numpy as np
from matplotlib.figure import Figure

from keras_stn import evaluation
from keras_stn.data import LabelledImages, flanking_digits, random_patches
from keras_stn.models import DeformableClassifier, ScoreLoss, SupportClassifier, SupportMask
from keras_stn.models.loading import from_preset
from keras_stn.models.network_notation import DEFAULT_SEARCH_CLASSIFIER
from keras_stn.recipes.deformable import DeformableRecipe, SupportRecipe
from keras_stn.recipes.named_deformable import DEFORMABLE_RECIPES
from keras_stn.training.schedules import compute_settling_factor
from keras_stn.training.splits import ImageSplits
from keras_stn.training.tasks.base import END_OF_TRAINING, Phase, Scores
from keras_stn.training.tasks.classification import ClassificationTask

_CLASS_VIEWS_FILE = "class_views.png"
_MASKED_VIEWS_FILE = "masked_views.png"
_TEMPLATES_FILE = "templates.png"
_ANGLE_ERRORS_FILE = "angle_errors.png"
_DISPLAYED_IMAGE_COUNT = 8
_STATISTICS_IMAGE_COUNT = 2000
"""The sample size for templates, reference poses and support masks."""
_HISTOGRAM_IMAGE_COUNT = 4000


class DeformableTask(ClassificationTask[DeformableRecipe, DeformableClassifier]):
    """Trains a `DeformableClassifier`: a warm start, two-step training, and a settling phase."""

    recipe_class = DeformableRecipe
    model_class = DeformableClassifier
    figure_files = _CLASS_VIEWS_FILE, _TEMPLATES_FILE, _ANGLE_ERRORS_FILE
    custom_network_defaults: ClassVar = {
        "classifier": f"dual {DEFAULT_SEARCH_CLASSIFIER}",
        "steps": 3,
    }

    @property
    def _first_settling_step(self) -> int:
        return self.recipe.steps - self.recipe.settle_steps

    def create_model(self, network: dict[str, Any]) -> DeformableClassifier:
        spec = self.dataset_spec
        return DeformableClassifier(
            spec.framing.shape,
            len(spec.class_names),
            class_names=spec.class_names,
            metadata=self.build_model_metadata(),
            **network,
        )

    def compile_model(self, model: DeformableClassifier, optimizer: keras.Optimizer) -> None:
        recipe = self.recipe
        model.compile(
            optimizer,
            ScoreLoss(recipe.loss, recipe.label_smoothing),
            metrics=["accuracy"],
            l2=recipe.l2,
            rivals=recipe.rivals,
            pose_weight=recipe.pose_weight,
            aligner_lr_ratio=recipe.aligner_lr_ratio,
            training_search=recipe.training_search,
        )

    def build_phases(self, model: DeformableClassifier, splits: ImageSplits) -> list[Phase]:
        step_without_search = partial(model.update_classifier, search=False)
        warm_start = Phase(self.recipe.warm_steps, step_without_search, splits.upright)
        if not self.recipe.settle_steps:
            return [warm_start, *super().build_phases(model, splits)]
        rotation_only = {"turn": self.recipe.augmentation.get("turn", 0)}
        return [
            warm_start,
            Phase(self._first_settling_step, model.train_step, splits.training),
            Phase(END_OF_TRAINING, model.train_step, splits.training, rotation_only),
        ]

    def compute_rate_factor(self, step: int, total_steps: int) -> float:
        schedule = super().compute_rate_factor
        return compute_settling_factor(schedule, step, total_steps, self._first_settling_step)

    def finalize_model(
        self, model: DeformableClassifier, splits: ImageSplits, step_count: int
    ) -> None:
        """Sets each class's reference pose, from which angles are measured."""
        if model.search.finds_angles:
            subset = _sample_every_class(splits.upright)
            model.set_reference(subset.images, subset.labels)

    def evaluate_model(self, model: DeformableClassifier, data: LabelledImages) -> Scores:
        return evaluation.evaluate_search(model, data)

    def plot_results(self, model: DeformableClassifier, splits: ImageSplits) -> dict[str, Figure]:
        displayed = splits.held_out.sample(_DISPLAYED_IMAGE_COUNT)
        figures = {
            _CLASS_VIEWS_FILE: evaluation.class_view_grid(
                model, displayed.images, displayed.labels
            ),
            _TEMPLATES_FILE: _plot_templates(model, splits.training),
        }
        if splits.held_out.angles is not None and model.search.finds_angles:
            errors = evaluation.angle_errors(model, splits.held_out.sample(_HISTOGRAM_IMAGE_COUNT))
            figures[_ANGLE_ERRORS_FILE] = evaluation.angle_histogram(errors)
        return figures


class SupportTask(ClassificationTask[SupportRecipe, SupportClassifier]):
    """Fits the support masks of a trained `DeformableClassifier`, and trains a second stage."""

    recipe_class = SupportRecipe
    model_class = SupportClassifier
    figure_files = _MASKED_VIEWS_FILE, _TEMPLATES_FILE
    keeps_initial_classes = True

    def list_initial_models(self) -> list[str]:
        return [self.recipe.deformable]

    def load_initial_model(self) -> DeformableClassifier:
        model = from_preset(self.recipe.deformable)
        if not isinstance(model, DeformableClassifier):
            raise ValueError(
                f"deformable is {self.recipe.deformable}, expected a DeformableClassifier"
            )
        return model

    def create_model(self, network: dict[str, Any]) -> SupportClassifier:
        first_stage, spec = self.load_initial_model(), self.dataset_spec
        has_same_input = first_stage.input_shape[1:] == spec.framing.shape
        if not has_same_input or first_stage.num_classes != len(spec.class_names):
            raise ValueError(
                f"deformable is {self.recipe.deformable}, expected a DeformableClassifier for "
                f"{spec.title}"
            )
        first_stage = first_stage.with_search(**network.pop("search", {}))
        mask_options = {key: network.pop(key) for key in ("threshold", "grow") if key in network}
        return SupportClassifier(
            first_stage,
            mask=SupportMask(**mask_options),
            metadata=self.build_model_metadata(),
            **network,
        )

    def compile_model(self, model: SupportClassifier, optimizer: keras.Optimizer) -> None:
        if not model.trainable_weights:
            raise ValueError("network.second_stage is None, expected a network to train")
        loss = keras.losses.CategoricalCrossentropy(label_smoothing=self.recipe.label_smoothing)
        model.compile(optimizer, loss, metrics=["accuracy"])

    def adapt_model(self, model: SupportClassifier, splits: ImageSplits) -> None:
        """Fits the support masks."""
        subset = _sample_every_class(splits.training)
        model.adapt(subset.images, subset.labels)

    def evaluate_model(self, model: SupportClassifier, data: LabelledImages) -> Scores:
        if self.has_custom_dataset:  # the synthetic clutter is designed for digits
            return evaluation.evaluate_search(model, data)
        return evaluation.evaluate_clutter(model, data)

    def plot_results(self, model: SupportClassifier, splits: ImageSplits) -> dict[str, Figure]:
        displayed = splits.held_out.sample(_DISPLAYED_IMAGE_COUNT)
        images = displayed.images
        if not self.has_custom_dataset:
            half = _DISPLAYED_IMAGE_COUNT // 2
            images = np.concatenate([flanking_digits(images)[:half], random_patches(images)[half:]])
        return {
            _MASKED_VIEWS_FILE: evaluation.class_view_grid(model, images, displayed.labels),
            _TEMPLATES_FILE: _plot_templates(model, splits.training),
        }


def _sample_every_class(data: LabelledImages) -> LabelledImages:
    return data.sample(_STATISTICS_IMAGE_COUNT, every_class=True)


def _plot_templates(
    model: DeformableClassifier | SupportClassifier, training: LabelledImages
) -> Figure:
    subset = _sample_every_class(training)
    return evaluation.template_sheet(model, subset.images, subset.labels)


TASK_CLASSES = DeformableTask, SupportTask
NAMED_RECIPES = DEFORMABLE_RECIPES
