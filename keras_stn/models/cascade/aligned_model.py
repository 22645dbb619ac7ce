"""The base class of the models that put an `Aligner` in front of another network."""

import dataclasses
from typing import Any, NamedTuple

import keras
import numpy as np
import numpy.typing as npt
from keras import ops

from keras_stn import backend
from keras_stn.backend.training import ReplicaBatch
from keras_stn.geometry.sampling import convert_images
from keras_stn.models.backbones import requires_pixel_range
from keras_stn.models.base import ALIGNER_LR_RATIO, PoseModel
from keras_stn.models.cascade.aligner import Aligner, Pose
from keras_stn.models.cascade.batch_structure import get_labels, split_inputs, split_targets
from keras_stn.models.cascade.corner_loss import compute_corner_loss
from keras_stn.models.export_spec import ExportSpec
from keras_stn.models.step_loss import MetricInputs, StepLoss
from keras_stn.serialization import serialize_object
from keras_stn.validation import (
    Tensor,
    validate_batch_size,
    validate_integer,
    validate_non_negative,
)

ALIGNER_CLIPNORM = 3.0
"""Default `aligner_clipnorm`."""


def validate_network(name: str, network: object) -> None:
    """Raises `TypeError` unless `network` is a layer, and so is one node of a functional graph."""
    if not isinstance(network, keras.Layer):
        raise TypeError(f"{name} is a {type(network).__name__}, expected a Keras layer or model")


class ForwardPass(NamedTuple):
    """The results of an `AlignedModel` for one batch.

    Attributes:
        poses: The initial pose, then the pose after each stage.
        aligned: The images as the last pose views them, 0..255.
        outputs: The outputs of the model.
    """

    poses: list[Pose]
    aligned: Tensor
    outputs: Any


class AlignedModel(PoseModel):
    """An `Aligner`, then a chain of layers that contains one network.

    A subclass defines the chain as a functional graph. `run_forward_pass` executes that graph for
    prediction, training and export. Keras's own executor accepts no initial warp, and does not
    return the intermediate poses.

    Args:
        inputs: The `images` input of the graph.
        outputs: The outputs of the chain of layers that follows `aligner(inputs)`.
        aligner: The first layer of the graph.
        metadata: JSON-serializable values to save with the model.
        name: The name of the model.
        trainable: Sets `trainable` on every layer. `None` leaves each layer as it is.
    """

    compile_options = ("aligner_lr_ratio", "aligner_delay", "corner_weight", "aligner_clipnorm")

    def __init__(
        self,
        inputs: keras.KerasTensor,
        outputs: Any,
        aligner: Aligner,
        metadata: dict[str, Any] | None = None,
        name: str | None = None,
        trainable: bool | None = None,
    ) -> None:
        super().__init__(inputs, outputs, metadata=metadata, name=name, trainable=trainable)
        self.aligner = aligner
        self.input_spec = None  # `compute_poses` validates the inputs, and allows an initial warp

    def get_downstream_network(self) -> keras.Layer:
        """Returns the network in the chain of layers that follows the aligner."""
        raise NotImplementedError

    def name_outputs(self, outputs: Any) -> dict[str, Tensor]:
        """Returns the model's `outputs` under the names that they have in an export."""
        raise NotImplementedError

    @property
    def validates_pixel_range(self) -> bool:
        return requires_pixel_range(self.aligner.normalize.mode, self.get_downstream_network())

    # Forward pass

    def compute_poses(
        self, inputs: Any, training: bool | None = None, clipnorm: Tensor = None
    ) -> list[Pose]:
        """Runs the aligner's stages.

        Args:
            inputs: `images`, `[images, initial_warp]`, or a dict with those keys.
            training: Whether the layers run in training mode.
            clipnorm: As in `Aligner.compute_poses`.

        Returns:
            The initial pose, then the pose after each stage.
        """
        return self.aligner.compute_poses(*self._convert_inputs(inputs), training, clipnorm)

    def run_forward_pass(
        self, inputs: Any, training: bool | None = None, clipnorm: Tensor = None
    ) -> ForwardPass:
        """Runs the aligner and the layers after it. The arguments are those of `compute_poses`."""
        poses = self.compute_poses(inputs, training, clipnorm)
        aligned = outputs = self.aligner.sample_view(poses[-1])
        graph_layers, network = self.layers, self.get_downstream_network()
        for layer in graph_layers[graph_layers.index(self.aligner) + 1 :]:
            if layer is network:
                outputs = backend.call_network(network, outputs, training)
            else:
                outputs = layer(outputs)
        return ForwardPass(poses, aligned, outputs)

    def call(self, inputs: Any, training: bool | None = None, mask: Tensor = None) -> Any:
        return self.run_forward_pass(inputs, training).outputs

    def compute_output_spec(
        self, inputs: Any, training: bool | None = None, mask: Tensor = None
    ) -> Any:
        images, _ = self._convert_inputs(inputs)
        return super().compute_output_spec(images)

    def _convert_inputs(self, inputs: Any) -> tuple[Tensor, Tensor | None]:
        """Returns the validated images as a tensor, and the initial warp."""
        images, initial_warp = split_inputs(inputs)
        images = convert_images(images)
        self.validate_input_shape(images.shape)
        return images, initial_warp

    # Alignment and export

    def align(
        self,
        images: npt.ArrayLike,
        initial_warp: npt.ArrayLike | None = None,
        stages: bool = False,
        batch_size: int = 256,
    ) -> dict[str, np.ndarray]:
        """Estimates the pose of each image, and resamples the image without it.

        Args:
            images: `(batch, height, width, channels)`, 0..255.
            initial_warp: The pose to start from: `(batch, 4, 2)` corners in pixels, such as those
                of the previous video frame, or `(batch, 8)` perspective parameters of the window.
            stages: Whether to add an axis after the batch, with the initial pose and then the pose
                after each stage.
            batch_size: The number of images in each call of the aligner.

        Returns:
            `aligned`, 0..255; `corners`, `(batch, 4, 2)` in input pixels; and `homography`,
            `(batch, 3, 3)` from aligned pixels to input pixels. A spline has `control_points` in
            place of `homography`.

        Raises:
            ValueError: If an argument has the wrong shape, or `images` were rescaled.
        """
        inputs = [np.asarray(images)]
        if initial_warp is not None:
            inputs.append(np.asarray(initial_warp))
            validate_batch_size("initial_warp", inputs[1].shape, inputs[0].shape)
        return self.map_batches(
            lambda *batch: self._align_batch(list(batch), stages), inputs, batch_size
        )

    @backend.trace_function
    def _align_batch(self, inputs: list[Tensor], stages: bool) -> dict[str, Tensor]:
        images, poses = inputs[0], self.compute_poses(inputs, training=False)
        if not stages:
            return self.aligner.compute_alignment_outputs(poses[-1], images)
        stage_outputs = [self.aligner.compute_alignment_outputs(pose, images) for pose in poses]
        return {
            name: ops.stack([outputs[name] for outputs in stage_outputs], axis=1)
            for name in stage_outputs[0]
        }

    def compute_serving_outputs(self, images: Tensor, classify: bool = True) -> dict[str, Tensor]:
        if not classify:
            pose = self.compute_poses(images, training=False)[-1]
            return self.aligner.compute_alignment_outputs(pose, images)
        poses, aligned, outputs = self.run_forward_pass(images, training=False)
        alignment_outputs = self.aligner.compute_alignment_outputs(poses[-1], images, aligned)
        return {**alignment_outputs, **self.name_outputs(outputs)}

    def get_export_spec(self, aligner_only: bool = False) -> ExportSpec:
        spec = super().get_export_spec(aligner_only)
        return dataclasses.replace(spec, tracked_layer=self.aligner) if aligner_only else spec

    # Training

    def compile(
        self,
        *args: Any,
        aligner_lr_ratio: float = ALIGNER_LR_RATIO,
        aligner_delay: int = 0,
        corner_weight: float = 4.0,
        aligner_clipnorm: float | None = ALIGNER_CLIPNORM,
        **kwargs: Any,
    ) -> None:
        """Runs `keras.Model.compile`, and configures the training of the aligner.

        Args:
            *args: The positional arguments of `keras.Model.compile`.
            aligner_lr_ratio: The aligner's learning rate divided by the optimizer's, which the
                other layers use. Schedules and callbacks change both. The paper uses 0.01. With
                corner supervision and a warm-up, 1 is stable and converges faster.
            aligner_delay: The number of initial steps in which the aligner is not updated, while
                the downstream network learns enough to give it a useful gradient.
            corner_weight: The weight of the corner loss, if the target has `perturbation`.
            aligner_clipnorm: The maximum norm of the gradient of one image's loss with respect to a
                stage's update, or `None` for no limit. Without it, the gradient of a nearly folded
                or blank view dominates its batch.
            **kwargs: The keyword arguments of `keras.Model.compile`.

        Raises:
            ValueError: If one of the four aligner arguments is out of range.
        """
        validate_non_negative("aligner_lr_ratio", aligner_lr_ratio)
        validate_integer("aligner_delay", aligner_delay, minimum=0)
        validate_non_negative("corner_weight", corner_weight)
        if aligner_clipnorm is not None and not aligner_clipnorm > 0:
            raise ValueError(f"aligner_clipnorm is {aligner_clipnorm!r}, expected more than 0")
        super().compile(*args, **kwargs)
        self.aligner_lr_ratio = aligner_lr_ratio
        self.aligner_delay = aligner_delay
        self.corner_weight = corner_weight
        self.aligner_clipnorm = aligner_clipnorm

    def compute_training_loss(self, batch: ReplicaBatch, training: bool) -> StepLoss:
        """Adds the corner loss to the objective. The logged loss omits it, as `val_loss` does."""
        if not training:
            return super().compute_training_loss(batch, training)
        inputs, targets, sample_weight = keras.utils.unpack_x_y_sample_weight(batch.data)
        labels, perturbation = split_targets(targets)
        sample_weight = get_labels(sample_weight)
        clipnorm = self._compute_clipnorm(batch, sample_weight)
        poses, _, predictions = self.run_forward_pass(inputs, training, clipnorm)

        metric_inputs = MetricInputs(inputs, labels, predictions, sample_weight)
        loss = self.compute_mean_loss(batch, metric_inputs, training)
        if perturbation is None or not self.corner_weight or not self.aligner.stages:
            return StepLoss(loss, loss, metric_inputs)
        corner_losses = compute_corner_loss(self.aligner, poses[1:], poses[0].source, perturbation)
        if sample_weight is not None:
            corner_losses *= ops.reshape(ops.cast(sample_weight, "float32"), (-1,))
        return StepLoss(loss + self.corner_weight * ops.mean(corner_losses), loss, metric_inputs)

    def _compute_clipnorm(self, batch: ReplicaBatch, sample_weight: Any) -> Tensor | None:
        """Returns `aligner_clipnorm` times the weight of each image's loss in the objective."""
        if self.aligner_clipnorm is None:
            return None
        clipnorm = self.aligner_clipnorm / ops.cast(batch.global_row_count, "float32")
        if ops.is_tensor(sample_weight):
            magnitudes = ops.abs(ops.cast(sample_weight, "float32"))
            magnitudes = ops.reshape(magnitudes, (ops.shape(magnitudes)[0], -1))
            clipnorm *= ops.max(magnitudes, axis=1, keepdims=True)
        return self.optimizer.scale_loss(clipnorm)

    def get_scaled_variables(self) -> list[keras.Variable]:
        return self.aligner.trainable_weights

    def compute_step_ratio(self) -> Tensor:
        if not self.aligner_delay:
            return self.aligner_lr_ratio
        is_delay_over = self.optimizer.iterations >= self.aligner_delay
        return ops.where(is_delay_over, float(self.aligner_lr_ratio), 0.0)

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Tensor:
        """Returns the compiled loss of the labels, without the corner loss."""
        return super().compute_loss(x, get_labels(y), y_pred, get_labels(sample_weight), training)

    def compute_metrics(
        self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None
    ) -> dict[str, Tensor]:
        """Updates the compiled metrics with the labels, and returns the logs."""
        return super().compute_metrics(x, get_labels(y), y_pred, get_labels(sample_weight))

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "input_shape": self.input_shape[1:],
            "aligner": serialize_object(self.aligner),
        }
