"""External networks as localizers and classifiers: `keras.applications` and users' models."""

import sys
import warnings
from collections.abc import Callable, Iterator

import keras
import numpy as np
from keras import layers

from keras_stn.layers.preprocessing import ColourScaling, ViewNormalization

_RESCALING_LAYERS = layers.Rescaling, layers.Normalization, ColourScaling, ViewNormalization
_GLOBAL_POOLING_LAYERS = layers.GlobalAveragePooling2D, layers.GlobalMaxPooling2D
_MAX_BATCH_NORM_MOMENTUM = 0.9
"""At an application's own 0.999, the moving statistics do not converge in a run of minutes."""


def is_application(name: str) -> bool:
    """Returns whether `name` is a network of `keras.applications`, such as `ResNet50`."""
    return name[:1].isupper() and callable(getattr(keras.applications, name, None))


def build_application(name: str, pretrained: bool) -> list[keras.Layer]:
    """Builds a `keras.applications` network without its top, for images in 0..255.

    Args:
        name: The name of the network's function in `keras.applications`.
        pretrained: Whether to download its ImageNet weights.

    Returns:
        A layer that applies the network's `preprocess_input`, and the network.

    Raises:
        OSError: If the download fails.
    """
    build_backbone = getattr(keras.applications, name)
    try:
        # Keras warns that the input size is undefined, but the view size sets it later.
        with warnings.catch_warnings(action="ignore"):
            backbone = build_backbone(include_top=False, weights="imagenet" if pretrained else None)
    except Exception as error:
        # Keras raises a bare `Exception` for a failed download, so only the text identifies it.
        if "URL fetch failure" not in str(error):
            raise
        raise OSError(f"the weights of {name} could not be downloaded: {error}") from error
    for layer in iterate_leaf_layers(backbone):
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = min(layer.momentum, _MAX_BATCH_NORM_MOMENTUM)
    preprocess_input = sys.modules[build_backbone.__module__].preprocess_input
    return [_build_preprocessing_layer(preprocess_input), backbone]


def iterate_leaf_layers(network: keras.Layer) -> Iterator[keras.Layer]:
    """Yields the layers of `network` in order, recursing into nested models."""
    if not isinstance(network, keras.Model):
        yield network
        return
    for layer in network.layers:
        yield from iterate_leaf_layers(layer)


def has_input_rescaling(network: keras.Layer) -> bool:
    """Returns whether `network` rescales its input before its first layer with weights."""
    for layer in iterate_leaf_layers(network):
        if isinstance(layer, _RESCALING_LAYERS):
            return True
        # An unbuilt layer has no weights yet, but has their initializer.
        if hasattr(layer, "kernel_initializer") or getattr(layer, "weights", None):
            break
    return False


def requires_pixel_range(normalization: str | None, network: keras.Layer) -> bool:
    """Returns whether `normalization` or `network` assumes values in 0..255.

    If neither rescales the views, `network` may have been trained on any range.
    """
    return normalization is not None or has_input_rescaling(network)


def add_classification_head(network: keras.Layer, class_count: int | None) -> keras.Layer:
    """Appends global pooling and a dense layer to a model that ends in features.

    Args:
        network: Any layer or model.
        class_count: The number of classes, if it is known.

    Returns:
        A new model if `class_count` is known and `network` is a built model whose output is a
        feature map, or pooled features of another length than `class_count`. Otherwise `network`.
    """
    if class_count is None or not isinstance(network, keras.Model) or not network.layers:
        return network
    output_shape = getattr(network, "output_shape", None)
    if not isinstance(output_shape, tuple):
        return network
    *_, last_layer = iterate_leaf_layers(network)
    is_pooled = isinstance(last_layer, _GLOBAL_POOLING_LAYERS)
    outputs_features = len(output_shape) == 4 or (is_pooled and output_shape[1] != class_count)
    if not outputs_features:
        return network
    pooling = [] if is_pooled else [layers.GlobalAveragePooling2D()]
    head = layers.Dense(class_count, dtype="float32")
    return keras.Sequential([keras.Input(network.input_shape[1:]), network, *pooling, head])


def prepend_standardization(network: keras.Layer) -> keras.Layer:
    """Returns a network for views in 0..255: `network`, after standardization if it needs that."""
    if has_input_rescaling(network):
        return network
    return keras.Sequential([ViewNormalization(), network])


def _build_preprocessing_layer(
    preprocess_input: Callable[[np.ndarray], np.ndarray],
) -> ColourScaling:
    """Every `preprocess_input` is affine, so black and the three primary colors determine it."""
    colors = 255 * np.eye(4, 3, k=-1, dtype="float32")
    offset, *primaries = preprocess_input(colors[None, None])[0, 0]
    return ColourScaling(((primaries - offset) / 255).tolist(), offset.tolist())
