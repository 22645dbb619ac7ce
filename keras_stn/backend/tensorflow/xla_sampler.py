"""The bilinear sampler as XLA kernels.

The kernels run only where the graph cannot be exported: under a gradient tape in a graph, in
Keras's step functions, inside `enable_xla_sampler`, and in eager calls that repeat a shape.

The sampler's steps vectorize when optimization barriers separate them, but not when XLA fuses them
into one loop. Compiling an entire training step instead would slow its convolutions.
"""

import collections
import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator, Sequence

import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.compiler.xla import xla_data_pb2
from tensorflow.python.eager import record

from keras_stn.backend.sampler_spec import SamplerSpec
from keras_stn.backend.tensorflow.ops import get_shape
from keras_stn.validation import Tensor

type _InputShapes = tuple[tuple[int, ...], ...]

_KERAS_STEP_GRAPH_NAMES = ("one_step_on_data", "one_step_on_data_distributed")
_EAGER_CALL_COST = 100_000
"""The overhead of an uncompiled eager call, in units of the time to sample one point."""
_COMPILATION_COST = 2_000_000
"""The time of one compilation, in the same units."""
_MIN_CALLS_BEFORE_COMPILATION = 3
_MAX_UNROLLED_CHANNELS = 8
_KERNEL_CACHE_SIZE = 256

_is_xla_requested = contextvars.ContextVar("is_xla_requested", default=False)


@contextlib.contextmanager
def enable_xla_sampler() -> Iterator[None]:
    """Compiles the warps that are traced inside, even with no tape. Never export such a graph."""
    token = _is_xla_requested.set(True)
    try:
        yield
    finally:
        _is_xla_requested.reset(token)


def is_xla_sampler_enabled() -> bool:
    """Returns whether the caller is inside `enable_xla_sampler` or under a gradient tape."""
    return _is_xla_requested.get() or record.could_possibly_record()


def should_compile(images: Tensor) -> bool:
    """Requires a graph and a static image size, because XLA compiles once for each shape."""
    if tf.executing_eagerly() or not images.shape[1:].is_fully_defined():
        return False
    graph_name = getattr(tf.compat.v1.get_default_graph(), "name", "")
    # Keras relaxes the batch size to None after it receives two different ones. From then on,
    # every new batch size would trigger another compilation.
    is_static_keras_step = graph_name in _KERAS_STEP_GRAPH_NAMES and images.shape[0] is not None
    return is_xla_sampler_enabled() or is_static_keras_step


def compile_with_xla(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Wraps `function` in a `tf.function` with `jit_compile=True`."""
    return tf.function(function, jit_compile=True, autograph=False)


def run_sampler(images: Tensor, operands: Sequence[Tensor], spec: SamplerSpec) -> Tensor:
    """Runs the XLA kernels where the module docstring allows them, and `spec.sample` elsewhere."""
    if not spec.is_static:
        return spec.sample(images, *operands)
    if should_compile(images):
        kernels = _get_cached_kernels(spec) if spec.is_cacheable else _SamplerKernels(spec)
        return kernels.sample_in_graph(images, *operands)
    needs_standard_ops = record.could_possibly_record() or tf.config.functions_run_eagerly()
    if spec.is_cacheable and tf.executing_eagerly() and not needs_standard_ops:
        return _get_cached_kernels(spec).sample_eagerly(images, *operands)
    return spec.sample(images, *operands)


class _SamplerKernels:
    """The compiled forward and backward passes of one `SamplerSpec`.

    XLA repeats a fused computation for each of its outputs. So `x` and `y`, and their gradients,
    are packed into one complex tensor, `x + iy`.
    """

    def __init__(self, spec: SamplerSpec) -> None:
        self._spec = spec
        self._compute_coordinates = functools.partial(spec.compute_padded_coordinates, use_xla=True)
        self._forward_kernel = compile_with_xla(self._run_forward_pass)
        self._image_gradient_kernel = compile_with_xla(self._compute_image_gradient)
        self._operand_gradient_kernel = compile_with_xla(self._compute_operand_gradients)
        self._eager_call_counts = collections.Counter[_InputShapes]()
        self._eager_kernels: dict[_InputShapes, tf.types.experimental.ConcreteFunction] = {}

    def sample_eagerly(self, *inputs: Tensor) -> Tensor:
        """Samples with no gradient. `inputs` is the images followed by the operands."""
        inputs = tuple(map(tf.convert_to_tensor, inputs))
        shapes = tuple(tensor._shape_tuple() for tensor in inputs)
        if shapes not in self._eager_kernels:
            self._eager_call_counts[shapes] += 1
            if not self._is_compilation_amortized(shapes):
                return self._spec.sample(*inputs)
            function = tf.function(self._compute_values, jit_compile=True, autograph=False)
            self._eager_kernels[shapes] = function.get_concrete_function(*inputs)
        # A normal call binds the arguments to the signature, which takes longer than a small warp.
        kernel = self._eager_kernels[shapes]
        return kernel._call_flat(list(inputs), kernel.captured_inputs)

    def sample_in_graph(self, images: Tensor, *operands: Tensor) -> Tensor:
        """Samples with the forward kernel, and registers the backward kernels as its gradient."""

        @tf.custom_gradient
        def sample(images: Tensor, *operands: Tensor) -> tuple[Tensor, Callable[..., list[Tensor]]]:
            with record.stop_recording():
                values, padded_images, coordinates = self._forward_kernel(images, *operands)

            def compute_gradients(upstream: Tensor) -> list[Tensor]:
                upstream = tf.convert_to_tensor(upstream)
                if record.could_possibly_record():  # an outer tape needs second derivatives
                    return _compute_vjp(self._spec.sample, [images, *operands], upstream)
                # Grappler prunes a kernel whose gradient is unused.
                return [
                    self._image_gradient_kernel(images, coordinates, upstream),
                    *self._operand_gradient_kernel(padded_images, coordinates, upstream, *operands),
                ]

            return values, compute_gradients

        return sample(images, *operands)

    def _is_compilation_amortized(self, shapes: _InputShapes) -> bool:
        """Returns whether the uncompiled calls on `shapes` have cost as much as a compilation."""
        call_count = self._eager_call_counts[shapes]
        batch_size, (height, width) = shapes[0][0], self._spec.output_size
        point_count = batch_size * height * width
        if call_count < _MIN_CALLS_BEFORE_COMPILATION or point_count == 0:
            return False
        return call_count * (_EAGER_CALL_COST + point_count) > _COMPILATION_COST

    def _compute_values(self, *inputs: Tensor) -> Tensor:
        return self._run_forward_pass(*inputs)[0]

    def _run_forward_pass(self, images: Tensor, *operands: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the samples, and the padded images and coordinates for the backward pass."""
        padded_images = _add_optimization_barrier(self._spec.pad_images(images))
        coordinates = _add_optimization_barrier(tf.complex(*self._compute_coordinates(*operands)))
        values, _, _ = self._interpolate(padded_images, coordinates)
        values = tf.reshape(values, (-1, *self._spec.output_size, images.shape[3]))
        return values, padded_images, coordinates

    def _interpolate(
        self, padded_images: Tensor, coordinates: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Gathers from one table of the entire batch's pixels, which is XLA's fastest layout."""
        batch_size, height, width, channel_count = get_shape(padded_images)
        pixel_table = tf.reshape(padded_images, (-1, channel_count))
        image_offsets = tf.range(batch_size)[:, None] * (height * width)

        def gather_pixels(indices: Tensor) -> Tensor:
            return tf.gather(pixel_table, indices + image_offsets)

        return self._spec.interpolate(gather_pixels, padded_images, *_unpack_complex(coordinates))

    def _compute_operand_gradients(
        self, padded_images: Tensor, coordinates: Tensor, upstream: Tensor, *operands: Tensor
    ) -> list[Tensor]:
        """Backpropagates `upstream` to the coordinates analytically, and then to `operands`."""
        _, x_derivative, y_derivative = self._interpolate(padded_images, coordinates)
        upstream = tf.reshape(upstream, get_shape(x_derivative))
        gradient = tf.complex(
            _sum_channels(upstream * x_derivative), _sum_channels(upstream * y_derivative)
        )
        gradient = _add_optimization_barrier(gradient)
        return _compute_vjp(self._compute_coordinates, operands, _unpack_complex(gradient))

    def _compute_image_gradient(
        self, images: Tensor, coordinates: Tensor, upstream: Tensor
    ) -> Tensor:
        """Adds each point's `upstream`, times its bilinear weights, to a patch of 2×2 pixels."""
        batch_size, height, width, channel_count = get_shape(self._spec.pad_images(images))
        x, y = _unpack_complex(coordinates)
        column, x_weight = self._spec.split_coordinate(x, width)
        row, y_weight = self._spec.split_coordinate(y, height)
        row += tf.range(batch_size)[:, None] * height  # the images are stacked vertically
        row_weights, column_weights = (
            tf.reshape(tf.stack([1 - weight, weight], 2), (-1, 2, 1, 1))
            for weight in (y_weight, x_weight)
        )
        patches = tf.reshape(upstream, (-1, 1, 1, channel_count)) * row_weights
        patches *= tf.transpose(column_weights, (0, 2, 1, 3))
        patch_origins = tf.reshape(tf.stack([row, column], 2), (-1, 2))
        sums = _scatter_add((batch_size * height, width, channel_count), patch_origins, patches)
        padded_gradient = tf.reshape(sums, (-1, height, width, channel_count))
        return _compute_vjp(self._spec.pad_images, [images], padded_gradient)[0]


_get_cached_kernels = functools.lru_cache(_KERNEL_CACHE_SIZE)(_SamplerKernels)


def _scatter_add(shape: Sequence[Tensor], patch_origins: Tensor, patches: Tensor) -> Tensor:
    """Sums `patches`, `(n, 2, 2, channels)`, into zeros of `shape` at their `(row, column)`."""
    add = tf.function(tf.add).get_concrete_function(tf.TensorSpec(()), tf.TensorSpec(()))
    dimension_numbers = xla_data_pb2.ScatterDimensionNumbers(
        update_window_dims=[1, 2, 3], scatter_dims_to_operand_dims=[0, 1], index_vector_dim=1
    )
    return xla.scatter(tf.zeros(shape), patch_origins, patches, add, dimension_numbers)


def _sum_channels(values: Tensor) -> Tensor:
    """XLA's reduction is slow over few channels, and an unrolled sum is slower over many."""
    if values.shape[2] <= _MAX_UNROLLED_CHANNELS:
        return tf.add_n(tf.unstack(values, axis=2))
    return tf.reduce_sum(values, 2)


def _add_optimization_barrier(tensor: Tensor) -> Tensor:
    """Prevents XLA from fusing the producer of `tensor` into its consumers."""
    return xla.optimization_barrier(tensor)[0]


def _unpack_complex(values: Tensor) -> tuple[Tensor, Tensor]:
    return tf.math.real(values), tf.math.imag(values)


def _compute_vjp(
    function: Callable[..., Tensor], inputs: Sequence[Tensor], upstream: Tensor
) -> list[Tensor]:
    """Returns the vector-Jacobian product. It uses no tape, because a search disables tapes."""
    inputs = [tf.identity(tensor) for tensor in inputs]
    outputs = function(*inputs)
    return tf.gradients(tf.nest.flatten(outputs), inputs, tf.nest.flatten(upstream))
