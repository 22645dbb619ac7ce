"""The search for each class's best transform, as a Keras layer."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_stn import backend
from keras_stn.geometry import Rotation, Similarity, TransformFamily, get_family, warp
from keras_stn.geometry.coordinates import compute_aspect_ratio, compute_pixel_centers
from keras_stn.geometry.interpolation import validate_fill_mode
from keras_stn.geometry.registry import FamilyLike
from keras_stn.geometry.sampling import convert_images
from keras_stn.layers.base import GeometryLayer, outputs_probabilities
from keras_stn.layers.preprocessing import ViewNormalization
from keras_stn.models.deformable.candidate_scorer import ChunkedScorer
from keras_stn.models.deformable.class_stn import ClassSTN
from keras_stn.models.deformable.poses import join_pose, make_class_indices, split_pose
from keras_stn.models.deformable.search_algorithm import SearchResult, maximize_class_scores
from keras_stn.models.deformable.search_config import (
    DEFAULT_KEEP,
    DEFAULT_STEP_SIZE,
    BeamSizes,
    SearchConfig,
    Starts,
)
from keras_stn.serialization import deserialize_object, register_serializable, serialize_object
from keras_stn.validation import (
    Shape,
    Size,
    Tensor,
    normalize_optional_size,
    validate_batch_size,
    validate_image_shape,
    validate_integer,
    validate_shape,
)

_DEFAULT_ROTATION_COUNT = 8
_DEFAULT_CHUNK_PIXELS = 200_000
_MIN_PROBABILITY = 1e-30


@register_serializable
class LatentTransformSearch(GeometryLayer):
    """Finds, for each class, the transform under which a classifier scores that class highest.

    Call it with `images`, `(batch, height, width, channels)`. It returns a dict of:

    - `scores`, `(batch, num_classes)`: each class's score in its best view.
    - `params`, `(batch, num_classes, family.num_params)`: the transform of that view.
    - `mirrored`, `(batch, num_classes)`: whether the view is flipped left to right after warping.

    A view is an image warped by one transform. The classifier always runs in inference mode, and
    no gradient passes through the layer: `DeformableClassifier` trains the classifier.

    Args:
        classifier: Any Keras layer or model, trained or not, from images to one score for each
            class. If it outputs probabilities, the scores are their logarithms.
        family: A `TransformFamily` or its name.
        proposer: A `ClassSTN`, which adds one start for each class.
        starts: The initializations: a number of evenly spaced rotations, of which the first is
            the identity, or rows of parameters. Defaults to 8 for the rotation and similarity
            families, and otherwise to 1.
        mirror: Whether to add the mirror image of each start.
        steps: The number of refinement steps. With 0 the search is the paper's exhaustive search.
        refine: `"gradient"` for gradient ascent, or `"probe"` for coordinate search, which tries
            a step in both directions along each parameter and needs no gradient.
        step_size: The root mean square of the first step over the parameters. Defaults to a
            quarter of the angle between evenly spaced starts for the rotation and similarity
            families, and otherwise to 0.04.
        decay: The ratio of each step's size to the previous one's.
        penalty: The weight of the family's distance from the start. It affects which pose is
            selected, but is not part of the returned `scores`.
        keep: The beam sizes: the `(classes, starts)` that remain before the first step, the
            second, and so on; the last entry repeats. Every view then counts for every class.
            `None` is the paper's unpruned search: every pair of a class and a start takes every
            step, and its views count only for its class.
        output_size: `(height, width)` of the views. Defaults to the classifier's input size, or
            else to the images' size.
        normalization: How views are scaled: `"standardize"`, `"unit"`, or `None` to keep their
            values.
        round_view: Whether to zero each view outside its inscribed circle, so that the corners
            that a rotation loses do not reveal the angle.
        fill_mode: How points outside the image are filled, as in `Warp`.
        fill_value: The value outside the image if `fill_mode` is `"constant"`.
        chunk_size: The number of views in memory at once. Defaults to as many as hold 200,000
            pixels.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    Raises:
        TypeError: If `classifier` is not a Keras layer or model.
        ValueError: If an option is unknown or invalid, or the family cannot represent `starts`.

    Examples:
        >>> top = keras.layers.Cropping2D(((0, 7), (3, 3)))
        >>> top_edge = keras.Sequential([top, keras.layers.Flatten()])
        >>> image = np.zeros((1, 8, 8, 1))
        >>> image[0, 3:5, 0] = 1  # On the left edge, which is 90 degrees from the top.
        >>> outputs = LatentTransformSearch(top_edge, "rotation", steps=0)(image)
        >>> np.degrees(outputs["params"][0, 0]).round()
        array([90.], dtype=float32)
    """

    def __init__(
        self,
        classifier: keras.Layer,
        family: FamilyLike = "rotation",
        proposer: ClassSTN | None = None,
        *,
        starts: Starts | None = None,
        mirror: bool = False,
        steps: int = 4,
        refine: str = "gradient",
        step_size: float | None = None,
        decay: float = 0.6,
        penalty: float = 0.0,
        keep: BeamSizes | None = DEFAULT_KEEP,
        output_size: Size | None = None,
        normalization: str | None = None,
        round_view: bool = False,
        fill_mode: str = "nearest",
        fill_value: float = 0.0,
        chunk_size: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.classifier = deserialize_object(classifier)
        if not isinstance(self.classifier, keras.Layer):
            raise TypeError(f"classifier is {classifier!r}, expected a Keras layer or model")
        validate_fill_mode(fill_mode)
        if chunk_size is not None:
            validate_integer("chunk_size", chunk_size)
        self.family = get_family(family)
        self.output_size = normalize_optional_size("output_size", output_size)
        self.normalize = ViewNormalization(normalization)
        self.round_view = round_view
        self.fill_mode = fill_mode
        self.fill_value = fill_value
        self.chunk_size = chunk_size
        self.proposer = deserialize_object(proposer)
        config = SearchConfig(
            mirror=mirror, steps=steps, refine=refine, decay=decay, penalty=penalty, keep=keep
        )
        self.search_config = _apply_family_defaults(config, self.family, starts, step_size)
        self.validate_search_config(self.search_config)
        self.supports_jit = False  # The chunks differ in size.
        self.seeds = keras.random.SeedGenerator()  # For training: the search is deterministic.

    def validate_search_config(self, config: SearchConfig) -> None:
        """Raises `ValueError` unless `config.starts` suits this layer's family and proposer."""
        if not config.start_count and self.proposer is None:
            raise ValueError("starts is empty, expected at least one start, or a proposer")
        if isinstance(config.starts, Sequence) and config.start_count:
            validate_shape("starts", np.shape(config.starts), ("n", self.family.num_params))
        if config.has_rotation_starts and not self.family.rotates:
            raise ValueError(
                f"starts is {config.starts}, a number of rotations, but "
                f"{type(self.family).__name__} transforms do not rotate: pass rows of parameters"
            )

    @property
    def finds_angles(self) -> bool:
        """Whether the starts or the proposer cover the full circle of rotations."""
        has_rotation_proposals = self.proposer is not None and self.family.rotates
        return self.search_config.has_rotation_starts or has_rotation_proposals

    @property
    def unpruned_config(self) -> SearchConfig:
        """`search_config` with a beam that keeps every class."""
        if self.search_config.keep is None:
            return self.search_config
        keep = [(self.num_classes, start_count) for _, start_count in self.search_config.keep]
        return dataclasses.replace(self.search_config, keep=keep)

    def build(self, input_shape: Shape) -> None:
        validate_image_shape(input_shape)
        self.view_shape: tuple[Any, ...] = (*self._resolve_view_size(input_shape), input_shape[3])
        self.num_classes = _count_classes(self.classifier, self.view_shape)
        self._has_probabilities = outputs_probabilities(self.classifier, (None, *self.view_shape))
        # Each class's reference pose: an angle in radians and a mirror flag.
        self.references = self.add_weight(
            (self.num_classes, 2),
            "zeros",
            "float32",
            trainable=False,
            autocast=False,
            name="references",
        )
        if self.proposer is not None:
            proposals = self.proposer(keras.KerasTensor((None, *input_shape[1:])))
            expected_shape = "batch", self.num_classes, self.family.num_params
            validate_shape("the proposer's output", proposals.shape, expected_shape)

    def _resolve_view_size(self, input_shape: Shape) -> Shape:
        classifier_size = getattr(self.classifier, "input_shape", (None,) * 4)[1:3]
        for size in self.output_size or classifier_size, input_shape[1:3]:
            if None not in size:
                return size
        raise ValueError(
            f"images has shape {tuple(input_shape)} and output_size is None, expected a fixed "
            "height and width in one of them"
        )

    def compute_output_spec(
        self, images: Tensor, training: bool | None = None
    ) -> dict[str, Tensor]:
        shape = images.shape[0], self.num_classes
        return {
            "scores": keras.KerasTensor(shape, "float32"),
            "params": keras.KerasTensor((*shape, self.family.num_params), "float32"),
            "mirrored": keras.KerasTensor(shape, "bool"),
        }

    def call(self, images: Tensor, training: bool | None = None) -> dict[str, Tensor]:
        result = self.find_best_poses(images)
        params, mirror_flags = split_pose(result.poses)
        return {"scores": result.scores, "params": params, "mirrored": mirror_flags[:, :, 0] > 0.5}

    def find_best_poses(
        self,
        images: Tensor,
        labels: Tensor | None = None,
        config: SearchConfig | None = None,
        angle_offsets: Tensor | None = None,
    ) -> SearchResult:
        """Runs the search.

        Args:
            images: `(batch, height, width, channels)`.
            labels: int32 classes that are never pruned, `(batch,)`.
            config: Overrides `search_config`.
            angle_offsets: Radians to add to evenly spaced starts, `(batch, 1)`.

        Returns:
            Each class's best pose and its score.
        """
        images = convert_images(images)
        if labels is not None:
            validate_batch_size("labels", labels.shape, images.shape)
        return self._run_search(images, labels, config or self.search_config, angle_offsets)

    @backend.trace_without_gradient
    def _run_search(
        self,
        images: Tensor,
        labels: Tensor | None,
        config: SearchConfig,
        angle_offsets: Tensor | None,
    ) -> SearchResult:
        proposals = starts = None
        if self.proposer is not None:
            proposals = join_pose(self.proposer(images, training=False))
        if config.start_count:
            starts = self.build_start_poses(images, config, angle_offsets)
        scorer = self._build_scorer(images, config.penalty)
        return maximize_class_scores(scorer, config, starts, proposals, labels)

    @backend.trace_without_gradient
    def compute_class_gradients(self, images: Tensor, poses: Tensor, penalty: float) -> Tensor:
        """Computes the gradient of each class's penalized score at that class's pose.

        Args:
            images: `(batch, height, width, channels)`.
            poses: `(batch, num_classes, pose_size)`.
            penalty: The weight of the distance from the identity.

        Returns:
            Gradients with the shape of `poses`.
        """
        _, gradients = self._build_scorer(images, penalty).score_poses_with_gradient(
            poses, ops.zeros_like(poses), make_class_indices(poses[:, :, 0])
        )
        return gradients

    def build_start_poses(
        self, images: Tensor, config: SearchConfig, angle_offsets: Tensor | None = None
    ) -> Tensor:
        """Returns the initial poses that all classes share, `(batch, count, pose_size)`."""
        zeros = ops.zeros_like(images[:, 0, :1, :1])  # Broadcasts constants over the batch.
        num_params = self.family.num_params
        if config.has_rotation_starts:
            angles = np.linspace(0, 2 * np.pi, config.start_count, endpoint=False, dtype="float32")
            offsets = zeros if angle_offsets is None else angle_offsets[:, None]
            angle_rows = ops.reshape(angles[:, None] + offsets, (-1, 1))
            params = self.family.from_angle(angle_rows, compute_aspect_ratio(images))
            params = ops.reshape(params, (-1, config.start_count, num_params))
        elif isinstance(config.starts, Sequence):
            params = zeros + np.asarray(config.starts, "float32")
        else:
            params = zeros + np.zeros((1, num_params), "float32")
        mirror_states = (False, True) if config.mirror else (False,)
        return ops.concatenate([join_pose(params, mirrored) for mirrored in mirror_states], axis=1)

    def sample_views(self, images: Tensor, poses: Tensor, frame: Tensor | None = None) -> Tensor:
        """Warps each image by several poses.

        Args:
            images: `(batch, height, width, channels)`.
            poses: `(batch, count, pose_size)`.
            frame: As in `warp`, with one homography for each view, `(batch * count, 3, 3)`.

        Returns:
            `(batch, count, *view_shape)`.
        """
        _, count, pose_size = poses.shape
        params, mirror_flags = split_pose(ops.reshape(poses, (-1, pose_size)))
        views = self._warp_images(ops.repeat(images, count, axis=0), params, mirror_flags, frame)
        return ops.reshape(views, (-1, count, *self.view_shape))

    def score_views(self, views: Tensor, training: bool | None = False) -> Tensor:
        """Maps `(batch, ..., *view_shape)` views to `(batch, ..., num_classes)` scores."""
        inner_axes = views.shape[1:-3]
        views = ops.reshape(views, (-1, *self.view_shape))
        if self.round_view:
            views = views * _make_circular_mask(*self.view_shape[:2])
        scores = backend.call_network(self.classifier, self.normalize(views), training)
        scores = ops.cast(scores, "float32")
        if self._has_probabilities:
            scores = to_log_probabilities(scores)
        return ops.reshape(scores, (-1, *inner_axes, self.num_classes))

    def _warp_images(
        self, images: Tensor, params: Tensor, mirror_flags: Tensor, frame: Tensor | None
    ) -> Tensor:
        view_size = self.view_shape[:2]
        views = warp(
            images, params, self.family, view_size, self.fill_mode, self.fill_value, frame=frame
        )
        if not self.search_config.mirror:
            return views
        return views + mirror_flags[:, :, None, None] * (ops.flip(views, axis=2) - views)

    def _build_scorer(self, images: Tensor, penalty: float) -> ChunkedScorer:
        def score_poses(
            images: Tensor, params: Tensor, mirror_flags: Tensor, frame: Tensor | None = None
        ) -> Tensor:
            return self.score_views(self._warp_images(images, params, mirror_flags, frame))

        height, width, _ = self.view_shape
        chunk_size = self.chunk_size or max(1, _DEFAULT_CHUNK_PIXELS // (height * width))
        return ChunkedScorer(score_poses, images, self.family, penalty, chunk_size)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "classifier": serialize_object(self.classifier),
            "family": serialize_object(self.family),
            "output_size": self.output_size,
            "normalization": self.normalize.mode,
            "round_view": self.round_view,
            "fill_mode": self.fill_mode,
            "fill_value": self.fill_value,
            "chunk_size": self.chunk_size,
            "proposer": None if self.proposer is None else serialize_object(self.proposer),
            **dataclasses.asdict(self.search_config),
        }


def to_log_probabilities(probabilities: Tensor) -> Tensor:
    """Returns the logarithm, which stays finite where a probability has underflowed to 0."""
    return ops.log(ops.maximum(probabilities, _MIN_PROBABILITY))


def _apply_family_defaults(
    config: SearchConfig, family: TransformFamily, starts: Starts | None, step_size: float | None
) -> SearchConfig:
    """Sets `starts` and `step_size`, with the family's defaults in place of `None`."""
    has_angle_param = isinstance(family, Rotation | Similarity)
    if starts is None:
        starts = _DEFAULT_ROTATION_COUNT if has_angle_param else 1
    config = dataclasses.replace(config, starts=starts)
    if step_size is None and has_angle_param and config.has_rotation_starts:
        angle_between_starts = 2 * math.pi / config.start_count
        step_size = angle_between_starts / 4 / family.num_params**0.5
    elif step_size is None:
        step_size = DEFAULT_STEP_SIZE
    return dataclasses.replace(config, step_size=step_size)


def _count_classes(classifier: keras.Layer, view_shape: Shape) -> int:
    scores = classifier(keras.KerasTensor((None, *view_shape)))
    shape = keras.tree.map_structure(lambda output: output.shape, scores)
    if not isinstance(scores, keras.KerasTensor) or len(shape) != 2 or (shape[1] or 0) < 2:
        raise ValueError(
            f"the classifier's output has shape {shape}, expected (batch, classes): one score "
            "for each of two or more classes"
        )
    return shape[1]


def _make_circular_mask(height: int, width: int) -> Tensor:
    """Returns 1 inside the inscribed circle and 0 outside it, with an edge one pixel wide."""
    y = compute_pixel_centers(height) * (height / 2)
    x = compute_pixel_centers(width) * (width / 2)
    radii = ops.sqrt(y[:, None] ** 2 + x**2)
    return ops.clip(min(height, width) / 2 - radii, 0, 1)[:, :, None]
