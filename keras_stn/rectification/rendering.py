"""Converts one input image to its encoded page and overlay."""

import functools
import hashlib
import os
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image

from keras_stn.annotations.corner_table import read_row_corners
from keras_stn.inference.preprocessing import downscale_image
from keras_stn.io.image_metadata import SOURCE_DIGEST_PREFIX, ImageHeader
from keras_stn.io.images import (
    ImageSource,
    UnreadableImageError,
    get_source_file,
    read_header,
    read_pixels,
    stretch_pixels,
)
from keras_stn.io.manifest import compute_digest
from keras_stn.io.paths import SourcePath
from keras_stn.rectification.detection import Detection, Runner, detect_document
from keras_stn.rectification.orientation import estimate_quarter_rotations
from keras_stn.rectification.output_directory import OutputDirectory, SourceKey
from keras_stn.rectification.page import PageLayout

FILE_TYPES = {"jpg": "JPEG", "png": "PNG", "webp": "WEBP", "tif": "TIFF"}
"""Pillow's format for each suffix that pages can have."""
_SOURCE_DIGEST_LENGTH = 16
_MAX_ORIENTATION_PREVIEW_SIDE = 2000

_MAX_OVERLAY_SIDE = 1400
_DETECTED_COLOR, _REJECTED_COLOR = (0, 220, 0), (255, 0, 0)
_PIXELS_PER_LINE_WIDTH = 600
_MARKER_RADIUS_IN_LINE_WIDTHS = 3
_SUBPIXEL_BITS = 4
"""OpenCV draws at fixed-point coordinates with this many fractional bits."""
_MAX_DRAWING_COORDINATE = 1e5
"""Clipping to this keeps the fixed-point coordinates within int32."""


class Rendering(NamedTuple):
    """The outputs for one input image.

    Attributes:
        key: The input image.
        corners: `(4, 2)` pixels of the file, or NaN if it has no document.
        confidence: The model's confidence. For a user's label it is 1, or 0 for no document.
        is_prediction: Whether the corners are the model's, and not a user's.
        page: The encoded page, if there is a document.
        overlay: The encoded overlay, if one was requested.
    """

    key: SourceKey
    corners: np.ndarray
    confidence: float
    is_prediction: bool
    page: bytes | None
    overlay: bytes | None


class RenderingFailure(NamedTuple):
    """Why an image has no outputs. Unlike an exception's traceback, it keeps no pixels alive.

    Attributes:
        message: The image's name and the cause.
    """

    message: str


@dataclass(frozen=True, kw_only=True)
class PageRenderer:
    """Decodes an image and encodes its outputs. It is thread-safe, and writes no output file.

    Attributes:
        runner: A thread-safe document aligner.
        layout: The size of the pages.
        output: The output directory, whose corrected rows take precedence over the model.
        given_corners: A user's labels, which take precedence over both.
        upright: Whether to rotate each page to its reading orientation.
        overlay: Whether to draw the corners on a downscaled copy of each image.
        min_confidence: The confidence below which an image has no document.
        file_type: A key of `FILE_TYPES`.
        quality: The encoder's quality, from 1 to 100.
        get_digest: Computes a file's digest. It is cached, since the frames of a file share it.
    """

    runner: Runner
    layout: PageLayout
    output: OutputDirectory
    given_corners: Mapping[ImageSource, np.ndarray]
    upright: bool
    overlay: bool
    min_confidence: float
    file_type: str
    quality: int
    get_digest: Callable[[SourcePath], str] = field(
        default_factory=lambda: functools.cache(compute_digest)
    )

    def render_image(self, source: ImageSource) -> Rendering | RenderingFailure:
        """Returns the outputs for `source`, or the error that prevents them."""
        try:
            return self._render_image(source)
        except (OSError, ValueError) as error:
            is_source_error = isinstance(error, OSError) and error.filename == str(source)
            names_source = is_source_error or isinstance(error, UnreadableImageError)
            return RenderingFailure(str(error) if names_source else f"{source}: {error}")

    def _render_image(self, source: ImageSource) -> Rendering:
        name = self.output.get_relative_name(source)
        key = SourceKey(name, self.get_digest(get_source_file(source)))
        header = read_header(source)
        pixels = stretch_pixels(read_pixels(source), header.stretch)
        detection, is_prediction = self._locate_document(source, key, header, pixels)
        corners = self._get_file_corners(detection, header)
        has_document = bool(np.isfinite(corners).all())
        page = overlay = None
        if self.overlay:
            overlay_pixels = _draw_overlay(pixels, detection.corners, has_document)
            overlay = self._encode_image(overlay_pixels, key, header)
        if has_document:
            # Rebinding releases the full image before the page is encoded.
            pixels = self._rectify_page(pixels, detection.corners, header.focal_length)
            page = self._encode_image(pixels, key, header)
        return Rendering(key, corners, detection.confidence, is_prediction, page, overlay)

    def _locate_document(
        self, source: ImageSource, key: SourceKey, header: ImageHeader, pixels: np.ndarray
    ) -> tuple[Detection, bool]:
        """Returns the document in the stretched `pixels`, and whether the model predicted it."""
        predict_document = functools.cache(lambda: detect_document(self.runner, pixels))

        def predict_corners() -> np.ndarray:
            return self._get_file_corners(predict_document(), header)

        corners = self.given_corners.get(source)
        if corners is None:
            row = self.output.find_correction(key, predict_corners)
            if row is None:
                return predict_document(), True
            corners = read_row_corners(row, header.size)
        confidence = 1.0 if np.isfinite(corners).all() else 0.0
        return Detection(corners * header.stretch, confidence), False

    def _get_file_corners(self, detection: Detection, header: ImageHeader) -> np.ndarray:
        """Returns the corners in the file's unstretched pixels, or NaN below the threshold."""
        if detection.confidence > 0 and detection.confidence >= self.min_confidence:
            return detection.corners / header.stretch
        return np.full((4, 2), np.nan)

    def _rectify_page(
        self, pixels: np.ndarray, corners: np.ndarray, focal_length: float | None
    ) -> np.ndarray:
        if self.upright:
            downscaled, block_size = downscale_image(pixels, _MAX_ORIENTATION_PREVIEW_SIDE)
            preview = PageLayout().rectify_page(downscaled, corners / block_size, focal_length)
            corners = np.roll(corners, estimate_quarter_rotations(preview, self.runner), 0)
        return self.layout.rectify_page(pixels, corners, focal_length)

    def _encode_image(self, pixels: np.ndarray, key: SourceKey, header: ImageHeader) -> bytes:
        """Of the source's metadata, which may include a location, only the ICC profile is kept."""
        name_digest = hashlib.sha256(os.fsencode(key.name)).hexdigest()[:_SOURCE_DIGEST_LENGTH]
        exif = Image.Exif()
        exif[ExifTags.Base.Software] = SOURCE_DIGEST_PREFIX + name_digest
        with tempfile.TemporaryFile() as file:  # Pillow holds the GIL while it encodes to memory.
            Image.fromarray(pixels).save(
                file,
                FILE_TYPES[self.file_type],
                quality=self.quality,
                exif=exif,
                icc_profile=header.icc_profile,
            )
            file.seek(0)
            return file.read()


def _draw_overlay(pixels: np.ndarray, corners: np.ndarray, has_document: bool) -> np.ndarray:
    """Draws the outline, with a dot on its first corner: in green, or in red if it was rejected."""
    overlay, block_size = downscale_image(pixels, _MAX_OVERLAY_SIDE)
    if not np.isfinite(corners).all():
        return overlay
    coordinates = corners / block_size - 0.5  # OpenCV's origin is the first pixel's center.
    coordinates = coordinates.clip(-_MAX_DRAWING_COORDINATE, _MAX_DRAWING_COORDINATE)
    points = (coordinates * 2**_SUBPIXEL_BITS).astype("int32")
    color = _DETECTED_COLOR if has_document else _REJECTED_COLOR
    line_width = 1 + max(overlay.shape) // _PIXELS_PER_LINE_WIDTH
    radius = _MARKER_RADIUS_IN_LINE_WIDTHS * line_width * 2**_SUBPIXEL_BITS
    cv2.polylines(overlay, [points], True, color, line_width, cv2.LINE_AA, _SUBPIXEL_BITS)
    cv2.circle(overlay, points[0].tolist(), radius, color, cv2.FILLED, cv2.LINE_AA, _SUBPIXEL_BITS)
    return overlay
