"""Small recipes and data, and ways to skip the parts of a run that a test is not about."""

import contextlib
import resource

import numpy as np
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from keras_stn import Recipe
from keras_stn.cli import main
from keras_stn.data import LabelledImages
from keras_stn.inference.quadrilateral import CORNER_COLUMNS
from keras_stn.training import loop, run
from keras_stn.training.splits import Splits

from support.document_images import project_page_corners, render_document_image
from support.smooth_images import make_smooth_images

MINIMAL_RECIPE = Recipe(
    "minimal",
    "own",
    "Unaligned",
    {"classifier": "block3-4/2 P drop(0.1)"},
    protocol="source",
    augmentation={"noise": 0.1},
    steps=6,
    batch_size=4,
    precision="float32",
)
"""It traces quickly, yet has batch normalization, dropout, augmentation and both Muon paths."""
MINIMAL_DATA = make_smooth_images(20, 16, 16), np.arange(20) % 2


@contextlib.contextmanager
def limit_file_size(byte_count):
    """Simulates a full disk: a write beyond `byte_count` fails."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def skip_exports(monkeypatch):
    for name in "export_saved_model", "export_tflite":
        monkeypatch.setattr(run, name, lambda *_, **__: None)


def skip_figures(monkeypatch, task_class):
    """Makes `train` write neither the figures of `task_class` nor the report."""
    monkeypatch.setattr(task_class, "plot_results", lambda *_: {})
    monkeypatch.setattr(run, "write_report", lambda *_: [])


def make_random_images(dataset_spec):
    """Returns one image of noise for each class, with a random angle."""
    class_count, rng = len(dataset_spec.class_names), np.random.default_rng(0)
    images = rng.integers(0, 256, (class_count, *dataset_spec.framing.shape), "uint8")
    labels = np.arange(class_count)
    return LabelledImages(images, labels, labels, rng.uniform(-180, 180, class_count))


def make_splits(task, data):
    """Returns splits that all hold `data`."""
    return Splits(recipe=task.recipe, training=data, upright=data, held_out=data)


def fit_task(task, splits, directory, **options):
    """Builds and trains the task's model. Returns it and the progress."""
    model, checkpoint_path = loop.build_compiled_model(task), directory / "checkpoint.npz"
    return loop.fit_model(task, model, splits, checkpoint_path, verbose=False, **options)


def read_events(run_directory, tag):
    """Returns the step and the value of each TensorBoard event with `tag`."""
    events = EventAccumulator(str(run_directory / "tensorboard")).Reload().Tensors(tag)
    return [(event.step, tf.make_ndarray(event.tensor_proto)) for event in events]


def run_command(*arguments):
    main([str(argument) for argument in arguments])


def write_labeled_photos(directory, angles):
    """Writes one photo of a page for each in-plane angle, and their `corners.csv`."""
    directory.mkdir(exist_ok=True)
    rows = [",".join(["image", *CORNER_COLUMNS])]
    for index, angle in enumerate(angles):
        corners = project_page_corners(630 / 891, (10, 10, angle), size=(320, 240))
        render_document_image(corners, size=(320, 240)).save(directory / f"{index}.jpg")
        rows.append(",".join([f"{index}.jpg", *map(str, corners.ravel())]))
    (directory / "corners.csv").write_text("\n".join(rows))
    return directory
