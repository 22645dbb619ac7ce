"""The papers' figures that compare several models."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from keras_stn.evaluation.plots.document import plot_cumulative_errors
from keras_stn.reproduction.per_image_metrics import ERROR_KEY, MEANS_KEY, VARIANCES_KEY, Outcomes
from keras_stn.reproduction.table_spec import RowOutcomes

_MAX_CLASS_COUNT = 22
_TILE_INCHES = 0.42
_LABEL_INCHES = 1.9
_TITLE_INCHES = 0.5

# The images are standardized, so these ranges of the color map are in standard deviations.
_COLOR_MEAN_RANGE = 4  # centered on zero
_GRAY_MEAN_RANGE = 3
_VARIANCE_RANGE = 2


def plot_class_means(finished_rows: Sequence[RowOutcomes]) -> dict[str, Figure]:
    """Plots one figure per dataset: at each σ, the class means before and after each aligner."""
    strips_by_dataset: dict[str, dict[str, np.ndarray]] = {}
    for row, outcomes in finished_rows:
        if MEANS_KEY not in outcomes or row.baseline_trial is not None:
            continue
        recipe = row.trial.recipe
        _, _, model_name = row.name.partition(", ")  # the name starts with the dataset's
        initial_strip, aligned_strip = _build_strips(outcomes)
        strips = strips_by_dataset.setdefault(recipe.dataset, {})
        strips.setdefault(f"Initial, σ={recipe.sigma:.0%}", initial_strip)
        strips[f"{model_name}, σ={recipe.sigma:.0%}"] = aligned_strip
    return {
        f"{dataset}_class_means.png": _plot_strips(strips)
        for dataset, strips in strips_by_dataset.items()
    }


def plot_error_curves(finished_rows: Sequence[RowOutcomes]) -> dict[str, Figure]:
    """Plots the cumulative corner error of each row that is not a difference."""
    errors = {
        row.name: outcomes[ERROR_KEY]
        for row, outcomes in finished_rows
        if row.baseline_trial is None
    }
    return {"error_curves.png": plot_cumulative_errors(errors)} if errors else {}


def _build_strips(outcomes: Outcomes) -> np.ndarray:
    """Tiles the class means, and for grayscale images the variances, from left to right.

    Returns:
        The strips before and after alignment, of shape `(2, height, tiles * width, channels)`, in
        0..1.
    """
    class_stride = math.ceil(outcomes[MEANS_KEY].shape[1] / _MAX_CLASS_COUNT)
    means = outcomes[MEANS_KEY][:, ::class_stride]
    if means.shape[-1] == 1:
        variances = outcomes[VARIANCES_KEY]
        tiles = np.concatenate([means / _GRAY_MEAN_RANGE, variances / _VARIANCE_RANGE], axis=1)
    else:
        tiles = means / _COLOR_MEAN_RANGE + 0.5
    return np.concatenate(list(tiles.swapaxes(0, 1)), axis=2).clip(0, 1)


def _plot_strips(strips: dict[str, np.ndarray]) -> Figure:
    """Stacks the strips from top to bottom, with their keys as labels."""
    height, width, channels = next(iter(strips.values())).shape
    aspect_ratio = width / height
    size = _LABEL_INCHES + _TILE_INCHES * aspect_ratio, _TITLE_INCHES + _TILE_INCHES * len(strips)
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.subplots()
    for index, strip in enumerate(strips.values()):
        extent = 0, aspect_ratio, index + 1, index
        axes.imshow(strip.squeeze(), "gray", vmin=0, vmax=1, extent=extent)
    axes.set(xticks=[], ylim=(len(strips), 0), frame_on=False)
    axes.set_yticks(np.arange(len(strips)) + 0.5, list(strips), fontsize=8)
    axes.tick_params(length=0)
    statistics = "means (left) and variances (right)" if channels == 1 else "means"
    figure.suptitle(f"Class {statistics} of the test images", fontsize=10)
    return figure
