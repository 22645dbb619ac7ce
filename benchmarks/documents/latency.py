"""Times corner detection in TFLite on one thread, against a MobileNetV2 (0.35, 224×224) backbone.

python -m benchmarks.documents.latency [MODEL]
"""

import sys
import tempfile
from functools import partial

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from benchmarks import timing
from keras_stn import SceneGenerator
from keras_stn.rectification.pipeline import open_aligner

BACKBONE_INPUT_SHAPE = 1, 224, 224, 3
IMAGE_SIZES = (224, 224), (480, 640), (1080, 1920)


def build_backbone_call():
    backbone = keras.applications.MobileNetV2(
        BACKBONE_INPUT_SHAPE[1:], alpha=0.35, include_top=False, weights=None
    )
    input_signature = [tf.TensorSpec(BACKBONE_INPUT_SHAPE, name="images")]
    with tempfile.TemporaryDirectory() as directory:
        backbone.export(directory, verbose=False, input_signature=input_signature)
        content = tf.lite.TFLiteConverter.from_saved_model(directory, ["serve"]).convert()
    interpreter = Interpreter(model_content=content, num_threads=1)
    interpreter.allocate_tensors()
    images = np.random.default_rng(0).random(BACKBONE_INPUT_SHAPE, "float32")
    return partial(interpreter.get_signature_runner(), images=images)


def main(model_name="document_aligner"):
    peers = {"MobileNetV2": build_backbone_call()}
    model = open_aligner(model_name)
    timing.print_header("Signature, photo", *timing.COMPARISON_COLUMNS)
    for height, width in IMAGE_SIZES:
        image, corners = SceneGenerator(empty=0).scene(0, (height, width))
        run_signature = partial(model.run, images=image[None])
        calls = {
            "`live`, tracking": partial(run_signature, "live", previous=corners[None]),
            "`live`, searching": partial(run_signature, "live", previous=0 * corners[None]),
            "`corners`": partial(run_signature, "corners"),
            "`serving_default`": partial(run_signature, "serving_default"),
        }
        for label, call in calls.items():
            timing.compare_with_peers({f"{label}, {width}×{height}": call}, peers)


if __name__ == "__main__":
    main(*sys.argv[1:])
