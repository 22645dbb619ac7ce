"""The document metrics, on cases with closed-form values."""

import numpy as np
import pytest

from keras_stn.evaluation.document import compute_auc, compute_corner_error, compute_jaccard

BOX = np.array([[10, 20], [70, 20], [70, 60], [10, 60]], float)
TRANSLATED_BOX = np.roll(np.add(BOX, (6, 8)), 1, 0)
"""It also starts from another corner, which no metric penalizes."""


def test_corner_error_is_relative_to_diagonal():
    assert compute_corner_error(TRANSLATED_BOX, BOX) == pytest.approx(10 / np.hypot(60, 40))


def test_jaccard_is_intersection_over_union():
    intersection = 54 * 32
    expected = intersection / (2 * 60 * 40 - intersection)
    assert compute_jaccard(TRANSLATED_BOX, BOX) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("corners", [BOX[[0, 2, 1, 3]], BOX + 500], ids=["crossed", "disjoint"])
def test_jaccard_is_zero_without_valid_overlap(corners):
    assert compute_jaccard(corners, BOX) == 0


def test_jaccard_is_measured_in_page_coordinates():
    page = np.array([[40, 0], [60, 0], [100, 100], [0, 100]], float)
    center_y = 100 / 6  # The diagonals intersect there.
    far_half = np.array(
        [[40, 0], [60, 0], [60 + 0.4 * center_y, center_y], [40 - 0.4 * center_y, center_y]]
    )
    assert compute_jaccard(far_half, page) == pytest.approx(0.5, abs=1e-4)


def test_auc_integrates_cumulative_errors_up_to_limit():
    assert compute_auc([0, 0.01, 0.04, 9]) == pytest.approx(1.75 / 4)
