"""The cascade of p-STNs as one layer: it predicts a transform in stages, and samples through it."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import keras
from keras import ops

from keras_stn import backend
from keras_stn.geometry import Perspective, TransformFamily, get_family, homography, warp
from keras_stn.geometry.coordinates import compute_half_size, compute_pixel_outputs
from keras_stn.geometry.interpolation import validate_fill_mode
from keras_stn.geometry.registry import FamilyLike
from keras_stn.geometry.sampling import convert_images
from keras_stn.layers.base import GeometryLayer, is_pair
from keras_stn.layers.fusion import DenseFusion
from keras_stn.layers.preprocessing import ViewNormalization
from keras_stn.models.cascade.pstn import PSTN
from keras_stn.serialization import deserialize_object, register_serializable, serialize_object
from keras_stn.validation import (
    Shape,
    Size,
    Tensor,
    normalize_optional_size,
    validate_batch_size,
    validate_image_shape,
    validate_integer,
    validate_non_negative,
    validate_shape,
)

_UPDATE_RULES = ("compose", "add", "resample")


class Pose(NamedTuple):
    """The transform of a batch after some stages.

    A point of the view is mapped by `params` and then by `base_homography` to a point of `source`.

    Attributes:
        source: The images that are sampled.
        base_homography: `(batch, 3, 3)` from the window to `source`, in normalized coordinates.
            It is `None` if the pose has a `parent`.
        params: The parameters of the transform family, `(batch, num_params)`.
        aspect_ratio: The width of the window divided by its height.
        parent: With `update="resample"`, the pose whose view is `source`.
    """

    source: Tensor
    base_homography: Tensor | None
    params: Tensor
    aspect_ratio: Tensor
    parent: Pose | None = None


@register_serializable
class Aligner(GeometryLayer):
    """Estimates the pose of the object in each image, and resamples the image without it.

    At each stage, a `PSTN` predicts an update from a glimpse: a view of the image through the
    current transform.

    The input is `images`, `(batch, height, width, channels)`, or `[images, initial_warp]` to start
    from another region than the window. `initial_warp` is `(batch, 8)` perspective parameters of
    the window, or `(batch, 4, 2)` corners in pixels. Only the sampler receives it. The output is
    the aligned images, in the value range of the input.

    Args:
        localisers: The localizer of each stage: a network from a glimpse to features. With none,
            the layer only crops its window.
        family: A `TransformFamily` or its name.
        update: How a stage's update is combined with the current transform. `compose` composes the
            two, `add` sums their parameters as the paper does, and `resample` warps the previous
            stage's output again. It defaults to `compose` if the family composes, or else `add`.
        fusion: The arguments of `DenseFusion` as a dict, or `None` for no fusion.
        repeats: The number of passes through the localizers, with shared weights.
        window: `(height, width)` in pixels of the central region to start from. It defaults to the
            whole image. The pixels around it can still be sampled.
        output_size: `(height, width)` of the aligned image. It defaults to the window's.
        glimpse_size: `(height, width)` of a glimpse. It defaults to the output size.
        glimpse_extent: The size of the region that a glimpse covers, in windows. More than 1
            includes context.
        normalization: How the 0..255 glimpses are scaled: `standardize`, `unit` or `None`.
        detach_glimpses: Whether to stop the gradient from a glimpse to the earlier stages.
        fill_mode: How points outside the image are sampled, as in `Warp`.
        fill_value: The value outside the image for `fill_mode="constant"`.
        glimpse_margin: Widens the quadrilateral of the first glimpse by this many windows along the
            image's axes, which recovers from a folded initial warp. The margin decreases linearly
            to 0 at the last stage. It requires the perspective family and `update="add"`.
        **kwargs: The arguments of `keras.Layer`.

    Raises:
        ValueError: If an argument is out of range, or is not supported by `family`.

    Examples:
        >>> aligner = Aligner([keras.layers.Conv2D(4, 5, strides=3)], "affine", window=20)
        >>> aligner(ops.ones((2, 28, 28, 1))).shape
        TensorShape([2, 20, 20, 1])
    """

    def __init__(
        self,
        localisers: Sequence[keras.Layer],
        family: FamilyLike = "perspective",
        update: str | None = None,
        fusion: dict[str, Any] | None = None,
        repeats: int = 1,
        window: Size | None = None,
        output_size: Size | None = None,
        glimpse_size: Size | None = None,
        glimpse_extent: float = 1.0,
        normalization: str | None = "standardize",
        detach_glimpses: bool = False,
        fill_mode: str = "nearest",
        fill_value: float = 0.0,
        glimpse_margin: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.family = get_family(family)
        self.update = _resolve_update_rule(update, self.family)
        validate_integer("repeats", repeats)
        validate_fill_mode(fill_mode)
        if not glimpse_extent > 0:
            raise ValueError(f"glimpse_extent is {glimpse_extent!r}, expected a positive number")
        validate_non_negative("glimpse_margin", glimpse_margin)
        if glimpse_margin and not self._adds_corner_offsets:
            raise ValueError(
                f"glimpse_margin is {glimpse_margin!r} with update={self.update!r} and "
                f"{type(self.family).__name__}, expected update='add' and family='perspective'"
            )
        self.fusion = fusion
        self.repeats = repeats
        self.window = normalize_optional_size("window", window)
        self.output_size = normalize_optional_size("output_size", output_size)
        self.glimpse_size = normalize_optional_size("glimpse_size", glimpse_size)
        self.glimpse_extent = glimpse_extent
        self.glimpse_margin = glimpse_margin
        self.detach_glimpses = detach_glimpses
        self.fill_mode = fill_mode
        self.fill_value = fill_value
        # The names and the order of the sublayers are part of the stored format.
        self.normalize = ViewNormalization(normalization)
        self.pstns = [
            PSTN(deserialize_object(localizer), self.family, name=f"pstn_{stage}")
            for stage, localizer in enumerate(localisers)
        ]
        self.stages = len(self.pstns) * repeats
        self.fusions = [
            DenseFusion(**fusion, name=f"fusion_{stage}")
            for stage in range(self.stages)
            if fusion is not None
        ]

    @property
    def _adds_corner_offsets(self) -> bool:
        """Whether `Pose.params` is a sum of corner offsets."""
        return self.update == "add" and isinstance(self.family, Perspective)

    def build(self, input_shape: Any) -> None:
        batch_size, *output_size, channels = self.compute_output_shape(input_shape)
        for pstn in self.pstns:
            pstn.build((batch_size, *(self.glimpse_size or output_size), channels))
        for prediction_count, fusion in enumerate(self.fusions, start=1):
            fusion.build([(batch_size, self.family.num_params)] * prediction_count)

    def compute_output_shape(self, input_shape: Any) -> Shape:
        images_shape = input_shape[0] if is_pair(input_shape) else input_shape
        validate_image_shape(images_shape)
        batch_size, *image_size, channels = images_shape
        for image_side, window_side in zip(image_size, self.window or (), strict=False):
            if image_side is not None and image_side < window_side:
                raise ValueError(
                    f"window is {self.window}, expected it to fit in the images' "
                    f"{tuple(image_size)}"
                )
        return (batch_size, *(self.output_size or self.window or image_size), channels)

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        images, initial_warp = inputs if is_pair(inputs) else (inputs, None)
        aligned = self.sample_view(self.compute_poses(images, initial_warp, training)[-1])
        return ops.cast(aligned, self.compute_dtype)

    def compute_poses(
        self,
        images: Tensor,
        initial_warp: Tensor = None,
        training: bool | None = None,
        clipnorm: Tensor = None,
    ) -> list[Pose]:
        """Runs the stages.

        Args:
            images: `(batch, height, width, channels)`.
            initial_warp: `(batch, 8)` parameters, `(batch, 4, 2)` corners in pixels, or `None`.
            training: Whether the localizers and the fusion run in training mode.
            clipnorm: The maximum norm of the gradient with respect to one image's update: a scalar,
                `(batch, 1)`, or `None` for no limit.

        Returns:
            The initial pose, then the pose after each stage.
        """
        poses = [self._create_initial_pose(convert_images(images), initial_warp)]
        predictions: list[Tensor] = []
        for stage in range(self.stages):
            pstn = self.pstns[stage % len(self.pstns)]
            update = pstn(self._sample_glimpse(poses[-1], stage), training=training)
            predictions.append(update)
            if self.fusions:
                update = self.fusions[stage](list(predictions), training=training)  # equation 2
            if clipnorm is not None:
                update = backend.clip_row_gradients(update, clipnorm)
            poses.append(self._apply_update(poses[-1], update, is_first_stage=stage == 0))
        return poses

    def sample_view(self, pose: Pose, size: Size | None = None, extent: float = 1.0) -> Tensor:
        """Samples the source images through `pose`.

        Args:
            pose: A result of `compute_poses`.
            size: `(height, width)` of the view. It defaults to the output size.
            extent: The size of the region that the view covers, in windows.

        Returns:
            float32 `(batch, height, width, channels)`.
        """
        return warp(
            pose.source,
            pose.params,
            self.family,
            size or self.output_size or self.window,
            self.fill_mode,
            self.fill_value,
            frame=pose.base_homography,
            aspect=pose.aspect_ratio,
            extent=extent,
        )

    def map_to_input(self, pose: Pose, points: Tensor) -> Tensor:
        """Maps normalized `points` of the view through `pose` to normalized points of the input."""
        points = self.family.map_points(pose.params, points, pose.aspect_ratio)
        if pose.parent is not None:
            return self.map_to_input(pose.parent, points)
        return homography.transform_points(pose.base_homography, points)

    def compute_window_homography(self, images: Tensor) -> Tensor:
        """Returns the `(1, 3, 3)` map from the window to `images`, in normalized coordinates."""
        height, width = map(homography.convert_to_float32, ops.shape(images)[1:3])
        window_height, window_width = self.window or (height, width)
        return homography.make_scaling_matrix(window_width / width, window_height / height)

    def compute_alignment_outputs(
        self, pose: Pose, images: Tensor, aligned: Tensor = None
    ) -> dict[str, Tensor]:
        """Converts a pose to the outputs of a model's `align`.

        Args:
            pose: A result of `compute_poses`.
            images: The input images.
            aligned: `sample_view(pose)`, if the caller has already computed it.

        Returns:
            `aligned`, and its `corners` and `homography` (or `control_points`) in input pixels.
        """
        if aligned is None:
            aligned = self.sample_view(pose)
        pixel_outputs = compute_pixel_outputs(
            partial(self.map_to_input, pose), self.family, images, ops.shape(aligned)[1:3]
        )
        return {"aligned": aligned, **pixel_outputs}

    def _create_initial_pose(self, images: Tensor, initial_warp: Tensor | None) -> Pose:
        height, width = map(homography.convert_to_float32, self.window or ops.shape(images)[1:3])
        # `(batch, 1)` zeros. Reading the batch size would keep TFLite from planning its memory. The
        # base homography gets a batch axis too, because TFLite's converter folds a product with a
        # constant 0 into a batch with no rows.
        zeros = ops.cast(images[:, 0, 0, :1] < -float("inf"), "float32")
        base_homography = self.compute_window_homography(images) + zeros[:, :, None]
        params = ops.tile(zeros, (1, self.family.num_params))
        if initial_warp is not None:
            corner_offsets = _convert_initial_warp(initial_warp, images, height, width)
            if self._adds_corner_offsets:
                params = corner_offsets
            else:
                base_homography = homography.multiply_matrices(
                    base_homography, Perspective().to_matrix(corner_offsets)
                )
        return Pose(images, base_homography, params, width / height)

    def _sample_glimpse(self, pose: Pose, stage: int) -> Tensor:
        """Returns the normalized input of the localizer of `stage`."""
        margin = self.glimpse_margin * (1 - stage / max(1, self.stages - 1))
        if margin:
            margin_offsets = margin * homography.IMAGE_CORNERS.reshape(1, 8)
            pose = pose._replace(params=pose.params + margin_offsets)
        glimpse = self.sample_view(pose, self.glimpse_size, self.glimpse_extent)
        return self.normalize(ops.stop_gradient(glimpse) if self.detach_glimpses else glimpse)

    def _apply_update(self, pose: Pose, update: Tensor, is_first_stage: bool) -> Pose:
        if self.update == "add":
            return pose._replace(params=pose.params + update)  # equation 1
        if is_first_stage:  # `pose.params` is still the identity
            return pose._replace(params=update)
        if self.update == "compose":
            return pose._replace(params=self.family.compose(pose.params, update, pose.aspect_ratio))
        return Pose(self.sample_view(pose), None, update, pose.aspect_ratio, parent=pose)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "localisers": [serialize_object(pstn.localiser) for pstn in self.pstns],
            "family": serialize_object(self.family),
            "update": self.update,
            "fusion": None if self.fusion is None else dict(self.fusion),
            "repeats": self.repeats,
            "window": self.window,
            "output_size": self.output_size,
            "glimpse_size": self.glimpse_size,
            "glimpse_extent": self.glimpse_extent,
            "normalization": self.normalize.mode,
            "detach_glimpses": self.detach_glimpses,
            "fill_mode": self.fill_mode,
            "fill_value": self.fill_value,
            "glimpse_margin": self.glimpse_margin,
        }


def _resolve_update_rule(update: str | None, family: TransformFamily) -> str:
    """Validates `update`, or chooses the default for `family`."""
    if not update:
        return "compose" if family.composes else "add"
    if update not in _UPDATE_RULES:
        raise ValueError(f"update is {update!r}, expected one of {', '.join(_UPDATE_RULES)}")
    if update == "compose" and not family.composes:
        raise ValueError(
            f"update is 'compose', but {type(family).__name__} transforms do not compose: use 'add'"
        )
    return update


def _convert_initial_warp(
    initial_warp: Tensor, images: Tensor, window_height: Tensor, window_width: Tensor
) -> Tensor:
    """Validates `initial_warp`, and returns it as `(batch, 8)` perspective parameters."""
    initial_warp = homography.convert_to_float32(initial_warp)
    validate_batch_size("initial_warp", initial_warp.shape, images.shape)
    if len(initial_warp.shape) != 3:
        validate_shape("initial_warp", initial_warp.shape, ("batch", 8))
        return initial_warp
    validate_shape("initial_warp", initial_warp.shape, ("batch", 4, 2))
    centered_corners = initial_warp - compute_half_size(images)
    window_corners = centered_corners * 2 / ops.stack([window_width, window_height])
    return Perspective().from_corners(window_corners)
