"""Classification under clutter that is absent from training (section 6 of the paper)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import numpy.typing as npt
from keras import ops

from keras_stn import backend
from keras_stn.backend.training import ReplicaBatch, stop_gradient_recording
from keras_stn.geometry.sampling import convert_images
from keras_stn.layers.base import GeometryLayer, outputs_probabilities
from keras_stn.layers.temperature import Temperature
from keras_stn.models.base import PoseModel
from keras_stn.models.cloning import clone_model
from keras_stn.models.deformable.classifier import DeformableClassifier
from keras_stn.models.deformable.export_settings import adapt_export_spec_to_search
from keras_stn.models.deformable.poses import make_class_indices
from keras_stn.models.deformable.search_layer import LatentTransformSearch, to_log_probabilities
from keras_stn.models.deformable.support_mask import SupportMask
from keras_stn.models.export_spec import ExportSpec
from keras_stn.models.input_validation import create_image_input
from keras_stn.models.network_notation import DEFAULT_SECOND_STAGE, build_network
from keras_stn.models.pose_classifier import PoseClassifier
from keras_stn.models.step_loss import MetricInputs, StepLoss
from keras_stn.serialization import register_serializable, serialize_object
from keras_stn.validation import Shape, Tensor, validate_shape


class MaskedViews(NamedTuple):
    """Every class's best view of each image.

    Attributes:
        poses: `(batch, num_classes, pose_size)`.
        views: The views, masked by the supports, `(batch, num_classes, height, width, channels)`.
    """

    poses: Tensor
    views: Tensor


class _MaskedScores(GeometryLayer):
    """Maps images to class scores: the search, the support masks, and the second stage.

    The class name and the attributes that hold layers are storage keys: they are part of the
    weight paths in `.keras` files.
    """

    def __init__(
        self, search: LatentTransformSearch, mask: SupportMask, second_stage: keras.Layer | None
    ) -> None:
        super().__init__(name="masked_scores")
        self.search = search
        self.mask = mask
        self.second_stage = second_stage

    def build(self, input_shape: Shape) -> None:
        num_classes = self.search.num_classes
        height, width, channels = self.search.view_shape
        if not self.mask.built:
            self.mask.build((None, num_classes, height, width, channels))
        self._stack_shape = height, width, num_classes * channels
        if self.second_stage is not None:
            batch_shape = None, *self._stack_shape
            scores = self.second_stage(keras.KerasTensor(batch_shape))
            validate_shape("the second stage's output", scores.shape, ("batch", num_classes))
            self._has_probabilities = outputs_probabilities(self.second_stage, batch_shape)

    def compute_output_spec(self, images: Tensor, training: bool | None = None) -> Tensor:
        return keras.KerasTensor((images.shape[0], self.search.num_classes), "float32")

    def call(self, images: Tensor, training: bool | None = None) -> Tensor:
        return self.compute_scores(self.compute_masked_views(images).views, training)

    def compute_masked_views(self, images: Tensor) -> MaskedViews:
        """Finds every class's best view, and masks it with that class's support."""
        poses = self.search.find_best_poses(images, config=self.search.unpruned_config).poses
        views = self.search.sample_views(convert_images(images), poses)
        return MaskedViews(poses, self.mask(views))

    def compute_scores(self, views: Tensor, training: bool | None = None) -> Tensor:
        """Maps the masked views to `(batch, num_classes)` scores."""
        if self.second_stage is None:
            view_scores = self.search.score_views(views)
            class_indices = make_class_indices(view_scores[:, :, 0])
            return backend.batch_gather(view_scores, class_indices, axis=2)
        stacked_views = ops.reshape(ops.transpose(views, (0, 2, 3, 1, 4)), (-1, *self._stack_shape))
        stacked_views = self.search.normalize(stacked_views)
        scores = backend.call_network(self.second_stage, stacked_views, training)
        return to_log_probabilities(scores) if self._has_probabilities else scores


@register_serializable
class SupportClassifier(PoseClassifier, PoseModel):
    """Masks each class's best view with that class's support, and classifies the masked views.

    A support is the region that a class's object covers in its reference pose, so masking removes
    the clutter around the object. Call `adapt` with clean, labeled images before anything else.
    The input is `images` in 0..255, and the output is class probabilities.

    Args:
        deformable: A trained `DeformableClassifier`. The model keeps a frozen copy.
        second_stage: A network from the stacked masked views, `(height, width, num_classes *
            channels)`, to the classes: `build_network`'s notation or a Keras model. `fit` trains
            it. With `None`, each class's score is the deformable classifier's on its masked view.
        mask: A `SupportMask`. Defaults to a new one.
        class_names: The label of each class. Defaults to those of `deformable`.
        metadata: JSON-serializable values to save with the model. Defaults to those of
            `deformable`.
        name: The name of the model.
        trainable: Sets `trainable` on every layer. `None` leaves each layer as it is.

    Raises:
        TypeError: If `deformable` is not a `DeformableClassifier`.
        ValueError: If `second_stage` does not output one score for each class.

    Examples:
        >>> deformable = DeformableClassifier((16, 16, 1), 3, "GAP", family="translation", steps=0)
        >>> model = SupportClassifier(deformable, second_stage=None)
        >>> model.adapt(255 * np.eye(16)[None, :, :, None].repeat(3, axis=0), [0, 1, 2])
        >>> model.masked_views(np.ones((2, 16, 16, 1))).shape
        (2, 3, 16, 16, 1)
    """

    layer_config_keys = ("deformable", "second_stage", "mask")
    predicts_with_xla_sampler = True

    def __init__(
        self,
        deformable: DeformableClassifier,
        second_stage: str | keras.Layer | None = DEFAULT_SECOND_STAGE,
        mask: SupportMask | None = None,
        class_names: Sequence[str] | None = None,
        metadata: dict[str, Any] | None = None,
        name: str | None = None,
        trainable: bool | None = None,
    ) -> None:
        if not isinstance(deformable, DeformableClassifier):
            raise TypeError(
                f"deformable is a {type(deformable).__name__}, expected a DeformableClassifier"
            )
        if deformable.trainable:
            deformable = clone_model(deformable)
            deformable.trainable = False
        if isinstance(second_stage, str):
            second_stage = build_network(second_stage, deformable.num_classes, "second_stage")
        head = _MaskedScores(deformable.search, mask or SupportMask(), second_stage)
        images = create_image_input(deformable.input_shape[1:])
        to_probabilities = Temperature(name="probabilities")
        probabilities = to_probabilities(head(images))
        metadata = metadata or deformable.metadata
        super().__init__(images, probabilities, metadata=metadata, name=name, trainable=trainable)
        # These attribute names and their order are storage keys.
        self.deformable = deformable
        self.head = head
        self.to_probabilities = to_probabilities
        self.set_class_names(class_names or deformable.class_names)

    @property
    def validates_pixel_range(self) -> bool:
        return self.deformable.validates_pixel_range

    def adapt(self, images: npt.ArrayLike, labels: npt.ArrayLike) -> None:
        """Estimates the supports from the class templates.

        Args:
            images: Images without clutter, `(batch, height, width, channels)`, 0..255.
            labels: The class of each image.

        Raises:
            ValueError: If a class has no image.
        """
        self.head.mask.adapt(self.deformable.templates(images, labels, relative=False))

    def masked_views(self, images: npt.ArrayLike, batch_size: int = 32) -> np.ndarray:
        """Computes the masked views that the model classifies.

        Args:
            images: `(batch, height, width, channels)`, 0..255.
            batch_size: The number of images in memory at once.

        Returns:
            `(batch, num_classes, height, width, channels)`.
        """
        return self.map_batches(self._compute_masked_views, [np.asarray(images)], batch_size)

    def align(self, images: npt.ArrayLike, batch_size: int = 32) -> dict[str, np.ndarray]:
        """Aligns each image as the class that this model predicts.

        Args:
            images: `(batch, height, width, channels)`, 0..255.
            batch_size: The number of images in memory at once.

        Returns:
            The same outputs as `DeformableClassifier.align`.
        """
        return self.map_batches(self._align, [np.asarray(images)], batch_size)

    def compute_serving_outputs(self, images: Tensor, classify: bool = True) -> dict[str, Tensor]:
        poses, views = self.head.compute_masked_views(images)
        scores = self.head.compute_scores(views, training=False)
        outputs = self.deformable.compute_alignment_outputs(images, poses, backend.argmax(scores))
        if classify:
            outputs["probabilities"] = self.to_probabilities(scores)
        return outputs

    def compute_training_loss(self, batch: ReplicaBatch, training: bool) -> StepLoss:
        """Returns the compiled loss. Training records gradients only for the second stage."""
        if not training:
            return super().compute_training_loss(batch, training)
        images, targets, sample_weight = keras.utils.unpack_x_y_sample_weight(batch.data)
        with stop_gradient_recording(), backend.enable_xla_sampler():
            views = self.head.compute_masked_views(images).views
        probabilities = self.to_probabilities(self.head.compute_scores(views, training))
        metric_inputs = MetricInputs(images, targets, probabilities, sample_weight)
        loss = self.compute_mean_loss(batch, metric_inputs, training)
        return StepLoss(loss, loss, metric_inputs)

    def scale_scores(self, factor: float) -> None:
        self.to_probabilities.factor.assign(self.to_probabilities.factor * factor)

    @backend.trace_with_xla_sampler
    def _align(self, images: Tensor) -> dict[str, Tensor]:
        return self.compute_serving_outputs(images, classify=False)

    @backend.trace_with_xla_sampler
    def _compute_masked_views(self, images: Tensor) -> Tensor:
        return self.head.compute_masked_views(images).views

    def get_export_spec(self, aligner_only: bool = False) -> ExportSpec:
        return adapt_export_spec_to_search(super().get_export_spec(aligner_only))

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "deformable": serialize_object(self.deformable),
            "second_stage": serialize_object(self.head.second_stage),
            "mask": serialize_object(self.head.mask),
        }
