"""The network, losses and optimizer of the recipe `gtsrb`, in PyTorch."""

import csv
import io
import math
import zipfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn

from benchmarks.peers.torch_augmentation import (
    CLASS_COUNT,
    IMAGE_SIZE,
    WINDOW_MATRIX,
    augment_batch,
    perturb_batch,
)
from benchmarks.peers.torch_models import (
    IMAGE_CORNERS,
    Warp,
    compute_homography,
    standardize_images,
)

BATCH_SIZE = 128
LEARNING_RATE = 4e-3
WARM_UP_STEP_COUNT = 100
WEIGHT_DECAY = 0.05
MUON_MOMENTUM = 0.95
ALIGNER_CLIPNORM = 3.0
CORNER_LOSS_WEIGHT = 4
LABEL_SMOOTHING = 0.1
STAGE_COUNT = 4

# The kernel size, output channels and stride of each block.
LOCALIZER_BLOCKS = (3, 16, 2), (3, 32, 2), (3, 32, 1), (3, 48, 2)
CLASSIFIER_BLOCKS = (
    (3, 16, 1),
    (3, 48, 2),
    (3, 48, 1),
    (3, 96, 2),
    (3, 96, 1),
    (3, 128, 2),
    (1, 256, 1),
)
LOCALIZER_FEATURE_COUNT = 3 * 3 * 48
HAS_NATIVE_BFLOAT16 = "avx512_bf16" in Path("/proc/cpuinfo").read_text()


def load_training_data(archive_path):
    """Returns channels-first uint8 images and their labels."""
    with zipfile.ZipFile(archive_path) as archive:
        rows = list(csv.DictReader(io.TextIOWrapper(archive.open("Train.csv"))))
        size = IMAGE_SIZE, IMAGE_SIZE
        images = [Image.open(archive.open(row["Path"])).resize(size) for row in rows]
    labels = torch.tensor([int(row["ClassId"]) for row in rows])
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2), labels


def build_blocks(blocks):
    modules, input_channels = [], 3
    for kernel_size, channels, stride in blocks:
        modules += [
            nn.Conv2d(input_channels, channels, kernel_size, stride, kernel_size // 2, bias=False),
            nn.BatchNorm2d(channels, eps=1e-3),
            nn.ReLU(inplace=True),
        ]
        input_channels = channels
    return nn.Sequential(*modules).to(memory_format=torch.channels_last)


def build_zero_head(feature_count):
    """A layer that outputs eight corner offsets, initially those of the identity."""
    head = nn.Linear(feature_count, 8)
    nn.init.zeros_(head.weight)
    nn.init.zeros_(head.bias)
    return head


def build_fusion(stage_count):
    width = 32 * stage_count
    expansion = nn.Linear(8 * stage_count, width)
    return nn.Sequential(expansion, nn.Tanh(), build_zero_head(width), nn.Tanh())


def transform_points(matrices, points):
    points = torch.cat([points, torch.ones_like(points[..., :1])], 2) @ matrices.mT
    return points[..., :2] / points[..., 2:]


def extract_features(network, view):
    with torch.autocast("cpu", enabled=HAS_NATIVE_BFLOAT16):
        view = standardize_images(view).contiguous(memory_format=torch.channels_last)
        return network(view).float()


def clip_row_gradients(gradient):
    return gradient.renorm(2, 0, ALIGNER_CLIPNORM / BATCH_SIZE)


class DeSTNet(nn.Module):
    """The recipe's model, with compositional updates."""

    def __init__(self):
        super().__init__()
        self.glimpse_warp, self.output_warp = Warp(24, 24, extent=1.25), Warp(40, 40)
        stages = range(STAGE_COUNT)
        self.localizers = nn.ModuleList(build_blocks(LOCALIZER_BLOCKS) for _ in stages)
        self.heads = nn.ModuleList(build_zero_head(LOCALIZER_FEATURE_COUNT) for _ in stages)
        self.fusions = nn.ModuleList(build_fusion(stage + 1) for stage in stages)
        self.classifier = build_blocks(CLASSIFIER_BLOCKS)
        self.classifier_head = nn.Linear(256, CLASS_COUNT)

    def forward(self, images):
        """Returns the logits, and every stage's corners in the window's coordinates."""
        matrices = torch.eye(3).expand(len(images), 3, 3)
        predictions, stage_corners = [], []
        for localizer, head, fusion in zip(self.localizers, self.heads, self.fusions, strict=True):
            glimpse = self.glimpse_warp(images, WINDOW_MATRIX @ matrices.detach(), "border")
            predictions.append(head(extract_features(localizer, glimpse).flatten(1)))
            update = predictions[-1] + fusion(torch.cat(predictions, 1))
            if update.requires_grad:
                update.register_hook(clip_row_gradients)
            stage_corners.append(transform_points(matrices, update.view(-1, 4, 2) + IMAGE_CORNERS))
            matrices = compute_homography(stage_corners[-1])
        view = self.output_warp(images, WINDOW_MATRIX @ matrices, "border")
        logits = self.classifier_head(extract_features(self.classifier, view).mean((2, 3)))
        return logits, torch.cat(stage_corners, 1)


def compute_loss(network, images, labels, homographies):
    """The cross-entropy, plus a bounded loss on every stage's corner distances."""
    logits, corners = network(images)
    offsets = transform_points(homographies, corners) - IMAGE_CORNERS.repeat(STAGE_COUNT, 1)
    distances = (offsets.square().sum(2) + 1e-6).sqrt()
    cross_entropy = nn.functional.cross_entropy(logits, labels, label_smoothing=LABEL_SMOOTHING)
    return cross_entropy + CORNER_LOSS_WEIGHT * (1 - 1 / (1 + distances)).mean()


def orthogonalize_update(update):
    """Muon's five Newton-Schulz iterations, scaled to the magnitude of an Adam update."""
    matrix = update.flatten(1)
    matrix = matrix / (matrix.norm() + 1e-7)
    is_tall = len(matrix) > matrix.shape[1]
    matrix = matrix.mT if is_tall else matrix
    for _ in range(5):
        gram = matrix @ matrix.mT
        matrix = 3.4445 * matrix + (-4.775 * gram + 2.0315 * gram @ gram) @ matrix
    return (matrix.mT if is_tall else matrix).reshape(update.shape) * 0.2 * max(matrix.shape) ** 0.5


@torch.no_grad()
def apply_muon_step(momenta_by_kernel, learning_rate):
    for kernel, momentum in momenta_by_kernel.items():
        momentum.mul_(MUON_MOMENTUM).add_(kernel.grad)
        update = orthogonalize_update(kernel.grad + MUON_MOMENTUM * momentum)
        kernel.mul_(1 - learning_rate * WEIGHT_DECAY).sub_(update, alpha=learning_rate)


def compute_learning_rate(step, step_count):
    warm_up = min(1, (step + 1) / min(WARM_UP_STEP_COUNT, step_count / 4))
    return LEARNING_RATE * warm_up * (1 + math.cos(math.pi * step / step_count)) / 2


def sample_batch_indices(labels, step_count):
    """Shuffled epochs, in which each class is oversampled by the square root of its rarity."""
    class_sizes = labels.bincount()[labels]
    epoch = torch.repeat_interleave((class_sizes.max() / class_sizes).sqrt().round().long())
    epoch_count = 1 + step_count * BATCH_SIZE // len(epoch)
    indices = torch.cat([epoch[torch.randperm(len(epoch))] for _ in range(epoch_count)])
    return indices.split(BATCH_SIZE)[:step_count]


def train_network(archive_path, step_count):
    """Trains with Muon on the convolution kernels, and with AdamW on all other weights."""
    torch.manual_seed(0)
    images, labels = load_training_data(archive_path)
    network = DeSTNet()
    kernels = [weight for weight in network.parameters() if weight.ndim == 4]
    momenta_by_kernel = {kernel: torch.zeros_like(kernel) for kernel in kernels}
    adam_weights = [weight for weight in network.parameters() if weight.ndim != 4]
    adam = torch.optim.AdamW(adam_weights, eps=1e-7, weight_decay=WEIGHT_DECAY, fused=True)
    for step, indices in enumerate(sample_batch_indices(labels, step_count)):
        batch, batch_labels = augment_batch(images[indices].float().contiguous(), labels[indices])
        batch, homographies = perturb_batch(batch)
        loss = compute_loss(network, batch, batch_labels, homographies)
        network.zero_grad()
        loss.backward()
        learning_rate = compute_learning_rate(step, step_count)
        adam.param_groups[0]["lr"] = learning_rate
        adam.step()
        apply_muon_step(momenta_by_kernel, learning_rate)
    return network.eval()
