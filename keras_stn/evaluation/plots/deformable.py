"""Figures of a deformable classifier: class views, templates and angle errors."""

import math

import numpy as np
import numpy.typing as npt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from keras_stn.evaluation.plots.common import (
    LABEL_FONT_SIZE,
    compute_white_level,
    create_figure,
    truncate_label,
)
from keras_stn.models import DeformableClassifier, SupportClassifier
from keras_stn.models.deformable.support_mask import SupportMask

_MAX_CLASSES_PER_ROW = 12
_MAX_TEMPLATE_CLASSES = 48
_HISTOGRAM_BIN_DEGREES = 3
_EPSILON = 1e-6


def class_view_grid(
    model: DeformableClassifier | SupportClassifier, images: npt.ArrayLike, labels: npt.ArrayLike
) -> Figure:
    """Plots the highest-scoring view of each class, with one row for each image.

    A row shows the input and then the views of its 12 highest-scoring classes, with their scores.

    Args:
        model: The classifier. For a `SupportClassifier`, the figure shows masked views and
            probabilities.
        images: 0..255 images, shape `(batch, height, width, channels)`.
        labels: The true class indices, shape `(batch,)`.

    Returns:
        A Matplotlib figure.
    """
    images, labels = np.asarray(images), np.asarray(labels)
    if isinstance(model, SupportClassifier):
        views, scores = model.masked_views(images), np.asarray(model(images, training=False))
        title = "Each class's best view under its support, and its probability"
    else:
        outputs = model.class_views(images)
        views, scores = outputs["views"], outputs["scores"]
        title = "Each class's best view and score"

    class_count = min(model.num_classes, _MAX_CLASSES_PER_ROW)
    figure = create_figure(
        f"{title}\n(the prediction is green if correct, red if incorrect)",
        width=max(0.85 * (1 + class_count), 5),
        height=1.1 * len(images) + 0.4,
    )
    grid = figure.subplots(len(images), 1 + class_count, squeeze=False)
    names = [truncate_label(name) for name in model.class_names]
    for row, image, label, class_views, class_scores in zip(
        grid, images, labels, views, scores, strict=True
    ):
        white_level = compute_white_level(image)
        _draw_tile(row[0], image / white_level, f"input\n{names[label]}")
        top_classes = np.sort(np.argsort(-class_scores)[:class_count])
        for axes, class_index in zip(row[1:], top_classes, strict=True):
            caption = f"{names[class_index]}\n{class_scores[class_index]:.2f}"
            color = _select_caption_color(class_index, int(class_scores.argmax()), label)
            _draw_tile(axes, class_views[class_index] / white_level, caption, color)
    return figure


def template_sheet(
    model: DeformableClassifier | SupportClassifier, images: npt.ArrayLike, labels: npt.ArrayLike
) -> Figure:
    """Plots the mean image, the template and the support of the first 48 classes.

    A class's template is the mean of its aligned images, and its support is the mask derived from
    the template.

    Args:
        model: The classifier. For a `SupportClassifier`, the figure shows its stored supports.
        images: 0..255 images of every class, shape `(batch, height, width, channels)`.
        labels: The true class indices, shape `(batch,)`.

    Returns:
        A Matplotlib figure.
    """
    images, labels = np.asarray(images), np.asarray(labels)
    if isinstance(model, SupportClassifier):
        templates = model.deformable.templates(images, labels, relative=False)
        mask = model.head.mask
    else:
        templates = model.templates(images, labels)
        mask = SupportMask()
        mask.adapt(templates)
    names = [truncate_label(name) for name in model.class_names[:_MAX_TEMPLATE_CLASSES]]
    means = [images[labels == label].mean(axis=0) for label in range(len(names))]
    tile_rows = {"mean": means, "template": templates, "support": mask.supports.numpy()}

    column_count = min(len(names), _MAX_CLASSES_PER_ROW)
    panel_count = math.ceil(len(names) / column_count)
    figure = create_figure(
        "Class means, aligned means and their supports",
        width=max(0.85 * column_count + 0.3, 5),
        height=2.8 * panel_count + 0.4,
    )
    grid = figure.subplots(len(tile_rows) * panel_count, column_count, squeeze=False)
    for axes in grid.flat:  # the last panel may have unused columns
        axes.set_visible(False)
    for label, name in enumerate(names):
        panel, column = divmod(label, column_count)
        for row, (row_name, tiles) in enumerate(tile_rows.items()):
            axes = grid[len(tile_rows) * panel + row, column]
            tile = tiles[label] / max(tiles[label].max(), _EPSILON)
            _draw_tile(axes, tile, name if row == 0 else "")
            axes.set(visible=True, ylabel=row_name if column == 0 else "")
    return figure


def angle_histogram(errors: np.ndarray) -> Figure:
    """Plots a histogram of angle errors, with a logarithmic count axis.

    Args:
        errors: The errors in degrees, from 0 to 180, such as those of `angle_errors`.

    Returns:
        A Matplotlib figure.
    """
    summary = f"mean {errors.mean():.1f}°, median {np.median(errors):.1f}°"
    figure = create_figure(f"Angle errors of {len(errors):,} images: {summary}", width=6, height=3)
    axes = figure.subplots()
    axes.hist(errors, range(0, 181, _HISTOGRAM_BIN_DEGREES), log=True)
    axes.set(xlabel="angle error (degrees)", ylabel="images")
    axes.set(xlim=(0, 180), xticks=range(0, 181, 30))
    return figure


def _select_caption_color(class_index: int, prediction: int, label: int) -> str:
    if class_index != prediction:
        return "black"
    return "green" if prediction == label else "red"


def _draw_tile(axes: Axes, image: np.ndarray, caption: str, color: str = "black") -> None:
    axes.imshow(image.clip(0, 1), "gray", vmin=0, vmax=1)
    axes.set(xticks=[], yticks=[])
    axes.set_title(caption, fontsize=LABEL_FONT_SIZE, color=color, parse_math=False, pad=2)
