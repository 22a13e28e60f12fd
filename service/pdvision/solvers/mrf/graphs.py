"""A labelling problem on any graph, minimised by whatever is fastest for its kind."""

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.progress import Progress, silent
from pdvision.solvers.jit import kernel
from pdvision.solvers.mrf.cuts.graph import GraphCut
from pdvision.solvers.mrf.hypergraphs.cliques import Cliques, Pairs, Tables, pack
from pdvision.solvers.mrf.hypergraphs.monotone import ascend
from pdvision.solvers.mrf.lattice import lowered_to_zero
from pdvision.solvers.mrf.messages.potts import PottsMessages
from pdvision.solvers.mrf.pairwise import Pairwise
from pdvision.solvers.mrf.search import LEAST_FLOAT32_TOLERANCE, Labelling, Search

_SHORTEST_ROUND = 8  # iterations
_ROUNDING = 1e-14  # A table is submodular if it fails by no more than this share of its largest cost.
Labels = NDArray[np.int32]


@kernel
def _potts_energy(costs: Any, edges: Any, weights: Any, labels: Any) -> float:
    total = 0.0
    for node in range(len(labels)):
        total += costs[np.uintp(labels[node]), node]
    for edge in range(len(edges)):
        total += weights[edge] * (labels[edges[edge, 0]] != labels[edges[edge, 1]])
    return total


class _PottsGraph:
    """A graph whose edges cost their weight where the labels differ. Costs are lowered as a `Lattice`'s are."""

    def __init__(self, costs: NDArray[Any], edges: NDArray[np.uint32], weights: NDArray[np.float64]) -> None:
        self.costs, self.floor, self.cheapest = lowered_to_zero(costs)
        self.edges = edges
        self.weights = weights

    def energy(self, labels: Labels) -> float:
        return _potts_energy(self.costs, self.edges, self.weights, labels)

    def _pass_messages(self, search: Search) -> None:
        dtype = np.float64 if search.tolerance < LEAST_FLOAT32_TOLERANCE else np.float32
        messages = PottsMessages(self.costs, self.edges, self.weights, dtype, search.energy, search.progress)
        next_expansion = 0
        for count in search.rounds(_SHORTEST_ROUND):
            search.prove(messages.iterate(count))
            labels = messages.labelling()
            search.offer(labels, self.energy(labels))
            if search.iterations >= next_expansion or search.converged:
                labels = messages.expanded(search.labels)
                search.offer(labels, self.energy(labels))
                next_expansion = 2 * search.iterations

    def solve(self, tolerance: float | None, limit: int | None, start: Labels | None, progress: Progress) -> Labelling:
        search = Search(self.cheapest, self.energy(self.cheapest), self.floor, tolerance, limit, progress)
        with np.errstate(over="ignore"):
            uniform_energies = self.costs.sum(1)
        search.offer(np.full_like(self.cheapest, uniform_energies.argmin()), uniform_energies.min())
        if start is not None:
            search.offer(start, self.energy(start))
        for cap in search.caps():
            np.minimum(self.costs, 2 * cap, out=self.costs)
            np.minimum(self.weights, 2 * cap, out=self.weights)
            if len(self.costs) == 2:
                GraphCut(self.costs, self.edges, self.weights, progress).solve(search, self.energy)
            else:
                self._pass_messages(search)
        return search.result()


def _as_cut(unary: NDArray[Any], edges: NDArray[Any], tables: NDArray[Any]) -> _PottsGraph | None:
    """Return finite (edges, 2, 2) tables as unary costs and a cost for unequal labels, or None unless submodular."""
    (cost_00, cost_01), (cost_10, cost_11) = tables.transpose(1, 2, 0)
    weights = ((cost_01 - cost_00) + (cost_10 - cost_11)) / 2
    if (weights < -_ROUNDING * np.abs(tables).max((1, 2), initial=0)).any():
        return None
    costs = np.array(unary, float)
    nodes = costs.shape[1]
    first, second = edges.T
    costs[0] += np.bincount(first, cost_00, nodes)
    costs[1] += np.bincount(first, cost_10 - weights, nodes)
    costs[1] += np.bincount(second, cost_01 - cost_00 - weights, nodes)
    return _PottsGraph(costs, np.ascontiguousarray(edges, np.uint32), weights.clip(0))


def minimise_tables(
    unary: NDArray[np.float64],
    groups: list[Tables],
    tolerance: float | None,
    max_iterations: int | None,
    start: Labels | None,
    progress: Progress,
) -> Labelling:
    """Minimise `unary` (variables, labels) plus the tables. Two labels and submodular pairs are solved by a cut."""
    factors = pack(groups)
    shapes = {tuple(group.factors.integers) for group in groups}
    if unary.shape[1] == 2 and shapes == {(2, 2)}:
        least = unary.min(1, keepdims=True)
        capped, finite_unary, cap = factors.capped(unary - least)
        cut = _as_cut(finite_unary.T, capped.nodes.reshape(-1, 2), capped.values.reshape(-1, 2, 2))
        found = cut.solve(0, max_iterations, start, progress) if cut else None
        if found and found.energy < cap / 2:
            floor = least.sum() + factors.floor
            return dataclasses.replace(found, energy=found.energy + floor, lower_bound=found.lower_bound + floor)
    return ascend(unary, factors, tolerance, max_iterations, progress, start)


@dataclasses.dataclass(frozen=True)
class Graph:
    """The energy Σ costs[x_p, p] + Σ weights[e] V(x_p, x_q) over the edges e = (p, q), + the cost of any `cliques`."""

    costs: NDArray[Any]
    edges: NDArray[np.uint32]
    weights: NDArray[np.float64]
    pairwise: Pairwise
    cliques: tuple[Cliques, ...] = ()

    def _without_loops(self) -> "Graph":
        """Return the same energy, where an edge from a node to itself has become part of its unary cost."""
        is_loop = self.edges[:, 0] == self.edges[:, 1]
        if not is_loop.any():
            return self
        loop_weights = np.bincount(self.edges[is_loop, 0], self.weights[is_loop], self.costs.shape[1])
        labels = np.arange(len(self.costs))
        costs = self.costs + self.pairwise.between(labels, labels)[:, None] * loop_weights
        return dataclasses.replace(self, costs=costs, edges=self.edges[~is_loop], weights=self.weights[~is_loop])

    def _as_potts(self) -> _PottsGraph | None:
        """Return the energy in the form that the fast solvers take, if it has one."""
        slope, ceiling, matrix, _ = self.pairwise
        is_binary = len(self.costs) == 2
        if self.cliques:
            return None
        if matrix.size:
            return _as_cut(self.costs, self.edges, self.weights[:, None, None] * matrix) if is_binary else None
        if is_binary or ceiling <= slope:
            return _PottsGraph(self.costs, self.edges, self.weights * min(slope, ceiling))
        return None

    def _pairs(self) -> Pairs:
        slope, ceiling, matrix, _ = self.pairwise
        if matrix.size:
            return Pairs(self.edges, self.weights, matrix=matrix)
        return Pairs(self.edges, slope * self.weights, truncation=ceiling / slope if slope else math.inf)

    def solve(
        self,
        tolerance: float | None = None,
        max_iterations: int | None = None,
        start: Labels | None = None,
        progress: Progress = silent,
    ) -> Labelling:
        """Return a labelling with a lower bound. It is no worse than `start`."""
        graph = self._without_loops()
        potts = graph._as_potts()
        if potts:
            return potts.solve(tolerance, max_iterations, start, progress)
        unary = np.array(graph.costs.T, np.float64, order="C")
        return ascend(unary, pack([graph._pairs(), *graph.cliques]), tolerance, max_iterations, progress, start)


def compile_kernels() -> None:
    """Compile the kernels of cuts and of Potts costs on listed edges."""
    edges = np.array([[0, 1], [1, 2], [0, 2]], np.uint32)
    costs = np.eye(3)
    for labels in (2, 3):
        Graph(costs[:labels], edges, np.ones(3), Pairwise.truncated_linear(1)).solve()
    GraphCut(costs[:2], edges, np.ones(3), silent).send_waves(silent)
