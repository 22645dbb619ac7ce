import csv

import numpy as np
import pytest
from PIL import Image, ImageDraw

from keras_stn.cli import main
from keras_stn.cli.prediction import _format_pose_columns, write_predictions


@pytest.mark.parametrize(
    ("preset", "angle"), [("deformable_mnist_rot", 100), ("deformable_mnist1000", 0)]
)
@pytest.mark.parametrize(
    ("background", "foreground"), [(255, 0), (215, 30), (150, 90), (60, 200), (0, 90)]
)
def test_deformable_preset_predicts_at_any_contrast(
    preset, angle, background, foreground, tmp_path
):
    image = Image.new("L", (300, 300), background)
    ImageDraw.Draw(image).line([(85, 85), (205, 85), (140, 255)], foreground, 24)
    image = image.rotate(angle, fillcolor=background)
    if foreground:  # most cases are not square
        image = image.crop((0, 50, 300, 270))
    image.save(tmp_path / "seven.jpg")
    main(["predict", preset, str(tmp_path / "seven.jpg"), "--out", str(tmp_path / "out.csv")])
    (row,) = csv.DictReader((tmp_path / "out.csv").read_text("utf-8").splitlines())
    assert (row["label"], row["mirrored"]) == ("7", "false")
    assert abs(float(row["angle"]) - angle) < 25


@pytest.mark.parametrize(
    ("angle", "expected"), [(-179.97, "180.0"), (-0.01, "0.0"), (12.34, "12.3")]
)
def test_rounded_angle_has_one_representation(angle, expected):
    assert str(_format_pose_columns({"angle": np.array([angle])}, 0)["angle"]) == expected


def test_write_predictions_rejects_document_aligner(tmp_path):
    Image.new("L", (8, 8)).save(tmp_path / "image.png")
    with pytest.raises(ValueError, match="use keras-stn align"):
        write_predictions("document_aligner", [str(tmp_path)], None)


def test_write_predictions_writes_no_file_if_no_image_is_readable(tmp_path):
    (tmp_path / "image.png").write_text("not an image")
    with pytest.raises(ValueError, match="no image could be read"):
        write_predictions("destnet_mnist", [str(tmp_path / "image.png")], str(tmp_path / "out.csv"))
    assert not (tmp_path / "out.csv").exists()
