"""Classifies digits between flanking digits, with a model that was trained only on isolated ones.

python examples/clutter.py mnist.npz    # or: download
"""

import sys

from keras_stn import SupportClassifier, from_preset, load_dataset
from keras_stn.data import Augmentation, flanking_digits
from keras_stn.evaluation import class_view_grid

source = sys.argv[1]
train = load_dataset("mnist1000", source, "train")
test = load_dataset("mnist1000", source, "test").take(slice(500))
cluttered_images = flanking_digits(test.images)

deformable = from_preset("deformable_mnist1000")
# The digits are already centered, and a search would warp the flanking digits into the view.
model = SupportClassifier(deformable.with_search(steps=0))
model.adapt(train.images, train.labels)  # estimates each class's support mask
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])

# White noise trains the second stage to ignore foreground pixels that are not part of the digit.
augment = Augmentation(turn=8, shift=0.03, bend=0.06, noise=0.8)
images, labels = augment(train.images.repeat(20, axis=0), train.labels.repeat(20), seed=[0, 0])
model.fit(images, labels, epochs=2, verbose=2)

for name, classifier in {"unmasked": deformable, "two stages": model}.items():
    predictions = classifier.predict(cluttered_images, verbose=0).argmax(axis=1)
    print(f"{name}: accuracy {(predictions == test.labels).mean():.1%}")
class_view_grid(model, cluttered_images[:6], test.labels[:6]).savefig("masked_views.png")
