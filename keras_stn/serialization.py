"""Registration and serialization of Keras objects."""

from typing import Any

import keras

register_serializable = keras.saving.register_keras_serializable("keras_stn")
"""Registers a class as `keras_stn>ClassName`. Saved files hold that name, so it must not change."""


def serialize_object(value: object) -> Any:
    """Returns the JSON-compatible config of a layer, a transform family or a Python value."""
    return keras.saving.serialize_keras_object(value)


def deserialize_object(value: object) -> Any:
    """Rebuilds an object from a `serialize_object` dictionary, and returns any other unchanged."""
    return keras.saving.deserialize_keras_object(value) if isinstance(value, dict) else value
