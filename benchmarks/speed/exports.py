"""Measures the size, error and latency of each preset's TFLite file in each precision.

python -m benchmarks.speed.exports errors DATA OUT [PRESET ...]   # writes and evaluates the files
python -m benchmarks.speed.exports latency OUT                    # needs an idle machine

DATA contains gtsrb.zip, mnist.npz and documents.zip. int8 is calibrated on 300 training images.
TensorFlow is imported only by `errors`.
"""

import statistics
import sys
from functools import partial
from pathlib import Path

import numpy as np

import keras_stn
from benchmarks import timing
from keras_stn.inference.artifacts import list_preset_names
from keras_stn.inference.tflite_model import TFLiteModel

PRECISIONS = "float32", "float16", "int8"
CALIBRATION_IMAGE_COUNT = 300
DOCUMENT_PRESET = "document_aligner"


def prepare_classifier_evaluation(preset_name, data_directory):
    """Returns calibration images, and a function that formats a TFLite model's test error."""
    from keras_stn.evaluation.cascade import build_perturbed_batches

    dataset = keras_stn.RECIPES[preset_name].dataset
    source = data_directory / ("gtsrb.zip" if dataset == "gtsrb" else "mnist.npz")
    train = keras_stn.load_dataset(dataset, source, "train")
    test = keras_stn.load_dataset(dataset, source, "test")
    spec = keras_stn.data.DATASETS[dataset]
    if spec.sigma:
        batches = build_perturbed_batches(test, spec.sigma, spec.window, "baked")
    else:
        batches = test.batches(250)
    image_batches = [np.asarray(images, "uint8") for images, _ in batches]

    def format_error(model):
        probabilities = np.concatenate([model(images)["probabilities"] for images in image_batches])
        return f"{np.mean(probabilities.argmax(1) != test.labels):.3%}"

    return train.sample(CALIBRATION_IMAGE_COUNT).images, format_error


def prepare_document_evaluation(data_directory):
    """Returns calibration images, and a function that formats a TFLite model's Jaccard indices."""
    from keras_stn.evaluation.document import evaluate_cases, summarize_results
    from keras_stn.training.registry import create_task

    task = create_task("document_scenes")
    splits = task.load_splits(data_directory / "documents.zip")
    cases = [*task.load_test_data(data_directory / "documents.zip/pages"), *splits.held_out]

    def format_jaccard(model):
        scores = summarize_results(evaluate_cases(model, cases))
        return ", ".join(f"{score.jaccard:.4f} {score.condition}" for score in scores)

    generator = splits.training.generator
    images = [generator.scene(index, (480, 640)).image for index in range(CALIBRATION_IMAGE_COUNT)]
    return images, format_jaccard


def print_errors(data_directory, output_directory, *preset_names):
    for name in preset_names or list_preset_names():
        if name == DOCUMENT_PRESET:
            images, format_score = prepare_document_evaluation(Path(data_directory))
        else:
            images, format_score = prepare_classifier_evaluation(name, Path(data_directory))
        for precision in PRECISIONS:
            model = keras_stn.from_preset(name)
            path = Path(output_directory, f"{name}_{precision}.tflite")
            keras_stn.export_tflite(model, path, precision=precision, calibration_images=images)
            size = f"{path.stat().st_size / 1e6:.2f} MB"
            timing.print_row(name, precision, size, format_score(TFLiteModel(path)))


def print_latencies(output_directory):
    for name in list_preset_names():
        models = {
            precision: TFLiteModel(Path(output_directory, f"{name}_{precision}.tflite"))
            for precision in PRECISIONS
        }
        signature = "corners" if name == DOCUMENT_PRESET else "serving_default"
        _, height, width, channels = models["int8"].get_input_shape(signature)
        shape = 1, height or 480, width or 640, channels
        image = np.random.default_rng(0).integers(0, 256, shape, "uint8")
        calls = {
            precision: partial(model.signatures[signature], images=image)
            for precision, model in models.items()
        }
        cells = (
            f"{precision} {statistics.median(milliseconds):.2f} ms"
            for precision, milliseconds in timing.time_interleaved(calls).items()
        )
        print(name, *cells, sep=" | ")


if __name__ == "__main__":
    commands = {"errors": print_errors, "latency": print_latencies}
    commands[sys.argv[1]](*sys.argv[2:])
