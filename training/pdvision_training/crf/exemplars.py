"""Distance learning for exemplar clustering.

Variable y_q says whether point q is an exemplar. The energy is penalty * Σ y_q plus, for each point
p, a clique over all of y: the least d(p, q) among the exemplars. d is linear in w.

The truth names the clusters but not their exemplars, which are latent: each step takes every true
cluster's medoid under the current d. The loss is `margin` for each point whose exemplar is of another
true cluster, plus, for each true cluster, `margin` times a share of its size times |1 - its exemplars|.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from pdvision.solvers.clustering import cluster
from pdvision_training.crf.learner import Problem
from pdvision_training.crf_recipe import CrfRecipe

_COUNT_SHARE = 0.1  # Of a cluster's size, in the loss for its number of exemplars.
_PENALTY_UNIT = 0.1  # Per point. It brings the learned penalty to about 1.
_VALIDATION_ITERATIONS = 40


class PointSet(NamedTuple):
    """(points, features), and each point's true cluster."""

    features: Tensor
    truth: Tensor


class _Points:
    """A slave for each point, on its own copy of y."""

    def __init__(self, distances: Tensor) -> None:
        self.distances = distances
        self.nodes = np.tile(np.arange(len(distances)), len(distances))

    def minimise(self, unary: NDArray[Any]) -> NDArray[np.integer]:
        opening = (unary[:, 1] - unary[:, 0]).reshape(self.distances.shape)
        chosen = (self.distances.detach().cpu().numpy() + np.maximum(opening, 0)).argmin(1)
        return ((opening < 0) | (chosen[:, None] == np.arange(len(chosen)))).astype(np.int32).ravel()

    def energy(self, labels: NDArray[np.integer]) -> Any:
        closed = torch.from_numpy(labels.reshape(self.distances.shape) == 0).to(self.distances.device)
        return self.distances.masked_fill(closed, torch.inf).min(1).values.sum()


class _Counts:
    """A slave for each true cluster: minus its part of the loss."""

    def __init__(self, truth: NDArray[Any], margin: float) -> None:
        self.truth = truth
        self.nodes = np.arange(len(truth))
        self.losses = margin * np.bincount(truth)

    def minimise(self, unary: NDArray[Any]) -> NDArray[np.integer]:
        """-|1 - n| is the lesser of 1 - n and n - 1, and each of those is minimised point by point."""
        opening = unary[:, 1] - unary[:, 0]
        loss = self.losses[self.truth]
        with_many = np.bincount(self.truth, np.minimum(opening - loss, 0)) + self.losses
        with_few = np.bincount(self.truth, np.minimum(opening + loss, 0)) - self.losses
        thresholds = np.where(with_many < with_few, self.losses, -self.losses)
        return (opening < thresholds[self.truth]).astype(np.int32)

    def energy(self, labels: NDArray[np.integer]) -> float:
        return -float(self.losses @ np.abs(1 - np.bincount(self.truth, labels)))


class Exemplars(nn.Module):
    """A distance with one weight for each feature or, for any number of features, one for all.

    The penalty grows with the number of points, so that more samples of the same clusters give the same clusters.
    """

    metric = "points clustered wrongly, %"
    reach = 0

    def __init__(self, recipe: CrfRecipe) -> None:
        super().__init__()
        self.margin = recipe.learning.margin
        self.shared = recipe.network.form == "one-weight"
        features = 1 if self.shared else recipe.network.channels
        self.std: Tensor
        self.register_buffer("std", torch.ones(features))
        self.weights = nn.Parameter(torch.ones(features))
        self.penalty = nn.Parameter(torch.full((1,), 0.5))

    def adapt(self, samples: Sequence[PointSet]) -> None:
        """Take each feature's spread from the training data, before the first step."""
        if not self.shared:
            std = torch.cat([sample.features for sample in samples]).std(0, correction=0)
            # A feature that hardly ever varies would otherwise make outliers of the points where it does.
            self.std[:] = torch.maximum(std, std.median() / 4).clamp(min=1e-30)

    @torch.no_grad()
    def project(self) -> None:
        """Keep the weights and the penalty from becoming negative."""
        self.weights.clamp_(min=0)
        self.penalty.clamp_(min=1e-3)

    def _standard(self, points: Tensor) -> Tensor:
        """Centre the points, and scale them to a total variance of about 1."""
        centred = points - points.mean(0)
        if self.shared:
            return centred / (centred.square().sum(1).mean() + 1e-30).sqrt()
        return centred / self.std / len(self.std) ** 0.5

    def _penalty(self, points: Tensor) -> Tensor:
        count = torch.ones_like(points[:, 0]).sum()  # `len` would be a constant in the exported graph.
        return self.penalty[0] * _PENALTY_UNIT * count

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        return {"embedded": self._standard(features) * self.weights.sqrt(), "penalty": self._penalty(features)}

    def problem(self, sample: PointSet) -> Problem:
        """State one point set's problem for the learner."""
        points = self._standard(sample.features)
        truth = sample.truth
        lengths = (points.square() * self.weights).sum(1)
        distances = lengths[:, None] + lengths - 2 * (points * self.weights) @ points.T
        together = truth[:, None] == truth
        penalty = self._penalty(points)
        as_medoid = (distances * together).sum(0)
        truth_energy = sum(as_medoid[truth == name].min() + penalty for name in truth.unique())
        unary = torch.stack([torch.zeros_like(penalty), penalty]).expand(len(points), 2)
        slaves = [
            _Points(distances - self.margin * ~together),
            _Counts(truth.cpu().numpy(), self.margin * _COUNT_SHARE),
        ]
        return Problem(unary, slaves, torch.as_tensor(truth_energy))  # type: ignore[arg-type]

    @torch.no_grad()
    def score(self, sample: PointSet) -> float:
        """Return the worse of two shares: points outside their cluster's main class, and the other way round."""
        embedded, penalty = (values.cpu().numpy() for values in self(sample.features).values())
        table = np.zeros((len(embedded), int(sample.truth.max()) + 1))
        labels = cluster(embedded, float(penalty), max_iterations=_VALIDATION_ITERATIONS).labels
        np.add.at(table, (labels, sample.truth.cpu().numpy()), 1)
        return 100 * (1 - min(table.max(0).sum(), table.max(1).sum()) / len(embedded))
