from types import SimpleNamespace

import numpy as np
from numpy.testing import assert_array_equal

from keras_stn.rectification.detection import detect_document

SQUARE = np.array([[0, 0], [9, 0], [9, 9], [0, 9]], "float32")
IMAGE = np.zeros((10, 10, 3), "uint8")


def make_constant_model(corners):
    outputs = {"corners": corners[None], "confidence": np.array([0.9])}
    return SimpleNamespace(run=lambda signature, images: outputs)


def test_detect_document_orders_corners_clockwise():
    detection = detect_document(make_constant_model(SQUARE[[0, 3, 2, 1]]), IMAGE)
    assert_array_equal(detection.corners, SQUARE)
    assert detection.is_document


def test_detect_document_rejects_self_intersecting_corners():
    assert detect_document(make_constant_model(SQUARE[[0, 2, 1, 3]]), IMAGE).confidence == 0
