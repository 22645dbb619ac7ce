"""The paper's unpruned search in PyTorch, for the two MNIST presets."""

import numpy as np
import torch

from benchmarks.peers.torch_models import Warp, convert_layers, standardize_images

VIEW_SIZE = 28
STEP_COUNT = 10
ROTATION_STEP_SIZE = 0.2
SPLINE_STEP_SIZE = 0.04
STEP_SIZE_DECAY = 0.6


def build_grid_transform(family, grid):
    """Returns a function from the parameters of a rotation or a spline to the transformed grid."""
    if family.num_params == 1:

        def rotate_grid(params):
            cos, sin = params.cos(), params.sin()
            return grid @ torch.cat([cos, -sin, sin, cos], 1).view(-1, 2, 2)

        return rotate_grid
    # A spline is linear in its parameters.
    unit_grids = np.array(family.map_points(np.eye(family.num_params), grid[None].numpy()))
    basis = (torch.from_numpy(unit_grids) - grid).flatten(1)
    return lambda params: grid.flatten() + params @ basis


def build_unpruned_search(model, images):
    """Returns a function that computes each class's maximum score, of shape `(batch, classes)`.

    It takes ten steps of gradient ascent for every class from every initialization, with all the
    views in one batch.
    """
    search, class_count = model.search, model.num_classes
    start_count, parameter_count = search.search_config.start_count, search.family.num_params
    network = convert_layers(*search.classifier.layers).eval().requires_grad_(False)
    grid = Warp(VIEW_SIZE, VIEW_SIZE).grid[:2].T
    transform_grid = build_grid_transform(search.family, grid)
    step_size = ROTATION_STEP_SIZE if parameter_count == 1 else SPLINE_STEP_SIZE
    mask = 1
    if search.round_view:
        mask = (VIEW_SIZE / 2 * (1 - grid.norm(dim=1))).clamp(0, 1).view(VIEW_SIZE, VIEW_SIZE)

    inputs = torch.from_numpy(images).permute(0, 3, 1, 2).float()
    inputs = inputs.repeat_interleave(class_count * start_count, dim=0)
    view_indices = torch.arange(len(inputs))[:, None]
    class_indices = view_indices // start_count % class_count
    initial_angles = view_indices % start_count * 2 * torch.pi / start_count
    initial_params = initial_angles.expand(-1, parameter_count)

    def compute_scores(params):
        points = transform_grid(params).view(-1, VIEW_SIZE, VIEW_SIZE, 2)
        views = torch.nn.functional.grid_sample(inputs, points, align_corners=False) * mask
        views = standardize_images(views) if search.normalize.mode == "standardize" else views / 255
        return network(views).gather(1, class_indices)

    def run_search():
        params, best_scores = initial_params, torch.full_like(initial_params[:, :1], -torch.inf)
        for step in range(STEP_COUNT):
            params = params.detach().requires_grad_()
            scores = compute_scores(params)
            (gradient,) = torch.autograd.grad(scores.sum(), params)
            gradient_rms = gradient.square().mean(1, keepdim=True).sqrt() + 1e-12
            params = params + step_size * STEP_SIZE_DECAY**step * gradient / gradient_rms
            best_scores = best_scores.maximum(scores.detach())
        return best_scores.view(len(images), class_count, -1).amax(2).numpy()

    return run_search
