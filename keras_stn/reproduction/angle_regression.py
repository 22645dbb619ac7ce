"""The baseline for angle estimation: a network that is trained on ground-truth angles."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf

from keras_stn import backend
from keras_stn.data import Augmentation, LabelledImages
from keras_stn.data.labeled_images import disable_autotune
from keras_stn.evaluation.deformable import compute_angle_difference
from keras_stn.geometry import warp
from keras_stn.layers.preprocessing import ViewNormalization
from keras_stn.models import Aligner, WithAligner, build_network
from keras_stn.recipes.classification import ClassRecipe
from keras_stn.reproduction.per_image_metrics import Outcomes, PerImageMetric, build_angle_outcomes
from keras_stn.training.tasks.base import Phase
from keras_stn.training.tasks.classification import ClassificationTask
from keras_stn.validation import Tensor

_VIEW_SIZE = 32
_PREDICTION_BATCH_SIZE = 250


@dataclass(frozen=True, kw_only=True)
class AngleRecipe(ClassRecipe):
    """The settings of an angle regression. `network` has one key, `classifier`.

    Attributes:
        direction: Whether to predict a cosine and a sine, and to augment with random rotations.
            Otherwise the output is one angle in radians, as in the paper.
    """

    direction: bool = False

    network_keys: ClassVar = frozenset({"classifier"})


class AngleTask(ClassificationTask[AngleRecipe, WithAligner]):
    """Trains an `AngleRecipe` on those images of its dataset that have an angle."""

    def create_model(self, network: dict[str, Any]) -> WithAligner:
        """Builds the network behind an aligner with no stages, which only resizes the image."""
        output_count = 2 if self.recipe.direction else 1
        layers = [ViewNormalization(), build_network(network["classifier"], output_count)]
        aligner = Aligner([], output_size=_VIEW_SIZE)
        return WithAligner(self.dataset_spec.framing.shape, aligner, keras.Sequential(layers))

    def compile_model(self, model: WithAligner, optimizer: keras.Optimizer) -> None:
        """Compiles `model` with the mean absolute error."""
        model.compile(optimizer, "mean_absolute_error")

    def build_batches(self, phase: Phase, first_step: int) -> tf.data.Dataset:
        """Endless `(images, targets)` from `first_step` on, determined by the seed and step."""
        recipe = self.recipe
        data = _select_images_with_angles(phase.data)
        augment = Augmentation(**recipe.augmentation)
        all_angles = np.radians(np.asarray(data.angles)).astype("float32")[:, None]

        @tf.autograph.experimental.do_not_convert
        def make_batch(step: Tensor) -> tuple[Tensor, Tensor]:
            seeds = tf.random.split(tf.stack([tf.cast(recipe.seed, "int64"), step]), 3)
            indices = tf.random.stateless_uniform(
                [recipe.batch_size], seeds[0], 0, len(data), "int64"
            )
            images, _ = augment(*data.gather(indices), seeds[1])
            angles = tf.gather(all_angles, indices)
            if not recipe.direction:
                return images, angles
            rotations = tf.random.stateless_uniform(angles.shape, seeds[2], 0, 2 * math.pi)
            with backend.enable_xla_sampler():
                images = warp(images, rotations, "rotation")
            angles -= rotations
            return images, tf.concat([tf.cos(angles), tf.sin(angles)], axis=1)

        return disable_autotune(tf.data.Dataset.counter(first_step).map(make_batch).prefetch(2))


def compute_regression_angle_errors(
    task: AngleTask, model: WithAligner, data: LabelledImages
) -> Outcomes:
    """The error in degrees of the regressed angle, for each image with an angle."""
    data = _select_images_with_angles(data)
    outputs = model.map_batches(model.predict_on_batch, [data.images], _PREDICTION_BATCH_SIZE)
    radians = np.arctan2(outputs[:, 1], outputs[:, 0]) if task.recipe.direction else outputs[:, 0]
    errors = compute_angle_difference(np.degrees(radians), np.asarray(data.angles))
    return build_angle_outcomes(errors)


REGRESSION_ANGLE_ERRORS = PerImageMetric("angles", compute_regression_angle_errors)


def _select_images_with_angles(data: LabelledImages) -> LabelledImages:
    return data.take(np.isfinite(np.asarray(data.angles)))
