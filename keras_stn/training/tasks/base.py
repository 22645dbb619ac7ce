"""The interface between a model family and the code that all families share."""

import abc
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, Self, cast

import keras
import numpy as np
import tensorflow as tf
from matplotlib.figure import Figure

from keras_stn.evaluation.report import EvaluationScore
from keras_stn.io.paths import PathArg
from keras_stn.models import PoseModel
from keras_stn.recipes.base import BaseRecipe
from keras_stn.training.schedules import SCHEDULES
from keras_stn.training.splits import Splits
from keras_stn.validation import Tensor

type Scores = Sequence[EvaluationScore]
type TrainStep = Callable[[Any], dict[str, Tensor]]
type AuxiliaryTrainer = Callable[[Splits], PoseModel]
"""Trains a new model with the recipe and the training data of the given splits."""

END_OF_TRAINING = math.inf
"""The `stop_step` of a run's last phase."""


class Phase(NamedTuple):
    """Consecutive steps that share a training step function and a data source.

    Attributes:
        stop_step: The index of the first step after the phase.
        train_step: Updates the model on one batch.
        data: What the task builds the phase's batches from.
        augmentation: Replaces the recipe's `augmentation`, unless it is `None`.
    """

    stop_step: float
    train_step: TrainStep
    data: Any
    augmentation: dict[str, Any] | None = None


class Evaluation(Protocol):
    """The result of evaluating a stored model."""

    @property
    def scores(self) -> Scores:
        """The scores. The first is the headline error."""

    @property
    def summary(self) -> str:
        """The results as text."""

    @property
    def output_description(self) -> str:
        """What `write_outputs` does, as a verb phrase."""

    def write_outputs(self, output_directory: Path) -> str | None:
        """Writes the result files, and returns a message that names them, if there are any."""


class Task[RecipeT: BaseRecipe, ModelT: PoseModel](abc.ABC):
    """Loads the data of one recipe, and builds, trains and evaluates its model.

    A run calls the methods in the order in which they are defined here. They read their settings
    from `self.recipe`, never from `splits.recipe`, so several tasks can share one `Splits`.

    Attributes:
        recipe: The settings.
        recipe_class: The class of the recipes that the task takes.
        model_class: The class of the models that it builds.
        figure_files: The file names that `plot_results` may return.
        accepts_noise_settings: Whether evaluation applies noise, and so has a `sigma` and a
            `protocol`.
    """

    recipe_class: ClassVar[type[BaseRecipe]]
    model_class: ClassVar[type[PoseModel]]
    figure_files: ClassVar[Sequence[str]] = ()
    accepts_noise_settings: ClassVar[bool] = False

    def __init__(self, recipe: RecipeT) -> None:
        self.recipe = recipe

    def with_recipe(self, recipe: BaseRecipe) -> Self:
        """Returns the task of `recipe`, a modified copy of this task's, such as `splits.recipe`."""
        return type(self)(cast(RecipeT, recipe))

    def list_initial_models(self) -> list[str]:
        """Returns the presets and paths of the stored models that the run reads."""
        return []

    @abc.abstractmethod
    def load_splits(self, source: Any) -> Splits:
        """Loads and splits the data. `source` is the `data` argument of `train`."""

    @abc.abstractmethod
    def build_model(self) -> ModelT:
        """Returns a new, uncompiled model."""

    def build_model_metadata(self) -> dict[str, Any]:
        """Returns the `metadata` that is saved with the model."""
        return {"recipe": self.recipe.to_dict()}

    def load_initial_weights(self, model: ModelT) -> None:  # noqa: B027 (optional)
        """Copies pretrained weights into the model that is about to be trained."""

    @abc.abstractmethod
    def compile_model(self, model: ModelT, optimizer: keras.Optimizer) -> None:
        """Compiles `model` with the recipe's loss and options."""

    def build_inference_metadata(self, model: ModelT) -> dict[str, Any]:
        """Returns the entries of `run.json` that are needed to use the run's TFLite file."""
        return {}

    def adapt_model(self, model: ModelT, splits: Splits) -> None:  # noqa: B027 (optional)
        """Fits non-trainable weights to the training data, before the first step."""

    def build_phases(self, model: ModelT, splits: Splits) -> list[Phase]:
        """Returns the phases of training, in order."""
        return [Phase(END_OF_TRAINING, model.train_step, splits.training)]

    @abc.abstractmethod
    def build_batches(self, phase: Phase, first_step: int) -> tf.data.Dataset:
        """Returns infinite batches from `first_step`. Each depends only on seed and step."""

    def compute_rate_factor(self, step: int, total_steps: int) -> float:
        """Returns the learning rate at `step` as a fraction of the recipe's `learning_rate`."""
        return SCHEDULES[self.recipe.schedule](step, total_steps)

    def compute_learning_rate(self, step: int, total_steps: int) -> float:
        """Returns the learning rate at `step` of `total_steps`."""
        return self.recipe.learning_rate * self.compute_rate_factor(step, total_steps)

    def finalize_model(self, model: ModelT, splits: Splits, step_count: int) -> None:  # noqa: B027
        """Fits non-trainable weights after the last of `step_count` steps."""

    def calibrate_model(  # noqa: B027 (optional)
        self, model: ModelT, splits: Splits, train_auxiliary_model: AuxiliaryTrainer
    ) -> None:
        """Calibrates the class probabilities of a run's final model."""

    def evaluate_model(self, model: ModelT, data: Any) -> Scores:
        """Returns the scores on held-out `data`. The first is the headline error."""
        raise NotImplementedError(f"{type(self).__name__} does not define evaluate_model")

    def plot_results(self, model: ModelT, splits: Splits) -> dict[str, Figure]:
        """Returns the family's figures by file name."""
        raise NotImplementedError(f"{type(self).__name__} does not define plot_results")

    def select_verification_images(self, data: Any) -> np.ndarray | None:
        """Returns images of held-out `data` to verify exports on, or `None` for synthetic ones."""
        return None

    @abc.abstractmethod
    def load_test_data(self, source: PathArg | None) -> Any:
        """Returns the `data` argument of `evaluate_model` for a model that is already trained."""

    @classmethod
    @abc.abstractmethod
    def evaluate_stored_model(
        cls,
        model: ModelT,
        model_path: PathArg,
        source: PathArg | None,
        noise_settings: dict[str, Any],
    ) -> Evaluation:
        """Evaluates a model of `model_class`.

        Args:
            model: The loaded model.
            model_path: The preset or path that it was loaded from.
            source: The data to evaluate on.
            noise_settings: The `sigma` and `protocol` that the user chose, if any.
        """


def format_scores(heading: str, scores: Scores) -> str:
    """Returns `heading` and one indented line for each score."""
    return "\n  ".join([f"{heading}:", *map(str, scores)])
