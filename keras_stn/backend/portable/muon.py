"""The Muon optimizer for convolutions, in `keras.ops`."""

import keras
from keras import ops

from keras_stn.validation import Tensor


class ConvolutionMuon(keras.optimizers.Muon):
    """Keras's Muon, applied to convolution kernels as matrices. All other weights get AdamW.

    Orthogonalized updates reach a given error in far fewer steps than AdamW's. A kernel of shape
    `(height, width, inputs, outputs)` is treated as a `(height * width * inputs, outputs)` matrix.
    """

    def _should_use_adamw(self, variable: keras.Variable) -> bool:
        """Keras has no public way to select by rank. This also decides the order of the slots."""
        return len(variable.shape) != 4

    def lr_adjust(self, update: Tensor) -> Tensor:
        """Scales an orthogonalized update to the root mean square of an AdamW update."""
        height, width, input_count, output_count = update.shape
        return update * (self.rms_rate * max(height * width * input_count, output_count) ** 0.5)

    def zeropower_via_newtonschulz5(self, update: Tensor, steps: int) -> Tensor:
        """Approximately orthogonalizes the update of a kernel in `steps` iterations."""
        matrix = ops.reshape(update, (-1, update.shape[3]))
        return ops.reshape(super().zeropower_via_newtonschulz5(matrix, steps), update.shape)
