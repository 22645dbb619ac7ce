"""Detects a document in a decoded image, with any model that has the exported signatures."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from keras_stn.inference.preprocessing import MAX_DETECTION_SIDE, downscale_image
from keras_stn.inference.quadrilateral import is_convex, order_corners_clockwise

MIN_CONFIDENCE = 0.3
"""The default confidence threshold, below which an image has no document."""


@runtime_checkable
class Runner(Protocol):
    """A model that runs exported signatures: a `TFLiteModel` or a `DocumentAligner`."""

    def run(self, signature: str, **inputs: np.ndarray) -> Mapping[str, np.ndarray]:
        """Runs `signature` on batch-first inputs, and returns its outputs by name."""
        ...


class Detection(NamedTuple):
    """A model's estimate of the document in one image.

    Attributes:
        corners: `(4, 2)` pixels, clockwise if they are convex.
        confidence: The probability that they outline a document. It is 0 if they are not convex.
    """

    corners: np.ndarray
    confidence: float

    @property
    def is_document(self) -> bool:
        """Whether the confidence reaches `MIN_CONFIDENCE`."""
        return self.confidence >= MIN_CONFIDENCE


def detect_document(model: Runner, pixels: np.ndarray) -> Detection:
    """Runs the `corners` signature on one image, downscaled to `MAX_DETECTION_SIDE`.

    Args:
        model: A document aligner.
        pixels: uint8 RGB pixels, of shape `(height, width, 3)`.

    Returns:
        The detection, in the coordinates of `pixels`.
    """
    downscaled, block_size = downscale_image(pixels, MAX_DETECTION_SIDE)
    outputs = model.run("corners", images=downscaled[None])
    corners = np.array(outputs["corners"][0], "float64") * block_size
    if not is_convex(corners):
        return Detection(corners, confidence=0.0)
    return Detection(order_corners_clockwise(corners), float(outputs["confidence"][0]))
