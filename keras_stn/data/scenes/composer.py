"""Composes one scene from back to front: background, distractors, document and occluders."""

import numpy as np

from keras_stn.data.scenes.asset_pool import AssetPool
from keras_stn.data.scenes.backgrounds import render_full_background, render_surface
from keras_stn.data.scenes.camera_effects import apply_lighting, apply_sensor_effects
from keras_stn.data.scenes.camera_pose import sample_camera_matrix
from keras_stn.data.scenes.canvas import Canvas
from keras_stn.data.scenes.matrices import (
    make_denormalization_matrix,
    make_rotation_matrix,
    make_scaling_matrix,
    make_similarity_matrix,
    make_translation_matrix,
    project_points,
)
from keras_stn.data.scenes.occluders import draw_hand, draw_occluder
from keras_stn.data.scenes.paper import draw_sheet
from keras_stn.data.scenes.sampling import SceneRandom
from keras_stn.data.scenes.templates import TemplateKind
from keras_stn.geometry.homography import IMAGE_CORNERS

_SCAN_PROBABILITY = 0.02
"""The probability of an image that is already cropped, so that its corners are the document's."""
_CLUTTER_PROBABILITY = 0.5
"""Faint edges among strong clutter are the hard case. It would be rare if its parts were sampled
independently, so one flag raises the probability of all of them."""
_EASY_CLUTTER_PROBABILITY = 0.3
_SMALL_DOCUMENT_CLUTTER_PROBABILITY = 0.1
_CUSTOM_SURFACE_PROBABILITY = 0.4
_EMPTY_FULL_BACKGROUND_PROBABILITY = 0.7
"""Unaltered backgrounds teach that windows, roofs and other near rectangles are no documents."""
_FULL_BACKGROUND_PROBABILITY = 0.15
"""Some documents are in front of one, or a sharp, saturated background would imply no document."""
_MAX_SECONDARY_DOCUMENT_QUARTER_AREA = 0.1
"""The largest product of the half-sides of a second document that is entirely in the image."""
_DESK_EDGE_HALF_SIZE = np.array([1.5, 3])
_FINGER_RADII = {TemplateKind.CARD: 0.1, TemplateKind.RECEIPT: 0.06}
_DEFAULT_FINGER_RADIUS = 0.04
_BLANK_TEXTURE = np.full((2, 2, 3), 255, "uint8")


class SceneComposer:
    """Renders one scene.

    Lengths are in the desk's plane, in which the document is upright, is centered on the origin,
    and has an area of 1.

    Args:
        assets: The source of templates and textures.
        rng: The scene's random number generator.
        scene_index: The index of the scene.
        size: The image's `(height, width)` in pixels.
        aspect_ratio: The camera's width divided by its height. If it differs from that of `size`,
            the image is stretched.
        is_easy: `SceneGenerator`'s `easy`.
    """

    def __init__(
        self,
        assets: AssetPool,
        rng: SceneRandom,
        scene_index: int,
        size: tuple[int, int],
        aspect_ratio: float,
        is_easy: bool,
    ) -> None:
        self._assets = assets
        self._rng = rng
        self._scene_index = scene_index
        self._size = size
        self._is_easy = is_easy
        self._template = assets.sample_template(rng, scene_index)
        height, width = self._template.pixels.shape[:2]
        self._half_size = np.array([width, height]) / (2 * (height * width) ** 0.5)
        self._paper_color = rng.uniform(175, 250) * rng.normal(1, 0.015, 3)
        self._is_page_sized = self._template.kind in (TemplateKind.PAGE, TemplateKind.CUSTOM)
        self._is_scan = rng.sample_bernoulli(_SCAN_PROBABILITY)
        if self._is_scan:
            self._is_cluttered = False
            camera = make_scaling_matrix(1 / self._half_size)
        else:
            self._is_cluttered = rng.sample_bernoulli(self._get_clutter_probability())
            camera = sample_camera_matrix(rng, self._half_size, aspect_ratio, self._is_cluttered)
        camera = make_denormalization_matrix(np.array(size[::-1]) / 2) @ camera
        self._canvas = Canvas(self._render_surface(), camera)

    def render_scene(self, has_document: bool) -> tuple[np.ndarray, np.ndarray]:
        """Returns the image, and the corners in pixels, which are NaN without `has_document`."""
        canvas, rng = self._canvas, self._rng
        has_full_background = self._sample_has_full_background(has_document)
        if has_full_background:
            background = rng.sample_choice(self._assets.backgrounds)
            canvas.pixels[:] = render_full_background(rng, background, self._size)
        else:
            self._draw_surroundings(has_document)
        corners = np.full((4, 2), np.nan)
        if has_document:
            self._draw_document()
            corners = project_points(canvas.camera, IMAGE_CORNERS * self._half_size)
        is_on_desk = not (self._is_scan or has_full_background)
        occluder_count = self._sample_object_count([0, 0, 0, 0, 0, 1, 2], max_if_cluttered=5)
        if is_on_desk:
            for _ in range(occluder_count):
                draw_occluder(canvas, rng, self._half_size * rng.uniform(-1.1, 1.1, 2))
        if is_on_desk or not rng.sample_bernoulli(0.5):
            apply_lighting(canvas, rng)
        return apply_sensor_effects(canvas.pixels, rng), corners.astype("float32")

    def _get_clutter_probability(self) -> float:
        if not self._is_page_sized:
            return _SMALL_DOCUMENT_CLUTTER_PROBABILITY
        return _EASY_CLUTTER_PROBABILITY if self._is_easy else _CLUTTER_PROBABILITY

    def _sample_has_full_background(self, has_document: bool) -> bool:
        if self._is_easy or not len(self._assets.backgrounds):
            return False
        if not has_document:
            return self._rng.sample_bernoulli(_EMPTY_FULL_BACKGROUND_PROBABILITY)
        return self._rng.sample_bernoulli(_FULL_BACKGROUND_PROBABILITY) and not self._is_cluttered

    def _sample_object_count(self, counts: list[int], max_if_cluttered: int) -> int:
        """Returns one of `counts` or, in a cluttered scene, a count of at least 1."""
        if self._is_cluttered:
            return self._rng.sample_integer(1, max_if_cluttered)
        return self._rng.sample_choice(counts)

    def _render_surface(self) -> np.ndarray:
        rng, backgrounds = self._rng, self._assets.backgrounds
        is_custom = len(backgrounds) > 0 and rng.sample_bernoulli(_CUSTOM_SURFACE_PROBABILITY)
        if is_custom:
            texture = rng.sample_choice(backgrounds)
        else:
            texture = self._assets.sample_surface_texture(rng, self._scene_index)
        return render_surface(
            rng,
            texture,
            self._size,
            self._paper_color,
            is_custom_texture=is_custom,
            is_cluttered=self._is_cluttered,
        )

    def _draw_surroundings(self, has_document: bool) -> None:
        """Draws the edges of the desk, and the objects beside the document or under it."""
        rng = self._rng
        for _ in range(rng.sample_choice([0, 0, 0, 1, 1, 2])):
            self._draw_desk_edge()
        for _ in range(self._sample_object_count([0, 0, 0, 1, 2], max_if_cluttered=3)):
            self._draw_neighbor(has_document)
        if rng.sample_bernoulli(0.1):  # A clipboard, a binder or a mat.
            margin = rng.sample_log_uniform(0.04, 0.4) * rng.uniform(0.6, 1.4, 2)
            placement = make_similarity_matrix(rng.normal(0, 0.08), rng.normal(0, 0.03, 2))
            self._draw_distractor(self._half_size + margin, placement, allow_illustration=False)
        for _ in range(self._sample_object_count([0, 0, 1, 3], max_if_cluttered=6)):
            draw_occluder(self._canvas, rng, rng.sample_direction() * rng.uniform(0.6, 1.6))

    def _draw_desk_edge(self) -> None:
        """Draws a large rectangle that is nearly parallel to one side of the document."""
        rng = self._rng
        angle = rng.sample_integer(0, 3) * np.pi / 2 + rng.normal(0, 0.25)
        document_extent = np.abs([np.cos(angle), np.sin(angle)]) @ self._half_size
        edge_distance = document_extent + rng.sample_log_uniform(0.08, 1.2)
        center = np.array([edge_distance + _DESK_EDGE_HALF_SIZE[0], 0])
        placement = make_rotation_matrix(angle) @ make_translation_matrix(center)
        self._draw_distractor(_DESK_EDGE_HALF_SIZE, placement, allow_illustration=True)

    def _draw_neighbor(self, has_document: bool) -> None:
        """Draws a second document or another rectangle beside the document."""
        rng = self._rng
        half_size = rng.sample_log_uniform(0.15, 0.6) * rng.uniform(0.7, 1.3, 2)
        direction = rng.sample_direction()
        distance = np.abs(direction) @ self._half_size + half_size.max() * rng.uniform(0.7, 2.2)
        angle = rng.sample_choice([rng.normal(0, 0.2), rng.sample_angle()])
        placement = make_similarity_matrix(angle, direction * distance)
        # The label must be unambiguous, so a second document is either smaller or truncated.
        is_small = half_size.prod() < _MAX_SECONDARY_DOCUMENT_QUARTER_AREA
        may_be_document = has_document and (is_small or self._is_truncated(half_size, placement))
        if may_be_document and rng.sample_bernoulli(0.6):
            texture = self._sample_document_texture()
            draw_sheet(self._canvas, rng, texture, half_size, placement, self._paper_color)
        else:
            self._draw_distractor(half_size, placement, allow_illustration=has_document)

    def _draw_document(self) -> None:
        """Draws the labeled document, and the hand, the stack or the facing page that it has."""
        canvas, rng, kind = self._canvas, self._rng, self._template.kind
        is_card = kind == TemplateKind.CARD
        grip_point = self._half_size * rng.sample_choice(list(IMAGE_CORNERS))
        grip_axis = rng.sample_integer(0, 1)
        grip_point[grip_axis] *= rng.uniform(0, 1)
        finger_radius = _FINGER_RADII.get(kind, _DEFAULT_FINGER_RADIUS) * rng.uniform(0.8, 1.3)
        can_be_held = not (self._is_scan or self._is_cluttered)
        is_held = can_be_held and rng.sample_bernoulli(0.3 if is_card else 0.15)
        # The parts of the hand below and above the document share a seed, so that they match.
        hand_seed = rng.sample_integer(0, 2**30)
        facing_page_offset = self._half_size * [rng.sample_choice([-2.01, 2.01]), 0]

        if is_held and rng.sample_bernoulli(0.6):
            draw_hand(canvas, SceneRandom(hand_seed), grip_point, finger_radius, is_below=True)
        elif self._is_page_sized and rng.sample_bernoulli(0.8 if self._is_cluttered else 0.17):
            self._draw_paper_stack()
        elif kind == TemplateKind.PAGE and rng.sample_bernoulli(0.12):
            self._draw_facing_page(make_translation_matrix(facing_page_offset))

        has_round_corners = rng.sample_bernoulli(0.75 if is_card else 0.04)
        is_shadowless = self._is_cluttered and not self._is_easy and rng.sample_bernoulli(0.5)
        draw_sheet(
            canvas,
            rng,
            self._template.pixels,
            self._half_size,
            np.eye(3),
            self._paper_color,
            has_round_corners=has_round_corners,
            is_rigid=is_card,
            is_shadowless=is_shadowless,
        )
        if is_held:
            draw_hand(canvas, SceneRandom(hand_seed), grip_point, finger_radius, is_below=False)

    def _draw_facing_page(self, placement: np.ndarray) -> None:
        """Draws the other page of an open book, unless it would be as complete as the document."""
        if self._is_truncated(self._half_size, placement):
            texture, color = self._sample_document_texture(), self._paper_color * 0.93
            draw_sheet(self._canvas, self._rng, texture, self._half_size, placement, color)

    def _draw_paper_stack(self) -> None:
        """Draws misaligned sheets under the document."""
        rng = self._rng
        stddev = rng.sample_choice(
            [rng.sample_log_uniform(0.005, 0.1), *rng.uniform(0.04, 0.13, 2)]
        )
        # The lower sheets share an angle, because it is often the top sheet that is misaligned.
        stack_angle = rng.normal(0, stddev)
        for _ in range(rng.sample_integer(1, 3)):
            is_printed = rng.sample_bernoulli(0.35)
            texture = self._sample_document_texture() if is_printed else _BLANK_TEXTURE
            angle = rng.normal(stack_angle, stddev / 2)
            placement = make_similarity_matrix(angle, rng.normal(0, stddev / 2, 2))
            color = self._paper_color * (1 - rng.sample_log_uniform(0.001, 0.05))
            draw_sheet(self._canvas, rng, texture, self._half_size, placement, color)

    def _draw_distractor(
        self, half_size: np.ndarray, placement: np.ndarray, allow_illustration: bool
    ) -> None:
        """Draws a rectangle that is not a document."""
        rng = self._rng
        texture = self._assets.sample_distractor_texture(rng, self._scene_index, allow_illustration)
        is_rounded = rng.sample_bernoulli(0.6)
        draw_sheet(self._canvas, rng, texture, half_size, placement, has_round_corners=is_rounded)

    def _sample_document_texture(self) -> np.ndarray:
        return self._assets.sample_template(self._rng, self._scene_index).pixels

    def _is_truncated(self, half_size: np.ndarray, placement: np.ndarray) -> bool:
        """Whether at least two corners of a rectangle are outside the image."""
        corners = project_points(self._canvas.camera @ placement, IMAGE_CORNERS * half_size)
        is_outside = (np.abs(corners / self._size[::-1] - 0.5) > 0.5).any(axis=1)
        return bool(is_outside.sum() > 1)
