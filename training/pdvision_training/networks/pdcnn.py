"""The PD-CNN of Vogel and Pock, "A Primal Dual Network for Low-Level Vision Problems".

Levels encode the input from fine to coarse, and then solve from coarse to fine, each by a few of the steps in
`steps.py`, which explains the names f, x, y, phi and lam.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from pdvision.runtime.description import Description
from pdvision_training.networks import operators as op
from pdvision_training.networks.steps import ClassicalStep, Given, PaperStep, convolution, prox_l1, prox_l2
from pdvision_training.recipe import Architecture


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


def _enlargement(shape: Architecture, filters: Tensor) -> nn.Module:
    transposed = nn.ConvTranspose2d if shape.axes == 2 else nn.ConvTranspose3d
    layer = transposed(len(filters), len(filters), kernel_size=2, stride=2, bias=False)
    layer.weight = nn.Parameter(filters)
    return layer


class Level(nn.Module):
    """One set of weights: a residual encoder, and the steps."""

    def __init__(self, shape: Architecture, needs: Description, iterations: int, finest: bool) -> None:
        super().__init__()
        self.shape = shape
        self.classical = shape.form == "classical"
        width = shape.features
        inputs = (shape.colours + needs.weight_channels(shape.axes)) * shape.places
        self.embed = convolution(shape, inputs, width, 3, gain=1) if finest or self.classical else None
        self.encoder = nn.Sequential()
        for _ in range(shape.encoder_layers):
            self.encoder.extend([convolution(shape, width, width, 3, gain=1.4), nn.ReLU()])
        self.encoder.append(convolution(shape, width, width, 3, gain=0.3))

        self.enlarge_y = self.enlarge_phi = self.keep_detail = None
        if self.classical:
            self.enlarge_y = _enlargement(shape, op.prolongation_filters(shape.channels, shape.axes, shape.patch))
            self.keep_detail = convolution(shape, width, shape.colours * shape.places, 1, gain=0)
        if shape.update_features:
            filters = nn.init.orthogonal_(torch.empty(width, width, *[2] * shape.axes), gain=0.5)
            self.enlarge_phi = _enlargement(shape, filters)
        step = ClassicalStep if self.classical else PaperStep
        self.steps = nn.ModuleList(step(shape, prox_l1 if needs.l1 else prox_l2) for _ in range(iterations))

    def encode(self, f: Tensor, lam: Tensor, phi: Tensor | None = None) -> Encoded:
        """Compute this level's features from its input and from the finer level's features."""
        if self.embed is not None:
            weights = torch.log(lam + 0.01) / 2 if self.classical else lam
            weight_maps = weights + torch.zeros_like(f[:, :1])  # A noise level becomes a whole image.
            embedded = self.embed(op.space_to_depth(torch.cat([f, weight_maps], 1), self.shape.patch))
            phi = embedded if phi is None else phi + embedded
        assert phi is not None
        return Encoded(f, lam, phi + self.encoder(phi))

    def descend(self, finer: Encoded) -> Encoded:
        """Halve the finer level's problem, and encode it."""
        return self.encode(op.downsample(finer.f), op.downsample_weights(finer.lam), op.downsample(finer.phi))

    def solve(self, encoded: Encoded, coarser: Solved) -> Solved:
        """Enlarge the coarser level's solution, and improve it by this level's steps."""
        image, lam, phi = encoded
        patch = self.shape.patch
        f = op.space_to_depth(image, patch)
        mean_weight = lam.mean(1, keepdim=True)
        strength = mean_weight / (1 + mean_weight)
        if lam.shape[1] > 1:  # Edge weights, and no noise level.
            strength = op.space_to_depth(strength, patch)
            lam = op.space_to_depth(lam, patch)
            lam = torch.cat([lam] * (self.shape.channels // lam.shape[1]), 1)
        if self.enlarge_phi is not None:
            phi = phi + op.crop(self.enlarge_phi(coarser.phi), f)

        # The coarser x lacks the image's detail. How much of it survives depends on the weight.
        detail = op.space_to_depth(image - op.upsample(op.downsample(image), image), patch)
        if self.keep_detail is not None:
            detail = strength * (1 - self.keep_detail(phi)) * detail
        x = previous = f + op.space_to_depth(op.upsample(coarser.change, image), patch) - detail
        y = op.upsample(coarser.y, f) if self.enlarge_y is None else op.crop(self.enlarge_y(coarser.y), f)
        for step in self.steps:
            following, y, phi = step(x, previous, y, phi, Given(f, lam, strength))
            previous, x = x, following
        return Solved(op.depth_to_space(x - f, patch, image), y, phi)


class PDCNN(nn.Module):
    """The whole network, over all levels.

    Images are (batch, colours, *space). `weights` is (batch, axes, *space), zero on the edges that leave the image; for
    denoising it is the noise level, (batch, 1, 1, 1). Each entry of `Architecture.iterations` makes one set of
    weights, finest first, and the last set serves all remaining levels.
    """

    def __init__(self, shape: Architecture, needs: Description) -> None:
        super().__init__()
        self.shape = shape
        self.needs = needs
        self.sets = nn.ModuleList(
            Level(shape, needs, count, finest=index == 0) for index, count in enumerate(shape.iterations)
        )

    def level(self, depth: int) -> Level:
        """Return the set of weights for this depth, of which 0 is the finest."""
        level = self.sets[min(depth, len(self.sets) - 1)]
        assert isinstance(level, Level)
        return level

    def level_count(self, image: Tensor) -> int:
        """Return how many levels an image of this size needs."""
        return self.needs.level_count(image.shape[2:])

    def enter(self, image: Tensor, weights: Tensor, mean: Tensor, std: Tensor) -> Encoded:
        """Normalise the input, and encode it at the finest level."""
        return self.level(0).encode((image - mean) / std, self.needs.normalised(weights, std))

    def turn(self, coarsest: Encoded) -> Solved:
        """Return the start below the coarsest level: x = f and y = 0."""
        phi = torch.zeros_like(op.downsample(coarsest.phi))
        y = op.channels_last(torch.cat([phi[:, :1]] * self.shape.channels, 1))
        return Solved(torch.zeros_like(op.downsample(coarsest.f)), y, phi)

    def changes(
        self, image: Tensor, weights: Tensor, mean: Tensor, std: Tensor, levels: int | None = None
    ) -> list[Tensor]:
        """Return x - f at every level, finest first, in the image's units."""
        levels = levels or self.shape.levels or self.level_count(image)
        pyramid = [self.enter(image, weights, mean, std)]
        for depth in range(1, levels):
            pyramid.append(self.level(depth).descend(pyramid[-1]))
        solved = self.turn(pyramid[-1])
        changes = []
        for depth in reversed(range(levels)):
            solved = self.level(depth).solve(pyramid[depth], solved)
            changes.append(std * solved.change)
        return changes[::-1]

    def forward(self, image: Tensor, weights: Tensor, mean: Tensor, std: Tensor, levels: int | None = None) -> Tensor:
        """Return the solution. `mean` and `std` are those of the whole image, of which `image` may be a tile."""
        return image + self.changes(image, weights, mean, std, levels)[0]
