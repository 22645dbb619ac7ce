"""The convolution and batch normalization of `build_network`, with fast paths for CPU training."""

import keras

from keras_stn import backend
from keras_stn.serialization import register_serializable
from keras_stn.validation import Tensor


@register_serializable
class Conv2D(keras.layers.Conv2D):
    """`keras.layers.Conv2D`, with a much faster CPU gradient for an input of few channels."""

    def convolution_op(self, inputs: Tensor, kernel: Tensor) -> Tensor:
        is_supported = self.data_format == "channels_last" and self.dilation_rate == (1, 1)
        if is_supported and backend.has_fast_input_gradient(inputs, kernel):
            return backend.convolve(inputs, kernel, self.strides, self.padding)
        return super().convolution_op(inputs, kernel)


@register_serializable
class FusedBatchNorm(keras.layers.BatchNormalization):
    """`keras.layers.BatchNormalization`, which trains with one kernel: much faster on a CPU.

    The kernel applies to channels-last images with the default options. It updates the moving
    variance with the unbiased estimate, whereas Keras uses the biased one.
    """

    def call(self, inputs: Tensor, training: bool | None = None, mask: Tensor = None) -> Tensor:
        if not (training and self.trainable and mask is None and self._can_fuse(inputs)):
            return super().call(inputs, training=training, mask=mask)
        outputs, mean, variance = backend.fused_batch_norm(
            inputs, self.gamma, self.beta, self.epsilon
        )
        for average, statistic in ((self.moving_mean, mean), (self.moving_variance, variance)):
            average.assign(average * self.momentum + statistic * (1 - self.momentum))
        return outputs

    def _can_fuse(self, inputs: Tensor) -> bool:
        has_default_options = self.scale and self.center and not (self.synchronized or self.renorm)
        return has_default_options and len(inputs.shape) == 4 and self.axis in (-1, 3)
