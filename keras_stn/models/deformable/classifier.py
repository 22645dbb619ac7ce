"""The deformable classifier of Shen and Amit. Equation and section numbers are their paper's."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Any, Never, Unpack

import keras
import numpy as np
import numpy.typing as npt
from keras import ops

from keras_stn import backend
from keras_stn.backend.training import ReplicaBatch, minimize, stop_gradient_recording
from keras_stn.geometry.coordinates import compute_aspect_ratio
from keras_stn.geometry.registry import FamilyLike
from keras_stn.geometry.sampling import convert_images
from keras_stn.layers.temperature import Temperature
from keras_stn.models.backbones import requires_pixel_range
from keras_stn.models.base import PoseModel
from keras_stn.models.deformable import losses, reference_pose, training_views
from keras_stn.models.deformable.class_stn import ClassSTN
from keras_stn.models.deformable.export_settings import adapt_export_spec_to_search
from keras_stn.models.deformable.losses import SCORE_LOSSES, ScoreLoss
from keras_stn.models.deformable.poses import join_pose
from keras_stn.models.deformable.search_config import (
    DEFAULT_KEEP,
    SEARCH_CONFIG_FIELDS,
    BeamSizes,
    SearchConfig,
    Starts,
)
from keras_stn.models.deformable.search_layer import LatentTransformSearch
from keras_stn.models.deformable.search_options import (
    SearchOptions,
    build_search,
    validate_option_names,
)
from keras_stn.models.export_spec import ExportSpec
from keras_stn.models.input_validation import create_image_input
from keras_stn.models.network_notation import AUTO, DEFAULT_SEARCH_CLASSIFIER, Auto
from keras_stn.models.pose_classifier import PoseClassifier
from keras_stn.models.step_loss import MetricInputs, StepLoss
from keras_stn.serialization import register_serializable, serialize_object
from keras_stn.validation import (
    Shape,
    Size,
    Tensor,
    validate_batch_size,
    validate_integer,
    validate_keys,
    validate_non_negative,
)

_ALIGN_BATCH_SIZE = 128


@register_serializable
class DeformableClassifier(PoseClassifier, PoseModel):
    """Classifies objects in any pose from few labels, and estimates the pose without pose labels.

    For each class, a `LatentTransformSearch` finds the pose in which the classifier scores that
    class highest. The input is `images`, `(batch, height, width, channels)` in 0..255, and the
    output is class probabilities, `(batch, num_classes)`.

    Args:
        input_shape: `(height, width, channels)`. Height and width may be `None`.
        num_classes: The number of classes. Required unless `classifier` has its own last layer.
        classifier: The network that scores a view: `build_network`'s notation, a Keras model or
            the path of a `.keras` file. It can also be a complete `LatentTransformSearch`; the
            arguments from `family` on must then keep their defaults.
        class_names: The label of each class. Defaults to the class indices.
        metadata: JSON-serializable values to save with the model.
        name: The name of the model.
        trainable: Sets `trainable` on every layer. `None` leaves each layer as it is.
        family: A `TransformFamily` or its name.
        proposer: A `ClassSTN`, or the notation of its trunk. It adds one start for each class.
        starts: The initializations: a number of evenly spaced rotations, or rows of parameters.
            Defaults to 8 for the rotation and similarity families, and otherwise to 1.
        mirror: Whether to add the mirror image of each start.
        steps: The number of refinement steps.
        refine: `"gradient"` for gradient ascent, or `"probe"` for coordinate search.
        step_size: The root mean square of the first step over the parameters. The default is
            `LatentTransformSearch`'s.
        decay: The ratio of each step's size to the previous one's.
        penalty: The weight of the family's distance from the start.
        keep: The beam sizes: the `(classes, starts)` that remain before each step; the last entry
            repeats. `None` is the paper's unpruned search.
        output_size: `(height, width)` of the views. `"auto"` is the classifier's input size if it
            has one, and otherwise the images' size, limited to 32 for the default classifier and
            for images of unknown size. `None` is the same without the limit.
        normalization: How views are scaled: `"standardize"`, `"unit"`, or `None` to keep their
            values. `"auto"` standardizes, except for a network that rescales its own input.
        round_view: Whether to zero each view outside its inscribed circle. `"auto"` does so if
            the images are square and `starts` is a number above 1.
        fill_mode: How points outside the image are filled, as in `Warp`.
        fill_value: The value outside the image if `fill_mode` is `"constant"`.
        chunk_size: The number of views in memory at once. Defaults to as many as hold 200,000
            pixels.
        **unknown_options: Not accepted: the error lists the valid options.

    Raises:
        ValueError: If an option is unknown or invalid, or if `num_classes` or `class_names`
            disagrees with the classifier's output.

    Examples:
        >>> model = DeformableClassifier((28, 28, 1), 10, family="rotation", mirror=True, steps=0)
        >>> sorted(model.align(np.zeros((2, 28, 28, 1))))
        ['aligned', 'angle', 'corners', 'homography', 'mirrored']
    """

    compile_options = ("l2", "rivals", "pose_weight", "aligner_lr_ratio", "training_search")
    layer_config_keys = ("classifier",)
    predicts_with_xla_sampler = True

    def __init__(
        self,
        input_shape: Shape,
        num_classes: int | None = None,
        classifier: str | keras.Layer = DEFAULT_SEARCH_CLASSIFIER,
        class_names: Sequence[str] | None = None,
        metadata: dict[str, Any] | None = None,
        name: str | None = None,
        trainable: bool | None = None,
        *,
        family: FamilyLike = "rotation",
        proposer: str | ClassSTN | None = None,
        starts: Starts | None = None,
        mirror: bool = False,
        steps: int = 4,
        refine: str = "gradient",
        step_size: float | None = None,
        decay: float = 0.6,
        penalty: float = 0.0,
        keep: BeamSizes | None = DEFAULT_KEEP,
        output_size: Size | Auto | None = AUTO,
        normalization: str | None = AUTO,
        round_view: bool | Auto = AUTO,
        fill_mode: str = "nearest",
        fill_value: float = 0.0,
        chunk_size: int | None = None,
        **unknown_options: Never,
    ) -> None:
        images = create_image_input(input_shape)
        validate_option_names(unknown_options)
        options = {
            "family": family,
            "proposer": proposer,
            "starts": starts,
            "mirror": mirror,
            "steps": steps,
            "refine": refine,
            "step_size": step_size,
            "decay": decay,
            "penalty": penalty,
            "keep": keep,
            "output_size": output_size,
            "normalization": normalization,
            "round_view": round_view,
            "fill_mode": fill_mode,
            "fill_value": fill_value,
            "chunk_size": chunk_size,
        }
        if isinstance(classifier, LatentTransformSearch):
            _validate_default_options(options)
            search = classifier
        else:
            search = build_search(input_shape, num_classes, classifier, options)
        to_probabilities = Temperature(name="probabilities")
        probabilities = to_probabilities(search(images)["scores"])
        super().__init__(images, probabilities, metadata=metadata, name=name, trainable=trainable)
        self.search = search
        self.to_probabilities = to_probabilities
        self.set_class_names(class_names, expected_count=num_classes)

    @property
    def classifier(self) -> keras.Layer:
        """The network that scores a view."""
        return self.search.classifier

    @property
    def validates_pixel_range(self) -> bool:
        return requires_pixel_range(self.search.normalize.mode, self.classifier)

    def with_search(self, **options: Unpack[SearchOptions]) -> DeformableClassifier:
        """Returns an uncompiled model that shares this one's networks, with another search.

        `with_search(keep=None, steps=10)` is the paper's unpruned search.

        Args:
            **options: Any of `LatentTransformSearch`'s arguments except `classifier`. The others
                keep this model's values.

        Returns:
            The new model. It has a copy of the reference poses and of the temperature.

        Raises:
            ValueError: If an option is unknown or invalid.
        """
        validate_option_names(options)
        shared_objects = {
            "classifier": self.classifier,
            "family": self.search.family,
            "proposer": self.search.proposer,
        }
        search = LatentTransformSearch(**{**self.search.get_config(), **shared_objects, **options})
        model = DeformableClassifier(
            self.input_shape[1:],
            classifier=search,
            class_names=self.class_names,
            metadata=self.metadata,
        )
        search.references.assign(self.search.references)
        model.to_probabilities.set_weights(self.to_probabilities.get_weights())
        return model

    def without_search(self) -> DeformableClassifier:
        """Returns an uncompiled model that applies the same classifier to untransformed images."""
        return self.with_search(starts=1, steps=0, mirror=False, proposer=None)

    # Training

    def compile(
        self,
        optimizer: str | keras.Optimizer | None = "adam",
        loss: Any = "hinge",
        *args: Any,
        l2: float = 1e-4,
        rivals: int | None = 1,
        pose_weight: float | Sequence[float] = 0.0,
        aligner_lr_ratio: float = 0.3,
        training_search: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        """Configures the model for training with Algorithm 1.

        Args:
            optimizer: A Keras optimizer or its name.
            loss: `"hinge"`, `"one_against_rest"`, `"softmax"` or a `ScoreLoss`, which apply to the
                scores; or any other Keras loss, which applies to the probabilities.
            *args: Further positional arguments of `keras.Model.compile`.
            l2: The weight of the classifier's squared kernels, relative to the batch's mean loss.
            rivals: The number of hard negatives: the update uses the best view of the true class
                and of this many other classes. 1 is exact for the hinge, and `None` uses all.
            pose_weight: The weight of a loss that ranks the true class's best view above a
                randomly rotated copy of it. One number, or one for each class.
            aligner_lr_ratio: The proposer's learning rate divided by the optimizer's.
            training_search: The search settings that differ in training, such as `{"steps": 0}`:
                any of `starts`, `steps`, `refine`, `step_size`, `decay`, `penalty` and `keep`.
            **kwargs: Further arguments of `keras.Model.compile`, such as `metrics`.

        Raises:
            ValueError: If an argument is out of range, or `training_search` has an unknown key.
        """
        pose_weights = _normalize_pose_weights(pose_weight, self.num_classes)
        validate_non_negative("l2", l2)
        validate_non_negative("aligner_lr_ratio", aligner_lr_ratio)
        if rivals is not None:
            validate_integer("rivals", rivals)
        overrides = dict(training_search or {})
        validate_keys("training_search", overrides, set(SEARCH_CONFIG_FIELDS - {"mirror"}))
        training_config = dataclasses.replace(self.search.search_config, **overrides)
        self.search.validate_search_config(training_config)

        loss = ScoreLoss(loss) if loss in SCORE_LOSSES else loss
        super().compile(optimizer, loss, *args, **kwargs)
        self.l2 = l2
        self.rivals = rivals
        self.pose_weight = pose_weights
        self.aligner_lr_ratio = aligner_lr_ratio
        self.training_search = {name: getattr(training_config, name) for name in overrides}
        self._training_search_config = training_config
        if self.optimizer is not None and not self.optimizer.built:
            # Otherwise the first update would build it for the classifier's weights only.
            self.optimizer.build(self.trainable_weights)

    def fit(
        self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any
    ) -> keras.callbacks.History:
        """Trains with Algorithm 1, which alternates between the search and a weight update.

        Args:
            x: Images in 0..255, or any other data that `keras.Model.fit` accepts.
            y: Class indices or one-hot rows, unless `x` includes them.
            *args: Further positional arguments of `keras.Model.fit`.
            **kwargs: Further arguments of `keras.Model.fit`.

        Returns:
            The training history.

        Raises:
            ValueError: If a label in `y` is out of range. No weight has changed by then.
        """
        if y is not None:
            backend.convert_to_class_indices(np.asarray(y), self.num_classes)
        return super().fit(x, y, *args, **kwargs)

    def warm_start(self, x: Any, y: Any = None, **options: Any) -> keras.callbacks.History:
        """Trains on upright images without the search, which sets each class's reference pose.

        It uses the `compile` arguments of this model, with a new optimizer.

        Args:
            x: Upright images, as in `fit`.
            y: Their labels, as in `fit`.
            **options: Further arguments of `fit`, such as `epochs`.

        Returns:
            The training history.

        Raises:
            ValueError: If the model is not compiled.
        """
        if not self.compiled:
            raise ValueError("the model is not compiled: call compile() before warm_start()")
        upright_model = self.without_search()
        upright_model.compile_from_config({**self.get_compile_config(), "training_search": None})
        return upright_model.fit(x, y, **options)

    def train_step(self, data: Any) -> dict[str, Tensor]:
        """Updates the classifier, and then any proposer. Returns the classifier's logs."""
        logs = self.update_classifier(data)
        if self.search.proposer is not None and self.search.proposer.trainable_weights:
            self.update_proposer(data)
        return logs

    def update_classifier(self, data: Any, search: bool = True) -> dict[str, Tensor]:
        """Runs one iteration of Algorithm 1 on a batch.

        Args:
            data: `(images, labels)` or `(images, labels, sample_weight)`.
            search: Whether to search for the poses. If not, the images are taken to be upright.

        Returns:
            The logs.
        """
        batch = self.create_replica_batch(data)
        config = self._training_search_config if search else None

        def compute_objective() -> tuple[Tensor, StepLoss]:
            step_loss = self._compute_classifier_loss(batch, config)
            return step_loss.objective, step_loss

        weights = self.classifier.trainable_weights
        step_loss = minimize(
            self.optimizer, compute_objective, weights, loss_weight=batch.batch_fraction
        )
        return self.update_metrics(batch, step_loss)

    def update_proposer(self, data: Any) -> None:
        """Updates the proposer with the classifier fixed (section 4).

        Args:
            data: `(images, labels)` or `(images, labels, sample_weight)`.
        """
        batch = self.create_replica_batch(data)
        if self.classifier.trainable_weights:
            # A learning rate schedule counts batches, and `update_classifier` has counted this one.
            self.optimizer.iterations.assign_sub(1)
        weights = self.search.proposer.trainable_weights
        minimize(
            self.optimizer,
            lambda: (self._compute_proposer_loss(batch), None),
            weights,
            loss_weight=batch.batch_fraction,
            scaled_variables=weights,
            step_ratio=self.aligner_lr_ratio,
        )

    def compute_training_loss(self, batch: ReplicaBatch, training: bool) -> StepLoss:
        """Returns the classifier's loss. Evaluation uses the search that `predict` uses."""
        if training:
            return self._compute_classifier_loss(batch, self._training_search_config)
        images, _, _ = keras.utils.unpack_x_y_sample_weight(batch.data)
        return self._compute_score_loss(batch, self.search.find_best_poses(images).scores, False)

    def _compute_classifier_loss(
        self, batch: ReplicaBatch, config: SearchConfig | None
    ) -> StepLoss:
        images, targets, sample_weight = keras.utils.unpack_x_y_sample_weight(batch.data)
        images = convert_images(images)
        labels = backend.convert_to_class_indices(targets, self.num_classes)
        has_pose_loss = any(self.pose_weight)

        # Algorithm 1, lines 3 to 5: maximize over the poses, with the weights fixed.
        with stop_gradient_recording(), backend.enable_xla_sampler():
            class_indices, poses = training_views.select_candidates(
                self.search, batch, images, labels, config, self.rivals
            )
            if has_pose_loss:
                views = training_views.sample_views_with_negative(self.search, batch, images, poses)
            else:
                views = self.search.sample_views(images, poses)

        # Lines 6 and 7: equation 9 as a function of the weights, with the poses fixed.
        view_scores = self.search.score_views(views, training=True)
        scores = training_views.gather_class_scores(view_scores[:, : poses.shape[1]], class_indices)
        step_loss = self._compute_score_loss(batch, scores, training=True)
        squared_kernels = losses.sum_squared_kernels(self.classifier.trainable_weights)
        objective = step_loss.objective + self.l2 * squared_kernels
        if has_pose_loss:
            objective = objective + losses.compute_pose_loss(
                view_scores[:, 0], view_scores[:, -1], labels, self.pose_weight, sample_weight
            )
        return step_loss._replace(objective=objective)

    def _compute_score_loss(self, batch: ReplicaBatch, scores: Tensor, training: bool) -> StepLoss:
        """Applies the compiled loss to `scores`. The metrics always get probabilities."""
        images, targets, sample_weight = keras.utils.unpack_x_y_sample_weight(batch.data)
        metric_inputs = MetricInputs(images, targets, self.to_probabilities(scores), sample_weight)
        loss_inputs = metric_inputs
        if isinstance(self.loss, ScoreLoss):
            loss_inputs = metric_inputs._replace(predictions=scores)
        loss = self.compute_mean_loss(batch, loss_inputs, training)
        return StepLoss(loss, loss, metric_inputs)

    def _compute_proposer_loss(self, batch: ReplicaBatch) -> Tensor:
        """Returns a loss that raises each class's score at its proposal, on images of every class.

        The gradient leads only to the nearest local maximum. So if the training search has several
        starts, the proposer imitates the poses that it finds instead.
        """
        images, targets, _ = keras.utils.unpack_x_y_sample_weight(batch.data)
        images, config = convert_images(images), self._training_search_config
        proposals = self.search.proposer(images, training=True)
        if config.start_count <= 1:
            poses = join_pose(proposals)
            gradients = self.search.compute_class_gradients(images, poses, config.penalty)
            return losses.compute_score_ascent_loss(proposals, gradients)
        labels = backend.convert_to_class_indices(targets, self.num_classes)
        with backend.enable_xla_sampler():
            result = training_views.find_training_poses(self.search, batch, images, labels, config)
        return losses.compute_imitation_loss(
            proposals, result.poses, labels, self.search.family, compute_aspect_ratio(images)
        )

    def scale_scores(self, factor: float) -> None:
        self.to_probabilities.factor.assign(self.to_probabilities.factor * factor)

    def get_class_specific_weights(self) -> list[keras.Variable]:
        return [*self.to_probabilities.weights, self.search.references]

    # Poses

    def set_reference(self, images: npt.ArrayLike, labels: npt.ArrayLike) -> None:
        """Defines `images` as upright and unmirrored, for the classes in `labels`.

        One image for each class is enough; with several, the most frequent pose counts. No
        prediction changes. Call it after training.

        Args:
            images: `(batch, height, width, channels)`, 0..255.
            labels: The class of each image, or one class for all.

        Raises:
            ValueError: If the family cannot rotate, or a label is out of range.
        """
        images = np.asarray(images)
        labels = self._convert_labels(labels, images)
        if not self.search.family.rotates:
            raise ValueError(
                f"family is {type(self.search.family).__name__}, which has no angle, expected a "
                "family that rotates"
            )
        outputs = self.map_batches(partial(self._align, False), [images, labels], _ALIGN_BATCH_SIZE)
        references = self.search.references.numpy()
        for label in np.unique(labels):
            is_in_class = labels == label
            references[label] = reference_pose.estimate_reference_pose(
                outputs["angle"][is_in_class], outputs["mirrored"][is_in_class]
            )
        self.search.references.assign(references)

    def align(
        self,
        images: npt.ArrayLike,
        labels: npt.ArrayLike | None = None,
        batch_size: int = _ALIGN_BATCH_SIZE,
    ) -> dict[str, np.ndarray]:
        """Estimates each image's pose, and warps the image to its class's reference pose.

        Args:
            images: `(batch, height, width, channels)`, 0..255.
            labels: The class to align each image as, or one class for all. Defaults to the
                predicted classes.
            batch_size: The number of images in memory at once.

        Returns:
            A dict of `aligned`, 0..255; `corners`, `(batch, 4, 2)` in input pixels; `homography`,
                `(batch, 3, 3)` from aligned to input pixels, or a spline's `control_points`;
                `mirrored`, `(batch,)`; and, if the family can rotate, `angle`, `(batch,)`. The
                object is the upright one, mirrored left to right if `mirrored`, and then rotated
                counterclockwise by `angle` degrees.

        Raises:
            ValueError: If `images` or `labels` has the wrong shape, or a label is out of range.
        """
        images = np.asarray(images)
        inputs = [images] if labels is None else [images, self._convert_labels(labels, images)]
        return self.map_batches(partial(self._align, True), inputs, batch_size)

    def class_views(self, images: npt.ArrayLike, batch_size: int = 32) -> dict[str, np.ndarray]:
        """Finds every class's best view of each image, with no class pruned.

        Args:
            images: `(batch, height, width, channels)`, 0..255.
            batch_size: The number of images in memory at once.

        Returns:
            A dict of `views`, `(batch, num_classes, height, width, channels)`, and their `scores`,
                `(batch, num_classes)`.
        """
        return self.map_batches(self._compute_class_views, [np.asarray(images)], batch_size)

    def templates(
        self, images: npt.ArrayLike, labels: npt.ArrayLike, relative: bool = True
    ) -> np.ndarray:
        """Computes the mean aligned image of each class.

        Args:
            images: `(batch, height, width, channels)`, 0..255.
            labels: The class of each image.
            relative: Whether the templates are upright as `set_reference` defined it. If not,
                they are oriented as the classifier's views are.

        Returns:
            `(num_classes, height, width, channels)`.

        Raises:
            ValueError: If a class has no image.
        """
        images = np.asarray(images)
        labels = self._convert_labels(labels, images)
        if missing_labels := set(range(self.num_classes)) - set(labels.tolist()):
            raise ValueError(
                f"no image has the label {min(missing_labels)}, expected at least one image of "
                "each class"
            )
        align_batch = partial(self._align, relative)
        aligned = self.map_batches(align_batch, [images, labels], _ALIGN_BATCH_SIZE)["aligned"]
        return np.stack([aligned[labels == label].mean(0) for label in range(self.num_classes)])

    def compute_serving_outputs(
        self,
        images: Tensor,
        classify: bool = True,
        labels: Tensor | None = None,
        relative: bool = True,
    ) -> dict[str, Tensor]:
        result = self.search.find_best_poses(images, labels)
        class_indices = backend.argmax(result.scores) if labels is None else labels  # Equation 8.
        outputs = self.compute_alignment_outputs(images, result.poses, class_indices, relative)
        if classify:
            outputs["probabilities"] = self.to_probabilities(result.scores)
        return outputs

    def compute_alignment_outputs(
        self, images: Tensor, poses: Tensor, class_indices: Tensor, relative: bool = True
    ) -> dict[str, Tensor]:
        """Computes the outputs of `align` for one class of each image.

        Args:
            images: `(batch, height, width, channels)`, 0..255.
            poses: Every class's pose, `(batch, num_classes, pose_size)`.
            class_indices: The class to align each image as, `(batch,)`.
            relative: Whether the outputs are relative to the reference poses.

        Returns:
            The outputs of `align`, as tensors.
        """
        references = ops.take(self.search.references, class_indices, axis=0)
        if not relative:
            references = ops.zeros_like(references)
        class_poses = backend.batch_gather(poses, class_indices)
        return reference_pose.compute_alignment_outputs(
            self.search, convert_images(images), class_poses, references
        )

    @backend.trace_with_xla_sampler
    def _align(
        self, relative: bool, images: Tensor, labels: Tensor | None = None
    ) -> dict[str, Tensor]:
        return self.compute_serving_outputs(images, False, labels, relative)

    @backend.trace_with_xla_sampler
    def _compute_class_views(self, images: Tensor) -> dict[str, Tensor]:
        result = self.search.find_best_poses(images, config=self.search.unpruned_config)
        return {"views": self.search.sample_views(images, result.poses), "scores": result.scores}

    def _convert_labels(self, labels: npt.ArrayLike, images: np.ndarray) -> np.ndarray:
        """Returns a validated class index for each image. A scalar applies to all."""
        labels = np.full(len(images), labels) if np.ndim(labels) == 0 else np.asarray(labels)
        validate_batch_size("labels", labels.shape, images.shape)
        return ops.convert_to_numpy(backend.convert_to_class_indices(labels, self.num_classes))

    # Export and serialization

    def get_export_spec(self, aligner_only: bool = False) -> ExportSpec:
        return adapt_export_spec_to_search(super().get_export_spec(aligner_only))

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "input_shape": self.input_shape[1:],
            "classifier": serialize_object(self.search),
        }


def _validate_default_options(options: dict[str, Any]) -> None:
    """Rejects search options beside a complete search layer, where they would have no effect."""
    defaults = DeformableClassifier.__init__.__kwdefaults__ or {}
    if names := [name for name, value in options.items() if value is not defaults[name]]:
        raise ValueError(
            f"classifier is already a LatentTransformSearch, expected no search options: pass "
            f"{', '.join(names)} to that layer"
        )


def _normalize_pose_weights(pose_weight: float | Sequence[float], num_classes: int) -> list[float]:
    weights = np.ravel(pose_weight).tolist()
    if len(weights) not in (1, num_classes):
        raise ValueError(f"pose_weight has {len(weights)} values, expected 1 or {num_classes}")
    for weight in weights:
        validate_non_negative("pose_weight", weight)
    return weights
