"""The task of cascades."""

import logging
from typing import Any, ClassVar, Self

import keras
import tensorflow as tf
from matplotlib.figure import Figure

from keras_stn import models
from keras_stn.data import DATASETS, LabelledImages, Perturbation
from keras_stn.evaluation import class_statistics, evaluate, stage_strip
from keras_stn.evaluation.cascade import build_perturbed_batches
from keras_stn.models import Cascade
from keras_stn.models.base import ALIGNER_LR_RATIO
from keras_stn.models.network_notation import DEFAULT_CLASSIFIER
from keras_stn.recipes.cascade import Recipe
from keras_stn.recipes.classification import ClassRecipe
from keras_stn.recipes.named_cascade import CASCADE_RECIPES
from keras_stn.training.splits import ImageSplits
from keras_stn.training.tasks.base import Scores
from keras_stn.training.tasks.classification import ClassificationTask
from keras_stn.validation import Tensor

logger = logging.getLogger(__name__)

_STAGES_FILE = "stages.png"
_CLASS_MEANS_FILE = "class_means.png"
_DISPLAYED_IMAGE_COUNT = 12
_INFERABLE_DATASETS = "gtsrb", "mnist", "drawn_signs"
"""The datasets that an input shape and a class count identify. The others share theirs."""


class CascadeTask(ClassificationTask[Recipe, Cascade]):
    """Trains a cascade on images with perspective noise."""

    recipe_class = Recipe
    model_class = Cascade
    figure_files = _STAGES_FILE, _CLASS_MEANS_FILE
    accepts_noise_settings = True
    custom_network_defaults: ClassVar = {
        "classifier": f"dual {DEFAULT_CLASSIFIER}",
        "glimpse_extent": 1.15,
        "detach_glimpses": True,
    }

    @property
    def perturbation(self) -> Perturbation:
        """The noise of training, with the dataset's window and default `sigma`."""
        recipe, spec = self.recipe, self.dataset_spec
        return Perturbation(
            sigma=spec.sigma if recipe.sigma is None else recipe.sigma,
            window=spec.window,
            protocol=recipe.protocol,
            fill=recipe.fill,
            clean_share=recipe.clean_share,
        )

    def create_model(self, network: dict[str, Any]) -> Cascade:
        spec = self.dataset_spec
        variant_class = getattr(models, self.recipe.model)
        return variant_class(
            spec.framing.shape,
            len(spec.class_names),
            class_names=spec.class_names,
            metadata=self.build_model_metadata(),
            **{"window": spec.window, **network},
        )

    def compile_model(self, model: Cascade, optimizer: keras.Optimizer) -> None:
        recipe = self.recipe
        aligner_lr_ratio = recipe.aligner_lr_ratio
        if aligner_lr_ratio is None:
            # The full learning rate is stable only with both corner supervision and a warm-up.
            is_stable = recipe.corner_weight and recipe.schedule == "cosine"
            aligner_lr_ratio = 1.0 if is_stable else ALIGNER_LR_RATIO
        model.compile(
            optimizer,
            keras.losses.CategoricalCrossentropy(label_smoothing=recipe.label_smoothing),
            metrics=["accuracy"],
            aligner_lr_ratio=aligner_lr_ratio,
            aligner_delay=recipe.aligner_delay,
            corner_weight=recipe.corner_weight,
            aligner_clipnorm=recipe.aligner_clipnorm,
        )

    def make_example(self, images: Tensor, labels: Tensor, seed: Tensor) -> tuple[Any, Any]:
        inputs, homographies = self.perturbation(images, seed)
        return inputs, {"labels": labels, "perturbation": homographies}

    def build_calibration_batches(self, data: LabelledImages) -> tf.data.Dataset:
        if self.has_custom_dataset:
            return super().build_calibration_batches(data)
        return self._build_test_batches(data)

    def evaluate_model(self, model: Cascade, data: LabelledImages) -> Scores:
        noise = self.perturbation
        *perturbed_scores, clean_score = evaluate(
            model, data, noise.sigma, noise.window, noise.protocol
        )
        if self.has_custom_dataset:  # a user's images are deployed as they are, without noise
            return [clean_score, *perturbed_scores]
        return [*perturbed_scores, clean_score]

    def plot_results(self, model: Cascade, splits: ImageSplits) -> dict[str, Figure]:
        displayed = splits.held_out.sample(_DISPLAYED_IMAGE_COUNT)
        inputs, _ = next(iter(self._build_test_batches(displayed)))
        return {
            _STAGES_FILE: stage_strip(model, inputs, displayed.labels.tolist()),
            _CLASS_MEANS_FILE: class_statistics(model, self._build_test_batches(splits.held_out)),
        }

    @classmethod
    def infer_recipe(cls, model: Cascade) -> ClassRecipe:
        """Returns the default recipe of the public dataset that the model's shape fits, if any."""
        if model.metadata.get("framing"):
            return super().infer_recipe(model)
        input_shape, class_count = model.input_shape[1:], model.num_classes
        for name in _INFERABLE_DATASETS:
            spec = DATASETS[name]
            if (input_shape, class_count) == (spec.framing.shape, len(spec.class_names)):
                logger.warning(
                    "The model has no recipe. Its input shape %s and its %d classes match the "
                    "dataset %s, so it is evaluated with that dataset's protocol.",
                    input_shape,
                    class_count,
                    name,
                )
                return Recipe(name, name)
        return super().infer_recipe(model)

    def pin_dataset_defaults(self) -> Self:
        return self.with_recipe(self.recipe.override({"sigma": self.perturbation.sigma}))

    def _build_test_batches(self, data: LabelledImages) -> tf.data.Dataset:
        noise = self.perturbation
        return build_perturbed_batches(data, noise.sigma, noise.window, noise.protocol)


TASK_CLASSES = (CascadeTask,)
NAMED_RECIPES = CASCADE_RECIPES
