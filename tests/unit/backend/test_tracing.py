import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from keras_stn.backend.portable import tracing as portable_tracing
from keras_stn.backend.tensorflow import tracing as tensorflow_tracing

from support.graphs import assert_structures_close, compute_values_and_gradients, trace_graph


@pytest.fixture(params=[tensorflow_tracing, portable_tracing], ids=["tensorflow", "portable"])
def tracing(request):
    return request.param


def compute_row_outputs(rows, offsets):
    return [tf.tanh(rows) + offsets, tf.reduce_sum(rows, axis=1, keepdims=True)]


def make_rows(row_count):
    return tf.random.normal((row_count, 3)), tf.random.normal((row_count, 1))


@pytest.mark.parametrize("name", ["trace_function", "trace_with_xla_sampler"])
def test_tracing_preserves_results(tracing, name):
    inputs = make_rows(2)
    actual = compute_values_and_gradients(getattr(tracing, name)(compute_row_outputs), *inputs)
    assert_structures_close(actual, compute_values_and_gradients(compute_row_outputs, *inputs))


@pytest.mark.parametrize("is_in_graph", [False, True])
def test_trace_without_gradient_stops_gradient(tracing, is_in_graph):
    class Scaler:
        factor = 3.0

        @tracing.trace_without_gradient
        def scale(self, values):
            return {"scaled": values * self.factor}

    def compute_results(values):
        return compute_values_and_gradients(lambda x: Scaler().scale(x)["scaled"] + x, values)

    values = tf.constant([0.5])
    run = trace_graph(compute_results, values) if is_in_graph else compute_results
    assert_allclose(run(values), [[2.0], [np.cos(2.0)]], rtol=1e-6)


@pytest.mark.parametrize(
    ("row_count", "static_row_count"),
    [(5, 5), (35, 35), (5, None), (0, None)],
    ids=["unrolled", "static_loop", "dynamic_loop", "empty"],
)
def test_map_in_chunks_preserves_results(tracing, row_count, static_row_count):
    inputs = make_rows(row_count)
    specs = [tf.TensorSpec((static_row_count, width)) for width in (3, 1)]
    graph = trace_graph(tracing.map_in_chunks(compute_row_outputs, 2), *specs)
    assert_structures_close(graph(*inputs), compute_row_outputs(*inputs))


@pytest.mark.parametrize("row_count", [5, 35])
def test_map_in_chunks_limits_rows_per_call(tracing, row_count):
    def broadcast_chunk_size(rows):
        return [tf.ones_like(rows) * tf.cast(tf.shape(rows)[0], "float32")]

    (chunk_sizes,) = tracing.map_in_chunks(broadcast_chunk_size, 2)(tf.zeros((row_count, 1)))
    assert_allclose(chunk_sizes[:, 0], [2] * (row_count - 1) + [1])


def test_init_scope_runs_eagerly_inside_traced_function(tracing):
    @tracing.trace_function
    def is_eager_inside_scope():
        with tracing.init_scope():
            return tf.executing_eagerly()

    assert is_eager_inside_scope()
