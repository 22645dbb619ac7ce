"""Convolution of inputs with few channels. The portable one has the backend's usual gradient."""

from collections.abc import Sequence

from keras import ops

from keras_stn.validation import Tensor


def has_fast_input_gradient(inputs: Tensor, kernel: Tensor) -> bool:
    """Returns whether `convolve` has a faster gradient for these operands than Keras's layer."""
    return False


def convolve(inputs: Tensor, kernel: Tensor, strides: Sequence[int], padding: str) -> Tensor:
    """Computes a channels-last 2D convolution with no dilation.

    Args:
        inputs: `(batch, height, width, channels)`.
        kernel: `(kernel_height, kernel_width, channels, filters)`.
        strides: `(y_stride, x_stride)`.
        padding: `"valid"` or `"same"`.

    Returns:
        `(batch, output_height, output_width, filters)`.
    """
    return ops.conv(inputs, kernel, strides, padding, data_format="channels_last")
