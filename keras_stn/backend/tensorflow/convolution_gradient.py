"""A faster CPU gradient of a convolution with respect to an input of few channels.

TensorFlow's op vectorizes along the input channels, so for a warped image most SIMD lanes are
unused. Here the kernel's columns are folded into its input channels. The op then returns one
horizontal strip of input gradient for each output column, and overlapping strips are summed.
"""

import functools
from collections.abc import Sequence

import tensorflow as tf

from keras_stn.backend.tensorflow.ops import get_shape
from keras_stn.backend.tensorflow.xla_sampler import compile_with_xla, should_compile
from keras_stn.validation import Tensor

_MAX_INPUT_CHANNELS = 8
_MIN_KERNEL_WIDTH = 3


def has_fast_input_gradient(inputs: Tensor, kernel: Tensor) -> bool:
    """Requires a CPU and XLA, so it is never true in a graph that may be exported."""
    _, kernel_width, kernel_channel_count, _ = kernel.shape
    return (
        inputs.shape[3] == kernel_channel_count  # not a grouped convolution
        and kernel_channel_count <= _MAX_INPUT_CHANNELS
        and kernel_width >= _MIN_KERNEL_WIDTH
        and should_compile(inputs)
        and not tf.config.list_logical_devices("GPU")
    )


def convolve(inputs: Tensor, kernel: Tensor, strides: Sequence[int], padding: str) -> Tensor:
    """Runs `tf.nn.conv2d` with `compute_convolution_gradients` as its gradient."""
    padding = padding.upper()

    @tf.custom_gradient
    def apply_convolution(inputs: Tensor, kernel: Tensor) -> Tensor:
        outputs = tf.nn.conv2d(inputs, kernel, strides, padding)
        return outputs, functools.partial(
            compute_convolution_gradients, inputs, kernel, strides, padding
        )

    return apply_convolution(inputs, tf.convert_to_tensor(kernel))


def compute_convolution_gradients(
    inputs: Tensor, kernel: Tensor, strides: Sequence[int], padding: str, upstream: Tensor
) -> list[Tensor]:
    """Returns the gradients of `inputs` and of `kernel`. `padding` is `"VALID"` or `"SAME"`."""
    batch_size, height, width, channel_count = get_shape(inputs)
    kernel_height, kernel_width, _, filter_count = kernel.shape
    y_stride, x_stride = strides
    output_width, left_padding = _compute_output_geometry(width, kernel_width, x_stride, padding)
    # Zero columns make the width of a strip a multiple of the stride.
    padded_kernel = tf.pad(kernel, ((0, 0), (0, -kernel_width % x_stride), (0, 0), (0, 0)))
    strips = tf.compat.v1.nn.conv2d_backprop_input(
        (batch_size, height, output_width, padded_kernel.shape[1] * channel_count),
        tf.reshape(padded_kernel, (kernel_height, 1, -1, filter_count)),
        upstream,
        (1, y_stride, 1, 1),
        padding,
    )
    kernel_gradient = tf.compat.v1.nn.conv2d_backprop_filter(
        inputs, kernel.shape, upstream, (1, y_stride, x_stride, 1), padding
    )
    input_gradient = _sum_overlapping_strips(strips, x_stride, channel_count, left_padding, width)
    return [input_gradient, kernel_gradient]


def _compute_output_geometry(
    width: int, kernel_width: int, stride: int, padding: str
) -> tuple[int, int]:
    """Returns the output width of a convolution, and the number of zero columns on its left."""
    if padding == "VALID":
        return (width - kernel_width) // stride + 1, 0
    output_width = (width - 1) // stride + 1
    total_padding = max(0, (output_width - 1) * stride + kernel_width - width)
    return output_width, total_padding // 2


@compile_with_xla
def _sum_overlapping_strips(
    strips: Tensor, stride: int, channel_count: int, left_padding: int, width: int
) -> Tensor:
    """Sums strips that start `stride` columns apart, and crops them to the input's columns."""
    segment_count = strips.shape[3] // (stride * channel_count)
    segments = tf.split(tf.cast(strips, "float32"), segment_count, axis=3)
    # A strided convolution may not read the last columns, so one more segment of zeros is added.
    shifted_segments = [
        tf.pad(segment, ((0, 0), (0, 0), (shift, segment_count - shift), (0, 0)))
        for shift, segment in enumerate(segments)
    ]
    sums = tf.reshape(tf.add_n(shifted_segments), (*get_shape(strips)[:2], -1, channel_count))
    return tf.cast(sums[:, :, left_padding : left_padding + width], strips.dtype)
