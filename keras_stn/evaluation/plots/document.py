"""Figures of a document aligner: the cumulative error curve and the worst cases."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import numpy.typing as npt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from keras_stn.evaluation.document import AUC_LIMIT, DocumentResult, compute_auc, group_results
from keras_stn.evaluation.plots.common import LABEL_FONT_SIZE, create_figure
from keras_stn.inference.preprocessing import downscale_image

_ERROR_CURVE_FILE = "error_curve.png"
_WORST_CASES_FILE = "worst_cases.png"
DOCUMENT_FIGURE_FILES = _ERROR_CURVE_FILE, _WORST_CASES_FILE

_WORST_CASE_COUNT = 12
_COLUMN_COUNT = 4
_MAX_THUMBNAIL_SIDE = 640
_MAX_NAME_LENGTH = 44


def corner_figures(results: Sequence[DocumentResult]) -> dict[str, Figure]:
    """Plots the cumulative error curve and the 12 worst cases of a document aligner.

    Args:
        results: The result for each image. Images without a document are ignored.

    Returns:
        The figures by file name, `error_curve.png` and `worst_cases.png`, for `save_figures`. The
        dict is empty if no image has a document.
    """
    results = [result for result in results if result.has_document]
    if not results:
        return {}
    errors_by_group = {
        group: [result.error for result in members]
        for group, members in group_results(results).items()
    }
    return {
        _ERROR_CURVE_FILE: plot_cumulative_errors(errors_by_group),
        _WORST_CASES_FILE: _plot_worst_cases(results),
    }


def plot_cumulative_errors(errors_by_name: Mapping[str, npt.ArrayLike]) -> Figure:
    """Plots the fraction of images within each corner error, with one curve for each name."""
    figure = create_figure("Cumulative error", width=5.5, height=4)
    axes = figure.subplots()
    for name, errors in errors_by_name.items():
        sorted_errors = np.sort(errors)
        fractions = np.arange(len(sorted_errors) + 1) / len(sorted_errors)
        # The last point extends the curve past the right edge of the axes.
        axes.step(
            [0, *sorted_errors, 1 + sorted_errors[-1]],
            [*fractions, 1],
            where="post",
            label=f"AUC {compute_auc(sorted_errors):.3f}: {name}",
        )
    axes.set(xlim=(0, AUC_LIMIT), ylim=(0, 1.01), ylabel="fraction of images")
    axes.set_xlabel("mean corner error over the document's diagonal")
    axes.grid(alpha=0.3)
    for text in axes.legend(loc="lower right").get_texts():
        text.set_parse_math(False)
    return figure


def _plot_worst_cases(results: Sequence[DocumentResult]) -> Figure:
    worst_results = sorted(results, key=lambda result: -result.error)[:_WORST_CASE_COUNT]
    row_count = math.ceil(len(worst_results) / _COLUMN_COUNT)
    figure = create_figure(
        "The worst cases: the label in green, the prediction in magenta",
        width=3 * _COLUMN_COUNT,
        height=2.7 * row_count + 0.3,
    )
    for position, result in enumerate(worst_results, start=1):
        _draw_result(figure.add_subplot(row_count, _COLUMN_COUNT, position), result)
    return figure


def _draw_result(axes: Axes, result: DocumentResult) -> None:
    """Draws a thumbnail in the full image's pixel coordinates, under both outlines."""
    thumbnail, block_size = downscale_image(result.case.load_pixels(), _MAX_THUMBNAIL_SIDE)
    height, width = (side * block_size for side in thumbnail.shape[:2])
    axes.imshow(thumbnail, extent=(0, width, height, 0))
    axes.fill(*result.case.corners.T, fill=False, edgecolor="lime", linewidth=1)
    axes.fill(*result.detection.corners.T, fill=False, edgecolor="magenta", linewidth=1)
    axes.set(xlim=(0, width), ylim=(height, 0), xticks=[], yticks=[])
    title = (
        f"{result.case.name[-_MAX_NAME_LENGTH:]}\n"
        f"error {result.error:.1%}, Jaccard {result.jaccard:.2f}, "
        f"confidence {result.detection.confidence:.2f}"
    )
    axes.set_title(title, fontsize=LABEL_FONT_SIZE, parse_math=False)
