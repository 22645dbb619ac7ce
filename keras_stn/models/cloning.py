"""Copies of models: identical, in float32, or with a new classification head."""

from typing import Any

import keras

from keras_stn.models.backbones import iterate_leaf_layers
from keras_stn.serialization import serialize_object
from keras_stn.validation import validate_integer

_HALF_PRECISION_POLICIES = ("mixed_float16", "mixed_bfloat16", "float16", "bfloat16")


def clone_model[Model: keras.Model](model: Model, config: dict[str, Any] | None = None) -> Model:
    """Returns an uncompiled copy of `model` that shares no variables with it.

    Args:
        model: The model whose weights are copied.
        config: The serialized model to build the copy from. It defaults to that of `model`.
    """
    config = dict(config or serialize_object(model))
    config.pop("compile_config", None)
    clone = keras.saving.deserialize_keras_object(config)
    clone.set_weights(model.get_weights())
    return clone


def convert_model_to_float32[Model: keras.Model](model: Model) -> Model:
    """Returns `model` if it computes in float32, and otherwise an uncompiled copy that does."""
    config = serialize_object(model)
    float32_config = _replace_half_precision(config)
    return model if float32_config == config else clone_model(model, float32_config)


def clone_with_new_head(model: keras.Model, class_names: list[str]) -> keras.Model:
    """Returns a copy of a `PoseClassifier` for `class_names`, as `with_classes` documents."""
    if class_names == list(model.class_names):
        return clone_model(model)
    validate_integer("the number of classes", len(class_names), minimum=2)
    head = _find_head(model)
    config = _resize_head(serialize_object(model), head, len(class_names))
    metadata = {key: value for key, value in model.metadata.items() if key != "recipe"}
    config["config"] |= {"class_names": class_names, "metadata": metadata}
    clone = keras.saving.deserialize_keras_object(config)

    reset_ids = {id(weight) for weight in (*head.weights, *model.get_class_specific_weights())}
    for source, target in zip(model.weights, clone.weights, strict=True):
        if source.shape == target.shape and id(source) not in reset_ids:
            target.assign(source)
    return clone


def _replace_half_precision(config: Any) -> Any:
    """Returns `config` with float32 in place of each half-precision dtype policy."""
    if isinstance(config, dict):
        return {key: _replace_half_precision(value) for key, value in config.items()}
    if isinstance(config, list | tuple):
        return type(config)(map(_replace_half_precision, config))
    if isinstance(config, str) and config in _HALF_PRECISION_POLICIES:
        return "float32"
    return config


def _find_head(model: keras.Model) -> keras.layers.Dense:
    """Returns the classifier's last layer with weights, which must have one unit for each class."""
    layers = iterate_leaf_layers(getattr(model, "classifier", None))
    weighted_layers = [layer for layer in layers if getattr(layer, "weights", None)]
    if not weighted_layers or getattr(weighted_layers[-1], "units", None) != model.num_classes:
        raise ValueError(
            "the model's classifier does not end in a dense layer that can be replaced, expected "
            f"one with units={model.num_classes}"
        )
    return weighted_layers[-1]


def _resize_head(config: Any, head: keras.layers.Dense, class_count: int) -> Any:
    """Returns `config`, uncompiled, with `class_count` in `head` and in each `num_classes`."""
    if isinstance(config, list):
        return type(config)(_resize_head(item, head, class_count) for item in config)
    if not isinstance(config, dict):
        return config
    resized = {
        key: _resize_head(value, head, class_count)
        for key, value in config.items()
        if key != "compile_config"
    }
    if (resized.get("name"), resized.get("units")) == (head.name, head.units):
        resized |= {"units": class_count, "trainable": True}
    if "num_classes" in resized:
        resized["num_classes"] = class_count
    return resized
