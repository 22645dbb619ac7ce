"""The entries that every model's config has, and their conversion back to arguments."""

from collections.abc import Iterable
from typing import Any

import keras

from keras_stn.inference.migrations import FORMAT_VERSION, validate_format
from keras_stn.serialization import deserialize_object


def create_model_config(model: keras.Model, metadata: dict[str, Any]) -> dict[str, Any]:
    """Returns the config entries that all models share."""
    return {
        "name": model.name,
        "trainable": model.trainable,
        "format": FORMAT_VERSION,
        "metadata": metadata,
    }


def deserialize_model_config(config: dict[str, Any], layer_keys: Iterable[str]) -> dict[str, Any]:
    """Converts a stored config to the arguments of the model's constructor.

    Args:
        config: The result of `get_config`, from this release or an earlier one.
        layer_keys: The keys of `config` that hold serialized layers.

    Returns:
        The keyword arguments, with those layers deserialized.

    Raises:
        ValueError: If the config has a newer format than this release reads.
    """
    arguments = dict(config)
    validate_format("the model", arguments.pop("format", 1))
    for key in layer_keys:
        arguments[key] = deserialize_object(arguments[key])
    if arguments["trainable"]:
        # `trainable=True` propagates to the sublayers, including those that were saved frozen.
        del arguments["trainable"]
    return arguments
