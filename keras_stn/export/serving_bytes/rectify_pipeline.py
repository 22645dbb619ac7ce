"""The `serving_bytes` pipeline of document aligners, which rectifies a page at full resolution."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

import tensorflow as tf

from keras_stn.export.graph_ops import TENSORFLOW_OPS, add_batch_axis, remove_batch_axis
from keras_stn.export.serving_bytes.image_decoding import DecodedImage, decode_image, map_files
from keras_stn.export.signatures import SignatureSet, TracedFunction
from keras_stn.geometry import homography
from keras_stn.inference.preprocessing import compute_block_size
from keras_stn.inference.quadrilateral import (
    compute_page_size,
    compute_side_ratio,
    is_convex,
    measure_longest_edges,
    order_corners_clockwise,
    to_sensor_coordinates,
)
from keras_stn.io.intensity import MAX_8_BIT
from keras_stn.rectification.detection import MIN_CONFIDENCE
from keras_stn.validation import Shape, Tensor

_JPEG_QUALITY = 92
_MAX_PAGE_SIDE_IN_DIAGONALS = 2
"""Limits the page to this many image diagonals, since corners may lie far outside the image."""


@dataclass(frozen=True)
class RectifyPipeline:
    """Runs `detect_document` and then `rectify`, without a size or a focal length, in a graph.

    Attributes:
        detect: The model's function from a batch of uint8 images to `corners` and `confidence`.
        image_shape: The model's input shape, `(height, width, 3)`. A side may be `None`.
        returns_aligned_bytes: Whether to return each page as a JPEG file. It is empty if the
            confidence is below the threshold.
    """

    detect: Callable[[Tensor], Mapping[str, Tensor]]
    image_shape: Shape
    returns_aligned_bytes: bool

    @classmethod
    def from_signatures(
        cls,
        signatures: SignatureSet,
        functions: Mapping[str, TracedFunction],
        returns_aligned_bytes: bool,
    ) -> Self:
        """Returns the pipeline of an export. See `build_bytes_function`."""
        return cls(functions["corners"], signatures.model.input_shape[1:], returns_aligned_bytes)

    def process_files(self, contents: Tensor) -> dict[str, Tensor]:
        """Returns the outputs for a string tensor of encoded files, shape `(batch,)`."""
        return map_files(self._process_file, contents)

    def _process_file(self, content: Tensor) -> dict[str, Tensor]:
        image = decode_image(content)
        model_input, to_source_scale = self._downscale_image(image)
        detection = remove_batch_axis(self.detect(add_batch_axis(model_input)))
        corners = detection["corners"] * to_source_scale

        is_valid = is_convex(corners, TENSORFLOW_OPS)
        corners = tf.where(is_valid, order_corners_clockwise(corners, TENSORFLOW_OPS), corners)
        confidence = tf.where(is_valid, detection["confidence"], 0.0)
        page_size = tf.cast(tf.where(is_valid, _estimate_page_size(image, corners), 1), "int32")
        to_source = homography.compute_pixel_homography(corners[None], tf.unstack(page_size))

        outputs = {"corners": corners, "confidence": confidence, "homography": to_source[0]}
        if self.returns_aligned_bytes:
            outputs["aligned_bytes"] = tf.cond(
                confidence >= MIN_CONFIDENCE,
                lambda: _encode_page(image.pixels, to_source, page_size),
                lambda: b"",
            )
        return outputs

    def _downscale_image(self, image: DecodedImage) -> tuple[Tensor, Tensor]:
        """Returns the model's uint8 input, and the `(x, y)` scale from it to the image's pixels."""
        block_size = compute_block_size(image.size[0], image.size[1], ops=TENSORFLOW_OPS)
        block_counts = image.size // block_size
        cropped_size = block_counts * block_size
        input_size = tf.stack([self.image_shape[axis] or block_counts[axis] for axis in (0, 1)])
        cropped = image.pixels[: cropped_size[0], : cropped_size[1]]
        pixels = tf.saturate_cast(tf.round(tf.image.resize(cropped, input_size, "area")), "uint8")
        scale = tf.cast(cropped_size / input_size, "float32")[::-1]
        return tf.ensure_shape(pixels, self.image_shape), scale


def _estimate_page_size(image: DecodedImage, corners: Tensor) -> Tensor:
    """Returns the float32 `(height, width)` of the page, which loses none of its resolution."""
    # The perspective model requires square pixels. All vectors here are in (x, y) order.
    stretch = tf.cast(image.stretch, "float32")[::-1]
    image_size = tf.cast(image.size, "float32")[::-1] * stretch
    corners = corners * stretch

    sensor_corners = to_sensor_coordinates(corners, image_size)
    from_unit_square = homography.compute_pixel_homography(sensor_corners[None], (1, 1))[0]
    aspect_ratio = compute_side_ratio(tf.cast(from_unit_square, "float64"), None, TENSORFLOW_OPS)
    width, height = compute_page_size(
        *measure_longest_edges(corners, TENSORFLOW_OPS),
        aspect_ratio=tf.cast(aspect_ratio, "float32"),
        max_side=_MAX_PAGE_SIDE_IN_DIAGONALS * tf.norm(image_size),
        ops=TENSORFLOW_OPS,
    )
    return tf.stack([height, width])


def _encode_page(pixels: Tensor, to_source: Tensor, page_size: Tensor) -> Tensor:
    """Samples the page through the `(1, 3, 3)` homography `to_source`, and encodes it as a JPEG."""
    # The op's origin is the center of the first pixel, and this library's is its outer corner.
    matrix = homography.multiply_matrices(
        homography.make_scaling_matrix(1, 1, -0.5, -0.5), to_source
    )
    matrix = homography.multiply_matrices(matrix, homography.make_scaling_matrix(1, 1, 0.5, 0.5))
    coefficients = tf.reshape(matrix, (1, 9))
    pages = tf.raw_ops.ImageProjectiveTransformV3(
        images=pixels[None],
        transforms=coefficients[:, :8] / coefficients[:, 8:],
        output_shape=page_size,
        fill_value=float(MAX_8_BIT),
        interpolation="BILINEAR",
    )
    return tf.io.encode_jpeg(pages[0], quality=_JPEG_QUALITY)
