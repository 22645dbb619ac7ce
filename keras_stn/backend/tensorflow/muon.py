"""The Muon optimizer for convolutions, with a small TensorFlow graph."""

import keras
import tensorflow as tf

from keras_stn.backend.portable import muon as portable_muon
from keras_stn.validation import Tensor

_NORM_EPSILON = 1e-7


class ConvolutionMuon(portable_muon.ConvolutionMuon):
    """The portable `ConvolutionMuon`, with a fused Adam op and one shared Newton-Schulz graph.

    Keras's own update steps would be half of the ops of a training graph, and take seconds to trace
    and optimize.
    """

    def _adamw_update_step(
        self,
        gradient: Tensor,
        variable: tf.Variable,
        learning_rate: Tensor,
        momentum: keras.Variable,
        velocity: keras.Variable,
    ) -> None:
        learning_rate = tf.cast(learning_rate, variable.dtype)
        step = tf.cast(self.iterations.value + 1, variable.dtype)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=momentum.handle,
            v=velocity.handle,
            beta1_power=self.adam_beta_1**step,
            beta2_power=self.adam_beta_2**step,
            lr=learning_rate,
            beta1=self.adam_beta_1,
            beta2=self.adam_beta_2,
            epsilon=self.epsilon,
            grad=tf.convert_to_tensor(gradient),
        )

    def zeropower_via_newtonschulz5(self, update: Tensor, steps: int) -> Tensor:
        """Approximately orthogonalizes the update of a kernel in `steps` iterations."""
        matrix = tf.reshape(update, (-1, update.shape[3]))
        coefficients = tf.constant([[self.muon_a, self.muon_b, self.muon_c]] * steps)
        if matrix.shape[0] < matrix.shape[1]:
            matrix = tf.transpose(_orthogonalize(tf.transpose(matrix), coefficients))
        else:
            matrix = _orthogonalize(matrix, coefficients)
        return tf.reshape(matrix, update.shape)


@tf.function(
    input_signature=[tf.TensorSpec((None, None)), tf.TensorSpec((None, 3))],
    autograph=False,
    experimental_attributes={"_noinline": True},  # so that one copy serves every kernel
)
def _orthogonalize(tall_matrix: Tensor, coefficients: Tensor) -> Tensor:
    """Applies one quintic Newton-Schulz iteration for each row of `coefficients`."""

    def apply_iteration(matrix: Tensor, step_coefficients: Tensor) -> Tensor:
        a, b, c = tf.unstack(step_coefficients)
        gram = tf.matmul(matrix, matrix, transpose_a=True)
        return a * matrix + matrix @ (b * gram + c * gram @ gram)

    normalized = tall_matrix / (tf.norm(tall_matrix) + _NORM_EPSILON)
    return tf.foldl(apply_iteration, coefficients, normalized)
