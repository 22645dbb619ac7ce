"""Metrics, figures and the HTML report of each model family."""

from keras_stn.evaluation.cascade import evaluate
from keras_stn.evaluation.classification import ClassScore, Score
from keras_stn.evaluation.confusion import Confusion
from keras_stn.evaluation.deformable import (
    AngleScore,
    angle_errors,
    evaluate_clutter,
    evaluate_search,
)
from keras_stn.evaluation.document import CornerScore, evaluate_corners
from keras_stn.evaluation.plots.cascade import class_statistics, stage_strip
from keras_stn.evaluation.plots.common import save_figures
from keras_stn.evaluation.plots.deformable import angle_histogram, class_view_grid, template_sheet
from keras_stn.evaluation.plots.document import corner_figures

__all__ = [
    "AngleScore",
    "ClassScore",
    "Confusion",
    "CornerScore",
    "Score",
    "angle_errors",
    "angle_histogram",
    "class_statistics",
    "class_view_grid",
    "corner_figures",
    "evaluate",
    "evaluate_clutter",
    "evaluate_corners",
    "evaluate_search",
    "save_figures",
    "stage_strip",
    "template_sheet",
]
