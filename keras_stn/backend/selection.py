"""The choice between the TensorFlow implementation and the portable one."""

import keras


def is_tensorflow_backend() -> bool:
    """Returns whether Keras runs on TensorFlow.

    An interface module calls this once, at import time, and imports each of its names from
    `keras_stn.backend.tensorflow` if it is true and from `keras_stn.backend.portable` otherwise.
    """
    return keras.backend.backend() == "tensorflow"
