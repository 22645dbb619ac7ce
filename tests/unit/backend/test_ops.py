import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

from keras_stn.backend.portable import ops as portable_ops
from keras_stn.backend.tensorflow import ops as tensorflow_ops

from support.graphs import (
    assert_structures_close,
    compute_values_and_gradients,
    compute_weighted_gradients,
    trace_graph,
)

RANDOM = np.random.default_rng(0)
VALUES = tf.constant(RANDOM.normal(size=(2, 3, 4, 5)), "float32")
INDICES = tf.constant(RANDOM.integers(0, 3, (2, 3, 6)), "int32")
SCALE, OFFSET = tf.constant(RANDOM.normal(size=(2, 5)), "float32")

DIFFERENTIABLE_CALLS = {
    "take": lambda ops, values: ops.take(values, [2, 0, 2], axis=1),
    "batch_gather_one_item": lambda ops, values: ops.batch_gather(values, INDICES[:, 0, 0]),
    "batch_gather_many_items": lambda ops, values: ops.batch_gather(values, INDICES),
    "batch_gather_axis_2": lambda ops, values: ops.batch_gather(values, INDICES, axis=2),
    "gather_pixels": lambda ops, values: ops.gather_pixels(values, 5 * INDICES),
    "flatten_grid": lambda ops, values: ops.flatten_grid(values[..., 0]),
    "where": lambda ops, values: ops.where(values[..., :1] > 0, values, 0.5),
    "fused_batch_norm": lambda ops, values: ops.fused_batch_norm(values, SCALE, OFFSET, 0.1)[0],
    "clip_row_gradients": lambda ops, values: ops.clip_row_gradients(values[:, 0, 0], 0.5),
}
parametrize_implementations = pytest.mark.parametrize(
    "ops", [tensorflow_ops, portable_ops], ids=["tensorflow", "portable"]
)


@pytest.mark.parametrize("name", DIFFERENTIABLE_CALLS)
def test_op_matches_portable_twin(name):
    def compute_results(ops):
        return compute_values_and_gradients(
            lambda values: DIFFERENTIABLE_CALLS[name](ops, values), VALUES
        )

    assert_structures_close(compute_results(tensorflow_ops), compute_results(portable_ops), 1e-5)


@pytest.mark.parametrize("name", DIFFERENTIABLE_CALLS)
def test_portable_op_supports_unknown_batch_size(name):
    call = DIFFERENTIABLE_CALLS[name]
    graph = trace_graph(lambda values: call(portable_ops, values), tf.TensorSpec((None, 3, 4, 5)))
    assert_structures_close(graph(VALUES), call(tensorflow_ops, VALUES), atol=1e-5)


@parametrize_implementations
@pytest.mark.parametrize("name", ["argmax", "argmin"])
def test_index_reduction_matches_numpy(ops, name):
    function, reference = getattr(ops, name), getattr(np, name)
    assert_array_equal(function(VALUES), np.int32(reference(VALUES, 1)), strict=True)
    assert_array_equal(function(VALUES, axis=2), np.int32(reference(VALUES, 2)), strict=True)


@parametrize_implementations
def test_is_float32_requires_float32_tensor(ops):
    assert ops.is_float32(VALUES)
    assert not any(map(ops.is_float32, [INDICES, VALUES.numpy(), 1.0]))


@parametrize_implementations
def test_get_shape_returns_static_dimensions_as_integers(ops):
    def get_batch_size(values):
        batch_size, *static_dimensions = ops.get_shape(values)
        assert static_dimensions == [3, 4, 5]
        return batch_size

    assert trace_graph(get_batch_size, tf.TensorSpec((None, 3, 4, 5)))(VALUES) == 2


def test_where_keeps_static_shape_with_unknown_batch_size():
    graph = trace_graph(
        lambda rows: tensorflow_ops.where(rows[:, :1] > 0, rows, 0.0), tf.TensorSpec((None, 4))
    )
    assert graph.output_shapes.as_list() == [None, 4]


@parametrize_implementations
def test_fused_batch_norm_returns_unbiased_statistics(ops):
    _, mean, variance = ops.fused_batch_norm(VALUES, SCALE, OFFSET, 0.1)
    assert_allclose(mean, np.mean(VALUES, (0, 1, 2)), atol=1e-6)
    assert_allclose(variance, np.var(VALUES, (0, 1, 2), ddof=1), rtol=1e-5)


@parametrize_implementations
def test_clip_row_gradients_scales_only_long_rows(ops):
    upstream = tf.constant([[3.0, 4.0], [3.0, 4.0], [0.0, 0.0]])
    max_norms = tf.constant([[1.0], [6.0], [1.0]])
    (gradient,) = compute_weighted_gradients(
        lambda rows: ops.clip_row_gradients(rows, max_norms), [tf.ones((3, 2))], upstream
    )
    assert_allclose(gradient, [[0.6, 0.8], [3, 4], [0, 0]], rtol=1e-6)


@parametrize_implementations
def test_dropout_zeroes_values_independently_at_given_rate(ops):
    outputs = ops.dropout(keras.ops.ones((200, 501)), 0.1, keras.random.SeedGenerator(3)).numpy()
    assert np.mean(outputs == 0) == pytest.approx(0.1, abs=0.004)
    assert outputs.mean() == pytest.approx(1, abs=0.005)
    assert abs(np.corrcoef(outputs[:, :-1].ravel(), outputs[:, 1:].ravel())[0, 1]) < 0.015


@parametrize_implementations
def test_dropout_gradient_equals_its_mask(ops):
    def apply_dropout(rows):
        return ops.dropout(rows, 0.5, keras.random.SeedGenerator(3))

    ones = tf.ones((4, 9))
    assert_allclose(compute_weighted_gradients(apply_dropout, [ones], 1.0)[0], apply_dropout(ones))
