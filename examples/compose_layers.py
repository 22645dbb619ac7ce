"""Composes a three-stage DeSTNet from the layers, trains it on GENERATED signs, and exports it."""

import keras

from keras_stn import PSTN, DenseFusion, PerspectiveWarp, build_network, load_dataset, perturb

STAGE_COUNT, GLIMPSE_SIZE = 3, (24, 24)
UPDATE_SCALE = 0.1  # large early updates would move the view outside the sign

keras.utils.set_random_seed(0)
images = keras.Input((50, 50, 3), name="images")
pixels = keras.layers.Rescaling(1 / 127.5, offset=-1)(images)

# Each stage predicts 8 corner offsets from a glimpse through the current transform.
glimpse, predictions, params = keras.layers.Resizing(*GLIMPSE_SIZE)(pixels), [], 0
for _ in range(STAGE_COUNT):
    localizer = build_network("block3-16/2 block3-32/2 block3-32/2")
    predictions.append(PSTN(localizer, "perspective")(glimpse))
    update = DenseFusion(expansion_rate=4, residual=True)(list(predictions))
    params = params + UPDATE_SCALE * update
    glimpse = PerspectiveWarp(GLIMPSE_SIZE, fill_mode="nearest")([pixels, params])

aligned = PerspectiveWarp((32, 32), fill_mode="nearest")([pixels, params])
classifier = build_network("block3-16 block3-32/2 block3-64/2 block3-64/2 GAP", outputs=14)
model = keras.Model(images, keras.layers.Softmax()(classifier(aligned)))

# `perturb` applies a random perspective distortion to each image. In training, its target also has
# that distortion, which this model does not use.
training_signs, test_signs = (load_dataset("drawn_signs", split=name) for name in ("train", "test"))
training_batches = perturb(training_signs.batches(64, shuffle=True), 0.1, window=36, training=True)
training_batches = training_batches.map(lambda batch, target: (batch, target["labels"]))
test_batches = perturb(test_signs.batches(64), 0.1, window=36)

model.compile(keras.optimizers.Adam(2e-3), "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(training_batches, epochs=5, shuffle=False, verbose=2)
_, accuracy = model.evaluate(test_batches, verbose=0)
print(f"Accuracy on generated test signs: {accuracy:.1%}")

model.export("runs/composed/1", verbose=False)  # a SavedModel, in TF Serving's layout
print("Wrote runs/composed/1")
