"""The `serving_bytes` signature: from encoded image files to results in each image's own pixels."""

from keras_stn.export.serving_bytes.signature import (
    BYTES_INPUT,
    BYTES_SIGNATURE,
    build_bytes_function,
)

__all__ = ["BYTES_INPUT", "BYTES_SIGNATURE", "build_bytes_function"]
