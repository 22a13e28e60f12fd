"""A labelling problem on a grid of pixels or voxels."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.solvers.jit import allocating, kernel
from pdvision.solvers.mrf.hypergraphs.cliques import Cliques, Pairs
from pdvision.solvers.mrf.pairwise import Pairwise, pair_cost


@kernel
def _energy(costs: Any, weights: Any, steps: Any, pairwise: Pairwise, labels: Any) -> float:
    total = 0.0
    for first in range(0, len(labels), 1024):  # Sums of sums round less.
        part, own = 0.0, labels[first : first + 1024]
        for pixel in range(len(own)):
            part += costs[np.uintp(own[pixel]), np.uintp(first + pixel)]
        for axis in range(len(steps)):
            following, along = labels[first + steps[axis] :][: len(own)], weights[axis, first:]
            for pixel in range(len(following)):
                part += along[pixel] * pair_cost(pairwise, own[pixel], following[pixel])
        total += part
    return total


@allocating
def lower_to_zero(costs: Any) -> tuple[Any, Any]:
    """Subtracts each pixel's least cost, and returns it with its label."""
    least, labels = costs[0].copy(), np.zeros(costs.shape[1], np.int32)
    for label in range(1, len(costs)):
        for pixel in range(len(least)):
            labels[pixel] = label if costs[label, pixel] < least[pixel] else labels[pixel]
            least[pixel] = min(least[pixel], costs[label, pixel])
    for label in range(len(costs)):
        for pixel in range(len(least)):
            costs[label, pixel] -= least[pixel]
    return least, labels


class Lattice:
    """Σ costs[x_p, p] + Σ weights[k, p] V(x_p, x_q), where q follows p along axis k, + the cost of mixed regions.

    Arrays are flat over the pixels, and every term is lowered by its least value, whose sum is `floor`.
    """

    def __init__(
        self,
        costs: NDArray[Any],
        weights: tuple[float, ...],
        edge_weights: NDArray[Any] | None,
        pairwise: Pairwise,
        regions: NDArray[Any] | None = None,
        region_weight: float = 0,
    ) -> None:
        self.space: tuple[int, ...] = costs.shape[1:]
        self.steps = np.array([math.prod(self.space[axis + 1 :]) for axis in range(len(self.space))])
        self.costs = np.array(costs, np.float64, order="C").reshape(len(costs), -1)
        self.weights = np.zeros((len(self.space), self.costs.shape[1]))
        for axis, target in enumerate(self.weights):
            inner = (slice(None),) * axis + (slice(-1),)
            edges = 1 if edge_weights is None else edge_weights[axis][inner]
            np.multiply(edges, np.float64(weights[axis]), out=target.reshape(self.space)[inner])
        least, self.cheapest = lower_to_zero(self.costs)
        self.floor, self.pairwise = float(least.sum()), pairwise
        if pairwise.matrix.size:
            self.floor += float(pairwise.matrix.min() * self.weights.sum())
            self.pairwise = Pairwise.of_matrix(pairwise.matrix - pairwise.matrix.min())

        self.region_weight = region_weight if regions is not None else 0
        if regions is not None and region_weight:
            ids = regions.ravel()
            self.by_region = np.argsort(ids, kind="stable")
            self.region_sizes = np.unique(ids, return_counts=True)[1]

    def halved(self) -> "Lattice":
        """The same energy, without regions, for labellings that are constant on blocks of two pixels a side."""

        def block_sums(values: NDArray[Any], crossing: int | None = None) -> NDArray[Any]:
            """Of (n, *space) values. Along the axis `crossing` only those of edges between blocks count."""
            sums = np.zeros((len(values), *(-(-side // 2) for side in self.space)))
            for corner in itertools.product(*((1,) if axis == crossing else (0, 1) for axis in range(len(self.space)))):
                part = values[:, *(slice(start, None, 2) for start in corner)]
                sums[*map(slice, part.shape)] += part
            return sums

        edges = [block_sums(along.reshape(1, *self.space), axis)[0] for axis, along in enumerate(self.weights)]
        return Lattice(
            block_sums(self.costs.reshape(-1, *self.space)), (1,) * len(edges), np.stack(edges), self.pairwise
        )

    def pairs(self) -> list[Cliques]:
        """The edges, for the solvers of any hypergraph."""
        slope, ceiling, matrix, _ = self.pairwise
        groups: list[Cliques] = []
        for step, weights in zip(self.steps, self.weights, strict=True):
            first = np.flatnonzero(weights)
            edges = np.stack([first, first + step], 1)
            if matrix.size:
                groups.append(Pairs(edges, weights[first], matrix=matrix))
            elif slope:
                groups.append(Pairs(edges, slope * weights[first], truncation=ceiling / slope))
        return groups

    def energy(self, labels: NDArray[np.int32]) -> float:
        total = _energy(self.costs, self.weights, self.steps, self.pairwise, labels)
        if self.region_weight:
            grouped, starts = labels[self.by_region], np.cumsum(self.region_sizes) - self.region_sizes
            mixed = np.minimum.reduceat(grouped, starts) != np.maximum.reduceat(grouped, starts)
            total += self.region_weight * np.count_nonzero(mixed)
        return float(total)

    def first_guess(self) -> tuple[NDArray[np.int32], float]:
        """The better of each pixel's cheapest label and one label for all. Its energy is finite."""
        with np.errstate(over="ignore"):
            sums = self.costs.sum(1)
        if self.pairwise.matrix.size:
            sums += self.weights.sum() * self.pairwise.matrix.diagonal()
        energy = self.energy(self.cheapest)
        return (
            (self.cheapest, energy)
            if energy <= sums.min()
            else (np.full_like(self.cheapest, sums.argmin()), sums.min())
        )

    def cap(self, energy: float) -> None:
        """Lowers each term that alone exceeds a known energy, infinite ones too. The minimisers stay."""
        matrix, ceiling = self.pairwise.matrix, 2 * energy
        np.minimum(self.costs, ceiling, out=self.costs)
        smallest = matrix[matrix > 0].min() if matrix.size else self.pairwise.slope
        np.minimum(self.weights, float(ceiling) / float(smallest) if smallest else 0, out=self.weights)
        self.region_weight = min(self.region_weight, ceiling)
