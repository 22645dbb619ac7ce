"""Compares the graph with `rectify`, around a stub of the document aligner."""

import io
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from keras_stn import rectify
from keras_stn.export.serving_bytes import build_bytes_function
from keras_stn.export.serving_bytes.rectify_pipeline import RectifyPipeline

from support.document_images import DOCUMENT_CORNERS, DOCUMENT_IMAGE
from support.image_files import encode_image

IMAGE = DOCUMENT_IMAGE.resize((1600, 1200))
"""Large enough to be downscaled by 2, to the size that `DOCUMENT_CORNERS` refer to."""
CONTENT = encode_image(IMAGE, "JPEG", 6, quality=98)


class StubDetector:
    """Returns the values of its variables, so that all tests share one trace."""

    def __init__(self):
        self.corners = tf.Variable(np.float32([DOCUMENT_CORNERS]))
        self.confidence = tf.Variable([0.9])

    def __call__(self, images):
        return {"corners": self.corners.value(), "confidence": self.confidence.value()}


@pytest.fixture(scope="module")
def serve_detection():
    """A function that returns the outputs for `IMAGE`, given the detector's result."""
    detector = StubDetector()
    signatures = SimpleNamespace(
        spec=SimpleNamespace(bytes_pipeline="rectify"),
        model=SimpleNamespace(input_shape=(None, None, None, 3)),
    )
    function = build_bytes_function(signatures, {"corners": detector}, returns_aligned_bytes=True)

    def serve(corners, confidence=0.9):
        detector.corners.assign(np.float32([corners]))
        detector.confidence.assign([confidence])
        outputs = function(tf.constant([CONTENT]))
        return {name: values.numpy()[0] for name, values in outputs.items()}

    return serve


def decode_page(outputs):
    return np.asarray(Image.open(io.BytesIO(outputs["aligned_bytes"])), int)


def test_pipeline_returns_corners_in_source_pixels(serve_detection):
    outputs = serve_detection(DOCUMENT_CORNERS)
    assert_allclose(outputs["corners"], 2 * DOCUMENT_CORNERS, atol=1e-3)
    assert outputs["confidence"] == pytest.approx(0.9)


def test_pipeline_page_matches_rectify(serve_detection):
    page = decode_page(serve_detection(DOCUMENT_CORNERS))
    assert np.abs(page - rectify(IMAGE, 2 * DOCUMENT_CORNERS)).mean() < 2


def test_pipeline_homography_maps_page_to_source(serve_detection):
    outputs = serve_detection(DOCUMENT_CORNERS)
    height, width, _ = decode_page(outputs).shape
    x, y, w = outputs["homography"] @ [width, height, 1]
    assert_allclose([x / w, y / w], outputs["corners"][2], atol=0.01)


def test_pipeline_reorders_counterclockwise_corners(serve_detection):
    outputs = serve_detection(DOCUMENT_CORNERS[[0, 3, 2, 1]])
    assert_allclose(outputs["corners"], 2 * DOCUMENT_CORNERS, atol=1e-3)
    assert outputs["aligned_bytes"] == serve_detection(DOCUMENT_CORNERS)["aligned_bytes"]


def test_pipeline_gives_non_convex_corners_zero_confidence(serve_detection):
    outputs = serve_detection(DOCUMENT_CORNERS[[0, 2, 1, 3]])
    assert (outputs["confidence"], outputs["aligned_bytes"]) == (0, b"")


def test_pipeline_returns_no_page_below_confidence_threshold(serve_detection):
    assert serve_detection(DOCUMENT_CORNERS, confidence=0.29)["aligned_bytes"] == b""


def test_pipeline_limits_page_to_two_image_diagonals(serve_detection):
    outputs = serve_detection([[-1e4, 0], [1e4, 0], [1e4, 500], [-1e4, 500]])
    assert decode_page(outputs).shape == (100, 4000, 3)


def test_pipeline_resizes_to_static_input_shape():
    def detect(images):
        assert images.shape == (1, 30, 80, 3)
        corners = tf.constant([[[0.0, 0], [80, 0], [80, 30], [0, 30]]])
        return {"corners": corners, "confidence": tf.ones(1)}

    pipeline = RectifyPipeline(detect, (30, 80, 3), returns_aligned_bytes=False)
    outputs = pipeline.process_files(tf.constant([CONTENT]))
    assert set(outputs) == {"corners", "confidence", "homography"}
    assert_array_equal(outputs["corners"][0, 2], IMAGE.size)
