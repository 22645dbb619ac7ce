import functools

import numpy as np
import pytest
import tensorflow as tf

from keras_stn import backend
from keras_stn.backend.portable import convolution_gradient as portable_convolution
from keras_stn.backend.tensorflow import convolution_gradient as tensorflow_convolution

from support.graphs import (
    assert_structures_close,
    compute_values_and_gradients,
    trace_graph,
    uses_xla,
)

IMAGES = tf.constant(np.random.default_rng(0).normal(size=(2, 9, 14, 3)), "float32")


@pytest.mark.parametrize("padding", ["valid", "same"])
@pytest.mark.parametrize(
    ("kernel_size", "strides"),
    [
        ((7, 7), (1, 1)),
        ((2, 4), (1, 1)),
        ((5, 5), (2, 2)),
        ((3, 3), (1, 2)),
        ((5, 3), (2, 5)),
        ((4, 4), (3, 3)),
    ],
)
def test_convolve_matches_portable_twin(kernel_size, strides, padding):
    kernel = tf.random.normal((*kernel_size, 3, 4), stddev=0.1)

    def compute_results(implementation):
        convolve = functools.partial(implementation.convolve, strides=strides, padding=padding)
        return compute_values_and_gradients(convolve, IMAGES, kernel)

    graph = trace_graph(lambda: compute_results(tensorflow_convolution))
    assert uses_xla(graph)
    assert_structures_close(graph(), compute_results(portable_convolution), atol=1e-4)


@pytest.mark.parametrize(
    ("channel_count", "kernel_shape", "expected"),
    [
        (8, (1, 3, 8, 4), True),
        (9, (3, 3, 9, 4), False),
        (3, (3, 2, 3, 4), False),
        (4, (3, 3, 2, 4), False),
    ],
    ids=["few_channels", "many_channels", "narrow_kernel", "grouped"],
)
def test_fast_input_gradient_depends_on_kernel_shape(channel_count, kernel_shape, expected):
    @backend.trace_with_xla_sampler
    def has_fast_input_gradient(images, kernel):
        assert not portable_convolution.has_fast_input_gradient(images, kernel)
        return tensorflow_convolution.has_fast_input_gradient(images, kernel)

    images, kernel = tf.zeros((1, 5, 5, channel_count)), tf.zeros(kernel_shape)
    assert bool(has_fast_input_gradient(images, kernel)) == expected
