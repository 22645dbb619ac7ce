"""Recognizes generated curved text with CTC, with and without a thin-plate spline rectifier.

python examples/read_text.py [--steps 3000]

The rectifier needs no labels: the recognizer's loss trains it to straighten the text.
"""

import argparse

import keras
import numpy as np
from curved_text import ALPHABET, IMAGE_SHAPE, generate_curved_words

from keras_stn import Aligner, WithAligner, build_network
from keras_stn.geometry import ThinPlateSpline

LINE_SIZE = 32, 96

parser = argparse.ArgumentParser(description="Recognize curved text, with and without a rectifier.")
parser.add_argument("--steps", type=int, default=3000, help="batches of 32 for each model")
steps = parser.parse_args().steps
train_images, train_labels = generate_curved_words(32 * steps // 3, seed=0)
test_images, test_labels = generate_curved_words(min(2000, 32 * steps), seed=1)


def build_recognizer():
    """Maps a line of text to the logits of 24 columns. Class 0 is the CTC blank."""
    layers = [
        keras.layers.Rescaling(1 / 255),
        build_network("block3-16/2 block3-32/2 block3-48 block3-48"),
        keras.layers.Permute((2, 1, 3)),
        keras.layers.Reshape((LINE_SIZE[1] // 4, -1)),
        keras.layers.Conv1D(96, 3, padding="same", activation="relu"),
        keras.layers.Dense(1 + len(ALPHABET)),
    ]
    return keras.Sequential(layers)


def train_model(model, **compile_options):
    rate = keras.optimizers.schedules.CosineDecay(0.0, steps, warmup_target=3e-3, warmup_steps=50)
    model.compile(keras.optimizers.Adam(rate, clipnorm=5), keras.losses.CTC(), **compile_options)
    model.fit(train_images, train_labels, batch_size=32, epochs=3, verbose=2)


def compute_word_accuracy(model):
    logits = model.predict(test_images, verbose=0)
    decoded, _ = keras.ops.ctc_decode(logits, [logits.shape[1]] * len(logits))
    predictions = np.array(decoded[0]).clip(0)  # the decoder pads with -1, and the labels with 0
    padding = predictions.shape[1] - test_labels.shape[1]
    return np.mean((predictions == np.pad(test_labels, ((0, 0), (0, padding)))).all(axis=1))


keras.utils.set_random_seed(0)
resize = keras.layers.Resizing(*LINE_SIZE)
baseline = keras.Sequential([keras.Input(IMAGE_SHAPE), resize, build_recognizer()])
train_model(baseline)

keras.utils.set_random_seed(0)
localizer = build_network("block3-16/2 block3-16/2 block3-32/2 FC(64)")
spline = ThinPlateSpline(grid=(2, 5))
rectifier = Aligner([localizer], spline, output_size=LINE_SIZE, glimpse_size=(24, 48))
model = WithAligner(IMAGE_SHAPE, rectifier, build_recognizer())
train_model(model, aligner_lr_ratio=0.1, aligner_delay=steps // 10)

print(
    f"Word accuracy on generated text: {compute_word_accuracy(baseline):.1%} alone, "
    f"{compute_word_accuracy(model):.1%} with the rectifier"
)
