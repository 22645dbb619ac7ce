"""Scaling of uint16 images for a model that was trained on 16-bit data."""

from typing import Any

import keras
from keras import ops

from keras_stn.inference.preprocessing import Framing


def scale_uint16_images(data: Any, framing: Framing) -> Any:
    """Maps the intensity range `framing.levels` of each uint16 image batch to 0..255.

    Args:
        data: A nested structure of arrays or tensors.
        framing: The model's preprocessing config.

    Returns:
        `data` with each uint16 leaf of rank 4 in float32. Other leaves are unchanged.
    """

    def scale_leaf(leaf: Any) -> Any:
        if getattr(leaf, "dtype", None) == "uint16" and len(leaf.shape) == 4:
            return framing.scale_levels(ops.cast(leaf, "float32"))
        return leaf

    return keras.tree.map_structure(scale_leaf, data)
