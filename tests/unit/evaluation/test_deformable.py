from dataclasses import replace

import numpy as np
import pytest

from keras_stn import DeformableClassifier, evaluate_search
from keras_stn.data import LabelledImages
from keras_stn.evaluation import AngleScore, angle_errors

from support.blob_images import build_template_classifier, make_blob_image

LABELS = np.arange(6) % 3
ANGLES = np.array([0.0, 90, 180, -90, 180, 90])
IMAGES = np.stack(list(map(make_blob_image, LABELS, ANGLES, strict=True)))
DATA = LabelledImages(IMAGES, LABELS, np.arange(6), ANGLES)


@pytest.fixture(scope="module")
def model():
    """A search over four quarter rotations, which finds the exact pose of each image."""
    classifier = build_template_classifier()
    return DeformableClassifier(
        (24, 24, 1), classifier=classifier, family="rotation", normalization=None, starts=4, steps=0
    )


def test_evaluate_search_scores_each_condition(model):
    scores = evaluate_search(model, replace(DATA, angles=ANGLES + 170))
    errors = {score.condition: score.error for score in scores}
    assert errors.pop("with the search off") > 0
    expected = {"with the search": 0, "angle, mod 180°": 10, "angle, full circle": 170}
    assert errors == pytest.approx(expected, abs=1e-3)


def test_evaluate_search_excludes_images_without_angle(model):
    angles = np.where(LABELS == 1, ANGLES + 20, np.nan)
    score = evaluate_search(model, replace(DATA, angles=angles))[-1]
    assert (score.total, score.degrees) == (2, pytest.approx(20, abs=1e-3))


def test_angle_errors_requires_angles(model):
    with pytest.raises(ValueError, match="data has no angles"):
        angle_errors(model, replace(DATA, angles=None))


def test_angle_score_str_aligns_columns():
    assert str(AngleScore("angle", 3.5, 50)) == "angle" + 29 * " " + "  3.50°  (mean of 50)"
