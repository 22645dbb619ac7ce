"""Tracing, gradients and graph inspection, for the tests of the backend and of geometry."""

import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from keras_stn import backend


def trace_graph(function, *arguments):
    """Returns the concrete function for `arguments`, which are tensors or tensor specs."""
    return tf.function(function, autograph=False).get_concrete_function(*arguments)


def list_graph_nodes(concrete_function):
    """Returns the nodes of a graph and of every function that it calls."""
    graph_def = concrete_function.graph.as_graph_def()
    nested_nodes = [node for function in graph_def.library.function for node in function.node_def]
    return [*graph_def.node, *nested_nodes]


def list_op_types(concrete_function):
    return [node.op for node in list_graph_nodes(concrete_function)]


def uses_xla(concrete_function):
    """Returns whether a graph calls a compiled function or contains an XLA op."""
    return any(
        "_XlaMustCompile" in node.attr or node.op.startswith("Xla")
        for node in list_graph_nodes(concrete_function)
    )


def run_eagerly(function, *arguments):
    return function(*arguments)


def run_with_xla_sampler(function, *arguments):
    return backend.trace_with_xla_sampler(lambda *inputs: function(*inputs))(*arguments)


parametrize_sampler_paths = pytest.mark.parametrize("run", [run_eagerly, run_with_xla_sampler])


def compute_weighted_gradients(function, inputs, weights):
    """Returns the dense gradients of `sum(function(*inputs) * weights)` for each of `inputs`."""
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        total = tf.reduce_sum(function(*inputs) * weights)
    return [tf.convert_to_tensor(gradient) for gradient in tape.gradient(total, inputs)]


def compute_values_and_gradients(function, *inputs):
    """Returns the outputs of `function`, followed by the gradients of a nonlinear loss on them."""
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        outputs = tf.nest.flatten(function(*inputs))
        loss = sum(tf.reduce_sum(tf.sin(output)) for output in outputs)
    return [*outputs, *map(tf.convert_to_tensor, tape.gradient(loss, inputs))]


def assert_structures_close(actual, expected, atol=1e-6):
    """Compares the shapes, dtypes and values of two nested structures of tensors."""
    tf.nest.map_structure(
        lambda *tensors: assert_allclose(*tensors, atol=atol, strict=True), actual, expected
    )
