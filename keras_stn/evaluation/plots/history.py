"""The training curves of a run."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from keras_stn.evaluation.plots.common import create_figure

_MAX_POINTS_WITH_MARKERS = 29


def plot_history(history: Sequence[Mapping[str, float]]) -> Figure:
    """Plots each metric of the last record against the training step.

    Args:
        history: The logged records, each with its `step` and metric values. Records of an earlier
            training phase may lack a metric.

    Returns:
        A figure with one plot for each metric.
    """
    metric_names = [name for name in history[-1] if name != "step"]
    figure = create_figure("Training, on augmented batches", 3 * len(metric_names), 2.6)
    (axes_row,) = figure.subplots(1, len(metric_names), squeeze=False)
    for axes, name in zip(axes_row, metric_names, strict=True):
        records = [record for record in history if name in record]
        axes.plot(
            [record["step"] for record in records],
            [record[name] for record in records],
            marker="." if len(records) <= _MAX_POINTS_WITH_MARKERS else None,
        )
        axes.set(xlabel="step", title=name.replace("_", " "))
    return figure
