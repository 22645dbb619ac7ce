"""Learns to estimate an object's rotation from a few upright crops, with no angle labels.

python examples/orientation.py gtsrb.zip    # or: download

Class 1 is the object, here a triangular traffic sign. Class 0 is background.
"""

import sys

import keras

from keras_stn import DeformableClassifier, load_dataset
from keras_stn.evaluation import angle_errors, angle_histogram

source = sys.argv[1]
upright = load_dataset("gtsrb_triangles", source, "upright")
rotated = load_dataset("gtsrb_triangles", source, "train")
test = load_dataset("gtsrb_triangles", source, "test")

model = DeformableClassifier((50, 50, 3), num_classes=2, starts=24, refine="probe")
# The pose loss separates the upright view from rotated ones. Its weight is 0 for the background.
compile_options = {"loss": "softmax", "pose_weight": (0, 3), "training_search": {"steps": 2}}
model.compile(keras.optimizers.Adam(2e-3), **compile_options)
model.warm_start(upright.images, upright.labels, epochs=6, verbose=2)
model.compile(keras.optimizers.Adam(2e-4), **compile_options)
model.fit(rotated.images, rotated.labels, epochs=1, verbose=2)
model.set_reference(upright.images, upright.labels)  # defines the angle 0

object_images = test.images[test.labels == 1]
print("Angles:", model.align(object_images[:5], labels=1)["angle"])
errors = angle_errors(model, test)
angle_histogram(errors).savefig("angle_errors.png")
print(f"Mean error: {errors.mean():.1f} degrees. The histogram is in angle_errors.png")
