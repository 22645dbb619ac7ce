"""Figures of a cascade: the view after each stage, and class statistics."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from keras_stn import backend
from keras_stn.evaluation.plots.common import (
    LABEL_FONT_SIZE,
    compute_white_level,
    create_figure,
    truncate_label,
)
from keras_stn.layers.preprocessing import ViewNormalization
from keras_stn.models import Cascade
from keras_stn.validation import Tensor

type CascadeInputs = Tensor | dict[str, Tensor]
"""A batch of images, or a dict of `images` and `initial_warp`."""

_MAX_CLASSES = 60
_CLASSES_PER_PANEL = 15
_SHORT_NAME_LENGTH = 9
_WHITE_VARIANCE_PERCENTILE = 99.5
_EPSILON = 1e-6


class ClassMoments(NamedTuple):
    """Pixelwise statistics of each class's standardized views.

    The first axis of `means` and `variances` has the statistics before and after alignment.

    Attributes:
        classes: The indices of the classes that occur in the data, shape `(num_classes,)`.
        means: Shape `(2, num_classes, height, width, channels)`.
        variances: Averaged over the channels, shape `(2, num_classes, height, width, 1)`.
    """

    classes: np.ndarray
    means: np.ndarray
    variances: np.ndarray


def stage_strip(model: Cascade, inputs: CascadeInputs, labels: Sequence[int]) -> Figure:
    """Plots the view that each stage of a cascade produces, with one column for each image.

    The first row shows the inputs with the final corners. A column's title is the predicted class,
    in red if it is incorrect.

    Args:
        model: A cascade.
        inputs: 0..255 images of shape `(batch, height, width, channels)`, or a dict of `images` and
            `initial_warp`.
        labels: The true class indices, shape `(batch,)`.

    Returns:
        A Matplotlib figure.
    """
    named_inputs = inputs if isinstance(inputs, dict) else {"images": inputs}
    outputs = model.align(**named_inputs, stages=True)
    predictions = np.argmax(model(inputs, training=False), axis=1)

    row_names = ["input", "start", *(f"stage {index + 1}" for index in range(model.aligner.stages))]
    figure = create_figure(
        "Each stage's view, brightened, under the predicted class",
        width=0.9 * len(labels) + 0.6,
        height=0.9 * len(row_names) + 0.7,
    )
    grid = figure.subplots(len(row_names), len(labels), squeeze=False)
    images = np.asarray(named_inputs["images"])
    for index, (column, image) in enumerate(zip(grid.T, images, strict=True)):
        for axes, view in zip(column, [image, *outputs["aligned"][index]], strict=True):
            _draw_view(axes, view / compute_white_level(image))
        final_corners = outputs["corners"][index, -1]
        column[0].fill(*final_corners.T, fill=False, edgecolor="lime", linewidth=1)
        _draw_prediction(column[0], model.class_names, predictions[index], labels[index])
    for axes, row_name in zip(grid[:, 0], row_names, strict=True):
        axes.set_ylabel(row_name, fontsize=9)
    return figure


def class_statistics(model: Cascade, batches: Iterable[tuple[CascadeInputs, Tensor]]) -> Figure:
    """Plots the mean and variance image of the first 60 classes, before and after alignment.

    Each view is standardized first, so that the variance shows differences in pose and not in
    exposure.

    Args:
        model: A cascade.
        batches: `(inputs, labels)` pairs, such as those of `perturb`.

    Returns:
        A Matplotlib figure.
    """
    classes, means, variances = compute_class_moments(model, batches)
    # A class has the same contrast before and after alignment, so that the two are comparable.
    means -= means.min(axis=(0, 2, 3, 4), keepdims=True)
    means /= means.max(axis=(0, 2, 3, 4), keepdims=True) + _EPSILON
    variances /= np.percentile(variances, _WHITE_VARIANCE_PERCENTILE) + _EPSILON
    tile_rows = {
        "mean\nbefore": means[0],
        "mean\nafter": means[1],
        "variance\nbefore": variances[0],
        "variance\nafter": variances[1],
    }
    names = [truncate_label(model.class_names[label], _SHORT_NAME_LENGTH) for label in classes]

    column_count = min(len(classes), _CLASSES_PER_PANEL)
    panel_starts = range(0, len(classes), column_count)
    figure = create_figure(
        "Class means and variances, before and after alignment",
        width=max(0.7 * column_count + 0.8, 5),
        height=3.1 * len(panel_starts) + 0.4,
    )
    panels = figure.subplots(len(panel_starts), squeeze=False)[:, 0]
    for axes, start in zip(panels, panel_starts, strict=True):
        columns = slice(start, start + column_count)
        panel_rows = {row_name: tiles[columns] for row_name, tiles in tile_rows.items()}
        _draw_mosaic(axes, panel_rows, names[columns])
        axes.set_xlim(0, column_count)
    return figure


def compute_class_moments(
    model: Cascade, batches: Iterable[tuple[CascadeInputs, Tensor]]
) -> ClassMoments:
    """Computes the moments of the first 60 classes from `(inputs, labels)` batches."""
    standardize = ViewNormalization("standardize")
    class_count = min(model.num_classes, _MAX_CLASSES)

    @tf.function(reduce_retracing=True, autograph=False)
    def sum_powers(inputs: CascadeInputs, labels: Tensor) -> Tensor:
        """Sums the powers 0, 1 and 2 of the first and last views of each class."""
        with backend.enable_xla_sampler():
            poses = model.compute_poses(inputs, training=False)
            views = [standardize(model.aligner.sample_view(pose)) for pose in (poses[0], poses[-1])]
        stacked = tf.stack(views, axis=1)
        powers = tf.stack([tf.ones_like(stacked), stacked, stacked * stacked], axis=1)
        segment_ids = tf.where(labels < class_count, labels, -1)  # negative IDs are dropped
        return tf.math.unsorted_segment_sum(powers, segment_ids, class_count)

    totals = np.asarray(sum(sum_powers(inputs, labels) for inputs, labels in batches))
    image_counts = totals.reshape(class_count, -1)[:, 0]
    classes = np.flatnonzero(image_counts)
    counts, sums, squared_sums = np.moveaxis(totals[classes], 0, 2)
    means = sums / counts
    variances = squared_sums / counts - means**2
    return ClassMoments(classes, means, variances.mean(axis=-1, keepdims=True))


def _draw_view(axes: Axes, image: np.ndarray) -> None:
    """Draws a 0..1 image in pixel coordinates, with limits that an overlay cannot extend."""
    height, width = image.shape[:2]
    axes.imshow(image.squeeze().clip(0, 1), "gray", vmin=0, vmax=1, extent=(0, width, height, 0))
    axes.set(xticks=[], yticks=[], xlim=(0, width), ylim=(height, 0))


def _draw_prediction(axes: Axes, class_names: Sequence[str], prediction: int, label: int) -> None:
    title, color = truncate_label(class_names[prediction]), "black"
    if prediction != label:
        title += f"\nnot {truncate_label(class_names[label], _SHORT_NAME_LENGTH)}"
        color = "red"
    axes.set_title(title, fontsize=LABEL_FONT_SIZE, color=color, parse_math=False)


def _draw_mosaic(axes: Axes, tile_rows: dict[str, np.ndarray], column_names: list[str]) -> None:
    """Draws rows of tiles as one image, because an `Axes` per tile takes seconds to lay out."""
    strips = [np.hstack(list(tiles)) for tiles in tile_rows.values()]
    mosaic = np.vstack([np.broadcast_to(strip, (*strip.shape[:2], 3)) for strip in strips])
    axes.imshow(mosaic.clip(0, 1), extent=(0, len(column_names), len(tile_rows), 0))
    column_centers = np.arange(len(column_names)) + 0.5
    axes.set_xticks(column_centers, column_names, fontsize=LABEL_FONT_SIZE, parse_math=False)
    axes.set_yticks(np.arange(len(tile_rows)) + 0.5, list(tile_rows), fontsize=LABEL_FONT_SIZE)
    axes.set_frame_on(False)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
