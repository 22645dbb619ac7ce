"""The perspective warp and the paper's DeSTNet, in idiomatic PyTorch."""

import torch
from torch import nn

IMAGE_CORNERS = torch.tensor([[-1.0, -1], [1, -1], [1, 1], [-1, 1]])
_HOMOGENEOUS_CORNERS = torch.cat([IMAGE_CORNERS, torch.ones(4, 1)], 1)


def compute_homography(corners):
    """Maps `IMAGE_CORNERS` to `(batch, 4, 2)` corners. This closed form is faster than a solver."""
    points = torch.cat([corners, torch.ones_like(corners[..., :1])], 2)
    following, opposite, preceding = (
        points[:, order] for order in ([1, 2, 3, 0], [2, 3, 0, 1], [3, 0, 1, 2])
    )
    edge, next_edge = opposite - following, preceding - opposite
    areas = edge[..., :1] * next_edge[..., 1:2] - edge[..., 1:2] * next_edge[..., :1]
    return (points * areas).mT @ _HOMOGENEOUS_CORNERS / 16


def standardize_images(images):
    centered = images - images.mean((1, 2, 3), keepdim=True)
    return centered * (centered.square().mean((1, 2, 3), keepdim=True) + 1).rsqrt()


class Warp(nn.Module):
    """Warps images by homographies with `grid_sample`. The output grid is computed once."""

    def __init__(self, height, width, extent=1.0):
        super().__init__()
        axes = (((torch.arange(size) * 2 + 1) / size - 1) * extent for size in (height, width))
        y, x = torch.meshgrid(*axes, indexing="ij")
        self.grid = torch.stack([x, y, torch.ones_like(x)]).view(3, -1)
        self.output_size = height, width

    def forward(self, images, matrices, padding_mode="zeros"):
        points = matrices @ self.grid
        grid = (points[:, :2] / points[:, 2:]).mT.view(-1, *self.output_size, 2)
        return nn.functional.grid_sample(
            images, grid, padding_mode=padding_mode, align_corners=False
        )


class ChannelsLastFlatten(nn.Module):
    """Flattens in Keras's order, which needs no copy in the channels-last memory format."""

    def forward(self, features):
        return features.movedim(1, -1).flatten(1)


_WEIGHTLESS_LAYERS = {
    "ReLU": lambda: nn.ReLU(inplace=True),
    "MaxPooling2D": lambda: nn.MaxPool2d(2),
    "GlobalAveragePooling2D": lambda: nn.AdaptiveAvgPool2d(1),
}
_ACTIVATIONS = {"relu": lambda: nn.ReLU(inplace=True), "tanh": nn.Tanh}


def convert_layers(*layers):
    """Converts Keras layers with their weights. Batch normalization is folded, and so frozen."""
    modules = []
    for layer in layers:
        layer_type = type(layer).__name__
        weights = [torch.from_numpy(weight) for weight in layer.get_weights()]
        if layer_type.endswith("Conv2D"):
            modules += _convert_convolution(layer, weights)
        elif layer_type == "FusedBatchNorm":
            _fold_batch_normalization(modules[-1], weights, layer.epsilon)
        elif layer_type == "Dense":
            modules += [ChannelsLastFlatten(), _convert_dense(weights)]
        elif layer_type == "Dropout":
            modules.append(nn.Dropout(layer.rate))
        elif layer_type != "Flatten":
            modules.append(_WEIGHTLESS_LAYERS[layer_type]())
        activation_name = getattr(getattr(layer, "activation", None), "__name__", None)
        if activation_name in _ACTIVATIONS:
            modules.append(_ACTIVATIONS[activation_name]())
    return nn.Sequential(*modules).to(memory_format=torch.channels_last)


def _convert_convolution(layer, weights):
    kernel_size, _, input_channels, output_channels = weights[0].shape
    convolution = nn.Conv2d(input_channels, output_channels, kernel_size, layer.strides)
    convolution.weight.data = weights[0].permute(3, 2, 0, 1).contiguous()
    convolution.bias.data = weights[1] if layer.use_bias else torch.zeros(output_channels)
    if layer.padding != "same":
        return [convolution]
    padded_size = (layer.output.shape[1] - 1) * convolution.stride[0] + kernel_size
    padding = padded_size - layer.input.shape[1]
    convolution.padding = padding // 2, padding // 2
    if padding % 2:  # Keras puts the odd pixel at the bottom and on the right
        return [nn.ZeroPad2d((0, 1, 0, 1)), convolution]
    return [convolution]


def _fold_batch_normalization(convolution, weights, epsilon):
    gamma, beta, mean, variance = weights
    scale = gamma * (variance + epsilon).rsqrt()
    convolution.weight.data *= scale[:, None, None, None]
    convolution.bias.data = beta - mean * scale


def _convert_dense(weights):
    kernel, bias = weights
    linear = nn.Linear(*kernel.shape)
    linear.weight.data, linear.bias.data = kernel.T.contiguous(), bias
    return linear


class PaperDeSTNet(nn.Module):
    """A port of the Keras model of a `paper_<dataset>_destnet4` recipe. It returns logits."""

    def __init__(self, model):
        super().__init__()
        aligner = model.aligner
        self.warp = Warp(*aligner.window)
        self.window_fraction = aligner.window[0] / model.input_shape[1]
        self.standardizes = aligner.normalize.mode == "standardize"
        self.pstns = nn.ModuleList(
            convert_layers(*pstn.localiser.layers, pstn.head) for pstn in aligner.pstns
        )
        self.fusions = nn.ModuleList(
            convert_layers(fusion.expansion, fusion.drop, fusion.contraction)
            for fusion in aligner.fusions
        )
        self.classifier = convert_layers(*model.classifier.layers)

    def sample_view(self, images, params):
        corners = (params.view(-1, 4, 2) + IMAGE_CORNERS) * self.window_fraction
        view = self.warp(images, compute_homography(corners))
        view = standardize_images(view) if self.standardizes else view / 255
        return view.contiguous(memory_format=torch.channels_last)

    def forward(self, images, params):
        predictions = []
        for pstn, fusion in zip(self.pstns, self.fusions, strict=True):
            predictions.append(pstn(self.sample_view(images, params)))
            params = params + fusion(torch.cat(predictions, 1))
        return self.classifier(self.sample_view(images, params))
