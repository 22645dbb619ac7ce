"""The networks of the document aligner.

They use ordinary 3×3 convolutions, not separable ones, with channel counts that are multiples of
16: those run close to a CPU's peak throughput. Stored weights are matched to layers by order, so
the order in which each function connects its layers must not change.
"""

from typing import NamedTuple

import keras
from keras import layers, ops

from keras_stn.layers.convolution import FusedBatchNorm
from keras_stn.serialization import register_serializable
from keras_stn.validation import Tensor

CELL_SIZE = 16
"""The output stride of a feature pyramid: it predicts once for each cell of 16 × 16 samples."""
STRIP_CELL_COUNT = 16
"""The number of cells across, and also along, the strip that the edge network reads."""
ORIENTATION_COUNT = 4

_PATCH_SIZE = 4
"""The kernel size and stride of a feature pyramid's first layer, which averages samples."""
_STRIP_SIZE = 32, 128
"""The number of samples across and along an edge."""
_PYRAMID_HEAD_CHANNELS = 48
_EDGE_CHANNELS = 16
_EDGE_CONTEXT_CHANNELS = 64


class PyramidChannels(NamedTuple):
    """The number of channels at each stride of a feature pyramid."""

    stride_4: int
    stride_8: int
    stride_16: int
    stride_32: int


@register_serializable
class WhitenedConv(layers.Conv2D):
    """A convolution of RGB images whose kernel emphasizes edges and color over brightness.

    White paper differs from a light desk by a few gray levels, which an ordinary first layer is
    slow to learn to detect. An export folds the gains into the kernel.
    """

    _EDGE_GAIN = 4.0
    _COLOR_GAIN = 4.0

    def convolution_op(self, inputs: Tensor, kernel: Tensor) -> Tensor:
        kernel = ops.cast(kernel, "float32")
        kernel = _amplify_deviations(kernel, axes=(0, 1), gain=self._EDGE_GAIN)
        kernel = _amplify_deviations(kernel, axes=2, gain=self._COLOR_GAIN)
        return super().convolution_op(inputs, ops.cast(kernel, inputs.dtype))


def build_feature_pyramid(
    view_size: int,
    channels: PyramidChannels,
    *,
    coarse_block_count: int,
    outputs_per_cell: int,
    has_mask: bool,
    name: str,
) -> keras.Model:
    """Builds a network that predicts values for each cell of a square view.

    Args:
        view_size: The side of the view, a multiple of 32.
        channels: The width of each level.
        coarse_block_count: The number of residual blocks at stride 32.
        outputs_per_cell: The number of values to predict for each cell.
        has_mask: Whether the network also takes a mask of the patches inside the image.
        name: The model's name.

    Returns:
        A model from `view`, or `[view, mask]`, to `[cell_outputs, global_features]`, which are
        `(batch, cell_count, outputs_per_cell)` and `(batch, channels.stride_32)`.
    """
    view = keras.Input((view_size, view_size, 3))
    mask = keras.Input((view_size // _PATCH_SIZE, view_size // _PATCH_SIZE, 1))
    features = WhitenedConv(channels.stride_4, _PATCH_SIZE, _PATCH_SIZE, activation="relu")(view)
    if has_mask:
        features = layers.Multiply()([features, mask])
    features = _apply_residual_block(_apply_conv_block(features, channels.stride_8, 3, stride=2))
    fine = _apply_residual_block(_apply_conv_block(features, channels.stride_16, 3, stride=2))

    coarse = _apply_conv_block(fine, channels.stride_32, 3, stride=2)
    for _ in range(coarse_block_count):
        coarse = _apply_residual_block(coarse)
    pooled = layers.GlobalAveragePooling2D()(coarse)
    global_features = layers.Dense(channels.stride_32, "relu")(pooled)
    coarse = layers.Add()([coarse, _reshape_rows(global_features, 1, 1, channels.stride_32)])
    coarse = _apply_conv_block(coarse, channels.stride_16, 1)

    features = _apply_conv_block(_add_upsampled(coarse, fine), _PYRAMID_HEAD_CHANNELS, 3)
    cell_outputs = _apply_cell_head(features, (view_size // CELL_SIZE) ** 2, outputs_per_cell)
    inputs = [view, mask] if has_mask else view
    return keras.Model(inputs, [cell_outputs, global_features], name=name)


def build_edge_network(name: str) -> keras.Model:
    """Builds a network that locates a document's edge in a strip of the image.

    It has no batch normalization, because stages that work at different scales share it.

    Args:
        name: The model's name.

    Returns:
        A model from `[strip, mask]` to `[position_logits, column_logits]`. A column is one cell
        long and spans the strip's width. `position_logits`, `(batch, columns, positions)`, scores
        where the edge crosses each column, and `column_logits`, `(batch, columns, 1)`, is the log
        weight of each column.
    """
    cell_count, context_channels = STRIP_CELL_COUNT, _EDGE_CONTEXT_CHANNELS
    strip = keras.Input((*_STRIP_SIZE, 3))
    mask = keras.Input((cell_count, cell_count, 1))
    cell_size = _STRIP_SIZE[0] // cell_count, _STRIP_SIZE[1] // cell_count
    features = WhitenedConv(2 * _EDGE_CHANNELS, cell_size, cell_size, activation="relu")(strip)
    features = layers.Multiply()([features, mask])
    features = _build_relu_conv(_EDGE_CHANNELS, 3)(_build_relu_conv(_EDGE_CHANNELS, 3)(features))
    columns = layers.Permute((2, 1, 3))(features)
    local_logits = _apply_cell_head(columns, cell_count**2, 1)
    local_logits = _reshape_rows(local_logits, cell_count, cell_count)

    # Each column's context comes from its neighbors and from the mean of the strip.
    context = _reshape_rows(columns, cell_count, 1, cell_count * _EDGE_CHANNELS)
    context = _build_relu_conv(context_channels, 1)(context)
    global_context = layers.Dense(context_channels)(layers.GlobalAveragePooling2D()(context))
    neighbor_context = _build_relu_conv(context_channels, (5, 1))(context)
    global_context = _reshape_rows(global_context, 1, 1, context_channels)
    context = layers.Add()([neighbor_context, context, global_context])
    context = _build_relu_conv(context_channels, (3, 1))(context)

    position_logits = local_logits + _apply_cell_head(context, cell_count, cell_count)
    column_logits = _apply_cell_head(context, cell_count, 1)
    return keras.Model([strip, mask], [position_logits, column_logits], name=name)


def build_orientation_network(tile_size: int, name: str) -> keras.Model:
    """Builds a classifier from a grayscale tile of a page to the logits of its 4 orientations."""
    features = tile = keras.Input((tile_size, tile_size, 1))
    for channels, kernel_size in (16, 4), (32, 3), (48, 3), (48, 3):
        features = _apply_conv_block(features, channels, kernel_size, stride=2)
    logits = build_zero_head(ORIENTATION_COUNT)(layers.GlobalAveragePooling2D()(features))
    return keras.Model(tile, logits, name=name)


def build_zero_head(units: int) -> keras.Layer:
    """Builds a float32 dense layer whose initial output is zero."""
    return layers.Dense(units, kernel_initializer="zeros", dtype="float32")


def _amplify_deviations(kernel: Tensor, axes: int | tuple[int, ...], gain: float) -> Tensor:
    """Multiplies the deviations of `kernel` from its mean over `axes` by `gain`."""
    mean = ops.mean(kernel, axes, keepdims=True)
    return mean + gain * (kernel - mean)


def _add_upsampled(coarse: Tensor, fine: Tensor) -> Tensor:
    """Adds each cell of `coarse` to the 2 × 2 cells of `fine` that it covers, by broadcasting."""
    _, height, width, channels = coarse.shape
    coarse_blocks = _reshape_rows(coarse, height, 1, width, 1, channels)
    fine_blocks = _reshape_rows(fine, height, 2, width, 2, channels)
    return _reshape_rows(coarse_blocks + fine_blocks, *fine.shape[1:])


def _apply_cell_head(features: Tensor, cell_count: int, units: int) -> Tensor:
    """Applies one dense layer to every cell. Returns `(batch, cell_count, units)`."""
    outputs = build_zero_head(units)(_reshape_rows(features, features.shape[-1]))
    return _reshape_rows(outputs, cell_count, units)


def _reshape_rows(features: Tensor, *row_shape: int) -> Tensor:
    """Reshapes without reading the batch size, unlike `Reshape`, or `Dense` on over two axes."""
    return ops.reshape(features, (-1, *row_shape))


def _build_relu_conv(channels: int, kernel_size: int | tuple[int, int]) -> keras.Layer:
    return layers.Conv2D(
        channels, kernel_size, padding="same", activation="relu", kernel_initializer="he_normal"
    )


def _apply_conv_block(features: Tensor, channels: int, kernel_size: int, stride: int = 1) -> Tensor:
    features = layers.Conv2D(channels, kernel_size, stride, "same", use_bias=False)(features)
    return layers.ReLU()(FusedBatchNorm(momentum=0.95)(features))


def _apply_residual_block(features: Tensor) -> Tensor:
    return layers.Add()([features, _apply_conv_block(features, features.shape[-1], 3)])
