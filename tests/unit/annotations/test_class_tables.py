import pytest
from PIL import Image

from keras_stn.annotations.class_labels import read_classes
from keras_stn.annotations.class_tables import clean_label
from keras_stn.io.skipped_inputs import SkippedInputs

from support.annotation_files import write_blank_image
from support.image_files import save_frames


def read_entries(directory, *rows):
    (directory / "labels.csv").write_text("\n".join(["image,label,split", *rows]))
    entries = read_classes(directory / "labels.csv", SkippedInputs()).entries
    return [(entry.image_source.name, entry.label, entry.split) for entry in entries]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "has no rows under its header"),
        (["a.jpg,"], 'row 2: "a.jpg" has no label$'),
        (["a.jpg,cat,holdout"], 'row 2: split is "holdout"'),
        (["a.jpg,cat", "a.jpg,dog"], "row 3: a.jpg has another label or split in .* row 2"),
        (["a.jpg,cat", "b.jpg,Cat"], 'row 3: the label is "Cat", but "cat" in .* row 2'),
        (["x.jpg,cat", "y.jpg,cat"], r'row 2: the image "x.jpg" was not found .* \(and 1 more'),
    ],
)
def test_table_rejects_invalid_rows(data_directory, rows, message):
    with pytest.raises(ValueError, match=message):
        read_entries(data_directory, *rows)


def test_table_allows_single_letter_labels_in_both_cases(data_directory):
    entries = read_entries(data_directory, "a.jpg,a", "b.jpg,A")
    assert [label for _, label, _ in entries] == ["a", "A"]


@pytest.mark.parametrize(
    ("cells", "expected"), [("cat,", "test"), ("cat,Val", "validation"), ("test,", "train")]
)
def test_table_takes_split_from_cell_or_non_class_directory(tmp_path, cells, expected):
    write_blank_image(tmp_path / "test" / "a.jpg")
    ((_, _, split),) = read_entries(tmp_path, f"test/a.jpg,{cells}")
    assert split == expected


def test_table_row_labels_each_frame_without_its_own_row(tmp_path):
    save_frames(tmp_path / "x.tif", [Image.new("L", (8, 8))] * 3)
    entries = read_entries(tmp_path, "x.tif,a", "x.tif#2,b")
    labels = {name: label for name, label, _ in entries}
    assert len(entries) == 3 and labels == {"x.tif": "a", "x.tif#2": "b", "x.tif#3": "a"}


@pytest.mark.parametrize(
    ("text", "expected"), [("7.0", "7"), ("cafe\u0301", "café"), ("a\u00a0b", "a b")]
)
def test_clean_label_undoes_reformatting(text, expected):
    assert clean_label(text) == expected
