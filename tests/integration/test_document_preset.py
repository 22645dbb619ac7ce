"""The shipped document aligner, on images that its scene generator did not make."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import keras_stn
from keras_stn.inference.artifacts import open_model_directory
from keras_stn.rectification.pipeline import open_aligner

from support.document_images import DOCUMENT_CORNERS, make_background, render_document_image

VELOCITY = np.array([12, -5])
"""Pixels per video frame."""


@pytest.fixture(scope="module")
def aligner():
    return open_aligner("document_aligner")


def track_frame(aligner, image, previous_corners):
    outputs = aligner.run("live", images=np.array([image]), previous=np.float32([previous_corners]))
    return outputs["corners"][0], outputs["confidence"][0]


def test_live_signature_tracks_moving_page(aligner):
    corners = np.zeros((4, 2))
    for frame_index in range(5):
        expected = DOCUMENT_CORNERS + frame_index * VELOCITY
        corners, confidence = track_frame(aligner, render_document_image(expected), corners)
        assert confidence > 0.5
        assert_allclose(corners, expected, atol=2 if frame_index else 10)


def test_live_signature_loses_confidence_without_page(aligner):
    _, confidence = track_frame(aligner, make_background(), DOCUMENT_CORNERS + 4 * VELOCITY)
    assert confidence < 0.2


def test_preset_matches_recorded_scores_on_real_pages(aligner, shared_data):
    scores = keras_stn.evaluate_corners(aligner, shared_data / "documents.zip" / "pages")
    recorded_scores = open_model_directory("document_aligner").metadata["results"]["scores"]
    expected = [score["jaccard"] for score in recorded_scores]
    assert_allclose([score.jaccard for score in scores], expected, atol=0.005)
