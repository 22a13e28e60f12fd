"""One iteration of the PD-CNN: as Vogel and Pock state it, and with our changes.

The names are the paper's: f the input, x the primal and y the dual variable, phi the features, and D, T and C the
learned filters. `lam` is the normalised edge weights, or the noise level.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pdvision_training.networks import operators as op
from pdvision_training.recipe import Architecture

Prox = Callable[[Tensor, Tensor, Tensor], Tensor]


class Given(NamedTuple):
    """What all steps of a level share. `strength` rises from 0 to 1 with the mean of `lam`."""

    f: Tensor
    lam: Tensor
    strength: Tensor


def prox_l2(x: Tensor, data: Tensor, tau: Tensor) -> Tensor:
    """Take the proximal step of the squared data term."""
    return (x + tau * data) * (1 / (1 + tau))


def prox_l1(x: Tensor, data: Tensor, tau: Tensor) -> Tensor:
    """Take the proximal step of the absolute data term: the shrinkage of the paper's supplement."""
    return x - op.project(x - data, tau)


def convolution(shape: Architecture, inputs: int, outputs: int, size: int, gain: float, bias: float = 0) -> nn.Module:
    """Return a convolution that keeps the size, and starts as orthogonal filters times `gain`."""
    kind = nn.Conv2d if shape.axes == 2 else nn.Conv3d
    layer = kind(inputs, outputs, size, padding=size // 2)
    nn.init.orthogonal_(layer.weight, gain)
    assert layer.bias is not None
    nn.init.constant_(layer.bias, bias)
    return layer


class FixedFeatures(nn.Module):
    """The paper's features: all steps of a level see the encoder's."""

    def forward(self, phi: Tensor, response: Tensor) -> Tensor:
        return phi


class FeatureUpdate(nn.Module):
    """Our features, which follow the iteration and see how strongly each filter responds."""

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.from_response = convolution(shape, shape.channels, shape.features, 1, 1)
        self.from_features = convolution(shape, shape.features, shape.features, 3, 1)
        self.out = convolution(shape, shape.features, shape.features, 1, 0.2)

    def forward(self, phi: Tensor, response: Tensor) -> Tensor:
        return phi + self.out(F.relu(self.from_features(phi) + self.from_response(response.abs())))


def features_and_iterates(y: Tensor, x: Tensor, phi: Tensor) -> Tensor:
    """Return what the paper's T reads."""
    return torch.cat([y, x.to(y.dtype), phi], 1)


def features_alone(y: Tensor, x: Tensor, phi: Tensor) -> Tensor:
    """Return what our T reads, which saves a copy."""
    return phi


class Step(nn.Module):
    """One iteration, by the paper's equations 5 and 7. A subclass says how the filters start, and what T and C give."""

    def __init__(self, shape: Architecture, prox: Prox, D: Tensor, context: int, gains: tuple[float, float]) -> None:
        super().__init__()
        primal = shape.colours * shape.places
        relu = shape.threshold == "relu"
        self.prox = prox
        self.rho = F.relu if relu else F.softplus
        self.read_by_T = features_and_iterates if shape.threshold_sees_iterates else features_alone
        read = context + shape.channels + primal if shape.threshold_sees_iterates else context
        self.D = nn.Parameter(D)
        self.log_sigma = nn.Parameter(torch.tensor(math.log(0.8 / shape.axes)))
        self.log_tau = nn.Parameter(torch.tensor(math.log(0.25)))
        gives_one = 1 if relu else math.log(math.e - 1)  # The bias at which rho is 1.
        self.T = convolution(shape, read, shape.channels, shape.mixing_size, gains[0], gives_one)
        self.C = convolution(shape, context, primal, shape.mixing_size, gains[1])
        self.update = FeatureUpdate(shape) if shape.update_features else FixedFeatures()

    def threshold_and_data(self, y: Tensor, x: Tensor, phi: Tensor, given: Given) -> tuple[Tensor, Tensor]:
        """Return the limit of the dual variable, and the image that the data term pulls towards."""
        raise NotImplementedError

    def forward(self, x: Tensor, previous: Tensor, y: Tensor, phi: Tensor, given: Given) -> tuple[Tensor, ...]:
        D = self.D - self.D.mean(list(range(1, self.D.ndim)), keepdim=True)
        sigma, tau = self.log_sigma.exp(), self.log_tau.exp()

        ascended = y + op.analyse(2 * x - previous, sigma * D)
        phi = self.update(phi, ascended)
        threshold, data = self.threshold_and_data(y, x, phi, given)
        y = op.project(ascended, threshold)  # (5)
        x = self.prox(x - op.synthesise(y, tau * D), data, tau)  # (7)
        return x, y, phi


def _random_filters(shape: Architecture, gain: float) -> Tensor:
    return nn.init.orthogonal_(torch.empty(shape.channels, shape.colours * shape.places, *[3] * shape.axes), gain)


class PaperStep(Step):
    """The paper's step, with random filters. T gives the threshold and C the data term, from the features and f."""

    def __init__(self, shape: Architecture, prox: Prox) -> None:
        context = shape.features + shape.colours * shape.places
        super().__init__(shape, prox, _random_filters(shape, 1), context, gains=(1, 1))

    def threshold_and_data(self, y: Tensor, x: Tensor, phi: Tensor, given: Given) -> tuple[Tensor, Tensor]:
        phi = torch.cat([phi, given.f], 1)
        return self.rho(self.T(self.read_by_T(y, x, phi))), self.C(phi)


class ClassicalStep(Step):
    """Our step, in which D starts as the forward differences, and T and C correct lam and f.

    So the untrained step is the classical algorithm's, and a zero weight changes nothing.
    """

    def __init__(self, shape: Architecture, prox: Prox) -> None:
        filters = _random_filters(shape, 0.1)
        differences = op.difference_filters(shape.colours, shape.axes, shape.patch, 3)[: shape.channels]
        filters[: len(differences)] = differences
        super().__init__(shape, prox, filters, shape.features, gains=(0.05, 0))

    def threshold_and_data(self, y: Tensor, x: Tensor, phi: Tensor, given: Given) -> tuple[Tensor, Tensor]:
        factor = self.rho(self.T(self.read_by_T(y, x, phi)))
        return given.lam.to(factor.dtype) * factor, given.f + given.strength * self.C(phi)
