"""Named configurations of a small cascade, and the data that their tests share."""

import numpy as np
import tensorflow as tf

from keras_stn import CSTN, ICSTN, STN, DeSTNet
from keras_stn.geometry import FAMILIES

from support.factories import build_small_model

WINDOW_CORNERS = np.array([[4, 3], [20, 3], [20, 17], [4, 17]])
"""The window of `build_small_model`, in pixels."""
SHIFT_PERTURBATION = np.tile(np.float32([[1, 0, 0.2], [0, 1, 0], [0, 0, 1]]), (4, 1, 1))
"""For 4 images, a horizontal shift by 0.2 of half the width."""
VARIANTS = {
    "stn": (STN, {}),
    "cstn": (CSTN, {"update": "add"}),
    "icstn": (ICSTN, {}),
    "destnet": (DeSTNet, {}),
    "paper": (DeSTNet, {"fusion": {"expansion_rate": 4, "dropout": 0.1}, "update": "add"}),
    "margin": (DeSTNet, {"update": "add", "glimpse_margin": 1.5}),
    "bottleneck": (DeSTNet, {"fusion": {"expansion_rate": None}}),
    "stacked_splines": (STN, {"family": "thin_plate_spline"}),
    **{family: (DeSTNet, {"family": family}) for family in FAMILIES if family != "perspective"},
}


def build_variant(name, **options):
    model_class, variant_options = VARIANTS[name]
    return build_small_model(model_class, **variant_options, **options)


def align_eagerly(model, images, **options):
    """Runs `model.align` without tracing it, which takes longer than one eager call."""
    tf.config.run_functions_eagerly(True)
    try:
        return model.align(images, **options)
    finally:
        tf.config.run_functions_eagerly(False)
