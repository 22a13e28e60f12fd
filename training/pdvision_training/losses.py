"""What the PD-CNN is trained to make small."""

import torch
from torch import Tensor

from pdvision_training.networks.operators import downsample
from pdvision_training.recipe import Recipe

_FLAT_CROP_ERROR = 0.003  # Without a floor, crops with nothing in them would decide the gradient.
_INVISIBLE_ERROR = 2e-4  # The same for `psnr`, as a share of the image's variance.


def energy(x: Tensor, f: Tensor, weights: Tensor, l1: bool) -> Tensor:
    """Return the anisotropic TV energy of x, per pixel."""
    total = (x - f).abs().sum() if l1 else (x - f).square().sum() / 2
    for axis in range(2, x.ndim):
        inner = weights[:, axis - 2 : axis - 1].narrow(axis, 0, x.shape[axis] - 1)
        total = total + (inner * x.diff(dim=axis).abs()).sum()
    return total / x.numel()


def batch_loss(
    recipe: Recipe, changes: list[Tensor], image: Tensor, weights: Tensor, std: Tensor, target: Tensor
) -> Tensor:
    """Return the recipe's sum of losses. `changes` is the network's x - f at each level, finest first."""
    factors = recipe.loss
    wanted = target - image
    error = torch.where(target.isnan(), 0, changes[0] - wanted)  # Truth may have gaps.
    # Without this the strongest noise would decide the gradient.
    importance = 1 / weights if recipe.needs.denoises else torch.ones((), device=image.device)
    squares = (importance * error.square()).flatten(1).mean(1)
    loss = factors.l1 * error.abs().mean() + factors.l2 * squares.mean()
    if factors.log_l2:
        loss = loss + factors.log_l2 * (squares / _FLAT_CROP_ERROR).log1p().mean()
    if factors.psnr:
        relative = (error / std).square().flatten(1).mean(1)
        loss = loss + factors.psnr * (relative / _INVISIBLE_ERROR).log1p().mean()
    if factors.energy:
        loss = loss + factors.energy * energy(image + changes[0], image, weights, recipe.needs.l1)
    if factors.per_level:
        for change in changes[1:]:
            wanted = downsample(wanted)
            loss = loss + factors.per_level * (change - wanted).abs().mean() / (len(changes) - 1)
    return loss
