import numpy as np
import pytest

from keras_stn.annotations.corner_table import CornerTable

from support.annotation_files import CORNER_CELLS, CORNER_HEADER


def test_corner_table_writes_rounded_row_without_formula(tmp_path):
    table = CornerTable(tmp_path / "corners.csv")
    corners = np.array([[-0.001, 0], [9.126, 0], [9, 9], [0, 9]])
    table.set_row("=a.jpg", corners, confidence=0.123456, back_up=False)
    table.save()
    expected = "./=a.jpg,0.0,0.0,9.13,0.0,9.0,9.0,0.0,9.0,0.1235"
    assert table.path.read_text().splitlines()[1:] == [expected]


def test_corner_table_rejects_other_encoding(tmp_path):
    text = f"{CORNER_HEADER}\nrésumé.jpg,{CORNER_CELLS}"
    (tmp_path / "corners.csv").write_text(text, encoding="cp1252")
    with pytest.raises(ValueError, match="is not UTF-8 text"):
        CornerTable(tmp_path / "corners.csv")
