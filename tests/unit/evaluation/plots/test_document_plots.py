import numpy as np
import pytest
from numpy.testing import assert_allclose

from keras_stn.evaluation import corner_figures
from keras_stn.evaluation.document import DocumentCase, DocumentResult
from keras_stn.rectification.detection import Detection

CORNERS = np.array([[100.0, 100], [1200, 100], [1200, 500], [100, 500]])


def make_result(name, group, error):
    case = DocumentCase(name, group, lambda: np.zeros((600, 1280, 3), "uint8"), CORNERS)
    return DocumentResult(case, Detection(CORNERS + 7, 0.5), error, 0.9)


@pytest.fixture(scope="module")
def figures():
    results = [make_result(f"desk{index}", "desk", 0.03 + index) for index in range(11)]
    results += [make_result("b", "", 0.02), make_result("a", "", 0.01), make_result("", "", np.nan)]
    return corner_figures(results)


def test_error_curve_is_cumulative_for_each_group(figures):
    desk_curve, default_curve = figures["error_curve.png"].axes[0].lines
    assert desk_curve.get_label().endswith(": desk")
    assert default_curve.get_label() == "AUC 0.625: photos"
    assert_allclose(default_curve.get_xydata()[:3], [[0, 0], [0.01, 0.5], [0.02, 1]])


def test_worst_cases_are_12_largest_errors_in_descending_order(figures):
    names = [axes.get_title().splitlines()[0] for axes in figures["worst_cases.png"].axes]
    assert names == [*(f"desk{index}" for index in range(10, -1, -1)), "b"]


def test_worst_case_outlines_are_in_full_image_pixels(figures):
    axes = figures["worst_cases.png"].axes[0]
    assert list(axes.images[0].get_extent()) == [0, 1280, 600, 0]
    assert_allclose([patch.get_xy()[:4] for patch in axes.patches], [CORNERS, CORNERS + 7])


def test_corner_figures_is_empty_without_documents():
    assert corner_figures([make_result("empty", "", np.nan)]) == {}
