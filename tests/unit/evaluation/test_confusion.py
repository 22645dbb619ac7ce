import csv

import pytest
from numpy.testing import assert_array_equal

from keras_stn.evaluation import Confusion

# The class "bird" has no images.
CONFUSION = Confusion([0, 0, 0, 0, 2, 2], [0, 1, 2, 2, 2, 2], ["cat", "bird", "dog"])


def test_rows_cover_only_classes_with_images():
    assert CONFUSION.rows == [("cat", 1, 4, "dog"), ("dog", 2, 2, "")]


def test_mean_recall_weights_classes_equally():
    assert CONFUSION.mean_recall == pytest.approx((1 / 4 + 1) / 2)


def test_misclassified_indices_lists_incorrect_predictions():
    assert_array_equal(CONFUSION.misclassified_indices, [1, 2, 3])


def test_str_lists_recall_and_matrix():
    assert str(CONFUSION).splitlines() == [
        "Recall of each class (mean 62.50%):",
        "  cat    25.00%  (1 of 4, most often confused with dog)",
        "  dog   100.00%  (2 of 2)",
        "Confusion matrix, with a row for each true class and columns in that order:",
        "  cat      1     1     2",
        "  bird     0     0     0",
        "  dog      0     0     2",
    ]


def test_str_omits_matrix_above_12_classes():
    assert "Confusion matrix" in str(Confusion([0], [0], "abcdefghijkl"))
    assert "Confusion matrix" not in str(Confusion([0], [0], "abcdefghijklm"))


def test_save_writes_row_for_each_true_class(tmp_path):
    CONFUSION.save(tmp_path / "confusion.csv")
    header, *rows = csv.reader((tmp_path / "confusion.csv").read_text("utf-8").splitlines())
    assert header == ["true class", "cat", "bird", "dog"]
    assert rows == [["cat", "1", "1", "2"], ["bird", "0", "0", "0"], ["dog", "0", "0", "2"]]
