"""Classifies rotated digits, and estimates their angles with no angle labels.

python examples/rotated_digits.py mnist.npz    # or: download
"""

import sys

import keras

from keras_stn import DeformableClassifier, evaluate_search, export_tflite, load_dataset

source = sys.argv[1]
upright = load_dataset("mnist_rot", source, "upright")
train = load_dataset("mnist_rot", source, "train")
test = load_dataset("mnist_rot", source, "test")

model = DeformableClassifier((28, 28, 1), num_classes=10, family="rotation", starts=8)
learning_rate = keras.optimizers.schedules.CosineDecay(3e-3, decay_steps=750)
optimizer = keras.optimizers.Adam(learning_rate)
# Training needs only the best of the 8 initial angles. Inference also refines it.
model.compile(optimizer, metrics=["accuracy"], training_search={"steps": 0})
model.warm_start(upright.images, upright.labels, epochs=5, verbose=2)
model.fit(train.images, train.labels, epochs=2, verbose=2)
model.set_reference(upright.images, upright.labels)  # defines the angle 0

print(*evaluate_search(model, test.take(slice(2000))), sep="\n")
export_tflite(model, "rotated_digits.tflite", check_images=test.images[:16])
