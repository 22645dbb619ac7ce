"""Builds the `serving_bytes` function from the pipeline that a model's `ExportSpec` names."""

from collections.abc import Mapping

from keras_stn.backend.training import trace_with_signature
from keras_stn.export.serving_bytes.rectify_pipeline import RectifyPipeline
from keras_stn.export.serving_bytes.resize_pipeline import ResizePipeline
from keras_stn.export.signatures import SignatureSet, TracedFunction
from keras_stn.validation import Tensor

BYTES_SIGNATURE = "serving_bytes"
BYTES_INPUT = "image_bytes"

_PIPELINES: dict[str, type[ResizePipeline | RectifyPipeline]] = {
    "resize": ResizePipeline,
    "rectify": RectifyPipeline,
}
"""The implementation of each `ExportSpec.bytes_pipeline`."""


def build_bytes_function(
    signatures: SignatureSet, functions: Mapping[str, TracedFunction], returns_aligned_bytes: bool
) -> TracedFunction:
    """Builds the function that decodes a batch of JPEG or PNG files and runs the model on them.

    Args:
        signatures: The export's signatures.
        functions: The result of `signatures.trace_functions()`. The pipeline calls one of these,
            so that the SavedModel stores the model's graph only once.
        returns_aligned_bytes: Whether to encode the aligned images, as the output `aligned_bytes`.

    Returns:
        A `tf.function` of `image_bytes`, a string tensor of shape `(batch,)`.
    """
    pipeline_class = _PIPELINES[signatures.spec.bytes_pipeline]
    pipeline = pipeline_class.from_signatures(signatures, functions, returns_aligned_bytes)

    def serve_files(image_bytes: Tensor) -> dict[str, Tensor]:
        return pipeline.process_files(image_bytes)

    return trace_with_signature(serve_files, {BYTES_INPUT: ((None,), "string")})
