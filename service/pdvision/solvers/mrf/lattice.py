"""A labelling problem on a grid of pixels or voxels."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.solvers.jit import kernel
from pdvision.solvers.mrf.hypergraphs.cliques import Cliques, Pairs
from pdvision.solvers.mrf.pairwise import Pairwise, pair_cost
from pdvision.threads import run_in_spans

_BLOCK = 1024  # Pixels. A block's costs stay in the cache, and sums of blocks round less than one long sum.
_LEAST_BLOCKS_FOR_THREADS = 64


def _in_blocks(work: Any, pixels: int, *arguments: Any) -> None:
    """Call the kernel `work(*arguments, first, end)` on ranges of blocks that cover so many pixels."""
    blocks = math.ceil(pixels / _BLOCK)
    if blocks < _LEAST_BLOCKS_FOR_THREADS:
        work(*arguments, 0, blocks)
    else:
        run_in_spans(lambda span: work(*arguments, span.start, span.stop), blocks)


@kernel
def _block_energies(
    costs: Any, weights: Any, steps: Any, pairwise: Pairwise, labels: Any, energies: Any, first: int, end: int
) -> None:
    for block in range(first, end):
        start = block * _BLOCK
        own = labels[start : start + _BLOCK]
        energy = 0.0
        for pixel in range(len(own)):
            energy += costs[np.uintp(own[pixel]), np.uintp(start + pixel)]
        for axis in range(len(steps)):
            following = labels[start + steps[axis] :][: len(own)]
            edges = weights[axis, start:]
            for pixel in range(len(following)):
                energy += edges[pixel] * pair_cost(pairwise, own[pixel], following[pixel])
        energies[block] = energy


@kernel
def _lower_blocks(costs: Any, lowered: Any, all_least: Any, all_cheapest: Any, first: int, end: int) -> None:
    for start in range(first * _BLOCK, end * _BLOCK, _BLOCK):
        least = all_least[start : start + _BLOCK]
        cheapest = all_cheapest[start : start + _BLOCK]
        for label in range(len(costs)):
            given = costs[label, start:]
            for pixel in range(len(least)):
                is_cheaper = label == 0 or given[pixel] < least[pixel]
                cheapest[pixel] = label if is_cheaper else cheapest[pixel]
                least[pixel] = given[pixel] if is_cheaper else least[pixel]
        for label in range(len(costs)):
            given = costs[label, start:]
            result = lowered[label, start:]
            for pixel in range(len(least)):
                result[pixel] = given[pixel] - least[pixel]


def lowered_to_zero(costs: NDArray[Any]) -> tuple[NDArray[np.float64], float, NDArray[np.int32]]:
    """Return (labels, nodes) costs less each node's least, the sum of what that took, and the cheapest labels."""
    given = np.ascontiguousarray(costs, np.float32 if costs.dtype == np.float32 else np.float64).view()
    given.flags.writeable = False  # numba would compile the kernel for both kinds.
    nodes = given.shape[1]
    lowered = np.empty(given.shape)
    least = np.empty(nodes)
    cheapest = np.empty(nodes, np.int32)
    _in_blocks(_lower_blocks, nodes, given, lowered, least, cheapest)
    return lowered, float(least.sum()), cheapest


def _block_sums(values: NDArray[Any], crossing_axis: int | None = None) -> NDArray[Any]:
    """Return the sums over blocks of two pixels a side. Along `crossing_axis`, only edges that leave a block count."""
    sums = np.zeros([math.ceil(side / 2) for side in values.shape])
    offsets = [(1,) if axis == crossing_axis else (0, 1) for axis in range(values.ndim)]
    for corner in itertools.product(*offsets):
        part = values[*(slice(start, None, 2) for start in corner)]
        sums[*map(slice, part.shape)] += part
    return sums


class Lattice:
    """The energy Σ costs[x_p, p] + Σ weights[k, p] V(x_p, x_q) + the cost of mixed regions.

    Pixel q follows p along axis k. Arrays are flat over the pixels. Every term is lowered by its least value, and
    `floor` is the sum of those.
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
        self.costs, self.floor, self.cheapest = lowered_to_zero(costs.reshape(len(costs), -1))
        self.weights = np.zeros((len(self.space), self.costs.shape[1]))
        for axis, along in enumerate(self.weights):
            with_next = (slice(None),) * axis + (slice(-1),)
            edges = 1 if edge_weights is None else edge_weights[axis][with_next]
            np.multiply(edges, np.float64(weights[axis]), out=along.reshape(self.space)[with_next])

        self.pairwise = pairwise
        if pairwise.matrix.size:
            self.floor += float(pairwise.matrix.min() * self.weights.sum())
            self.pairwise = Pairwise.of_matrix(pairwise.matrix - pairwise.matrix.min())

        self.region_weight = region_weight if regions is not None else 0
        if regions is not None and region_weight:
            self.by_region = np.argsort(regions.ravel(), kind="stable")
            self.region_sizes = np.unique(regions, return_counts=True)[1]

    def halved(self) -> "Lattice":
        """Return the same energy, without regions, for labellings that are constant on blocks of two pixels a side."""
        labels = len(self.costs)
        costs = np.empty((labels, *(math.ceil(side / 2) for side in self.space)))

        def sum_costs(span: range) -> None:
            for label in span:
                costs[label] = _block_sums(self.costs[label].reshape(self.space))

        run_in_spans(sum_costs, labels)
        edges = [_block_sums(along.reshape(self.space), axis) for axis, along in enumerate(self.weights)]
        return Lattice(costs, (1,) * len(edges), np.stack(edges), self.pairwise)

    def pairs(self) -> list[Cliques]:
        """Return the edges as cliques, for the solvers of any hypergraph."""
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
        """Return the energy of a flat labelling, above `floor`."""
        energies = np.empty(math.ceil(len(labels) / _BLOCK))
        _in_blocks(_block_energies, len(labels), self.costs, self.weights, self.steps, self.pairwise, labels, energies)
        with np.errstate(over="ignore"):
            total = energies.sum()
        if self.region_weight:
            grouped = labels[self.by_region]
            starts = np.cumsum(self.region_sizes) - self.region_sizes
            is_mixed = np.minimum.reduceat(grouped, starts) != np.maximum.reduceat(grouped, starts)
            total += self.region_weight * np.count_nonzero(is_mixed)
        return float(total)

    def first_guess(self) -> tuple[NDArray[np.int32], float]:
        """Return the better of each pixel's cheapest label and one label for all, with its energy, which is finite."""
        with np.errstate(over="ignore"):
            uniform_energies = self.costs.sum(1)
        if self.pairwise.matrix.size:
            uniform_energies += self.weights.sum() * self.pairwise.matrix.diagonal()
        energy = self.energy(self.cheapest)
        if energy <= uniform_energies.min():
            return self.cheapest, energy
        return np.full_like(self.cheapest, uniform_energies.argmin()), uniform_energies.min()

    def cap(self, energy: float) -> None:
        """Lower each term that alone exceeds a known energy, infinite ones too. The minimisers stay the same."""
        ceiling = 2 * float(energy)
        np.minimum(self.costs, ceiling, out=self.costs)
        matrix = self.pairwise.matrix
        cheapest_pair = float(matrix[matrix > 0].min() if matrix.size else self.pairwise.slope)
        np.minimum(self.weights, ceiling / cheapest_pair if cheapest_pair else 0, out=self.weights)
        self.region_weight = min(self.region_weight, ceiling)
