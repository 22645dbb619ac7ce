"""Compares the graph's preprocessing, and that of `export/run_tflite.py`, with `Framing`."""

import dataclasses
import io
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageDraw

from keras_stn.export.serving_bytes.resize_pipeline import ResizePipeline, preprocess_file
from keras_stn.inference.preprocessing import Framing
from keras_stn.io.images import open_displayed_image

from support.deployment import import_deployment_script
from support.image_files import encode_image
from support.smooth_images import make_smooth_images

run_tflite = import_deployment_script("run_tflite")

PIXELS = make_smooth_images(1, 60, 120)[0]
FRAMINGS = {
    "stretch": Framing((12, 12, 3)),
    "keep_aspect": Framing((16, 12, 3), keep_aspect=True),
    "margin": Framing((44, 44, 1), margin=8, light_on_dark=True),
    "black_ground": Framing((28, 28, 1), light_on_dark=True, black_ground=True),
    "levels": Framing((16, 16, 1), keep_aspect=True, levels=(1000, 3000)),
    "any_size": Framing((None, None, 3)),
}


def encode_test_files(framing):
    """Returns a rotated JPEG of dark ink on paper, an 8-bit PNG and a 16-bit PNG."""
    drawing = Image.new("RGB", (300, 200), (225, 220, 205))
    ImageDraw.Draw(drawing).line([(80, 40), (220, 40), (130, 170)], "navy", 22)
    values_16_bit = 1000 + 8 * PIXELS[..., 0].astype("uint16") + 3
    return [
        encode_image(drawing, "JPEG", 6, quality=98),
        encode_image(PIXELS),
        encode_image(values_16_bit if framing.levels else 20 * values_16_bit),
    ]


@pytest.fixture(scope="module", params=FRAMINGS)
def preprocessed_files(request, tmp_path_factory):
    """For each test file, the results of `Framing`, of the graph and of the standalone script."""
    framing = FRAMINGS[request.param]
    config = dataclasses.asdict(framing)
    preprocess_in_graph = tf.function(partial(preprocess_file, framing), autograph=False)
    path = tmp_path_factory.mktemp("preprocessing") / "image"
    results = []
    for content in encode_test_files(framing):
        path.write_bytes(content)
        image = run_tflite.open_image(path, config)
        results.append(
            SimpleNamespace(
                expected=framing(framing.open(path)).astype(int),
                gray_level=8 if framing.levels else 1,
                graph=preprocess_in_graph(tf.constant(content)),
                script=run_tflite.preprocess_image(image, config, is_classifier=True),
            )
        )
    return results


@pytest.mark.parametrize("implementation", ["graph", "script"])
def test_preprocessing_matches_framing(implementation, preprocessed_files):
    for result in preprocessed_files:
        differences = np.abs(np.asarray(getattr(result, implementation).pixels) - result.expected)
        assert differences.mean() < 1.5 * result.gray_level
        assert differences.max() < 12 * result.gray_level


def test_graph_and_script_map_coordinates_equally(preprocessed_files):
    for result in preprocessed_files:
        expected = np.column_stack([np.diag(result.script.scale), result.script.shift])
        assert_allclose(result.graph.to_source[:2], expected, atol=1e-4)


@pytest.mark.parametrize(("image_format", "orientation"), [("JPEG", 1), ("JPEG", 6), ("PNG", 1)])
def test_preprocess_file_makes_pixels_square(image_format, orientation):
    content = encode_image(PIXELS, image_format, orientation, dpi=(200, 100), quality=98)
    framing = Framing((24, 24, 3), keep_aspect=True)
    expected = framing(open_displayed_image(io.BytesIO(content), "image")).astype(int)
    actual = preprocess_file(framing, tf.constant(content)).pixels.numpy()
    assert np.abs(actual - expected).mean() < 1.5


def test_pipeline_runs_any_size_model_on_each_file_separately():
    def serve(images):
        bottom_right = tf.cast(tf.shape(images)[2:0:-1], "float32")
        return {"aligned": images, "control_points": bottom_right[None, None]}

    pipeline = ResizePipeline(serve, FRAMINGS["any_size"], (), returns_aligned_bytes=False)
    outputs = pipeline.process_files(tf.constant([encode_image(PIXELS), encode_image(PIXELS[:9])]))
    assert_array_equal(outputs["control_points"], [[[120, 60]], [[120, 9]]])
