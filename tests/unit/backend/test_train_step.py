import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import ops
from numpy.testing import assert_allclose, assert_array_equal

from keras_stn.backend.portable import train_step as portable_step
from keras_stn.backend.tensorflow import train_step as tensorflow_step

FEATURES = np.random.default_rng(0).normal(size=(6, 3)).astype("float32")

for_each_implementation = pytest.mark.parametrize(
    "implementation", [tensorflow_step, portable_step], ids=["tensorflow", "portable"]
)


def train_network(implementation):
    """Returns the variables after two steps of a network that has state and random draws."""
    keras.utils.set_random_seed(0)
    layers = keras.layers.Dense(4), keras.layers.BatchNormalization(), keras.layers.Dropout(0.5)
    network = keras.Sequential([keras.Input((3,)), *layers])
    optimizer = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.1, momentum=0.9))
    for _ in range(2):
        implementation.minimize(
            optimizer,
            lambda: (ops.mean(ops.exp(network(FEATURES, training=True))), None),
            network.trainable_weights,
            loss_weight=0.5,
            scaled_variables=layers[0].weights,
            step_ratio=0.3,
        )
    return [variable.numpy() for variable in network.variables]


def test_portable_minimize_matches_tensorflow():
    pairs = zip(train_network(portable_step), train_network(tensorflow_step), strict=True)
    for actual, expected in pairs:
        assert_allclose(actual, expected, atol=1e-6)


@for_each_implementation
def test_minimize_applies_the_loss_weight_and_the_step_ratio(implementation):
    unscaled, scaled = keras.Variable(1.0), keras.Variable(1.0)
    implementation.minimize(
        keras.optimizers.SGD(1.0),
        lambda: (unscaled + scaled, None),
        [unscaled, scaled],
        loss_weight=0.5,
        scaled_variables=[scaled],
        step_ratio=0.1,
    )
    assert_allclose([unscaled.numpy(), scaled.numpy()], [0.5, 0.95])


@for_each_implementation
def test_minimize_returns_the_auxiliary_value_from_before_the_update(implementation):
    variable = keras.Variable(3.0)
    auxiliary = implementation.minimize(
        keras.optimizers.SGD(1.0), lambda: (variable * 1, variable * 2), [variable]
    )
    assert auxiliary == 6


def test_minimize_does_not_decay_a_variable_without_a_gradient():
    variable = keras.Variable(1.0)

    def compute_loss():
        with tensorflow_step.stop_gradient_recording():
            return variable * 2, None

    tensorflow_step.minimize(keras.optimizers.SGD(1.0, weight_decay=0.5), compute_loss, [variable])
    assert variable.numpy() == 1


def test_portable_stop_gradient_recording_leaves_the_gradient():
    def compute_square(value):
        with portable_step.stop_gradient_recording():
            return value * value

    assert ops.grad(compute_square)(ops.array(3.0)) == 6


@for_each_implementation
def test_trace_with_signature_keeps_the_results(implementation):
    function = implementation.trace_with_signature(
        lambda rows: 2 * rows, {"rows": ((None, 3), "float32")}
    )
    assert_array_equal(function(FEATURES), 2 * FEATURES)


def test_trace_with_signature_names_the_input_specs():
    function = tensorflow_step.trace_with_signature(
        lambda rows: rows, {"rows": ((None, 3), "uint8")}
    )
    (spec,) = function.input_signature
    assert (spec, spec.name) == (tf.TensorSpec((None, 3), "uint8", name="rows"), "rows")
