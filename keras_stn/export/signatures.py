"""The signatures that SavedModel and TFLite exports share."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_stn.backend.training import trace_with_signature
from keras_stn.export.graph_ops import add_batch_axis, map_rows, remove_batch_axis
from keras_stn.inference.migrations import FORMAT_VERSION
from keras_stn.inference.tflite_model import SIGNATURE_16_BIT
from keras_stn.models import PoseModel
from keras_stn.models.cloning import convert_model_to_float32
from keras_stn.models.export_spec import Endpoint
from keras_stn.validation import Shape, Tensor

DEFAULT_SIGNATURE = "serving_default"

type TracedFunction = tf.types.experimental.PolymorphicFunction


class SignatureSet:
    """The signatures of one export, as the model's `ExportSpec` describes them.

    Args:
        model: A keras-stn model, in any dtype policy.
        aligner_only: Whether to omit the classifier's outputs.
        batch_size: The static batch size, or `None` for a dynamic one.
        for_tflite: Whether the signatures will be converted to TFLite.

    Attributes:
        model: The model, in float32.
        spec: Its `ExportSpec`.
        loops_over_images: Whether the default signature processes one image at a time. TFLite
            converts gradients only at a static batch size, so a search needs such a loop.
        extra_endpoints: The signatures other than the default one, by name.
    """

    def __init__(
        self,
        model: PoseModel,
        aligner_only: bool = False,
        batch_size: int | None = None,
        for_tflite: bool = False,
    ) -> None:
        validate_exportable(model)
        self.model = convert_model_to_float32(model)
        self.aligner_only = aligner_only
        self.batch_size = batch_size
        self.spec = self.model.get_export_spec(aligner_only)
        self.loops_over_images = (
            for_tflite and self.spec.requires_static_batch_size and batch_size != 1
        )
        self._images_shape = (batch_size, *model.input_shape[1:])
        self.extra_endpoints = {
            name: _set_batch_size(endpoint, batch_size)
            for name, endpoint in self.spec.endpoints.items()
        }
        if model.framing.levels:
            self.extra_endpoints[SIGNATURE_16_BIT] = self._build_16_bit_endpoint(
                model.framing.levels
            )

    @property
    def metadata(self) -> dict[str, Any]:
        """What a client needs besides the graph: the preprocessing config and the class names."""
        return {
            "format": FORMAT_VERSION,
            "class_names": list(self.spec.class_names),
            "framing": dataclasses.asdict(self.model.framing),
        }

    def trace_functions(self) -> dict[str, TracedFunction]:
        """Returns a `tf.function` for each signature, by name, with the default one first."""
        default_inputs = {"images": (self._images_shape, "uint8")}
        functions = {DEFAULT_SIGNATURE: trace_with_signature(self._compute_outputs, default_inputs)}
        for name, endpoint in self.extra_endpoints.items():
            functions[name] = trace_with_signature(endpoint.function, endpoint.inputs)
        return functions

    def write_saved_model(self, directory: Path, functions: Mapping[str, TracedFunction]) -> None:
        """Writes the model's variables and `functions`, by signature name, as a SavedModel."""
        # `tf.saved_model.save` alone would lose Keras's variables.
        archive = keras.export.ExportArchive()
        archive.track(self.spec.tracked_layer)
        for name, function in functions.items():
            archive.add_endpoint(name, function)
        archive.write_out(str(directory), verbose=False)

    def _compute_outputs(self, images: Tensor) -> dict[str, Tensor]:
        if not self.loops_over_images:
            return self.spec.compute_outputs(images)

        def compute_image_outputs(image: Tensor) -> dict[str, Tensor]:
            return remove_batch_axis(self.spec.compute_outputs(add_batch_axis(image)))

        return map_rows(compute_image_outputs, images)

    def _build_16_bit_endpoint(self, intensity_range: Sequence[int]) -> Endpoint:
        """Returns the default signature for raw 16-bit values, which it takes as float32."""

        def compute_outputs(images: Tensor) -> dict[str, Tensor]:
            return self._compute_outputs(self.model.framing.scale_levels(images))

        def make_examples(images: np.ndarray) -> list[dict[str, np.ndarray]]:
            return [{"images": np.interp(images, (0, 255), intensity_range).astype("float32")}]

        return Endpoint(compute_outputs, {"images": (self._images_shape, "float32")}, make_examples)


def validate_exportable(model: object) -> None:
    """Raises `TypeError` unless `model` is one of this library's models."""
    if not isinstance(model, PoseModel):
        raise TypeError(f"model is a {type(model).__name__}, expected a keras-stn model")


def _set_batch_size(endpoint: Endpoint, batch_size: int | None) -> Endpoint:
    """Returns `endpoint` with `batch_size` in place of each dynamic batch axis."""
    inputs: dict[str, tuple[Shape, str]] = {
        name: ((shape[0] or batch_size, *shape[1:]), dtype)
        for name, (shape, dtype) in endpoint.inputs.items()
    }
    return endpoint._replace(inputs=inputs)
