"""The HTML report of an evaluation: one self-contained page, without scripts or external files."""

import base64
import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import jinja2
import keras
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from keras_stn.data import LabelledImages
from keras_stn.evaluation.confusion import Confusion
from keras_stn.evaluation.plots.common import save_figures
from keras_stn.evaluation.plots.history import plot_history
from keras_stn.io.atomic_write import write_atomically

REPORT_FILE = "report.html"
_CONFUSION_TABLE_FILE = "confusion.csv"
_CONFUSION_FIGURE_FILE = "confusion.png"
_HISTORY_FIGURE_FILE = "history.png"
REPORT_FILES = REPORT_FILE, _CONFUSION_TABLE_FILE, _CONFUSION_FIGURE_FILE, _HISTORY_FIGURE_FILE
"""Every file that `write_report` can write."""

_TEMPLATE_FILE = "report.html.j2"
_MAX_MISCLASSIFIED_IMAGES = 36
_MAX_SKIPPED_INPUTS = 100
_LISTED_METADATA_KEYS = (
    "framing",
    "precision",
    "replicas",
    "seconds",
    "not_exported",
    "machine",
    "versions",
)


class EvaluationScore(Protocol):
    """The interface that the scores of all model families share."""

    @property
    def condition(self) -> str:
        """A description of what was evaluated."""

    @property
    def error(self) -> float:
        """The main metric, for which lower is better."""

    @property
    def confusion(self) -> Confusion | None:
        """The results of each class, if the score has them."""

    def format_result(self) -> str:
        """Returns the metrics as one line of text, without the condition."""

    def _asdict(self) -> dict[str, Any]:
        """Returns the fields that `run.json` stores."""


class _MisclassifiedImage(NamedTuple):
    name: str
    true_class: str
    predicted_class: str
    png: bytes


def write_report(
    output_directory: Path,
    heading: str,
    scores: Sequence[EvaluationScore],
    model: keras.Model,
    data: Any,
    figure_files: Sequence[str],
    metadata: Mapping[str, Any],
) -> list[Path]:
    """Writes `report.html`, with the confusion matrix and the training curves beside it.

    Args:
        output_directory: The directory to write to.
        heading: A description of the evaluated split.
        scores: The results. If the first has a `confusion`, the report details its classes.
        model: The evaluated model. Its class name is the title if `metadata` has no recipe.
        data: The evaluated `LabelledImages`. It is read only if the first score has a `confusion`.
        figure_files: The names of PNG files in `output_directory` to embed.
        metadata: The content of a run's `run.json`, or any subset of its keys.

    Returns:
        The paths of all embedded figures: those that this function wrote, then `figure_files`.
    """
    confusion = scores[0].confusion
    figures: dict[str, Figure] = {}
    misclassified_images: list[_MisclassifiedImage] = []
    if confusion is not None:
        confusion.save(output_directory / _CONFUSION_TABLE_FILE)
        figures[_CONFUSION_FIGURE_FILE] = confusion.figure()
        misclassified_images = _sample_misclassified_images(confusion, data)
    if metadata.get("history"):
        figures[_HISTORY_FIGURE_FILE] = plot_history(metadata["history"])
    save_figures(figures, output_directory)
    figure_paths = [output_directory / file_name for file_name in (*figures, *figure_files)]

    page = _load_template().render(
        title=metadata.get("recipe", {}).get("name", type(model).__name__),
        heading=heading,
        is_generated_data=metadata.get("generated_data", False),
        scores=scores,
        confusion=confusion,
        misclassified_images=misclassified_images,
        figures=[(path.stem, path.read_bytes()) for path in figure_paths],
        skipped_inputs=metadata.get("data", {}).get("skipped", ()),
        max_skipped_inputs=_MAX_SKIPPED_INPUTS,
        settings=_format_settings(metadata),
    )
    with write_atomically(output_directory / REPORT_FILE) as temporary_path:
        # A file name that is not valid UTF-8 has lone surrogates, which cannot be encoded.
        temporary_path.write_text(page, encoding="utf-8", errors="replace")
    return figure_paths


def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("keras_stn", "evaluation"),
        autoescape=True,  # class names and file names are untrusted
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.filters["percent"] = lambda fraction, digits: f"{fraction:.{digits}%}"
    return environment.get_template(_TEMPLATE_FILE)


def _sample_misclassified_images(
    confusion: Confusion, data: LabelledImages
) -> list[_MisclassifiedImage]:
    """Returns a fixed random sample, or nothing if the images have no file names to locate them."""
    if data.names is None:
        return []
    shuffled_indices = np.random.default_rng(0).permutation(confusion.misclassified_indices)
    return [
        _MisclassifiedImage(
            name="/".join(Path(data.names[index]).parts[-2:]),
            true_class=confusion.names[confusion.labels[index]],
            predicted_class=confusion.names[confusion.predictions[index]],
            png=_encode_png(data.images[index]),
        )
        for index in np.sort(shuffled_indices[:_MAX_MISCLASSIFIED_IMAGES])
    ]


def _encode_png(image: np.ndarray) -> bytes:
    pixels = np.clip(image, 0, 255).astype("uint8")
    buffer = io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(buffer, "PNG")
    return buffer.getvalue()


def _format_settings(metadata: Mapping[str, Any]) -> dict[str, str]:
    """Returns the recipe's settings and the run's environment, with non-string values as JSON."""
    # `seen` is derived from the dataset, so it is not a setting.
    settings = {key: value for key, value in metadata.get("recipe", {}).items() if key != "seen"}
    settings |= {key: metadata[key] for key in _LISTED_METADATA_KEYS if key in metadata}
    return {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in settings.items()
    }
