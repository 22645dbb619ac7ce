"""Measures each interface's corner error on images that are enlarged to 4K, with sensor noise.

python -m benchmarks.documents.sizes LABELED_IMAGES
"""

import sys

import cv2
import numpy as np

from benchmarks import timing
from keras_stn import from_preset
from keras_stn.evaluation.document import compute_auc, compute_corner_error, load_test_cases
from keras_stn.rectification.detection import detect_document
from keras_stn.rectification.pipeline import open_aligner

LONG_SIDE = 3840
NOISE_DEVIATION = 6


def enlarge_image(pixels, scale, rng):
    pixels = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
    noise = NOISE_DEVIATION * rng.standard_normal(pixels.shape, "float32")
    return (pixels + noise).clip(0, 255).astype("uint8")


def main(data_path):
    model, tflite_model = from_preset("document_aligner"), open_aligner("document_aligner")
    interfaces = {
        "`keras-stn align`": lambda image: detect_document(tflite_model, image).corners,
        "`DocumentAligner.align`": lambda image: model.align(image[None])["corners"][0],
        "TFLite": lambda image: tflite_model(image[None])["corners"][0],
    }
    errors, rng = {name: [] for name in interfaces}, np.random.default_rng(0)
    for case in load_test_cases(data_path):
        pixels = case.load_pixels()
        scale = LONG_SIDE / max(pixels.shape)
        image = enlarge_image(pixels, scale, rng)
        for name, find_corners in interfaces.items():
            errors[name].append(compute_corner_error(find_corners(image), case.corners * scale))
    timing.print_header("Interface", "Median corner error", "AUC@0.04")
    for name, values in errors.items():
        timing.print_row(name, f"{np.median(values):.2%}", f"{compute_auc(values):.3f}")


if __name__ == "__main__":
    main(sys.argv[1])
