"""What a model tells `keras_stn.export` about itself, as plain data and functions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import keras
import numpy as np

from keras_stn.validation import Shape, Tensor


class Endpoint(NamedTuple):
    """A signature of an export.

    Attributes:
        function: Computes the named outputs from the input tensors.
        inputs: The `(shape, dtype)` of each argument of `function`, by name and in order.
        examples: Maps uint8 images to the keyword arguments of the calls that verify the export.
    """

    function: Callable[..., dict[str, Tensor]]
    inputs: dict[str, tuple[Shape, str]]
    examples: Callable[[np.ndarray], list[dict[str, np.ndarray]]]


@dataclass(frozen=True, kw_only=True)
class ExportSpec:
    """How to export a model and verify the result. `PoseModel.get_export_spec` returns one.

    Attributes:
        compute_outputs: The `serving_default` signature: maps a tensor of images to named outputs.
        compute_reference_outputs: Maps an array of images to the values that verification expects
            of `compute_outputs`. It goes through the model's public methods.
        tracked_layer: The layer that holds every variable that the signatures read.
        class_names: The label of each class, or empty if the model is not a classifier.
        endpoints: The signatures besides `serving_default`, by name.
        tolerance_scale: The factor on the tolerances of verification.
        size_dependent_outputs: The outputs whose tolerance grows with the image size.
        probe_kind: The images to verify on if the caller gives none: `smooth` for low-frequency
            noise, or `scenes` for generated document scenes.
        probe_count: The number of such images.
        selects_stable_images: Whether to blur the images, and verify on the half whose reference
            `corners` are the least sensitive to noise.
        requires_static_batch_size: Whether `compute_outputs` converts to TFLite only for a static
            batch size, so that the export has to loop over single images.
        bytes_pipeline: How `serving_bytes` processes an encoded image. `resize` applies the model's
            `framing`. `rectify` calls the `corners` endpoint on a downscaled copy, and warps the
            image at full resolution.
    """

    compute_outputs: Callable[[Tensor], dict[str, Tensor]]
    compute_reference_outputs: Callable[[np.ndarray], dict[str, Tensor]]
    tracked_layer: keras.Layer
    class_names: tuple[str, ...] = ()
    endpoints: Mapping[str, Endpoint] = field(default_factory=dict)
    tolerance_scale: float = 1.0
    size_dependent_outputs: tuple[str, ...] = ()
    probe_kind: Literal["smooth", "scenes"] = "smooth"
    probe_count: int = 3
    selects_stable_images: bool = False
    requires_static_batch_size: bool = False
    bytes_pipeline: Literal["resize", "rectify"] = "resize"

    @property
    def amplifies_rounding(self) -> bool:
        """Whether a rounding error can change a discrete decision, and so the outputs."""
        return self.tolerance_scale > 1
