import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_stn import backend
from keras_stn.backend.portable import gradients as portable_gradients
from keras_stn.backend.tensorflow import gradients as tensorflow_gradients

from support.graphs import assert_structures_close, list_op_types, trace_graph, uses_xla

IMAGES = tf.constant(np.random.default_rng(0).normal(size=(2, 9, 14, 3)), "float32")


def apply_slice_and_relu(images):
    return tf.sin(tf.nn.relu(images[:, 1::2, None, ..., 0])), 2 * images


def trace_gradient(function, trace=backend.trace_function):
    def compute_gradient(images):
        return tensorflow_gradients.compute_gradient(function, images)

    return trace(compute_gradient).get_concrete_function(IMAGES)


def test_compute_gradient_matches_portable_twin():
    expected = portable_gradients.compute_gradient(apply_slice_and_relu, IMAGES)
    assert_structures_close(trace_gradient(apply_slice_and_relu)(IMAGES), expected)


def test_compute_gradient_avoids_ops_missing_from_tflite():
    op_types = list_op_types(trace_gradient(apply_slice_and_relu))
    assert not {"ReluGrad", "StridedSliceGrad"} & set(op_types)


@pytest.mark.parametrize("gradients", [tensorflow_gradients, portable_gradients])
def test_compute_gradient_is_zero_for_constant_objective(gradients):
    def compute_gradient(images):
        return gradients.compute_gradient(lambda images: (tf.ones(2), images), images)[0]

    assert_structures_close(trace_graph(compute_gradient, IMAGES)(IMAGES), tf.zeros_like(IMAGES))


@pytest.mark.parametrize(
    ("kernel_size", "strides", "trace", "is_fast"),
    [
        (5, 2, backend.trace_with_xla_sampler, True),
        (2, 1, backend.trace_with_xla_sampler, False),
        (5, 2, backend.trace_function, False),
        (2, 1, backend.trace_function, False),
    ],
)
def test_keras_convolution_gets_fast_gradient_unless_exportable(
    kernel_size, strides, trace, is_fast
):
    layer = keras.layers.Conv2D(4, kernel_size, strides, "same")
    layer.build(IMAGES.shape)

    def compute_objective(images):
        return tf.sin(layer(images)), images

    graph = trace_gradient(compute_objective, trace)
    assert uses_xla(graph) == is_fast
    expected = portable_gradients.compute_gradient(compute_objective, IMAGES)
    assert_structures_close(graph(IMAGES), expected, atol=1e-4)
