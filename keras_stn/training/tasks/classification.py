"""What the tasks of all classifiers share: data, batches, calibration and evaluation."""

import abc
import dataclasses
import math
from pathlib import Path
from typing import Any, ClassVar, Self, cast

import keras
import numpy as np
import tensorflow as tf

from keras_stn.data import Augmentation, LabelledImages, load_dataset
from keras_stn.data.datasets.registry import DatasetSpec, get_dataset
from keras_stn.data.splits import LARGE_DATASET_SIZE, compute_data_digest, select_held_out
from keras_stn.inference.migrations import migrate_recipe_settings
from keras_stn.io.paths import PathArg
from keras_stn.models import PoseModel
from keras_stn.models.cloning import clone_model
from keras_stn.models.loading import from_preset
from keras_stn.recipes.classification import CUSTOM_DATASET, ClassRecipe
from keras_stn.training.batches import build_shuffled_batches
from keras_stn.training.calibration import fit_temperature
from keras_stn.training.custom_splits import (
    build_dataset_spec,
    load_custom_splits,
    load_evaluation_data,
)
from keras_stn.training.schedules import scale_phase_steps
from keras_stn.training.splits import EvaluationData, ImageSplits, Splits
from keras_stn.training.tasks.base import AuxiliaryTrainer, Phase, Task
from keras_stn.training.tasks.classifier_evaluation import ClassifierEvaluation
from keras_stn.validation import Tensor, validate_shape

_CALIBRATION_BATCH_SIZE = 128
_CALIBRATION_IMAGE_COUNT = 2048
_FINE_TUNING_RATE_FACTOR = 0.3
_VERIFICATION_IMAGE_COUNT = 16
_AUXILIARY_FRACTION = 0.25
"""The auxiliary run holds out this fraction of the images, and takes this fraction of the steps."""
_MIN_AUXILIARY_STEPS = 300


class ClassificationTask[RecipeT: ClassRecipe, ModelT: PoseModel](Task[RecipeT, ModelT]):
    """The task of a classifier. A subclass defines `create_model` and `compile_model`.

    Attributes:
        custom_network_defaults: The defaults of the recipe's `network` on a custom dataset.
        keeps_initial_classes: Whether the data must have the classes of the initial model.
    """

    custom_network_defaults: ClassVar[dict[str, Any]] = {}
    keeps_initial_classes: ClassVar[bool] = False

    @property
    def has_custom_dataset(self) -> bool:
        """Whether the user supplies the images, as opposed to a public dataset."""
        return self.recipe.dataset == CUSTOM_DATASET

    @property
    def dataset_spec(self) -> DatasetSpec:
        """The dataset's preprocessing, classes and default noise."""
        if self.has_custom_dataset:
            return build_dataset_spec(self.recipe)
        return get_dataset(self.recipe.dataset)

    def list_initial_models(self) -> list[str]:
        return [] if self.recipe.start is None else [self.recipe.start]

    def load_initial_model(self) -> PoseModel | None:
        """Returns the trained model that the new one is derived from, if there is one."""
        if self.recipe.start is None:
            return None
        model = from_preset(self.recipe.start)
        if not isinstance(model, self.model_class):
            raise ValueError(
                f"start is a {type(model).__name__}, expected a {self.model_class.__name__}: "
                "fine-tune cascades with the recipe destnet, and deformable classifiers with "
                "the recipe deformable"
            )
        return model

    def load_splits(self, source: Any) -> ImageSplits:
        if self.has_custom_dataset:
            initial_model = self.load_initial_model()
            return load_custom_splits(
                self.recipe, source, initial_model, self.keeps_initial_classes
            )
        return _load_public_splits(self.recipe, source)

    def build_model(self) -> ModelT:
        spec = self.dataset_spec
        if self.recipe.start is not None and (initial_model := self.load_initial_model()):
            model = initial_model.with_classes(spec.class_names)
            validate_shape("the input of start", model.input_shape[1:], spec.framing.shape)
            model.metadata = self.build_model_metadata()
            return model
        defaults = self.custom_network_defaults if self.has_custom_dataset else {}
        network = {**defaults, **self.recipe.network}
        return self.create_model(keras.tree.map_structure(_clone_if_layer, network))

    @abc.abstractmethod
    def create_model(self, network: dict[str, Any]) -> ModelT:
        """Returns a new model. `network` is a private copy of the recipe's, with its defaults."""

    def build_model_metadata(self) -> dict[str, Any]:
        preprocessing = dataclasses.asdict(self.dataset_spec.framing)
        return {**super().build_model_metadata(), "framing": preprocessing}

    def build_inference_metadata(self, model: ModelT) -> dict[str, Any]:
        return {"framing": model.metadata["framing"], "class_names": list(model.class_names)}

    def build_batches(self, phase: Phase, first_step: int) -> tf.data.Dataset:
        return self.build_training_batches(phase.data, first_step, phase.augmentation)

    def build_training_batches(
        self, data: LabelledImages, first_step: int = 0, augmentation: dict[str, Any] | None = None
    ) -> tf.data.Dataset:
        """Returns infinite `(inputs, targets)` batches. `augmentation` defaults to the recipe's."""
        recipe, class_count = self.recipe, len(self.dataset_spec.class_names)
        augment = Augmentation(**(recipe.augmentation if augmentation is None else augmentation))

        def transform_batch(images: Tensor, labels: Tensor, seeds: Tensor) -> tuple[Any, Any]:
            images, labels = augment(images, labels, seeds[0])
            return self.make_example(images, tf.one_hot(labels, class_count), seeds[1])

        return build_shuffled_batches(
            data,
            transform_batch,
            batch_size=recipe.batch_size,
            balance=recipe.balance,
            seed=recipe.seed,
            first_step=first_step,
        )

    def make_example(self, images: Tensor, labels: Tensor, seed: Tensor) -> tuple[Any, Any]:
        """Returns the inputs and targets for a batch of augmented images and one-hot labels."""
        return images, labels

    def compute_rate_factor(self, step: int, total_steps: int) -> float:
        factor = super().compute_rate_factor(step, total_steps)
        return factor if self.recipe.start is None else factor * _FINE_TUNING_RATE_FACTOR

    def calibrate_model(
        self, model: ModelT, splits: ImageSplits, train_auxiliary_model: AuxiliaryTrainer
    ) -> None:
        """Applies temperature scaling, fitted on predictions for images that were not trained on.

        A small dataset with no validation split cannot hold out any images, so a shorter auxiliary
        run on part of it supplies the predictions. A large public dataset must be trained on in
        full, but is too large to memorize, so its augmented training batches are used instead.
        """
        predictor: PoseModel = model
        if splits.calibration is not None:
            batches = self._sample_calibration_batches(splits.calibration)
        elif len(splits.training) >= LARGE_DATASET_SIZE:
            batch_count = math.ceil(_CALIBRATION_IMAGE_COUNT / self.recipe.batch_size)
            batches = self.build_training_batches(splits.training, self.recipe.steps)
            batches = batches.take(batch_count)
        elif auxiliary_splits := self._build_auxiliary_splits(splits):
            predictor = train_auxiliary_model(auxiliary_splits)
            batches = self._sample_calibration_batches(auxiliary_splits.held_out)
        else:
            return
        model.scale_scores(fit_temperature(predictor, batches))

    def build_calibration_batches(self, data: LabelledImages) -> tf.data.Dataset:
        """Returns `data` under the condition of the run's headline error."""
        return data.batches(_CALIBRATION_BATCH_SIZE)

    def _sample_calibration_batches(self, data: LabelledImages) -> tf.data.Dataset:
        return self.build_calibration_batches(data.sample(_CALIBRATION_IMAGE_COUNT))

    def _build_auxiliary_splits(self, splits: ImageSplits) -> ImageSplits | None:
        """Splits the training images again. Returns `None` if each class is a single group."""
        images, steps = splits.training, self.recipe.steps
        try:
            is_held_out = select_held_out(images.labels, images.groups, _AUXILIARY_FRACTION)
        except ValueError:
            return None
        training = images.take(~is_held_out)
        steps = min(steps, max(_MIN_AUXILIARY_STEPS, int(_AUXILIARY_FRACTION * steps)))
        return Splits(
            recipe=self.recipe.override(scale_phase_steps(self.recipe, steps)),
            training=training,
            upright=_select_same_groups(splits.upright, training),
            held_out=images.take(is_held_out),
        )

    def select_verification_images(self, data: LabelledImages) -> np.ndarray:
        return np.asarray(data.images[:_VERIFICATION_IMAGE_COUNT])

    def load_test_data(self, source: PathArg | None) -> LabelledImages:
        if self.has_custom_dataset:
            return load_evaluation_data(self.recipe, self.dataset_spec, source).held_out
        return load_dataset(self.recipe.dataset, source, "test")

    @classmethod
    def evaluate_stored_model(
        cls,
        model: ModelT,
        model_path: PathArg,
        source: PathArg | None,
        noise_settings: dict[str, Any],
    ) -> ClassifierEvaluation:
        if "recipe" in model.metadata:
            recipe = cls.recipe_class(**migrate_recipe_settings(model.metadata["recipe"]))
        else:
            recipe = cls.infer_recipe(model)
        task = cls(cast(RecipeT, recipe.override(noise_settings)))
        split = task._load_evaluation_data(model, source)
        scores = task.with_recipe(split.recipe).evaluate_model(model, split.held_out)
        return ClassifierEvaluation(model, split, scores)

    @classmethod
    def infer_recipe(cls, model: ModelT) -> ClassRecipe:
        """Returns the recipe by which to evaluate a model that was not trained by one."""
        return cast(type[ClassRecipe], cls.recipe_class)(model.name, CUSTOM_DATASET)

    def pin_dataset_defaults(self) -> Self:
        """Returns a task whose settings no longer default to values of the public dataset."""
        return self

    def _load_evaluation_data(
        self, model: ModelT, source: PathArg | None
    ) -> EvaluationData[LabelledImages]:
        """Loads the test split of the recipe's public dataset, or else the user's images."""
        if self.has_custom_dataset:
            return load_evaluation_data(self.recipe, model, source)
        spec = self.dataset_spec
        try:
            test_data = self.load_test_data(source)
        except (ValueError, OSError) as public_error:
            if source is None or not Path(source).exists():
                raise
            try:
                return load_evaluation_data(self.pin_dataset_defaults().recipe, model, source)
            except ValueError as custom_error:
                message = f"{custom_error}. Nor is it {spec.title}: {public_error}"
                raise ValueError(message) from custom_error
        return EvaluationData(
            recipe=self.recipe, held_out=test_data, title=spec.title, is_generated=spec.generated
        )


def _load_public_splits(recipe: ClassRecipe, source: PathArg | None) -> ImageSplits:
    spec = get_dataset(recipe.dataset)
    training = load_dataset(recipe.dataset, source, "train")
    validation = None
    if "validation" in spec.splits:
        validation = load_dataset(recipe.dataset, source, "validation")
    elif recipe.validation:
        training, validation = training.hold_out(recipe.validation)
    if recipe.validation and validation is not None:
        split_name, held_out = "validation", validation
    else:
        split_name, held_out = "test", load_dataset(recipe.dataset, source, "test")
    upright = training
    if "upright" in spec.splits:
        upright = _select_same_groups(load_dataset(recipe.dataset, source, "upright"), training)
    return Splits(
        recipe=recipe,
        training=training,
        upright=upright,
        held_out=held_out,
        calibration=validation,
        split_name=split_name,
        title=spec.title,
        summary=f"{len(training):,} images",
        is_generated=spec.generated,
        digest=compute_data_digest([training.images, training.labels]),
    )


def _select_same_groups(images: LabelledImages, reference: LabelledImages) -> LabelledImages:
    """Returns the `images` whose group is also in `reference`."""
    return images.take(np.isin(images.groups, reference.groups))


def _clone_if_layer(value: Any) -> Any:
    """Clones a user's network, so that training leaves it unchanged.

    Cloning goes through the config, so it also proves before training that the result will load.
    """
    if not isinstance(value, keras.Layer):
        return value
    try:
        return clone_model(value)
    except TypeError as error:
        raise ValueError(
            f"the network {value.name} could not be loaded once saved: register its layers with "
            "keras.saving.register_keras_serializable"
        ) from error
