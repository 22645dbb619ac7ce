"""Classes and splits come from the correct source, whatever the directory layout."""

import shutil

import pytest

from keras_stn.annotations.class_labels import read_classes
from keras_stn.io.paths import open_source_path
from keras_stn.io.skipped_inputs import SkippedInputs, SkipReason

from support.annotation_files import CLASS_LABELS, write_blank_image, write_class_dataset

FULL_TABLE = "labels.csv", "image,label", range(8)
TABLES_NAMED_FOR_SPLITS = [
    ("train_labels.csv", "file,class", range(4)),
    ("val_labels.csv", "file,class", range(4, 8)),
]
TABLES_INSIDE_SPLITS = [
    ("train/x.csv", "image,label", range(4)),
    ("valid/x.csv", "image,label", range(4, 8)),
]
PREDICTIONS = "image,label,probability\n" + "\n".join(f"{index}.png,cat,0.9" for index in range(8))


def read_labels_and_splits(source, skipped=None):
    entries = read_classes(open_source_path(source), skipped or SkippedInputs()).entries
    entries.sort(key=lambda entry: entry.image_source.name)
    return [(entry.label, entry.split) for entry in entries]


def read_labels(source, skipped=None):
    return [label for label, _ in read_labels_and_splits(source, skipped)]


@pytest.mark.parametrize(
    ("template", "parts", "tables", "second_split"),
    [
        ("{part}", ("day1", "day2"), [FULL_TABLE], "train"),
        ("{part}", ("train", "test"), [FULL_TABLE], "test"),
        ("{part}", ("a", "b"), TABLES_NAMED_FOR_SPLITS, "validation"),
        ("{part}", ("train", "valid"), TABLES_INSIDE_SPLITS, "validation"),
        ("{part}/{label}", ("training_set", "test_set"), [], "test"),
        ("{part}/{label}", ("Train Data", "val2017"), [], "validation"),
        ("{part}/{part}/{label}", ("seg_train", "seg_test"), [], "test"),
        ("{label}/{part}", ("train", "test"), [], "test"),
        ("{label}/{part}", ("freight_train", "test_tube"), [], "train"),
    ],
)
def test_read_classes_infers_labels_and_splits(tmp_path, template, parts, tables, second_split):
    root = write_class_dataset(tmp_path / "data", template, parts, tables)
    expected = list(zip(CLASS_LABELS, ["train"] * 4 + [second_split] * 4, strict=True))
    assert read_labels_and_splits(root) == expected
    assert read_labels_and_splits(shutil.make_archive(root, "zip", tmp_path, "data")) == expected


@pytest.mark.parametrize(
    "content",
    [
        PREDICTIONS,
        "file,author\n" + "\n".join(f"{index}.png,author {index}" for index in range(8)),
        "image,label\n",
    ],
    ids=["predictions", "credits", "empty"],
)
def test_read_classes_prefers_directories_to_unrelated_table(tmp_path, content):
    write_class_dataset(tmp_path, "{label}")
    (tmp_path / "table.csv").write_text(content)
    assert read_labels(tmp_path) == CLASS_LABELS


def test_read_classes_uses_predictions_without_class_directories(tmp_path):
    write_class_dataset(tmp_path, "images")
    (tmp_path / "table.csv").write_text(PREDICTIONS)
    assert read_labels(tmp_path) == ["cat"] * 8


@pytest.mark.parametrize(
    ("parts", "tables", "message"),
    [
        (("train", "test"), [], "has the splits test and train but no labels"),
        (("day1", "day2"), [("x.csv", "photo,parity", range(8))], "x.csv lists these images"),
        (("day1", "day2"), [FULL_TABLE, ("x.csv", "image,label", range(8))], "several tables"),
        (("", ""), [], "has no labeled images"),
    ],
)
def test_read_classes_rejects_ambiguous_layout(tmp_path, parts, tables, message):
    with pytest.raises(ValueError, match=message):
        read_labels(write_class_dataset(tmp_path, "{part}", parts, tables))


def test_read_classes_counts_images_missing_from_table(tmp_path):
    partial_table = "labels.csv", "image,label", range(5)
    write_class_dataset(tmp_path, "{part}", ("day1", "day2"), [partial_table])
    skipped = SkippedInputs()
    assert len(read_labels(tmp_path, skipped)) == 5
    assert skipped.count(SkipReason.UNLABELED) == 3


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("extra/a.png", SkipReason.OUTSIDE_SPLITS),
        ("train/a.png", SkipReason.UNLABELED),
        ("train/empty/.a.png", SkipReason.EMPTY_CLASS),
    ],
)
def test_read_classes_skips_images_outside_layout(tmp_path, path, reason):
    write_class_dataset(tmp_path, "{part}/{label}", ("train", "test"))
    write_blank_image(tmp_path / path)
    skipped = SkippedInputs()
    assert read_labels(tmp_path, skipped) == CLASS_LABELS
    assert skipped.count(reason) == 1


@pytest.mark.parametrize("run_directory", ["first_run", "runs/destnet"])
def test_read_classes_ignores_run_directories(tmp_path, run_directory):
    write_class_dataset(tmp_path, "{label}")
    write_blank_image(tmp_path / run_directory / "stages.png")
    (tmp_path / run_directory / "run.json").touch()
    assert read_labels(tmp_path) == CLASS_LABELS
