"""The document aligner: a cascade that is trained on corners."""

import dataclasses
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import keras
import numpy as np
import numpy.typing as npt
from keras import ops

from keras_stn import backend
from keras_stn.backend.training import ReplicaBatch, trace_with_signature
from keras_stn.geometry.coordinates import (
    compute_corner_outputs,
    to_normalized_coordinates,
    to_pixel_coordinates,
)
from keras_stn.geometry.homography import IMAGE_CORNERS
from keras_stn.geometry.nearest_sampling import warp_bilinear
from keras_stn.geometry.quadrilaterals import (
    compute_quad_homography,
    compute_signed_area,
    order_clockwise,
    order_from_top_left,
)
from keras_stn.layers.preprocessing import standardize_images
from keras_stn.models.base import PoseModel
from keras_stn.models.document.corner_cascade import (
    DEFAULT_FUSION,
    DEFAULT_STAGES,
    CornerCascade,
    StageResult,
)
from keras_stn.models.document.losses import (
    DETECTION_THRESHOLD,
    CornerTargets,
    compute_orientation_loss,
    compute_stage_loss,
    sample_initial_corners,
)
from keras_stn.models.document.networks import build_orientation_network
from keras_stn.models.export_spec import Endpoint, ExportSpec
from keras_stn.models.input_validation import create_image_input
from keras_stn.models.step_loss import StepLoss
from keras_stn.rectification.orientation import TILE_SIZE
from keras_stn.serialization import register_serializable
from keras_stn.validation import (
    Shape,
    Size,
    Tensor,
    normalize_size,
    validate_batch_size,
    validate_shape,
)

_MIN_TRACKED_AREA = 1e-3
"""Previous corners that enclose less normalized area than this mean that no page is tracked."""
_DIAGONAL_IN_HALF_SIDES = 8**0.5
_FIRST_STAGE_THRESHOLD = 2 * DETECTION_THRESHOLD
"""The largest error of the first stage that the `found` metric counts as a detection."""

_EXPORT_TOLERANCE_SCALE = 25
"""Rounding moves a few nearest-neighbor samples by a pixel, and the corners move with them."""
_EXPORT_PROBE_COUNT = 32
_LIVE_EXAMPLE_COUNT = 8
_LIVE_EXAMPLE_CORNERS = 0.7 * IMAGE_CORNERS

type _TracedEndpoints = dict[str, Callable[..., dict[str, Tensor]]]
_TRACED_ENDPOINTS: weakref.WeakKeyDictionary[PoseModel, _TracedEndpoints] = (
    weakref.WeakKeyDictionary()
)
"""The cache of `DocumentAligner.run`. Keras would track and export it if it were an attribute."""


@register_serializable
class DocumentAligner(PoseModel):
    """Finds the four corners of a document, or another flat object, in an image of any size.

    The input is RGB `images`, `(batch, height, width, 3)` in 0..255. The output is a dict of:

    - `corners`, `(batch, 4, 2)` in pixels, clockwise from the one nearest to the top left.
    - `confidence`, `(batch,)`: the probability that they are a document's.

    The training target is the true corners in pixels, in either winding order, and NaN for an
    image with no document. `compile` takes no loss. Training logs `corner_error`, as a fraction
    of the document's diagonal, and `found`, the first stage's detection rate.

    Args:
        input_shape: `(height, width, 3)`. Height and width may be `None`.
        stages: The type of each stage, as in `CornerCascade`.
        fusion: `DenseFusion`'s arguments as a dict. `None` gives the CSTN baseline.
        output_size: `(height, width)` of `aligned`, which is a preview: `keras_stn.rectify` gives
            the page at full resolution.
        metadata: JSON-serializable values to save with the model.
        name: The name of the model.
        trainable: Sets `trainable` on every layer. `None` leaves each layer as it is.

    Raises:
        ValueError: If `input_shape` does not have 3 channels, or `stages` is invalid.

    Examples:
        >>> model = DocumentAligner(stages=["page"])
        >>> model.align(np.zeros((1, 90, 120, 3), "uint8"))["corners"].shape
        (1, 4, 2)
    """

    def __init__(
        self,
        input_shape: Shape = (None, None, 3),
        stages: Sequence[str] = DEFAULT_STAGES,
        fusion: dict[str, Any] | None = DEFAULT_FUSION,
        output_size: Size = 256,
        metadata: dict[str, Any] | None = None,
        name: str | None = None,
        trainable: bool | None = None,
    ) -> None:
        validate_shape("an image of input_shape", input_shape, ("height", "width", 3))
        images = create_image_input(input_shape)
        aligner = CornerCascade(stages, fusion, name="aligner")
        super().__init__(images, aligner(images), metadata=metadata, name=name, trainable=trainable)
        self.output_size = normalize_size("output_size", output_size)
        # The names and the order of the following attributes are storage keys.
        self.aligner = aligner
        self.reader = build_orientation_network(TILE_SIZE, "reader")
        self.seeds = keras.random.SeedGenerator()
        self.corner_error = keras.metrics.Mean(name="corner_error")
        self.found = keras.metrics.Mean(name="found")

    def call(
        self, images: Tensor, training: bool | None = None, mask: Tensor | None = None
    ) -> dict[str, Tensor]:
        # The functional graph would cast every pixel to float32. The stages read only a few.
        return self.aligner(self._convert_inputs(images), training=training)

    def _convert_inputs(self, inputs: Any) -> Tensor:
        """Returns the validated images of `inputs`, which may be in a list or a dict."""
        images = ops.convert_to_tensor(keras.tree.flatten(inputs)[0])
        self.validate_input_shape(images.shape)
        return images

    # Inference

    def align(
        self,
        images: npt.ArrayLike,
        initial_warp: npt.ArrayLike | None = None,
        stages: bool = False,
        batch_size: int = 16,
    ) -> dict[str, np.ndarray]:
        """Finds the document in each image, and rectifies it.

        Args:
            images: `(batch, height, width, 3)`, 0..255.
            initial_warp: Corners in pixels, `(batch, 4, 2)`, that replace the `find` stage.
            stages: Whether to add an axis after the batch to every output but `confidence`. It
                holds the initial corners' outputs, and then those of each stage that ran.
            batch_size: The number of images in memory at once.

        Returns:
            A dict of `aligned`, `(batch, *output_size, 3)` in 0..255; `corners`, `(batch, 4, 2)`
                in input pixels; `homography`, `(batch, 3, 3)` from aligned to input pixels; and
                `confidence`, `(batch,)`.

        Raises:
            ValueError: If `images` or `initial_warp` has the wrong shape.
        """
        inputs = [images := np.asarray(images)]
        if initial_warp is not None:
            inputs.append(initial_warp := np.asarray(initial_warp))
            validate_shape("initial_warp", initial_warp.shape, ("batch", 4, 2))
            validate_batch_size("initial_warp", initial_warp.shape, images.shape)
        return self.map_batches(partial(self._align, stages), inputs, batch_size)

    @backend.trace_function
    def _align(
        self, per_stage: bool, images: Tensor, initial_warp: Tensor | None = None
    ) -> dict[str, Tensor]:
        initial_corners = None if initial_warp is None else _normalize_quads(initial_warp, images)
        results = self.aligner.run_stages(images, initial_corners, training=False)
        outputs = self.aligner.compute_alignment_outputs(results, images)
        if per_stage:
            return {**outputs, **self._rectify_stages(images, results)}
        return {**outputs, **self._rectify_images(images, outputs["corners"])}

    def compute_serving_outputs(self, images: Tensor, classify: bool = True) -> dict[str, Tensor]:
        outputs = self.aligner(images, training=False)
        return {**outputs, **self._rectify_images(images, outputs["corners"])}

    def _rectify_images(self, images: Tensor, corners: Tensor) -> dict[str, Tensor]:
        """Returns `corners`, `homography` and `aligned` for corners in pixels."""
        quad_homography = compute_quad_homography(to_normalized_coordinates(corners, images))
        aligned = warp_bilinear(images, quad_homography, self.output_size)
        return {"aligned": aligned, **compute_corner_outputs(corners, self.output_size)}

    def _rectify_stages(self, images: Tensor, results: list[StageResult]) -> dict[str, Tensor]:
        """Stacks `_rectify_images` of the initial corners and of each stage's on axis 1."""
        stage_corners = [results[0].input_corners, *(result.output_corners for result in results)]
        outputs = [
            self._rectify_images(images, order_from_top_left(to_pixel_coordinates(corners, images)))
            for corners in stage_corners
        ]
        return {name: ops.stack([stage[name] for stage in outputs], axis=1) for name in outputs[0]}

    def track_corners(self, images: Tensor, previous: Tensor) -> dict[str, Tensor]:
        """Runs two stages on one video frame. This is the `live` signature of an export.

        Args:
            images: `(1, height, width, 3)`, 0..255.
            previous: The previous frame's corners in pixels, `(1, 4, 2)`, which are refined. Pass
                zeros for a first frame or after a low confidence, to search the whole frame.

        Returns:
            `corners` and `confidence`, as from calling the model.
        """
        stages = self.aligner.stages

        def run_stages(initial_corners: Tensor | None, *type_names: str) -> dict[str, Tensor]:
            indices = [stages.index(name) for name in type_names if name in stages]
            results = self.aligner.run_stages(
                images, initial_corners, stage_indices=indices, training=False
            )
            return self.aligner.compute_alignment_outputs(results, images)

        previous_corners = _normalize_quads(previous, images)
        return ops.cond(
            compute_signed_area(previous_corners)[0] > _MIN_TRACKED_AREA,
            lambda: run_stages(previous_corners, "page", "edges"),
            lambda: run_stages(None, "find", "page"),
        )

    def classify_orientation(self, tiles: Tensor, training: bool | None = False) -> Tensor:
        """Estimates the orientation of tiles of a rectified page.

        Args:
            tiles: Grayscale, `(batch, 64, 64, 1)`, 0..255.
            training: Whether the network runs in training mode.

        Returns:
            The log probabilities of a counterclockwise rotation by 0, 90, 180 and 270 degrees,
                `(batch, 4)`.
        """
        logits = backend.call_network(self.reader, standardize_images(tiles), training)
        return ops.log_softmax(logits)

    def run(self, signature: str, **inputs: np.ndarray) -> dict[str, np.ndarray]:
        """Runs a signature of an export on this model, as `TFLiteModel.run` does on a file.

        Args:
            signature: `"corners"`, `"live"` or `"upright"`.
            **inputs: The signature's inputs, by name.

        Returns:
            The signature's outputs, by name.
        """
        endpoint = self._build_endpoints()[signature]
        traces = _TRACED_ENDPOINTS.setdefault(self, {})
        if signature not in traces:
            # Unlike its `tf.function`, a concrete function does not keep the model alive.
            function = trace_with_signature(endpoint.function, endpoint.inputs)
            traces[signature] = function.get_concrete_function()
        arguments = [ops.convert_to_tensor(inputs[name]) for name in endpoint.inputs]
        outputs = traces[signature](*arguments)
        return {name: ops.convert_to_numpy(values) for name, values in outputs.items()}

    # Training

    def compute_training_loss(self, batch: ReplicaBatch, training: bool) -> StepLoss:
        """Returns the sum of all stages' losses, and updates the metrics.

        Args:
            batch: Its targets are the true corners, or a dict with those as `corners`. The dict
                may add `tiles` and their `turns`, 0 to 3, which train the orientation classifier.
            training: Whether the networks run in training mode, from resampled corners.

        Returns:
            The mean loss over the batch.
        """
        inputs, targets, sample_weight = keras.utils.unpack_x_y_sample_weight(batch.data)
        images = self._convert_inputs(inputs)
        if not isinstance(targets, dict):
            targets = {"corners": targets}
        validate_shape("the target", targets["corners"].shape, ("batch", 4, 2))
        corner_targets = CornerTargets(targets["corners"], images)

        sampler = partial(sample_initial_corners, corner_targets, batch, self.seeds)
        results = self.aligner.run_stages(
            images, training=training, corner_sampler=sampler if training else None
        )
        stage_losses = [compute_stage_loss(corner_targets, result) for result in results]
        losses = ops.sum(ops.stack(stage_losses), axis=0)
        if sample_weight is not None:
            weights = ops.cast(keras.tree.flatten(sample_weight)[0], "float32")
            losses = losses * ops.reshape(weights, (-1,))
        loss = ops.mean(losses)
        if "tiles" in targets:
            log_probabilities = self.classify_orientation(targets["tiles"], training)
            loss = loss + compute_orientation_loss(log_probabilities, targets["turns"])

        self._update_corner_metrics(batch, corner_targets, results)
        return StepLoss(objective=loss, logged_loss=loss)

    def _update_corner_metrics(
        self, batch: ReplicaBatch, targets: CornerTargets, results: list[StageResult]
    ) -> None:
        first_corners, last_corners = results[0].output_corners, results[-1].output_corners
        is_detected = targets.is_detected(last_corners)
        errors = targets.compute_errors(last_corners) / _DIAGONAL_IN_HALF_SIDES
        errors = ops.where(is_detected, errors, 0.0)
        self.corner_error.update_state(*batch.remove_padding(errors, is_detected))
        is_near = targets.is_detected(first_corners, _FIRST_STAGE_THRESHOLD)
        self.found.update_state(*batch.remove_padding(is_near, targets.has_document))

    def copy_weights_from(self, source: DocumentAligner) -> None:
        """Copies the weights of the layers that both models have.

        Args:
            source: The model to copy from. Its fusion layers are copied only if its `stages` and
                `fusion` are the same as this model's.
        """
        cascade, source_cascade = self.aligner, source.aligner
        layer_pairs = [
            (stage, source_cascade.kinds[name])
            for name, stage in cascade.kinds.items()
            if name in source_cascade.kinds
        ]
        if cascade.stages == source_cascade.stages and cascade.fusion == source_cascade.fusion:
            layer_pairs.extend(zip(cascade.fusions, source_cascade.fusions, strict=True))
        layer_pairs.append((self.reader, source.reader))
        for layer, source_layer in layer_pairs:
            layer.set_weights(source_layer.get_weights())

    def scale_confidence(self, scale: float, shift: float) -> None:
        """Calibrates the confidence by Platt scaling.

        Args:
            scale: The factor on the confidence logit.
            shift: The term that is then added to it.
        """
        self.aligner.kinds["page"].scale_confidence(scale, shift)

    # Export and serialization

    def get_export_spec(self, aligner_only: bool = False) -> ExportSpec:
        return dataclasses.replace(
            super().get_export_spec(aligner_only),
            endpoints=self._build_endpoints(),
            tolerance_scale=_EXPORT_TOLERANCE_SCALE,
            size_dependent_outputs=("corners", "homography"),
            probe_kind="scenes",  # Without a document to find, the corners are unstable.
            probe_count=_EXPORT_PROBE_COUNT,
            selects_stable_images=True,
            bytes_pipeline="rectify",
        )

    def _build_endpoints(self) -> dict[str, Endpoint]:
        frame_shape = 1, *self.input_shape[1:]
        return {
            "corners": Endpoint(
                function=lambda images: self.aligner(images, training=False),
                inputs={"images": (self.input_shape, "uint8")},
                examples=lambda images: [{"images": images}],
            ),
            "live": Endpoint(
                function=self.track_corners,
                inputs={"images": (frame_shape, "uint8"), "previous": ((1, 4, 2), "float32")},
                examples=_make_live_examples,
            ),
            "upright": Endpoint(
                function=lambda tiles: {"turns": self.classify_orientation(tiles)},
                inputs={"tiles": ((None, TILE_SIZE, TILE_SIZE, 1), "uint8")},
                examples=_make_tile_examples,
            ),
        }

    def get_config(self) -> dict[str, Any]:
        cascade_config = self.aligner.get_config()
        return {
            **super().get_config(),
            "input_shape": self.input_shape[1:],
            "stages": cascade_config["stages"],
            "fusion": cascade_config["fusion"],
            "output_size": self.output_size,
        }


def _normalize_quads(corners: Tensor, images: Tensor) -> Tensor:
    """Converts corners in pixels, in either winding order, to normalized clockwise ones."""
    return order_clockwise(to_normalized_coordinates(corners, images))


def _make_live_examples(images: np.ndarray) -> list[dict[str, np.ndarray]]:
    """Returns calls of both branches of `track_corners`: every third has no previous corners."""
    corners = np.asarray(to_pixel_coordinates(_LIVE_EXAMPLE_CORNERS[None], images))
    return [
        {"images": image[None], "previous": corners if index % 3 else np.zeros_like(corners)}
        for index, image in enumerate(images[:_LIVE_EXAMPLE_COUNT])
    ]


def _make_tile_examples(images: np.ndarray) -> list[dict[str, np.ndarray]]:
    return [{"tiles": np.resize(images[..., 0], (2, TILE_SIZE, TILE_SIZE, 1))}]
