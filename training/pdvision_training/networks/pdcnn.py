"""The PD-CNN of Vogel and Pock, "A Primal Dual Network for Low-Level Vision Problems".

The names are the paper's: f the input, x the primal and y the dual variable, phi the features, and
D, T and C the learned filters. `lam` is the normalised edge weights, or the noise level.

In the "paper" form T gives the threshold and C the data term. In the "classical" form they correct
lam and f, so the untrained network is a multiscale primal-dual solver and a zero weight changes nothing.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pdvision.runtime.levels import level_count
from pdvision_training.networks import operators as op
from pdvision_training.recipe import Architecture, Task


class Encoded(NamedTuple):
    """What a level keeps from the way down for the way up."""

    f: Tensor
    lam: Tensor
    phi: Tensor


class Solved(NamedTuple):
    """What a level hands to the next finer one. `change` is x - f."""

    change: Tensor
    y: Tensor
    phi: Tensor


def _convolution(shape: Architecture, inputs: int, outputs: int, size: int, gain: float, bias: float = 0) -> nn.Module:
    layer = (nn.Conv2d if shape.axes == 2 else nn.Conv3d)(inputs, outputs, size, padding=size // 2)
    nn.init.orthogonal_(layer.weight, gain)
    assert layer.bias is not None
    nn.init.constant_(layer.bias, bias)
    return layer


def _enlargement(shape: Architecture, filters: Tensor) -> nn.Module:
    layer = (nn.ConvTranspose2d if shape.axes == 2 else nn.ConvTranspose3d)(
        len(filters), len(filters), 2, 2, bias=False
    )
    layer.weight = nn.Parameter(filters)
    return layer


class FeatureUpdate(nn.Module):
    """Lets the features follow the iteration: they see how strongly each filter responds."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.from_response = _convolution(shape, shape.channels, shape.features, 1, 1)
        self.from_features = _convolution(shape, shape.features, shape.features, 3, 1)
        self.out = _convolution(shape, shape.features, shape.features, 1, 0.2)

    def forward(self, phi: Tensor, response: Tensor) -> Tensor:
        return phi + self.out(F.relu(self.from_features(phi) + self.from_response(response.abs())))


class Step(nn.Module):
    """One iteration: equations 5 and 7, or for TV-l1 the shrinkage of the supplement."""

    def __init__(self, shape: Architecture, task: Task) -> None:
        super().__init__()
        self.shape, self.l1, self.classical = shape, task == "tv-l1", shape.form == "classical"
        primal = shape.colours * shape.places
        filters = nn.init.orthogonal_(
            torch.empty(shape.channels, primal, *[3] * shape.axes), 0.1 if self.classical else 1
        )
        if self.classical:
            differences = op.difference_filters(shape.colours, shape.axes, shape.patch, 3)[: shape.channels]
            filters[: len(differences)] = differences
        self.D = nn.Parameter(filters)
        self.log_sigma = nn.Parameter(torch.tensor(math.log(0.8 / shape.axes)))
        self.log_tau = nn.Parameter(torch.tensor(math.log(0.25)))

        context = shape.features + (0 if self.classical else primal)
        seen = context + (shape.channels + primal if shape.threshold_sees_iterates else 0)
        gives_one = 1 if shape.threshold == "relu" else math.log(math.e - 1)
        self.T = _convolution(shape, seen, shape.channels, shape.mixing_size, 0.05 if self.classical else 1, gives_one)
        self.C = _convolution(shape, context, primal, shape.mixing_size, 0 if self.classical else 1)
        self.update = FeatureUpdate(shape) if shape.update_features else None

    def forward(
        self, x: Tensor, previous: Tensor, y: Tensor, phi: Tensor, f: Tensor, lam: Tensor, strength: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        D = self.D - self.D.mean(list(range(1, self.D.ndim)), keepdim=True)
        sigma, tau = self.log_sigma.exp(), self.log_tau.exp()

        ascended = y + op.analyse(2 * x - previous, sigma * D)
        if self.update is not None:
            phi = self.update(phi, ascended)
        context = phi if self.classical else torch.cat([phi, f], 1)
        seen = torch.cat([y, x.to(y.dtype), context], 1) if self.shape.threshold_sees_iterates else context
        threshold = (F.relu if self.shape.threshold == "relu" else F.softplus)(self.T(seen))
        y = op.project(ascended, lam.to(threshold.dtype) * threshold if self.classical else threshold)

        data = f + strength * self.C(context) if self.classical else self.C(context)
        descended = x - op.synthesise(y, tau * D)
        if self.l1:
            return descended - op.project(descended - data, tau), y, phi
        return (descended + tau * data) * (1 / (1 + tau)), y, phi


class Level(nn.Module):
    """One set of weights: a residual encoder, and the steps."""

    def __init__(self, shape: Architecture, task: Task, iterations: int, finest: bool) -> None:
        super().__init__()
        self.shape, self.classical = shape, shape.form == "classical"
        width = shape.features
        inputs = (shape.colours + (1 if task == "denoise" else shape.axes)) * shape.places
        self.embed = _convolution(shape, inputs, width, 3, 1) if finest or self.classical else None
        self.encoder = nn.Sequential()
        for _ in range(shape.encoder_layers):
            self.encoder.extend([_convolution(shape, width, width, 3, 1.4), nn.ReLU()])
        self.encoder.append(_convolution(shape, width, width, 3, 0.3))

        self.enlarge_y = self.enlarge_phi = self.keep_detail = None
        if self.classical:
            self.enlarge_y = _enlargement(shape, op.prolongation_filters(shape.channels, shape.axes, shape.patch))
            self.keep_detail = _convolution(shape, width, shape.colours * shape.places, 1, 0)
        if shape.update_features:
            self.enlarge_phi = _enlargement(
                shape, nn.init.orthogonal_(torch.empty(width, width, *[2] * shape.axes), 0.5)
            )
        self.steps = nn.ModuleList(Step(shape, task) for _ in range(iterations))

    def encode(self, f: Tensor, lam: Tensor, phi: Tensor | None = None) -> Encoded:
        if self.embed is not None:
            told = torch.log(lam + 0.01) / 2 if self.classical else lam
            embedded = self.embed(op.fold(torch.cat([f, told + torch.zeros_like(f[:, :1])], 1), self.shape.patch))
            phi = embedded if phi is None else phi + embedded
        assert phi is not None
        return Encoded(f, lam, phi + self.encoder(phi))

    def descend(self, finer: Encoded) -> Encoded:
        return self.encode(op.downsample(finer.f), op.downsample_weights(finer.lam), op.downsample(finer.phi))

    def solve(self, encoded: Encoded, coarser: Solved) -> Solved:
        image, lam, phi = encoded
        patch = self.shape.patch
        f = op.fold(image, patch)
        mean_weight = lam.mean(1, keepdim=True)
        strength = mean_weight / (1 + mean_weight)
        if lam.shape[1] > 1:
            strength, lam = op.fold(strength, patch), op.fold(lam, patch)
            lam = torch.cat([lam] * (self.shape.channels // lam.shape[1]), 1)
        if self.enlarge_phi is not None:
            phi = phi + op.crop(self.enlarge_phi(coarser.phi), f)

        # The coarser x lacks the image's detail. How much of it survives depends on the weight.
        detail = op.fold(image - op.upsample(op.downsample(image), image), patch)
        if self.keep_detail is not None:
            detail = strength * (1 - self.keep_detail(phi)) * detail
        x = previous = f + op.fold(op.upsample(coarser.change, image), patch) - detail
        y = op.upsample(coarser.y, f) if self.enlarge_y is None else op.crop(self.enlarge_y(coarser.y), f)
        for step in self.steps:
            (x, y, phi), previous = step(x, previous, y, phi, f, lam, strength), x
        return Solved(op.unfold(x - f, patch, image), y, phi)


class PDCNN(nn.Module):
    """Images are (batch, colours, *space).

    `weights` is (batch, axes, *space), zero on the edges that leave the image; for denoising it is
    the noise level, (batch, 1, 1, 1). Each entry of `Architecture.iterations` makes one set of
    weights, finest first, and the last set serves all remaining levels.
    """

    def __init__(self, shape: Architecture, task: Task) -> None:
        super().__init__()
        self.shape, self.task = shape, task
        self.sets = nn.ModuleList(Level(shape, task, count, index == 0) for index, count in enumerate(shape.iterations))

    def level(self, depth: int) -> Level:
        level = self.sets[min(depth, len(self.sets) - 1)]
        assert isinstance(level, Level)
        return level

    def level_count(self, image: Tensor) -> int:
        return level_count(image.shape[2:], self.task)

    def enter(self, image: Tensor, weights: Tensor, mean: Tensor, std: Tensor) -> Encoded:
        """ROF is unchanged by an offset, and by one factor on image and weights; TV-l1 by one on the image."""
        return self.level(0).encode((image - mean) / std, weights if self.task == "tv-l1" else weights / std)

    def turn(self, coarsest: Encoded) -> Solved:
        """The start below the coarsest level: x = f and y = 0."""
        phi = torch.zeros_like(op.downsample(coarsest.phi))
        y = op.channels_last(torch.cat([phi[:, :1]] * self.shape.channels, 1))
        return Solved(torch.zeros_like(op.downsample(coarsest.f)), y, phi)

    def changes(
        self, image: Tensor, weights: Tensor, mean: Tensor, std: Tensor, levels: int | None = None
    ) -> list[Tensor]:
        """x - f at every level, finest first, in the image's units."""
        levels = levels or self.shape.levels or self.level_count(image)
        pyramid = [self.enter(image, weights, mean, std)]
        for depth in range(1, levels):
            pyramid.append(self.level(depth).descend(pyramid[-1]))
        solved, changes = self.turn(pyramid[-1]), []
        for depth in reversed(range(levels)):
            solved = self.level(depth).solve(pyramid[depth], solved)
            changes.append(std * solved.change)
        return changes[::-1]

    def forward(self, image: Tensor, weights: Tensor, mean: Tensor, std: Tensor, levels: int | None = None) -> Tensor:
        """`mean` and `std` are those of the whole image, of which `image` may be a tile."""
        return image + self.changes(image, weights, mean, std, levels)[0]
