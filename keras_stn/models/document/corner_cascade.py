"""A DeSTNet whose transform is a document's four corners."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import keras
from keras import ops

from keras_stn.geometry import homography
from keras_stn.geometry.coordinates import to_pixel_coordinates
from keras_stn.geometry.quadrilaterals import compute_quad_homography, order_from_top_left
from keras_stn.layers.base import GeometryLayer
from keras_stn.layers.fusion import DenseFusion
from keras_stn.models.document.corner_stage import COORDINATE_COUNT, CornerStage, StageOutput
from keras_stn.models.document.detection_stage import Finder
from keras_stn.models.document.edge_stage import EdgeStage
from keras_stn.models.document.page_stage import PageStage
from keras_stn.serialization import register_serializable
from keras_stn.validation import Shape, Tensor

DEFAULT_STAGES = "find", "page", "page", "edges", "edges"
DEFAULT_FUSION = {"expansion_rate": 4, "residual": True}

type CornerSampler = Callable[[CornerStage, float, Tensor], tuple[Tensor, Tensor]]
"""Maps a stage, its search radius and the current corners to the corners that it starts from, and
a float mask, `(batch,)`, that is 1 where those are the current ones."""


class _StageType(NamedTuple):
    """Each repetition of a stage type divides its search radius by `radius_divisor`."""

    layer_class: type[CornerStage]
    search_radius: float
    radius_divisor: int = 1


_STAGE_TYPES = {
    "find": _StageType(Finder, search_radius=1.0),
    "page": _StageType(PageStage, search_radius=0.3),
    "edges": _StageType(EdgeStage, search_radius=0.12, radius_divisor=3),
}


class StageResult(NamedTuple):
    """One stage's part of a forward pass.

    Attributes:
        stage: The layer that ran.
        search_radius: The unit of its update, in half sides of `input_corners`.
        input_corners: The corners that it started from, `(batch, 4, 2)`, in normalized
            coordinates.
        output: Its prediction, before fusion.
        output_corners: The corners after the fused update, like `input_corners`.
    """

    stage: CornerStage
    search_radius: float
    input_corners: Tensor
    output: StageOutput
    output_corners: Tensor


@register_serializable
class CornerCascade(GeometryLayer):
    """Finds a document's corners in stages, each of which samples around the current corners.

    Call it with RGB `images` of any size, `(batch, height, width, 3)`, 0..255. It returns a dict
    of `corners`, `(batch, 4, 2)` in pixels, and `confidence`, `(batch,)`.

    Args:
        stages: The type of each stage. `"find"` searches the whole image, `"page"` views the
            rectified document, and `"edges"` samples strips along its sides, which are a third
            as wide at each repetition. Stages of one type share their weights.
        fusion: `DenseFusion`'s arguments as a dict, or `None` for no fusion.
        **kwargs: Arguments of `keras.layers.Layer`, such as `name` and `dtype`.

    Raises:
        ValueError: If `stages` has an unknown type, no `"page"`, or a `"find"` that is not first.
    """

    def __init__(
        self,
        stages: Sequence[str] = DEFAULT_STAGES,
        fusion: dict[str, Any] | None = DEFAULT_FUSION,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if "page" not in stages or set(stages) - set(_STAGE_TYPES) or "find" in stages[1:]:
            raise ValueError(
                f"stages is {stages!r}, expected a list like {list(DEFAULT_STAGES)}, with at "
                "least one page, and find only at the start"
            )
        self.stages = tuple(stages)
        self.fusion = fusion
        # One layer for each stage type. The attributes `kinds` and `fusions` are storage keys.
        self.kinds = {
            name: stage_type.layer_class(name=name)
            for name, stage_type in _STAGE_TYPES.items()
            if name in stages
        }
        self.fusions = [
            DenseFusion(**fusion, name=f"fusion_{index}")
            for index in range(len(stages))
            if fusion is not None
        ]
        for update_count, fusion_layer in enumerate(self.fusions, start=1):
            fusion_layer.build([(None, COORDINATE_COUNT)] * update_count)
        self.built = True

    def compute_output_shape(self, input_shape: Shape) -> dict[str, Shape]:
        return {"corners": (input_shape[0], 4, 2), "confidence": (input_shape[0],)}

    def compute_output_spec(
        self, images: Tensor, training: bool | None = None
    ) -> dict[str, Tensor]:
        shapes = self.compute_output_shape(images.shape)
        return {name: keras.KerasTensor(shape, "float32") for name, shape in shapes.items()}

    def call(self, images: Tensor, training: bool | None = None) -> dict[str, Tensor]:
        return self.compute_alignment_outputs(self.run_stages(images, training=training), images)

    def run_stages(
        self,
        images: Tensor,
        initial_corners: Tensor | None = None,
        *,
        stage_indices: Collection[int] | None = None,
        training: bool | None = None,
        corner_sampler: CornerSampler | None = None,
    ) -> list[StageResult]:
        """Runs the forward pass.

        Args:
            images: `(batch, height, width, 3)`, 0..255.
            initial_corners: Normalized corners, `(batch, 4, 2)`, that replace the `find` stage.
            stage_indices: The stages to run; all by default. The others count as zero updates.
            training: Whether the networks run in training mode.
            corner_sampler: Resamples the corners before each stage. Where it replaces them, the
                earlier updates no longer apply, and are zeroed for the fusion.

        Returns:
            The result of each stage that ran.
        """
        zeros = _make_batch_zeros(images)
        corners = initial_corners
        if corners is None:
            corners = homography.IMAGE_CORNERS + zeros[:, :, None]
        updates: list[Tensor] = []
        results = []
        for index, type_name in enumerate(self.stages):
            is_selected = stage_indices is None or index in stage_indices
            if not is_selected or (type_name == "find" and initial_corners is not None):
                updates.append(ops.tile(zeros, (1, COORDINATE_COUNT)))
                continue
            stage, search_radius = self.kinds[type_name], self._compute_search_radius(index)
            corners = ops.stop_gradient(corners)
            if corner_sampler is not None:
                corners, is_unchanged = corner_sampler(stage, search_radius, corners)
                updates = [update * is_unchanged[:, None] for update in updates]

            quad_homography = compute_quad_homography(corners)
            output = stage.predict_update(images, quad_homography, search_radius, training)
            updates.append(output.update)
            update = output.update
            if self.fusions:  # Equation 2 of the DeSTNet paper.
                update = self.fusions[index](list(updates), training=training)
            new_corners = _apply_update(quad_homography, update, search_radius)

            results.append(StageResult(stage, search_radius, corners, output, new_corners))
            corners = new_corners
        return results

    def _compute_search_radius(self, index: int) -> float:
        stage_type = _STAGE_TYPES[self.stages[index]]
        repetition = self.stages[:index].count(self.stages[index])
        return stage_type.search_radius / stage_type.radius_divisor**repetition

    def compute_alignment_outputs(
        self, results: Sequence[StageResult], images: Tensor
    ) -> dict[str, Tensor]:
        """Returns the last stage's `corners` in the pixels of `images`, and the `confidence`."""
        corners = order_from_top_left(to_pixel_coordinates(results[-1].output_corners, images))
        return {"corners": corners, "confidence": ops.sigmoid(self.get_confidence_logit(results))}

    def get_confidence_logit(self, results: Sequence[StageResult]) -> Tensor:
        """Returns the confidence logit of the last stage that predicts one, `(batch,)`."""
        logits = (result.output.confidence_logit for result in reversed(results))
        return next(logit for logit in logits if logit is not None)

    def get_config(self) -> dict[str, Any]:
        fusion = None if self.fusion is None else dict(self.fusion)
        return {**super().get_config(), "stages": list(self.stages), "fusion": fusion}


def _apply_update(quad_homography: Tensor, update: Tensor, search_radius: float) -> Tensor:
    """Moves the corners in quad coordinates, and maps them to normalized image coordinates."""
    quad_corners = homography.IMAGE_CORNERS + search_radius * ops.reshape(update, (-1, 4, 2))
    return homography.transform_points(quad_homography, quad_corners)


def _make_batch_zeros(images: Tensor) -> Tensor:
    """Returns `(batch, 1)` zeros without reading the batch size, so that an export's is dynamic."""
    first_pixels = homography.convert_to_float32(images[:, 0, 0, :1])
    return ops.cast(first_pixels < -float("inf"), "float32")
