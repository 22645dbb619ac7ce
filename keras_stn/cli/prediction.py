"""Classifies image files into the CSV table of `keras-stn predict`."""

import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import keras_stn
from keras_stn.cli.quiet_start import hide_xnnpack_message, start_tensorflow_quietly
from keras_stn.inference.artifacts import is_tflite_file, needs_keras, open_model_directory
from keras_stn.inference.preprocessing import Framing
from keras_stn.inference.tflite_model import TFLiteModel
from keras_stn.io.csv_tables import save_table, write_table
from keras_stn.io.image_files import find_images
from keras_stn.io.images import ImageSource
from keras_stn.io.manifest import Manifest, stage_outputs
from keras_stn.io.parallel import WORKER_COUNT, map_with_errors
from keras_stn.io.skipped_inputs import SkippedInputs, SkipReason

type _Outputs = dict[str, np.ndarray]
type _Row = dict[str, str | float]

_BATCH_SIZE = 32
_NO_CLASSES_MESSAGE = (
    "the model has no classes, expected a classifier: for a document aligner, use keras-stn align"
)


class _Classifier(NamedTuple):
    """The common interface of a Keras classifier and a TFLite one."""

    predict: Callable[[np.ndarray], _Outputs]
    framing: Framing
    class_names: Sequence[str]


def write_predictions(model: str, image_paths: Sequence[str], output_path: str | None) -> None:
    """Classifies images batch by batch, and writes one CSV row for each.

    Args:
        model: A preset name, a preset or run directory, or a `.keras` or `.tflite` file.
        image_paths: Image files, or directories of them.
        output_path: The `.csv` file to write, or `None` for stdout.

    Raises:
        ValueError: If an argument is invalid, or if an image was unreadable. In the second case,
            the other images' rows are written first.
        FileExistsError: If `output_path` holds labels or edited predictions.
    """
    if output_path is not None:
        _validate_output_path(Path(output_path))
    skipped = SkippedInputs()
    sources = list(find_images(image_paths, skipped))
    load_classifier = _load_keras_classifier if needs_keras(model) else _load_tflite_classifier
    classifier = load_classifier(model)
    images = read_preprocessed_images(sources, classifier.framing, skipped)
    _write_rows(_predict_rows(classifier, images), output_path)
    skipped.log_summary()
    if error_count := skipped.count(SkipReason.UNREADABLE):
        raise ValueError(f"{error_count} of {len(sources)} images were skipped; the rest are done")


def read_preprocessed_images(
    sources: Iterable[ImageSource], framing: Framing, skipped: SkippedInputs
) -> Iterator[tuple[ImageSource, np.ndarray]]:
    """Decodes and preprocesses images in parallel.

    Args:
        sources: The images to read.
        framing: The preprocessing of the model that will receive them.
        skipped: Records each unreadable image.

    Yields:
        Each readable source in order, with its pixels of shape `(height, width, channels)`.
    """
    for source, result in map_with_errors(lambda source: framing(framing.open(source)), sources):
        if isinstance(result, Exception):
            skipped.add(SkipReason.UNREADABLE, source, str(result))
        else:
            yield source, result


def _validate_output_path(path: Path) -> None:
    """Raises unless `path` is a CSV file that holds neither labels nor edited predictions.

    Predictions that the manifest does not list may be edited or not, so they are backed up instead.
    """
    if path.suffix.lower() != ".csv" or path.is_dir():
        raise ValueError(f"--out is {path}, expected a file name ending in .csv")
    manifest = Manifest(path.parent)
    if not path.exists() or not path.stat().st_size or manifest.is_unmodified(path.name):
        return
    with path.open("rb") as file:
        has_predictions = file.readline().startswith(b"image,label,probability")
    if path.name in manifest.files or not has_predictions:
        raise FileExistsError(
            f"--out is {path}, which exists and is not an unedited output of predict: choose "
            "another name, or delete it"
        )


def _load_keras_classifier(model_path: str) -> _Classifier:
    start_tensorflow_quietly()
    model = keras_stn.from_preset(model_path)
    if not isinstance(model, keras_stn.models.PoseClassifier):
        raise ValueError(_NO_CLASSES_MESSAGE)
    serving_function = model.build_serving_function("probabilities", "angle", "mirrored")

    def predict(images: np.ndarray) -> _Outputs:
        return model.map_batches(serving_function, [images], _BATCH_SIZE)

    return _Classifier(predict, model.framing, model.class_names)


def _load_tflite_classifier(model: str) -> _Classifier:
    stored_model = None if is_tflite_file(model) else open_model_directory(model)
    path = model if stored_model is None else stored_model.tflite_path
    with hide_xnnpack_message():
        tflite_model = TFLiteModel(path, WORKER_COUNT)
    metadata = tflite_model.metadata if stored_model is None else stored_model.metadata
    if not metadata:
        raise ValueError(
            f"{model} contains no class names: it is truncated, or must be exported again"
        )
    if not metadata.get("class_names"):
        raise ValueError(_NO_CLASSES_MESSAGE)
    return _Classifier(tflite_model, Framing(**metadata["framing"]), metadata["class_names"])


def _predict_rows(
    classifier: _Classifier, images: Iterable[tuple[ImageSource, np.ndarray]]
) -> Iterator[_Row]:
    # Images of different sizes cannot be stacked.
    batch_size = 1 if None in classifier.framing.shape else _BATCH_SIZE
    for batch in itertools.batched(images, batch_size, strict=False):
        outputs = classifier.predict(np.stack([pixels for _, pixels in batch]))
        if "probabilities" not in outputs:
            raise ValueError(_NO_CLASSES_MESSAGE)
        for index, (source, _) in enumerate(batch):
            probabilities = outputs["probabilities"][index]
            yield {
                "image": str(source),
                "label": classifier.class_names[probabilities.argmax()],
                "probability": round(float(probabilities.max()), 4),
                **_format_pose_columns(outputs, index),
            }


def _format_pose_columns(outputs: _Outputs, index: int) -> _Row:
    """The columns that only a deformable classifier has."""
    columns: _Row = {}
    if "angle" in outputs:
        angle = round(float(outputs["angle"][index]), 1)
        # Rounding must not leave the range (-180, 180]. Adding zero converts -0.0 to 0.0.
        columns["angle"] = 180.0 if angle == -180 else angle + 0.0
    if "mirrored" in outputs:
        columns["mirrored"] = "true" if outputs["mirrored"][index] else "false"
    return columns


def _write_rows(rows: Iterator[_Row], output_path: str | None) -> None:
    """Streams `rows`. The first one determines the columns."""
    first_row = next(rows, None)
    if first_row is None:
        raise ValueError("no image could be read")
    header = list(first_row)
    values = (list(row.values()) for row in itertools.chain([first_row], rows))
    if output_path is None:
        write_table(sys.stdout, header, values)
        return
    with stage_outputs(Path(output_path).parent) as staging_directory:
        save_table(staging_directory / Path(output_path).name, header, values)
