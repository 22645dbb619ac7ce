"""`export/run_tflite.py`. `serving_bytes/test_resize_pipeline.py` covers its preprocessing."""

import dataclasses
import json

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from keras_stn.export.signatures import DEFAULT_SIGNATURE
from keras_stn.inference import preprocessing, tflite_model
from keras_stn.inference.artifacts import open_model_directory
from keras_stn.io import image_metadata, intensity

from support.deployment import import_deployment_script
from support.document_images import DOCUMENT_CORNERS, DOCUMENT_IMAGE
from support.image_files import encode_image
from support.smooth_images import make_smooth_images

run_tflite = import_deployment_script("run_tflite")

FRAMING = preprocessing.Framing((20, 24, 3))
PIXELS = make_smooth_images(1)[0]
LIBRARY_CONSTANTS = {
    "BACKGROUND_MARGIN": preprocessing.BACKGROUND_MARGIN,
    "BIT_DEPTHS": intensity.BIT_DEPTHS,
    "LIGHT_LEVEL": intensity.LIGHT_LEVEL,
    "MAX_DETECTION_SIDE": preprocessing.MAX_DETECTION_SIDE,
    "METADATA_FILE": tflite_model.METADATA_FILE,
    "OPAQUE_FRACTION": intensity.OPAQUE_FRACTION,
    "PIXEL_ASPECT_LIMITS": image_metadata.PIXEL_ASPECT_LIMITS,
    "SIGNATURES": ("corners", tflite_model.SIGNATURE_16_BIT, DEFAULT_SIGNATURE),
    "TRANSPOSITIONS": image_metadata.TRANSPOSITIONS,
}


@pytest.mark.parametrize("name", LIBRARY_CONSTANTS)
def test_script_constant_equals_library_constant(name):
    assert getattr(run_tflite, name) == LIBRARY_CONSTANTS[name]


def test_script_prints_document_corners_in_source_pixels(tmp_path, capsys):
    path = str(tmp_path / "page.jpg")
    DOCUMENT_IMAGE.resize((1600, 1200)).save(path)
    run_tflite.main(str(open_model_directory("document_aligner").tflite_path), path)
    record = json.loads(capsys.readouterr().out)
    assert set(record) == {"image", "corners", "confidence"}
    assert_allclose(record["corners"], 2 * DOCUMENT_CORNERS, atol=4)


def test_script_prints_label_of_classifier(tmp_path, capsys):
    model_path, path = open_model_directory("destnet_mnist").tflite_path, str(tmp_path / "one.png")
    digit = Image.new("L", (28, 28), "white")
    digit.paste("black", (13, 4, 16, 24))
    digit.save(path)
    run_tflite.main(str(model_path), path)
    record = json.loads(capsys.readouterr().out)
    assert record["label"] == "1"
    assert record["probability"] > 0.5


@pytest.mark.parametrize("color", [0, 255])
def test_open_image_removes_transparency_as_library_does(color, tmp_path):
    path = tmp_path / "image.png"
    path.write_bytes(encode_image(np.dstack([np.full_like(PIXELS, color), PIXELS[..., 0]])))
    actual = run_tflite.open_image(path, dataclasses.asdict(FRAMING))
    assert_array_equal(actual, FRAMING.open(path).convert("RGB"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (encode_image(PIXELS, "TIFF", append_images=[Image.new("L", (4, 4))]), "several pages"),
        (encode_image(np.float32(PIXELS[..., 0]), "TIFF"), "float or non-square pixels"),
        (encode_image(PIXELS, dpi=(100, 200)), "float or non-square pixels"),
        (cv2.imencode(".png", np.uint16(PIXELS) * 16)[1].tobytes(), "drop the lower 8 bits"),
    ],
    ids=["multi-page", "float", "non-square", "12-bit color"],
)
def test_open_image_rejects_unsupported_file(content, message, tmp_path):
    (tmp_path / "image").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        run_tflite.open_image(tmp_path / "image", dataclasses.asdict(FRAMING))
