"""The `serving_bytes` pipeline of classifiers, which resizes each image to the model's input."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import tensorflow as tf

from keras_stn.export.graph_ops import TENSORFLOW_OPS, add_batch_axis, remove_batch_axis
from keras_stn.export.serving_bytes.image_decoding import DecodedImage, decode_image, map_files
from keras_stn.export.signatures import DEFAULT_SIGNATURE, SignatureSet, TracedFunction
from keras_stn.geometry import homography
from keras_stn.inference.preprocessing import (
    LUMA_WEIGHTS,
    Framing,
    ResizeGeometry,
    compute_resize_geometry,
    stretch_contrast,
)
from keras_stn.inference.tflite_model import SIGNATURE_16_BIT
from keras_stn.io.intensity import MAX_8_BIT, MAX_16_BIT
from keras_stn.validation import Tensor


class ModelInput(NamedTuple):
    """A preprocessed image, or a batch of them.

    Attributes:
        pixels: uint8 values or, if the model has `levels`, raw 16-bit values as float32.
        to_source: The `(3, 3)` matrix from the coordinates of `pixels` to those of the image file.
    """

    pixels: Tensor
    to_source: Tensor


@dataclass(frozen=True)
class ResizePipeline:
    """Preprocesses image files as `Framing` does, and maps the model's results back to them.

    Attributes:
        serve: The model's function of a batch of `ModelInput.pixels`.
        framing: The model's preprocessing config.
        class_names: The values of the `label` output, in index order.
        returns_aligned_bytes: Whether to return each aligned image as a PNG file.
    """

    serve: Callable[[Tensor], Mapping[str, Tensor]]
    framing: Framing
    class_names: Sequence[str]
    returns_aligned_bytes: bool

    @classmethod
    def from_signatures(
        cls,
        signatures: SignatureSet,
        functions: Mapping[str, TracedFunction],
        returns_aligned_bytes: bool,
    ) -> Self:
        """Returns the pipeline of an export. See `build_bytes_function`."""
        framing = signatures.model.framing
        serve = functions[SIGNATURE_16_BIT if framing.levels else DEFAULT_SIGNATURE]
        return cls(serve, framing, signatures.spec.class_names, returns_aligned_bytes)

    def process_files(self, contents: Tensor) -> dict[str, Tensor]:
        """Returns the outputs for a string tensor of encoded files, shape `(batch,)`."""
        if None in self.framing.shape:  # the inputs differ in size, so they cannot form a batch
            return map_files(self._process_file, contents)
        return self._run_model(map_files(self._preprocess_file, contents))

    def _preprocess_file(self, content: Tensor) -> ModelInput:
        return preprocess_file(self.framing, content)

    def _process_file(self, content: Tensor) -> dict[str, Tensor]:
        return remove_batch_axis(self._run_model(add_batch_axis(self._preprocess_file(content))))

    def _run_model(self, batch: ModelInput) -> dict[str, Tensor]:
        outputs = dict(self.serve(batch.pixels))
        aligned = outputs.pop("aligned")
        for name in "corners", "control_points":
            if name in outputs:
                outputs[name] = homography.transform_points(batch.to_source, outputs[name])
        if "homography" in outputs:
            matrices = outputs["homography"]
            outputs["homography"] = homography.multiply_matrices(batch.to_source, matrices)
        if "probabilities" in outputs:
            class_indices = tf.argmax(outputs["probabilities"], axis=1)
            outputs["label"] = tf.gather(list(self.class_names), class_indices)
        if self.returns_aligned_bytes:
            encoded = tf.io.encode_png(tf.saturate_cast(tf.round(aligned), "uint8"))
            outputs["aligned_bytes"] = tf.ensure_shape(encoded, (None,))
        return outputs


def preprocess_file(framing: Framing, content: Tensor) -> ModelInput:
    """Decodes a scalar string tensor and converts it as `framing(framing.open(file))` does."""
    image = decode_image(content, framing.min_decode_size, keep_16_bits=bool(framing.levels))
    geometry = _compute_geometry(framing, image)
    resized_size = tf.stack([geometry.height, geometry.width])
    pixels = _resize_image(framing, image, resized_size)

    # The median is the background, and a darker foreground lowers the mean below it.
    if framing.light_on_dark:
        is_dark_on_light = _compute_median(pixels) > tf.reduce_mean(pixels)
        pixels = tf.where(is_dark_on_light, MAX_8_BIT - pixels, pixels)
    background = _compute_median(pixels)
    if framing.black_ground:
        stretched = stretch_contrast(pixels, background, tf.reduce_max(pixels), TENSORFLOW_OPS)
        pixels = tf.round(tf.nn.relu(stretched))
        background = 0.0

    paddings = [[geometry.top, geometry.bottom], [geometry.left, geometry.right], [0, 0]]
    pixels = tf.pad(pixels, paddings, constant_values=tf.floor(background))
    if not framing.levels:
        pixels = tf.cast(pixels, "uint8")

    y_scale, x_scale = tf.unstack(tf.cast(image.size / resized_size, "float32"))
    x_shift = -tf.cast(geometry.left, "float32") * x_scale
    y_shift = -tf.cast(geometry.top, "float32") * y_scale
    to_source = homography.make_scaling_matrix(x_scale, y_scale, x_shift, y_shift)[0]
    return ModelInput(tf.ensure_shape(pixels, framing.shape), to_source)


def _compute_geometry(framing: Framing, image: DecodedImage) -> ResizeGeometry:
    """Returns the int32 geometry for the size that `image` has once its pixels are square."""
    decoded_size = tf.cast(tf.shape(image.pixels)[:2], "float64")
    height, width = tf.unstack(tf.round(decoded_size * image.stretch))
    geometry = compute_resize_geometry(framing, height, width, TENSORFLOW_OPS)
    return ResizeGeometry(*(tf.cast(length, "int32") for length in geometry))


def _resize_image(framing: Framing, image: DecodedImage, size: Tensor) -> Tensor:
    """Returns integer-valued float32 pixels, with the model's channels and intensity range."""
    pixels = tf.image.resize(image.pixels, size, "bicubic", antialias=True)
    if framing.shape[2] == 1:
        pixels = tf.tensordot(pixels, LUMA_WEIGHTS, 1)
    if not framing.levels:
        return tf.round(tf.clip_by_value(pixels, 0, MAX_8_BIT))
    max_value = tf.where(image.is_16_bit, float(MAX_16_BIT), float(MAX_8_BIT))
    pixels = tf.round(tf.clip_by_value(pixels, 0, max_value))
    return tf.where(image.is_16_bit, pixels, tf.round(framing.scale_to_levels(pixels)))


def _compute_median(values: Tensor) -> Tensor:
    sorted_values = tf.sort(tf.reshape(values, (-1,)))
    count = tf.size(values)
    return (sorted_values[(count - 1) // 2] + sorted_values[count // 2]) / 2
