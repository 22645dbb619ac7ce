"""What the tests of stored formats share with the script that writes their fixtures."""

import zipfile

import h5py
import numpy as np

from keras_stn import Recipe
from keras_stn.reproduction.table_spec import Row, Table, Trial


def describe_storage(model, directory):
    """Returns the HDF5 paths in a `.keras` file, and the variable shapes in `.npz` order."""
    model.save(directory / "saved.keras")
    with zipfile.ZipFile(directory / "saved.keras") as archive:
        weights_path = archive.extract("model.weights.h5", directory)
    all_paths = []
    with h5py.File(weights_path) as file:
        file.visit(all_paths.append)
        paths = [path for path in all_paths if isinstance(file[path], h5py.Dataset)]
    variables = [*model.variables, *(model.optimizer.variables if model.compiled else [])]
    return {"paths": paths, "variable_shapes": [list(variable.shape) for variable in variables]}


def compute_outputs(model, images):
    """Returns the model's outputs as a dict of arrays."""
    outputs = model(images.astype("float32"), training=False)
    if not isinstance(outputs, dict):
        outputs = {"outputs": outputs}
    return {name: np.asarray(values) for name, values in outputs.items()}


def build_trial_tables(budget):
    """Replaces `build_tables` with one table of one trial."""
    recipe = Recipe("stored", "mnist", "Unaligned", {"classifier": "P P P"}, steps=2, batch_size=4)
    return {"stored": Table("Stored", [Row("MNIST", "baked", None, Trial(recipe))])}
