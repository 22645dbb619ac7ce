"""The geometric functions of TensorFlow Addons' `tfa.image`.

Names, arguments and pixel conventions are Addons': (0, 0) is the center of the top-left pixel.
Gradients also propagate to the transform. Any argument may have an unknown shape or rank.
"""

from keras_stn.addons.flows import (
    dense_image_warp,
    interpolate_bilinear,
    resampler,
    sparse_image_warp,
)
from keras_stn.addons.projective import (
    angles_to_projective_transforms,
    compose_transforms,
    rotate,
    shear_x,
    shear_y,
    transform,
    translate,
    translate_xy,
    translations_to_projective_transforms,
)
from keras_stn.addons.splines import interpolate_spline

__all__ = [
    "angles_to_projective_transforms",
    "compose_transforms",
    "dense_image_warp",
    "interpolate_bilinear",
    "interpolate_spline",
    "resampler",
    "rotate",
    "shear_x",
    "shear_y",
    "sparse_image_warp",
    "transform",
    "translate",
    "translate_xy",
    "translations_to_projective_transforms",
]
