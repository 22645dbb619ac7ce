import csv

from PIL import Image

from keras_stn import DeformableClassifier
from keras_stn.cli import main

from support.blob_images import build_template_classifier, compute_angle_distance, make_blob_image


def test_predict_writes_the_angle_and_whether_the_image_is_mirrored(tmp_path):
    options = {"normalization": None, "mirror": True, "refine": "probe"}
    model = DeformableClassifier((24, 24, 1), classifier=build_template_classifier(), **options)
    model.save(tmp_path / "model.keras")
    images = {"a": make_blob_image(2, -70, mirrored=True), "b": make_blob_image(1, 135)}
    for name, pixels in images.items():
        Image.fromarray(pixels[..., 0].astype("uint8")).save(tmp_path / f"{name}.png")
    main(["predict", str(tmp_path / "model.keras"), str(tmp_path), f"--out={tmp_path / 'out.csv'}"])
    header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header == ["image", "label", "probability", "angle", "mirrored"]
    assert [(row[1], row[4]) for row in rows] == [("2", "true"), ("1", "false")]
    assert compute_angle_distance([float(row[3]) for row in rows], [-70, 135]).max() < 3
