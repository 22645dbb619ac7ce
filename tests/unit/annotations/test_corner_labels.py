import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose

from keras_stn.annotations.corner_labels import read_corner_labels
from keras_stn.io.paths import open_source_path
from keras_stn.io.skipped_inputs import SkippedInputs, SkipReason

from support.annotation_files import (
    CORNER_CELLS,
    CORNER_HEADER,
    CORNERS,
    make_coco_json,
    make_labelme_json,
)

SPREADSHEET_TABLE = (
    f"\ufeffMy scans\r\n\r\n{CORNER_HEADER.upper().replace(',', ';')}\r\n"
    "a.jpg;10,5;12;1.080,25;20;1.100;70;8;60\r\n;;\r\n"
)
UNORDERED_KEYPOINTS = np.c_[CORNERS[[0, 1, 3, 2]], [2] * 4].ravel().tolist()


def write_table(directory, *rows, header=CORNER_HEADER):
    (directory / "corners.csv").write_text("\n".join([header, *rows]))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("corners.csv", f"{CORNER_HEADER}\nimages/a.jpg,{CORNER_CELLS}\n"),
        ("other.csv", f"{CORNER_HEADER}\nimages/a.jpg,{CORNER_CELLS}\n"),
        ("corners.csv", f"{CORNER_HEADER}\nC:\\Scans\\A.JPG,10.5,12,8,60,1100,70,1080.25,20\n"),
        ("Corners.CSV", SPREADSHEET_TABLE),
        ("a.json", make_labelme_json(("polygon", CORNERS))),
        ("a.json", make_labelme_json(("polygon", CORNERS[[0, 3, 2, 1, 0]]))),
        ("a.json", make_labelme_json(*[("point", [point]) for point in CORNERS[[2, 0, 1, 3]]])),
        ("coco.json", make_coco_json(segmentation=[CORNERS[[0, 3, 2, 1]].ravel().tolist()])),
        ("coco.json", make_coco_json(keypoints=UNORDERED_KEYPOINTS)),
    ],
    ids=lambda value: value[:12],
)
def test_read_corner_labels_accepts_every_format_and_source(data_directory, name, text):
    (data_directory / name).write_bytes(text.encode())
    archive = shutil.make_archive(data_directory, "zip", data_directory.parent, "data")
    for source in data_directory, data_directory / name, archive, f"{archive}/data":
        (label,) = read_corner_labels(open_source_path(source))
        assert (label.image_source.name, label.split) == ("a.jpg", "train")
        assert_allclose(label.corners, CORNERS)


def test_read_corner_labels_reads_split_column(data_directory):
    rows = f"a.jpg,{CORNER_CELLS},Val", "b.jpg,,,,,,,,,test"
    write_table(data_directory, *rows, header=f"{CORNER_HEADER},split")
    assert [label.split for label in read_corner_labels(data_directory)] == ["validation", "test"]


def test_read_corner_labels_reads_empty_cells_as_no_document(data_directory):
    write_table(data_directory, "b.jpg,,,,,,,,")
    assert np.isnan(read_corner_labels(data_directory)[0].corners).all()


def test_read_corner_labels_reports_all_invalid_rows_together(data_directory):
    causes = {
        f"missing.jpg,{CORNER_CELLS}": '"missing.jpg" was not found',
        "a.jpg,0,0,50,50,50,0,0,50": "not a convex quadrilateral",
        "a.jpg,0,0,n/a,0,50,50,0,50": 'tr_x is "n/a"',
        "a.jpg,0.1,0.1,0.9,0.1,0.9,0.9,0.1,0.9": "pixels, not fractions",
        "a.jpg,0,0,50,0,50,5000,0,50": "far outside",
        "a.jpg,0,0,50,0,50,50": 'bl_x is ""',
    }
    write_table(data_directory, *causes, *[f"b.jpg,{CORNER_CELLS}"] * 2)
    with pytest.raises(ValueError) as raised:
        read_corner_labels(data_directory)
    *lines, last_line = str(raised.value).splitlines()
    for row_number, (line, cause) in enumerate(zip(lines, causes.values(), strict=True), start=2):
        assert line.count(f"corners.csv row {row_number}: ") == 1 and cause in line
    assert "row 9: b.jpg has a label already" in last_line


def test_read_corner_labels_truncates_long_error_list(data_directory):
    write_table(data_directory, *[f",{CORNER_CELLS}"] * 23)
    with pytest.raises(ValueError, match=r"row 21: .*\nand 3 more$"):
        read_corner_labels(data_directory)


@pytest.fixture
def labelme_file(data_directory):
    (data_directory / "a.json").write_text(make_labelme_json(("rectangle", [[5, 5], [50, 60]])))


def test_user_table_takes_precedence_over_json(data_directory, labelme_file):
    write_table(data_directory, f"a.jpg,{CORNER_CELLS}")
    (label,) = read_corner_labels(data_directory)
    assert_allclose(label.corners, CORNERS)


def test_json_supersedes_only_matching_rows_without_manifest(data_directory, labelme_file):
    rows = f"a.jpg,{CORNER_CELLS},0.9", f"b.jpg,{CORNER_CELLS},0.9"
    write_table(data_directory, *rows, header=f"{CORNER_HEADER},confidence")
    skipped = SkippedInputs()
    labels = read_corner_labels(data_directory, skipped=skipped)
    assert [label.corners[2].tolist() for label in labels] == [[50, 60], [1100, 70]]
    assert skipped.count(SkipReason.PREDICTED_ROW) == 1


def test_missing_image_is_reported_beside_json_labels(data_directory, labelme_file):
    write_table(data_directory, f"x.jpg,{CORNER_CELLS},1", header=f"{CORNER_HEADER},confidence")
    with pytest.raises(ValueError, match=r'row 2: the image "x\.jpg" was not found'):
        read_corner_labels(data_directory)
