"""CRFs on an image's grid. `forward` maps (channels, height, width) features to the fields of `Potentials`.

Without hidden layers every potential is linear in the parameters, which makes training convex.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pdvision.solvers.mrf.potentials import WINDOW, Potentials
from pdvision_training.crf.learner import Problem
from pdvision_training.crf.slaves import Decomposition, decompose
from pdvision_training.crf_recipe import CrfRecipe

_VALIDATION_ITERATIONS = 20
_DILATIONS = (1, 2, 4, 8)  # Of the hidden layers, in turn.
_MOMENTS_STRIDE = 7  # The features' moments are taken from every so many pixels.


class Sample(NamedTuple):
    """An image's features and its true labels, which are -1 where unknown."""

    features: Tensor
    truth: Tensor


class Curve(nn.Module):
    """A piecewise linear function through one learned value at each knot, and constant beyond the last."""

    def __init__(self, knots: Sequence[float], start: float) -> None:
        super().__init__()
        self.knots: Tensor
        self.register_buffer("knots", torch.tensor(knots, dtype=torch.float32), persistent=False)
        self.values = nn.Parameter(torch.full((len(knots),), start))

    def basis(self, x: Tensor) -> Tensor:
        """Return how much each knot's value counts, as (knots, *x.shape)."""
        left, right = (knots.view(-1, *[1] * x.ndim) for knots in (self.knots[:-1], self.knots[1:]))
        passed = ((x - left) / (right - left)).clamp(0, 1)
        return torch.cat([1 - passed[:1], passed[:-1] - passed[1:], passed[-1:]])

    def forward(self, x: Tensor) -> Tensor:
        return (self.values[None] @ self.basis(x).flatten(1)).view_as(x)


def contrast(image: Tensor) -> Tensor:
    """Return the root mean square step to the next pixel along each axis, as (2, height, width)."""
    down = torch.cat([image[:, 1:], image[:, -1:]], 1)
    right = torch.cat([image[:, :, 1:], image[:, :, -1:]], 2)
    return torch.stack([(following - image).square().mean(0).sqrt() for following in (down, right)])


def grid_problem(potentials: dict[str, Tensor], truth: Tensor, loss: Tensor, decomposition: Decomposition) -> Problem:
    """State a grid's potentials as the learner's problem. `loss` is (labels, height, width)."""
    costs = potentials["costs"]
    if (truth < 0).any():  # Pixels of unknown truth drop out, with every clique that they are in.
        known = (truth >= 0).float()
        costs = costs * known
        loss = loss * known
        potentials["edge_weights"] = potentials["edge_weights"] * known * (contrast(known[None]) == 0)
        if "rewards" in potentials:
            window_is_known = -F.max_pool2d(-known[None], WINDOW, 1, WINDOW // 2)
            potentials["rewards"] = potentials["rewards"] * window_is_known
    slaves = decompose(potentials, decomposition)
    return Problem.with_loss(costs.flatten(1).T, slaves, truth.clamp(min=0).flatten().cpu(), loss.flatten(1).T)


class GridCrf(nn.Module):
    """What the CRFs on a grid share. A subclass's `forward` computes the potentials."""

    metric = "wrong labels, %"

    def __init__(self, recipe: CrfRecipe) -> None:
        super().__init__()
        self.shape = recipe.network
        self.learning = recipe.learning
        self.reach = 1  # How far from a pixel its potentials look.

    def adapt(self, samples: Sequence[Sample]) -> None:
        """Look at the training data once, before the first step."""

    @torch.no_grad()
    def project(self) -> None:
        """Clamp the pairwise and higher parameters at 0, since only then are the slaves exact."""
        for name, parameter in self.named_parameters():
            if not name.startswith("unary."):
                parameter.clamp_(min=0)

    def errors(self, labels: Tensor, truth: Tensor) -> Tensor:
        """Return how wrong each label is."""
        return (labels != truth).float()

    def problem(self, sample: Sample) -> Problem:
        """State one sample's problem for the learner."""
        potentials = self(sample.features)
        truth = sample.truth
        every_label = torch.arange(len(potentials["costs"]), device=truth.device).view(-1, 1, 1)
        loss = self.learning.margin * self.errors(every_label, truth)
        return grid_problem(potentials, truth, loss, self.learning.decomposition)

    @torch.no_grad()
    def score(self, sample: Sample) -> float:
        """Solve one sample, and return its `metric`."""
        potentials = Potentials(**{name: values.cpu().numpy() for name, values in self(sample.features).items()})
        labels = potentials.solve(max_iterations=_VALIDATION_ITERATIONS).labels.reshape(sample.truth.shape)
        wrong = self.errors(torch.from_numpy(labels.astype(np.int64)).to(sample.truth.device), sample.truth)
        return float(wrong[sample.truth >= 0].mean()) * (100 if self.metric.endswith("%") else 1)


class Labeller(GridCrf):
    """Convolutions give the costs, and contrast the Potts weights. Windows of one label may earn a reward.

    The reward is linear in the positive and negative parts of the middle pixel's features, so it is never negative.
    """

    def __init__(self, recipe: CrfRecipe) -> None:
        super().__init__(recipe)
        shape = self.shape
        self.unary = nn.Sequential()
        self.mean: Tensor
        self.std: Tensor
        self.register_buffer("mean", torch.zeros(shape.channels, 1, 1))
        self.register_buffer("std", torch.ones(shape.channels, 1, 1))
        width = shape.channels
        for layer in range(shape.layers):
            dilation = _DILATIONS[layer % len(_DILATIONS)]
            hidden = nn.Conv2d(width, shape.width, 3, padding=dilation, dilation=dilation, padding_mode="replicate")
            self.unary.extend([hidden, nn.ReLU()])
            width = shape.width
            self.reach += dilation
        last = nn.Conv2d(width, shape.labels, shape.size, padding=shape.size // 2, padding_mode="replicate")
        self.unary.append(last)
        self.reach += shape.size // 2
        self.edges = Curve(shape.knots, 0.1)
        self.windows = nn.Parameter(torch.full((shape.labels, 1 + 2 * shape.channels), 0.01)) if shape.windows else None

    def adapt(self, samples: Sequence[Sample]) -> None:
        pixels = torch.cat([sample.features.flatten(1)[:, ::_MOMENTS_STRIDE] for sample in samples], 1)
        self.mean[:, 0, 0] = pixels.mean(1)
        std = pixels.std(1, correction=0)
        self.std[:, 0, 0] = torch.where(std > 0, std, 1)

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        standard = (features - self.mean) / self.std
        potentials = {"costs": self.unary(standard[None])[0], "edge_weights": self.edges(contrast(standard))}
        if self.windows is not None:
            evidence = torch.cat([torch.ones_like(standard[:1]), F.relu(standard), F.relu(-standard)])[None]
            potentials["rewards"] = F.conv2d(evidence, self.windows[..., None, None])[0]
        return potentials


class GreyLevels(GridCrf):
    """Denoising: a label is a grey level, costs |label - pixel|, and neighbours cost a rising V(|difference|)."""

    metric = "mean absolute error, grey levels"
    _UNIT = 10  # Grey levels to a unit of cost, which brings V to about 1.

    def __init__(self, recipe: CrfRecipe) -> None:
        super().__init__(recipe)
        self.levels: Tensor
        self.ramps: Tensor
        self.register_buffer("levels", torch.arange(float(self.shape.labels)), persistent=False)
        # V is a sum of ramps, one between each two knots, so that it rises whenever their heights are positive.
        ramps = Curve(self.shape.knots, 0.0).basis(self.levels).flip(0).cumsum(0).flip(0)[1:]
        self.register_buffer("ramps", ramps.round(decimals=6), persistent=False)
        self.rises = nn.Parameter(torch.full((len(ramps),), 0.02))

    def errors(self, labels: Tensor, truth: Tensor) -> Tensor:
        return (labels - truth).abs().float()

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        costs = (self.levels.view(-1, 1, 1) - features * (self.shape.labels - 1)).abs() / self._UNIT
        by_difference = (self.rises[:, None] * self.ramps).sum(0)
        matrix = by_difference[(self.levels[:, None] - self.levels).abs().long()]
        return {"costs": costs, "edge_weights": torch.ones_like(torch.cat([features, features])), "pairwise": matrix}


class StereoPotts(GridCrf):
    """Stereo with Potts weights. Features are the left view's colours, then each disparity's absolute difference."""

    _UNIT = 10  # Grey levels to a unit of cost.

    def __init__(self, recipe: CrfRecipe) -> None:
        super().__init__(recipe)
        self.edges = Curve(self.shape.knots, 0.1)
        self.scale = nn.Parameter(torch.ones(1))

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        return {
            "costs": self.scale * (255 / self._UNIT) * features[3:],
            "edge_weights": self.edges(255 * contrast(features[:3])),
        }
