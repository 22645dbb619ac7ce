"""No convolution receives a batch of one image where oneDNN would run its reference kernel."""

import os
import platform

import keras
import numpy as np
import pytest

from keras_stn import export_saved_model
from keras_stn.backend import set_batch_padding

from support.factories import build_small_model, randomize_weights
from support.smooth_images import make_smooth_images
from support.subprocesses import run_python

PROGRAM = """
import sys, numpy as np, keras_stn, tensorflow as tf
model, image = keras_stn.from_preset("model.keras"), np.load("image.npy")
serve = tf.saved_model.load("saved_model/1").signatures["serving_default"]
search_model = keras_stn.DeformableClassifier(image.shape[1:], 2, "block3-8", starts=1, steps=0)
document_aligner = keras_stn.DocumentAligner(stages=["find", "page"])
model.compile("sgd", "sparse_categorical_crossentropy")
print("calls begin", flush=True)
model(image)
model.predict(image, verbose=0)
model.align(image)
serve(images=image)
model.train_on_batch(image, np.zeros(1))
search_model.align(image)
document_aligner.align(image)
"""


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="AVX2 requires x86-64")
def test_single_image_reaches_no_convolution_under_avx2(tmp_path):
    layers = [keras.layers.Conv2D(8, 3), keras.layers.Flatten(), keras.layers.Dense(4)]
    with set_batch_padding(False):  # as on a CPU that needs no padding
        model = randomize_weights(build_small_model(stages=1, classifier=keras.Sequential(layers)))
        export_saved_model(model, tmp_path / "saved_model")
    model.save(tmp_path / "model.keras")
    np.save(tmp_path / "image.npy", make_smooth_images(1))
    settings = {"TF_ENABLE_ONEDNN_OPTS": "1", "ONEDNN_MAX_CPU_ISA": "AVX2", "ONEDNN_VERBOSE": "1"}
    log = run_python("-c", PROGRAM, cwd=tmp_path, env=os.environ | settings).stdout
    calls = [line for line in log.split("calls begin")[1].splitlines() if ",convolution," in line]
    assert len(calls) > 20
    assert [call for call in calls if ",mb1_" in call] == []
