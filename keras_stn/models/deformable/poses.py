"""Poses: the latent variable of a deformable classifier.

A pose is a row of a transform family's parameters followed by a mirror flag, which is 1 if the
view is flipped left to right after warping. `pose_size` in a shape is `family.num_params + 1`.
"""

import numpy as np
from keras import ops

from keras_stn.validation import Tensor


def split_pose(poses: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the parameters, `(..., num_params)`, and the mirror flags, `(..., 1)`."""
    return poses[..., :-1], poses[..., -1:]


def join_pose(params: Tensor, mirrored: bool = False) -> Tensor:
    """Appends a mirror flag to each row of `params`."""
    mirror_flags = ops.zeros_like(params[..., :1]) + ops.cast(mirrored, "float32")
    return ops.concatenate([params, mirror_flags], axis=-1)


def make_class_indices(like: Tensor) -> Tensor:
    """Returns each entry's index along axis 1 of `like`, `(batch, num_classes, ...)`, as int32."""
    trailing_axes = [1] * (len(like.shape) - 2)
    indices = np.arange(like.shape[1], dtype="int32").reshape(-1, *trailing_axes)
    return ops.zeros_like(like, "int32") + indices
