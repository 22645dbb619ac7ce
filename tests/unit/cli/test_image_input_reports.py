"""`align` and `predict` process every frame, and report each input that they skip."""

import csv
from pathlib import Path

import pytest
from PIL import Image

from keras_stn.cli import main

from support.document_images import DOCUMENT_IMAGE, make_background
from support.image_files import save_frames
from support.subprocesses import run_python

ALIGN_COMMAND = "align document_aligner inputs --out pages"


@pytest.fixture(autouse=True)
def input_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("inputs").mkdir()
    DOCUMENT_IMAGE.save("inputs/a.jpg", quality=95)


def read_rows(path):
    return list(csv.reader(Path(path).read_text().splitlines()))[1:]


@pytest.fixture
def partial_run_stderr(capsys):
    """The messages of `align` on one document, one background and three unreadable files."""
    make_background().save("inputs/background.png")
    Path("inputs/truncated.jpg").write_bytes(Path("inputs/a.jpg").read_bytes()[:9000])
    Path("inputs/empty.heic").touch()
    Path("inputs/huge.ppm").write_bytes(b"P6 20000 20000 255 ")
    with pytest.raises(SystemExit, match="3 of 5 images were skipped"):
        main([*ALIGN_COMMAND.split(), "--overlay"])
    return capsys.readouterr().err


def test_align_reports_each_image_without_page(partial_run_stderr):
    for name in "truncated.jpg", "empty.heic", "huge.ppm":
        assert partial_run_stderr.count(f"skipped: inputs/{name}") == 1
    assert "no document: inputs/background.png" in partial_run_stderr


def test_align_writes_outputs_of_readable_images(partial_run_stderr):
    written = {path.relative_to("pages").as_posix() for path in Path("pages").rglob("[!.]*.*")}
    assert written == {"a.jpg", "corners.csv", "overlays/a.jpg", "overlays/background.jpg"}
    assert read_rows("pages/corners.csv")[1][:9] == ["../inputs/background.png", *[""] * 8]


@pytest.mark.parametrize("command", [ALIGN_COMMAND, "predict destnet_mnist inputs"])
def test_command_summarizes_skipped_inputs(command, capsys):
    DOCUMENT_IMAGE.save("inputs/.hidden.jpg")
    DOCUMENT_IMAGE.save("inputs/scan.pdf")
    save_frames("inputs/b.gif", [DOCUMENT_IMAGE, DOCUMENT_IMAGE.rotate(9)])
    Path("inputs/notes.txt").write_text("notes")
    main(command.split())
    summary = capsys.readouterr().err
    assert "not images: 2 (inputs/notes.txt, inputs/scan.pdf)" in summary
    assert "directories: 1 (inputs/.hidden.jpg)" in summary
    assert "first frame: 1 (inputs/b.gif)" in summary


def test_predict_writes_row_for_each_frame():
    save_frames("inputs/x.tif", [Image.new("RGB", (24, 24))] * 3)
    main(["predict", "destnet_mnist", "inputs", "--out", "out.csv"])
    names = [Path(row[0]).name for row in read_rows("out.csv")]
    assert names == ["a.jpg", "x.tif", "x.tif#2", "x.tif#3"]


def test_align_does_not_import_tensorflow():
    script = f"""
import sys, keras_stn.cli
keras_stn.cli.main("{ALIGN_COMMAND} --size 200x300".split())
assert "tensorflow" not in sys.modules
"""
    run_python("-c", script)
    assert Image.open("pages/a.jpg").size == (200, 300)
