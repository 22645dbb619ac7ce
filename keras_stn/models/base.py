"""The base class of every model: input validation, the training step, export and serialization."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import keras
import numpy as np

from keras_stn import backend
from keras_stn.backend.training import (
    DistributedModel,
    ReplicaBatch,
    is_called_by_fit,
    minimize,
    update_loss_metric,
)
from keras_stn.inference.preprocessing import Framing
from keras_stn.models.batching import map_equal_batches
from keras_stn.models.export_spec import ExportSpec
from keras_stn.models.input_validation import validate_data, validate_images
from keras_stn.models.intensity_scaling import scale_uint16_images
from keras_stn.models.model_config import create_model_config, deserialize_model_config
from keras_stn.models.step_loss import MetricInputs, StepLoss
from keras_stn.serialization import deserialize_object
from keras_stn.validation import Shape, Tensor, validate_integer, validate_shape

ALIGNER_LR_RATIO = 0.03
"""Default `aligner_lr_ratio`. At 1.0, Adam's first updates to the zero-initialized `PSTN` head move
the sampling grid outside the object, where the gradient with respect to the transform vanishes."""


class PoseModel(DistributedModel):
    """A functional model that estimates a pose in images with values in 0..255.

    A subclass implements `align` and `compute_serving_outputs`. It overrides
    `compute_training_loss` if it needs more than the compiled loss, and `get_export_spec` if the
    defaults do not fit it.

    Args:
        inputs: The `images` input of the functional graph.
        outputs: The outputs of the functional graph.
        metadata: JSON-serializable values to save with the model.
        name: The name of the model.
        trainable: Sets `trainable` on every layer. `None` leaves each layer as it is.
    """

    compile_options: ClassVar[tuple[str, ...]] = ()
    """The extra arguments of `compile`. Each is saved from the attribute of the same name."""
    layer_config_keys: ClassVar[tuple[str, ...]] = ()
    """The entries of `get_config` that hold serialized layers."""
    predicts_with_xla_sampler: ClassVar[bool] = False
    """Whether `predict` warps so many views that compiling for each batch size saves time."""

    def __init__(
        self,
        inputs: keras.KerasTensor,
        outputs: Any,
        metadata: dict[str, Any] | None = None,
        name: str | None = None,
        trainable: bool | None = None,
    ) -> None:
        super().__init__(inputs, outputs, name=name, trainable=trainable)
        self.metadata = metadata or {}

    # Inputs

    @property
    def framing(self) -> Framing:
        """The preprocessing config: a function from a Pillow image of any size to an input."""
        return Framing(**self.metadata.get("framing", {"shape": self.input_shape[1:]}))

    @property
    def validates_pixel_range(self) -> bool:
        """Whether images must be in 0..255, so that rescaled ones raise `ValueError`."""
        return True

    def validate_input_shape(self, shape: Shape) -> None:
        """Raises `ValueError` unless a batch of images of this `shape` fits `input_shape`."""
        axes = zip(self.input_shape, ("batch", "height", "width", "channels"), strict=True)
        validate_shape("images", shape, [length or axis_name for length, axis_name in axes])

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        if self.validates_pixel_range:
            validate_images(inputs)
        return super().__call__(self._scale_inputs(inputs), *args, **kwargs)

    def fit(self, x: Any = None, *args: Any, **kwargs: Any) -> keras.callbacks.History:
        """Runs `keras.Model.fit`. Images in 0..1 raise `ValueError`, as in the methods below."""
        with self._validate_data(kwargs.get("validation_data")) as validation_data:
            if validation_data is not None:
                kwargs["validation_data"] = validation_data
            return self._call_validated(super().fit, x, *args, **kwargs)

    def evaluate(self, x: Any = None, *args: Any, **kwargs: Any) -> Any:
        """Runs `keras.Model.evaluate` on validated images."""
        if is_called_by_fit(kwargs):  # `fit` has validated `x` and is reading it
            return super().evaluate(x, *args, **kwargs)
        return self._call_validated(super().evaluate, x, *args, **kwargs)

    def predict(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        """Runs `keras.Model.predict` on validated images."""
        return self._call_validated(super().predict, x, *args, **kwargs)

    def train_on_batch(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        """Runs `keras.Model.train_on_batch` on validated images."""
        return self._call_validated(super().train_on_batch, x, *args, **kwargs)

    def test_on_batch(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        """Runs `keras.Model.test_on_batch` on validated images."""
        return self._call_validated(super().test_on_batch, x, *args, **kwargs)

    def predict_on_batch(self, x: Any) -> Any:
        """Runs `keras.Model.predict_on_batch` on validated images."""
        return self._call_validated(super().predict_on_batch, x)

    def _call_validated(
        self, method: Callable[..., Any], data: Any, /, *args: Any, **kwargs: Any
    ) -> Any:
        with self._validate_data(data) as validated_data:
            return method(validated_data, *args, **kwargs)

    def _validate_data(self, data: Any) -> contextlib.AbstractContextManager[Any]:
        return validate_data(data) if self.validates_pixel_range else contextlib.nullcontext(data)

    def _scale_inputs(self, data: Any) -> Any:
        """Scales uint16 images to 0..255 if the model has a 16-bit intensity range."""
        if not self.metadata.get("framing", {}).get("levels"):
            return data
        return scale_uint16_images(data, self.framing)

    # Training, evaluation and prediction steps

    def compute_training_loss(self, batch: ReplicaBatch, training: bool) -> StepLoss:
        """Runs the forward pass and computes the loss. By default, that is the compiled loss.

        Args:
            batch: This replica's `(inputs, targets)` or `(inputs, targets, sample_weight)`.
            training: `True` in `train_step` and `False` in `test_step`.

        Returns:
            The objective to minimize, and the values to log.
        """
        inputs, targets, sample_weight = keras.utils.unpack_x_y_sample_weight(batch.data)
        predictions = self(inputs, training=training)
        metric_inputs = MetricInputs(inputs, targets, predictions, sample_weight)
        loss = self.compute_mean_loss(batch, metric_inputs, training)
        return StepLoss(loss, loss, metric_inputs)

    def get_scaled_variables(self) -> list[keras.Variable]:
        """Returns the variables whose update `train_step` multiplies by `compute_step_ratio()`."""
        return []

    def compute_step_ratio(self) -> Tensor:
        """Returns the learning rate of `get_scaled_variables()` divided by the optimizer's."""
        return 1.0

    def train_step(self, data: Any) -> dict[str, Tensor]:
        """Takes one optimizer step on `compute_training_loss`, and returns the logs."""
        batch = self.create_replica_batch(data)

        def compute_objective() -> tuple[Tensor, StepLoss]:
            step_loss = self.compute_training_loss(batch, training=True)
            return step_loss.objective, step_loss

        step_loss = minimize(
            self.optimizer,
            compute_objective,
            self.trainable_weights,
            loss_weight=batch.batch_fraction,
            scaled_variables=self.get_scaled_variables(),
            step_ratio=self.compute_step_ratio(),
        )
        return self.update_metrics(batch, step_loss)

    def test_step(self, data: Any) -> dict[str, Tensor]:
        """Evaluates `compute_training_loss` in inference mode, and returns the logs."""
        batch = self.create_replica_batch(data)
        with backend.enable_xla_sampler():
            step_loss = self.compute_training_loss(batch, training=False)
        return self.update_metrics(batch, step_loss)

    def predict_step(self, data: Any) -> Tensor:
        """Returns the outputs for one batch."""
        batch = self.create_replica_batch(data)
        sampler_context = (
            backend.enable_xla_sampler()
            if self.predicts_with_xla_sampler
            else contextlib.nullcontext()
        )
        with sampler_context:
            (outputs,) = batch.remove_padding(super().predict_step(batch.data))
        return outputs

    def create_replica_batch(self, data: Any) -> ReplicaBatch:
        """Wraps the `data` of one step, after scaling any uint16 images."""
        return ReplicaBatch(self._scale_inputs(data))

    def compute_mean_loss(
        self, batch: ReplicaBatch, metric_inputs: MetricInputs, training: bool
    ) -> Tensor:
        """Returns the compiled loss as a mean over this replica's rows."""
        # Keras divides by the number of replicas, which is correct only for even batches.
        return self.compute_loss(*metric_inputs, training) * batch.replica_count

    def update_metrics(self, batch: ReplicaBatch, step_loss: StepLoss) -> dict[str, Tensor]:
        """Updates `loss` and the compiled metrics with one batch, and returns the logs."""
        update_loss_metric(self, step_loss.logged_loss, batch.row_count)
        if step_loss.metric_inputs is None:
            return self.get_metrics_result()
        return self.compute_metrics(*batch.remove_padding(*step_loss.metric_inputs))

    # Batched inference and export

    def map_batches(
        self, function: Callable[..., Any], inputs: Sequence[np.ndarray], batch_size: int
    ) -> Any:
        """Validates the images, calls `function` on batches, and concatenates its results.

        Args:
            function: Takes one tensor for each input, and returns a nested structure of tensors.
            inputs: Arrays with one row for each image. The first is the images.
            batch_size: The number of images in each call.

        Returns:
            The structure that `function` returns, as NumPy arrays.
        """
        validate_integer("batch_size", batch_size)
        self.validate_input_shape(inputs[0].shape)
        validate_integer("the number of images", len(inputs[0]))
        if self.validates_pixel_range:
            validate_images(inputs)
        return map_equal_batches(
            lambda *batch: function(*self._scale_inputs(batch)), inputs, batch_size
        )

    def compute_serving_outputs(self, images: Tensor, classify: bool = True) -> dict[str, Tensor]:
        """Computes the outputs of an export's `serving_default` signature.

        Args:
            images: `(batch, height, width, channels)`, 0..255.
            classify: Whether to add the predictions, such as `probabilities`.

        Returns:
            The outputs of `align` as tensors and, if `classify`, the predictions.
        """
        raise NotImplementedError

    def compute_reference_outputs(
        self, images: np.ndarray, classify: bool = True
    ) -> dict[str, Tensor]:
        """Computes the outputs of `compute_serving_outputs` through the public methods."""
        return self.align(images)

    def build_serving_function(self, *output_names: str) -> Callable[[Tensor], dict[str, Tensor]]:
        """Returns a traced `compute_serving_outputs` that computes only `output_names`."""

        def compute_selected_outputs(images: Tensor) -> dict[str, Tensor]:
            outputs = self.compute_serving_outputs(images)
            return {name: value for name, value in outputs.items() if name in output_names}

        return backend.trace_with_xla_sampler(compute_selected_outputs)

    def get_export_spec(self, aligner_only: bool = False) -> ExportSpec:
        """Describes how to export this model.

        Args:
            aligner_only: Whether to leave out the predictions. It has no effect on a model that
                only aligns.

        Returns:
            The signatures to export, and the settings of their verification.
        """
        classify = not aligner_only
        return ExportSpec(
            compute_outputs=lambda images: self.compute_serving_outputs(images, classify),
            compute_reference_outputs=lambda images: self.compute_reference_outputs(
                images, classify
            ),
            tracked_layer=self,
        )

    # Serialization

    def get_config(self) -> dict[str, Any]:
        return create_model_config(self, self.metadata)

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        return cls(**deserialize_model_config(config, cls.layer_config_keys))

    def get_compile_config(self) -> dict[str, Any]:
        config = super().get_compile_config()
        if not config:
            return config
        return {**config, **{name: getattr(self, name) for name in self.compile_options}}

    def compile_from_config(self, config: dict[str, Any]) -> None:
        # Without this override, Keras does not restore a model that overrides `compile`.
        self.compile(**deserialize_object(config))
        self.optimizer.build(self.trainable_weights)
