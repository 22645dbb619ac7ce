"""The heat map of a confusion matrix."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from keras_stn.evaluation.plots.common import LABEL_FONT_SIZE, create_figure, truncate_label

_MAX_PLOTTED_CLASSES = 400
_MAX_ANNOTATED_CLASSES = 50
_MAX_CLASSES_WITH_LARGE_FONT = 20
_SMALL_FONT_SIZE = 6
_MAX_NAME_LENGTH = 18
_MAX_HORIZONTAL_NAME_LENGTH = 2
_DARK_CELL_FRACTION = 0.35
"""A cell with more than this fraction of its row is dark enough to need white text."""


def plot_confusion_matrix(matrix: np.ndarray, class_names: Sequence[str]) -> Figure:
    """Plots a confusion matrix, with each row normalized by its number of images.

    Args:
        matrix: The counts, with a row for each true class, shape `(num_classes, num_classes)`.
        class_names: The class names, in index order.

    Returns:
        A heat map of the first 400 classes. With up to 50 classes, it shows names and counts.
    """
    title = "Confusion matrix"
    if len(class_names) > _MAX_PLOTTED_CLASSES:
        title += f" of the first {_MAX_PLOTTED_CLASSES} classes"
        matrix = matrix[:_MAX_PLOTTED_CLASSES, :_MAX_PLOTTED_CLASSES]
    row_fractions = matrix / matrix.sum(axis=1, keepdims=True).clip(1)

    side_length = np.clip(2.5 + 0.25 * len(matrix), 4.5, 11)
    figure = create_figure(title, side_length, side_length)
    axes = figure.subplots()
    # The square root keeps rare errors visible.
    axes.imshow(np.sqrt(row_fractions), "Blues", vmin=0, vmax=1)
    axes.set(xlabel="predicted class", ylabel="true class")
    if len(class_names) <= _MAX_ANNOTATED_CLASSES:
        _draw_class_names(axes, class_names)
        _draw_counts(axes, matrix, row_fractions)
    return figure


def _draw_class_names(axes: Axes, class_names: Sequence[str]) -> None:
    names = [truncate_label(name, _MAX_NAME_LENGTH) for name in class_names]
    rotation = 90 if max(map(len, names)) > _MAX_HORIZONTAL_NAME_LENGTH else 0
    ticks = range(len(names))
    axes.set_xticks(ticks, names, rotation=rotation, fontsize=LABEL_FONT_SIZE, parse_math=False)
    axes.set_yticks(ticks, names, fontsize=LABEL_FONT_SIZE, parse_math=False)


def _draw_counts(axes: Axes, matrix: np.ndarray, row_fractions: np.ndarray) -> None:
    font_size = LABEL_FONT_SIZE if len(matrix) <= _MAX_CLASSES_WITH_LARGE_FONT else _SMALL_FONT_SIZE
    for row, column in np.argwhere(matrix):
        color = "white" if row_fractions[row, column] > _DARK_CELL_FRACTION else "black"
        count = str(matrix[row, column])
        axes.text(column, row, count, ha="center", va="center", color=color, size=font_size)
