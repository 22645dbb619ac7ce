"""Sampling functions, homography functions and the transform families.

Everything here computes in float32, under any dtype policy.
"""

from keras_stn.geometry.families import (
    Affine,
    MatrixFamily,
    Perspective,
    Rotation,
    Similarity,
    TransformFamily,
    Translation,
    TranslationScale,
)
from keras_stn.geometry.homography import (
    homography_from_corners,
    invert_homography,
    transform_boxes,
    transform_points,
)
from keras_stn.geometry.registry import FAMILIES, get_family
from keras_stn.geometry.sampling import sample, warp
from keras_stn.geometry.spline import ThinPlateSpline

__all__ = [
    "FAMILIES",
    "Affine",
    "MatrixFamily",
    "Perspective",
    "Rotation",
    "Similarity",
    "ThinPlateSpline",
    "TransformFamily",
    "Translation",
    "TranslationScale",
    "get_family",
    "homography_from_corners",
    "invert_homography",
    "sample",
    "transform_boxes",
    "transform_points",
    "warp",
]
