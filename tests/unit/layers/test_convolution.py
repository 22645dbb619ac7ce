import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from keras_stn.layers.convolution import Conv2D, FusedBatchNorm

from support.graphs import assert_structures_close, trace_graph, uses_xla

FEATURES = np.random.default_rng(0).normal(3, 2, (2, 2, 2, 4)).astype("float32")


@pytest.mark.parametrize(
    ("options", "is_fast"),
    [
        ({"strides": 2, "padding": "same"}, True),
        ({"padding": "valid"}, True),
        ({"dilation_rate": 2}, False),
    ],
)
def test_conv2d_graph_gradients_match_eager_gradients(options, is_fast):
    images = tf.random.normal((2, 9, 14, 3))
    layer = Conv2D(4, 3, **options)
    layer.build(images.shape)

    def compute_gradients(images):
        with tf.GradientTape() as tape:
            tape.watch(images)
            loss = tf.reduce_sum(tf.sin(layer(images)))
        return tape.gradient(loss, [images, layer.kernel])

    graph = trace_graph(compute_gradients, images)
    assert uses_xla(graph) == is_fast
    assert_structures_close(graph(images), compute_gradients(images), atol=1e-4)


@pytest.fixture
def trained_batch_norms():
    """`FusedBatchNorm` and Keras's layer, after one training call on `FEATURES`."""
    layers = FusedBatchNorm(momentum=0.5), keras.layers.BatchNormalization(momentum=0.5)
    for layer in layers:
        layer(FEATURES, training=True)
    return layers


@pytest.mark.parametrize("training", [True, False])
def test_fused_batch_norm_matches_keras(trained_batch_norms, training):
    fused_layer, keras_layer = trained_batch_norms
    keras_layer.set_weights(fused_layer.get_weights())
    expected = keras_layer(FEATURES, training=training)
    assert_allclose(fused_layer(FEATURES, training=training), expected, atol=1e-5)


def test_fused_batch_norm_tracks_unbiased_statistics(trained_batch_norms):
    fused_layer, keras_layer = trained_batch_norms
    assert_allclose(fused_layer.moving_mean, keras_layer.moving_mean, rtol=1e-5)
    expected_variance = 0.5 + 0.5 * FEATURES.var((0, 1, 2), ddof=1)
    assert_allclose(fused_layer.moving_variance, expected_variance, rtol=1e-5)
