"""A labelling problem on any graph, minimised by whatever is fastest for its kind."""

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.progress import Progress, silent
from pdvision.solvers.jit import kernel
from pdvision.solvers.mrf.cuts.graph import Cut
from pdvision.solvers.mrf.hypergraphs.cliques import Cliques, Pairs, Tables, pack
from pdvision.solvers.mrf.hypergraphs.monotone import ascend
from pdvision.solvers.mrf.lattice import lower_to_zero
from pdvision.solvers.mrf.messages.potts import PottsMessages
from pdvision.solvers.mrf.pairwise import Pairwise
from pdvision.solvers.mrf.search import LEAST_FLOAT32_TOLERANCE, PRECISE_SHARE, Labelling, Search

_CHUNK_VALUES = 300_000_000
Labels = NDArray[np.int32]


@kernel
def _energy(costs: Any, edges: Any, weights: Any, labels: Any) -> float:
    total = 0.0
    for node in range(len(labels)):
        total += costs[np.uintp(labels[node]), node]
    for edge in range(len(edges)):
        total += weights[edge] * (labels[edges[edge, 0]] != labels[edges[edge, 1]])
    return total


class _Potts:
    """As a `Lattice`: every term is lowered by its least value."""

    def __init__(self, costs: NDArray[Any], edges: NDArray[np.uint32], weights: NDArray[np.float64]) -> None:
        self.costs, self.edges, self.weights = np.array(costs, np.float64, order="C"), edges, weights
        least, self.cheapest = lower_to_zero(self.costs)
        self.floor = float(least.sum())

    def energy(self, labels: Labels) -> float:
        return _energy(self.costs, self.edges, self.weights, labels)

    def _cut(self, search: Search) -> None:
        cut = Cut(self.costs, self.edges, self.weights)
        while search.iterations < search.limit:
            search.progress(search.iterations / search.limit)
            search.iterations += 1
            if cut.iterate():
                break
        search.offer(labels := cut.labelling(), self.energy(labels))
        search.prove(cut.bound())

    def _pass_messages(self, search: Search) -> None:
        dtype = np.float64 if search.tolerance < LEAST_FLOAT32_TOLERANCE else np.float32
        messages = PottsMessages(self.costs, self.edges, self.weights, dtype, search.energy)
        work = (len(self.edges) + len(self.cheapest)) * max(len(self.costs), 16)
        next_expansion = 0
        for count in search.rounds(min(8, longest := max(_CHUNK_VALUES // work, 1)), longest):
            search.prove(messages.iterate(count))
            search.offer(labels := messages.labelling(), self.energy(labels))
            if search.iterations >= next_expansion or search.converged:
                search.offer(labels := messages.expanded(search.labels, search.progress), self.energy(labels))
                next_expansion = 2 * search.iterations

    def solve(self, tolerance: float | None, limit: int | None, start: Labels | None, progress: Progress) -> Labelling:
        search = Search(self.cheapest, self.energy(self.cheapest), self.floor, tolerance, limit, progress)
        with np.errstate(over="ignore"):
            sums = self.costs.sum(1)
        search.offer(np.full_like(self.cheapest, sums.argmin()), sums.min())
        if start is not None:
            search.offer(start, self.energy(start))
        while not search.converged and search.iterations < search.limit:
            ceiling = search.energy
            np.minimum(self.costs, 2 * ceiling, out=self.costs)
            np.minimum(self.weights, 2 * ceiling, out=self.weights)
            self._cut(search) if len(self.costs) == 2 else self._pass_messages(search)
            if search.energy > PRECISE_SHARE * ceiling:
                break
            search.bound = max(search.bound - 1e-13 * ceiling, 0)
        return search.result()


def _as_cut(unary: NDArray[Any], edges: NDArray[Any], tables: NDArray[Any]) -> _Potts | None:
    """Finite (edges, 2, 2) tables as a cost for unequal labels and unary ones, if they are submodular."""
    (a, b), (c, d) = tables.transpose(1, 2, 0)
    weights = ((b - a) + (c - d)) / 2
    if (weights < -1e-14 * np.abs(tables).max((1, 2), initial=0)).any():
        return None
    costs = np.array(unary, float)
    for label, ends, values in ((0, 0, a), (1, 0, c - weights), (1, 1, b - a - weights)):
        costs[label] += np.bincount(edges[:, ends], values, costs.shape[1])
    return _Potts(costs, np.ascontiguousarray(edges, np.uint32), weights.clip(0))


def minimise_tables(
    unary: NDArray[np.float64],
    groups: list[Tables],
    tolerance: float | None,
    max_iterations: int | None,
    start: Labels | None,
    progress: Progress,
) -> Labelling:
    """`unary` is (variables, labels). Two labels and submodular pairs make a cut."""
    factors, least = pack(groups), unary.min(1, keepdims=True)
    if unary.shape[1] == 2 and all(tuple(group.factors.integers) == (2, 2) for group in groups) and groups:
        capped, finite, cap = factors.capped(unary - least)
        if cut := _as_cut(finite.T, capped.nodes.reshape(-1, 2), capped.values.reshape(-1, 2, 2)):
            found, floor = cut.solve(0, max_iterations, start, progress), least.sum() + factors.floor
            if found.energy < cap / 2:
                return dataclasses.replace(found, energy=found.energy + floor, lower_bound=found.lower_bound + floor)
    return ascend(unary, factors, tolerance, max_iterations, progress, start)


@dataclasses.dataclass(frozen=True)
class Graph:
    """Σ costs[x_p, p] + Σ weights[e] V(x_p, x_q) over the edges e = (p, q), + the cost of any `cliques`."""

    costs: NDArray[Any]
    edges: NDArray[np.uint32]
    weights: NDArray[np.float64]
    pairwise: Pairwise
    cliques: tuple[Cliques, ...] = ()

    def _without_loops(self) -> "Graph":
        if not (loops := self.edges[:, 0] == self.edges[:, 1]).any():
            return self
        own = np.bincount(self.edges[loops, 0], self.weights[loops], self.costs.shape[1])
        labels = np.arange(len(self.costs))
        costs = self.costs + self.pairwise.between(labels, labels)[:, None] * own
        return dataclasses.replace(self, costs=costs, edges=self.edges[~loops], weights=self.weights[~loops])

    def solve(
        self,
        tolerance: float | None = None,
        max_iterations: int | None = None,
        start: Labels | None = None,
        progress: Progress = silent,
    ) -> Labelling:
        graph, (slope, ceiling, matrix, _) = self._without_loops(), self.pairwise
        costs, edges, weights, fast = graph.costs, graph.edges, graph.weights, None
        if not (self.cliques or matrix.size) and (len(costs) == 2 or ceiling <= slope):
            fast = _Potts(costs, edges, weights * min(slope, ceiling))
        elif not self.cliques and len(costs) == 2:
            fast = _as_cut(costs, edges, weights[:, None, None] * matrix)
        if fast:
            return fast.solve(tolerance, max_iterations, start, progress)
        if matrix.size:
            pairs = Pairs(edges, weights, matrix=matrix)
        else:
            pairs = Pairs(edges, slope * weights, truncation=ceiling / slope if slope else math.inf)
        unary = np.array(costs.T, np.float64, order="C")
        return ascend(unary, pack([pairs, *self.cliques]), tolerance, max_iterations, progress, start)


def compile_kernels() -> None:
    edges, costs = np.array([[0, 1], [1, 2], [0, 2]], np.uint32), np.eye(3)
    for labels in (2, 3):
        Graph(costs[:labels], edges, np.ones(3), Pairwise.truncated_linear(1)).solve()
