import numpy as np
import pytest
from PIL import Image

from keras_stn import evaluate_corners
from keras_stn.evaluation import CornerScore
from keras_stn.evaluation.document import (
    DocumentCase,
    evaluate_cases,
    load_test_cases,
    summarize_results,
)
from keras_stn.inference.quadrilateral import CORNER_COLUMNS

RECTANGLE = np.array([[0.0, 0], [80, 0], [80, 60], [0, 60]])
"""Its diagonal is 100 pixels."""
NO_DOCUMENT = np.full((4, 2), np.nan)


class StubAligner:
    """Shifts `RECTANGLE` to the right by the red value, with the green value in % as confidence."""

    def run(self, signature, images):
        shift, percent, _ = images[0, 0, 0]
        return {"corners": [RECTANGLE + np.array([shift, 0])], "confidence": [percent / 100]}


def make_case(group, corners, shift, confidence_percent):
    pixels = np.full((60, 80, 3), (shift, confidence_percent, 0), "uint8")
    return DocumentCase("image", group, lambda: pixels, corners)


def score_cases(*cases):
    return summarize_results(evaluate_cases(StubAligner(), cases))


def test_summary_averages_over_all_documents_regardless_of_confidence():
    (score,) = score_cases(
        make_case("desk", RECTANGLE, shift=0, confidence_percent=90),
        make_case("desk", RECTANGLE, shift=1, confidence_percent=90),
        make_case("desk", RECTANGLE, shift=8, confidence_percent=10),
        make_case("desk", NO_DOCUMENT, shift=0, confidence_percent=90),
        make_case("desk", NO_DOCUMENT, shift=0, confidence_percent=10),
    )
    expected = CornerScore(
        condition="desk",
        total=3,
        error=0.03,
        median_error=0.01,
        auc=(1 + 0.75 + 0) / 3,
        jaccard=(1 + 79 / 81 + 72 / 88) / 3,
        missed=1,
        empty=2,
        false_alarms=1,
    )
    assert score._asdict() == pytest.approx(expected._asdict())


def test_summary_has_score_for_each_group_in_order():
    scores = score_cases(*(make_case(group, RECTANGLE, 0, 90) for group in ["b", "", "b", "a"]))
    assert [score[:2] for score in scores] == [("b", 2), ("photos", 1), ("a", 1)]


def test_corner_score_str_without_empty_images():
    (score,) = score_cases(make_case("desk", RECTANGLE, shift=1, confidence_percent=90))
    assert str(score) == (
        "desk: corner error 1.00% (median 1.00%), AUC@0.04 0.750, Jaccard 0.9753, "
        "0 of 1 below the confidence threshold"
    )


def test_corner_score_str_without_documents():
    (score,) = score_cases(make_case("desk", NO_DOCUMENT, shift=0, confidence_percent=90))
    assert str(score) == "desk: 1 of 1 empty photos above it"


def test_evaluate_corners_reads_labeled_directory(tmp_path):
    Image.new("RGB", (80, 60), (2, 90, 0)).save(tmp_path / "page.png")
    rows = [["image", *CORNER_COLUMNS], ["page.png", *map(str, RECTANGLE.ravel())]]
    (tmp_path / "corners.csv").write_text("\n".join(",".join(row) for row in rows))
    (score,) = evaluate_corners(StubAligner(), tmp_path)
    assert (score.total, score.error) == (1, pytest.approx(0.02))


def test_load_test_cases_requires_data():
    with pytest.raises(ValueError, match="data is missing"):
        load_test_cases(None)
