"""No command destroys a user's file, or writes anything after rejecting its arguments."""

from pathlib import Path

import pytest

from keras_stn.cli import main

from support.document_images import DOCUMENT_IMAGE

PREDICT_ARGUMENTS = ["predict", "destnet_mnist", "inputs", "--out", "labels.csv"]
TABLE = Path("labels.csv")


@pytest.fixture(autouse=True)
def input_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("inputs").mkdir()
    DOCUMENT_IMAGE.save("inputs/a.jpg")


def assert_nothing_written():
    assert [path.name for path in Path().rglob("*")] == ["inputs", "a.jpg"]


@pytest.mark.parametrize("content", ["image,label\na.jpg,7\n", "my notes"])
def test_predict_rejects_user_table(content):
    TABLE.write_text(content)
    with pytest.raises(SystemExit, match="not an unedited output of predict"):
        main(PREDICT_ARGUMENTS)
    assert TABLE.read_text() == content


def test_predict_replaces_its_unedited_output():
    main(PREDICT_ARGUMENTS)
    DOCUMENT_IMAGE.save("inputs/b.jpg")
    main(PREDICT_ARGUMENTS)
    assert len(TABLE.read_text().splitlines()) == 3 and not list(Path().glob("*-old-*"))


def test_predict_rejects_its_edited_output():
    main(PREDICT_ARGUMENTS)
    edited_content = TABLE.read_text().replace("a.jpg,", "a.jpg,1")
    TABLE.write_text(edited_content)
    with pytest.raises(SystemExit, match="not an unedited output"):
        main(PREDICT_ARGUMENTS)
    assert TABLE.read_text() == edited_content


def test_predict_backs_up_predictions_of_unknown_origin():
    content = "image,label,probability\nb.jpg,7,0.9\n"
    TABLE.write_text(content)
    main(PREDICT_ARGUMENTS)
    assert Path("labels-old-1.csv").read_text() == content


@pytest.mark.parametrize(
    "command",
    [
        "align document_aligner inputs --out all.PDF",
        "align document_aligner inputs --out page.jpg",
        "export destnet_mnist x.onnx",
        "export destnet_mnist x.tflite --format saved_model",
        "evaluate destnet_mnist --data inputs --out report.html",
        "train drawn_signs --out model.keras",
        "reproduce all --data inputs --out papers.csv",
    ],
)
def test_command_rejects_output_suffix_of_other_format(command):
    with pytest.raises(SystemExit, match="file cannot be written here"):
        main(command.split())
    assert_nothing_written()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("align destnet_mnist inputs --out pages", "expected a document aligner"),
        ("align document_aligner inputs --out inputs/a.jpg", "is a file"),
        ("align document_aligner inputs --out pages --format gif", "expected one of jpg"),
        ("align document_aligner missing --out pages", "missing does not exist"),
        ("predict document_aligner inputs", "use keras-stn align"),
        ("evaluate document_aligner --data inputs", "has no labels"),
        ("train document_aligner --data inputs", "has no labels"),
    ],
)
def test_document_command_rejects_invalid_arguments(command, message):
    with pytest.raises(SystemExit, match=message):
        main(command.split())
    assert_nothing_written()
