"""Localizers and classifiers from a line of text, in the notation of the DeSTNet paper."""

import re
from pathlib import Path
from typing import Final, Literal

import keras
from keras import layers

from keras_stn.inference.artifacts import is_keras_file
from keras_stn.layers.convolution import Conv2D, FusedBatchNorm
from keras_stn.layers.preprocessing import DualView
from keras_stn.models import backbones
from keras_stn.models.keras_file import load_keras_file
from keras_stn.validation import Shape, validate_integer

type Auto = Literal["auto"]
AUTO: Final = "auto"
"""The default of an argument that the model chooses, where `None` has a meaning of its own."""

type NetworkLike = str | Path | keras.Layer
"""A line of notation, the path of a `.keras` file, or a Keras layer or model."""

DEFAULT_LOCALIZER = "block3-16/2 block3-32/2 block3-32 block3-48/2"
DEFAULT_CLASSIFIER = (
    "block3-16 block3-48/2 block3-48 block3-96/2 block3-96 block3-128/2 block1-256 GAP"
)
DEFAULT_SEARCH_CLASSIFIER = "block5-24/2 block3-32 block3-64/2 block3-64 block3-96/2 block3-96 GAP"
"""A search runs its classifier on many views of each image, so this one is small."""
DEFAULT_SECOND_STAGE = "block5-32/2 block3-64 block3-64/2 block3-96 drop(0.3)"
"""It has no global pooling, with which clutter at any location could pass for an object's part."""

_SMALL_VIEW_NETWORKS = DEFAULT_LOCALIZER, DEFAULT_CLASSIFIER, DEFAULT_SEARCH_CLASSIFIER
_BATCH_NORM_MOMENTUM = 0.9


def build_network(
    notation: str, outputs: int | None = None, name: str | None = None
) -> keras.Model:
    """Builds a sequential network from a line of text.

    Tokens are separated by spaces or by `|`, as in the DeSTNet paper: `conv7-6 | P | FC(48)`.

    | Token | Layers |
    |---|---|
    | `conv7-6` | 7×7 convolution to 6 channels with no padding, then ReLU |
    | `block3-32` | padded 3×3 convolution to 32 channels, batch normalization and ReLU |
    | `block3-32/2` | the same, with a stride of 2 |
    | `P` | 2×2 max pooling |
    | `GAP` | global average pooling |
    | `FC(48)` | dense layer of 48 units, then ReLU |
    | `drop(0.2)` | dropout |
    | `dual` | each 0..255 view both standardized and in -1..1, as twice the channels |
    | `ResNet50` | any `keras.applications` network without its top |
    | `ResNet50(imagenet)` | the same, pretrained |

    Args:
        notation: The tokens. With none, the network is the identity.
        outputs: The number of units of a last, linear dense layer. `None` adds no layer.
        name: The name of the model.

    Returns:
        An unbuilt `keras.Sequential`.

    Raises:
        ValueError: If a token is unknown.
        OSError: If pretrained weights cannot be downloaded.

    Examples:
        >>> [type(layer).__name__ for layer in build_network("conv9-3 | P", outputs=10).layers]
        ['Conv2D', 'MaxPooling2D', 'Flatten', 'Dense']
    """
    tokens = notation.replace("|", " ").split()
    network_layers = [layer for token in tokens for layer in _build_layers(token)]
    if outputs is not None:
        network_layers += [layers.Flatten(), layers.Dense(outputs, dtype="float32")]
    return keras.Sequential(network_layers or [layers.Identity()], name=name)


def resolve_network(network: NetworkLike) -> keras.Layer:
    """Builds a line of notation or loads a `.keras` file. A layer is returned unchanged."""
    if isinstance(network, str | Path) and is_keras_file(network):
        return load_keras_file(Path(network))
    return build_network(network) if isinstance(network, str) else network


def resolve_classifier(network: NetworkLike, class_count: int | None) -> keras.Layer:
    """Runs `resolve_network`, and adds a dense layer for the classes if the network has none."""
    if isinstance(network, str) and not is_keras_file(network):
        validate_integer("num_classes", class_count, minimum=2)
        return build_network(network, class_count, name="classifier")
    return backbones.add_classification_head(resolve_network(network), class_count)


def resolve_normalization(
    networks: list[keras.Layer], normalization: str | None
) -> tuple[list[keras.Layer], str | None]:
    """Chooses the normalization of the views that `networks` share.

    By default, views are standardized. A network that rescales its input needs values in 0..255,
    so the views are then left as they are, and each other network standardizes its own input.

    Args:
        networks: The networks that receive the views.
        normalization: A mode of `ViewNormalization`, or `AUTO` for the default.

    Returns:
        The networks to use in place of `networks`, and the mode.
    """
    if normalization != AUTO:
        return networks, normalization
    if not any(backbones.has_input_rescaling(network) for network in networks):
        return networks, "standardize"
    return [backbones.prepend_standardization(network) for network in networks], None


def resolve_view_size(
    window_size: Shape, network_source: NetworkLike, network: keras.Layer, max_side: int
) -> tuple[int, ...] | None:
    """Chooses the size of the views that a network receives.

    Args:
        window_size: `(height, width)` of the region that is viewed. Either may be `None`.
        network_source: The argument that `network` was resolved from.
        network: The network.
        max_side: The longest side of a default network's views.

    Returns:
        The network's input size if that is static; `(max_side, max_side)` if the window's is not;
        the window's size reduced to `max_side` for a default network; or `None` for the window's.
    """
    input_shape = getattr(network, "input_shape", None)  # an unbuilt network has none
    if input_shape is not None and None not in input_shape[1:3]:
        return tuple(input_shape[1:3])
    height, width = window_size
    if height is None or width is None:
        return max_side, max_side
    longest_side = max(height, width)
    is_default_network = str(network_source).removeprefix("dual ") in _SMALL_VIEW_NETWORKS
    if is_default_network and longest_side > max_side:
        return tuple(max(1, round(side * max_side / longest_side)) for side in (height, width))
    return None


def _build_layers(token: str) -> list[keras.Layer]:
    if match := re.fullmatch(r"conv(?P<kernel_size>\d+)-(?P<filters>\d+)", token):
        return [Conv2D(int(match["filters"]), int(match["kernel_size"]), activation="relu")]
    if match := re.fullmatch(r"block(\d+)-(\d+)(?:/(\d+))?", token):
        kernel_size, filters, stride = map(int, match.groups(default="1"))
        convolution = Conv2D(filters, kernel_size, stride, padding="same", use_bias=False)
        return [convolution, FusedBatchNorm(momentum=_BATCH_NORM_MOMENTUM), layers.ReLU()]
    if match := re.fullmatch(r"FC\((?P<units>\d+)\)", token):
        return [layers.Flatten(), layers.Dense(int(match["units"]), activation="relu")]
    if match := re.fullmatch(r"drop\((?P<rate>0?\.\d+)\)", token):
        return [layers.Dropout(float(match["rate"]))]
    if token == "P":
        return [layers.MaxPooling2D()]
    if token == "GAP":
        return [layers.GlobalAveragePooling2D()]
    if token == "dual":
        return [DualView()]
    application_name = token.removesuffix("(imagenet)")
    if backbones.is_application(application_name):
        return backbones.build_application(application_name, pretrained=application_name != token)
    raise ValueError(
        f"the network has the layer {token!r}, expected one like conv7-6, block3-32/2, P, GAP, "
        "FC(48), drop(0.2), dual or MobileNetV2(imagenet)"
    )
