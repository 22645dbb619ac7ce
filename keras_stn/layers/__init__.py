"""General-purpose Keras layers over `keras_stn.geometry`."""

from keras_stn.layers.fusion import DenseFusion
from keras_stn.layers.warp import PerspectiveWarp, Warp

__all__ = ["DenseFusion", "PerspectiveWarp", "Warp"]
