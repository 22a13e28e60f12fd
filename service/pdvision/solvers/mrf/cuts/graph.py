"""The minimum cut of any graph whose edges cost the same both ways."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.progress import Progress
from pdvision.solvers.jit import allocating, kernel
from pdvision.solvers.mrf.cuts.maxflow import Cut
from pdvision.solvers.mrf.cuts.network import Arcs, Network

_LEVELLING_PASSES = 6
_RELAXATION = 0.8  # The share of the difference of two nodes' excess that flows. Half would make them equal.
# Consecutive edges share a node, and would wait for each other's result. So a block's edges are taken at a stride.
_BLOCK = 64
_STRIDE = 9


@allocating
def _list_arcs(edges: Any, nodes: int) -> Any:
    """Return two arcs for each edge, by a counting sort, and which of them leaves the edge's first node."""
    # Shifted by two while counting, and by one while placing. That leaves each node's start in its own entry.
    first = np.zeros(nodes + 2, np.uint32)
    for node in edges.ravel():
        first[node + 2] += 1
    for node in range(nodes):
        first[node + 2] += first[node + 1]
    heads = np.empty(2 * len(edges), np.uint32)
    sisters = np.empty(2 * len(edges), np.uint32)
    forward_arcs = np.empty(len(edges), np.uint32)
    for edge in range(len(edges)):
        one, other = edges[edge, 0], edges[edge, 1]
        forward, backward = first[one + 1], first[other + 1]
        first[one + 1] += 1
        first[other + 1] += 1
        heads[forward], heads[backward] = other, one
        sisters[forward], sisters[backward] = backward, forward
        forward_arcs[edge] = forward
    return Arcs(first[:-1], heads, sisters), forward_arcs


@kernel
def _level_excess(edges: Any, weights: Any, flows: Any, excess: Any) -> None:
    """Even the excess out along each edge once. That is ascent on ROF's dual, and leaves the search little to do."""
    for block in range(0, len(edges), _BLOCK):
        for step in range(_BLOCK):
            edge: Any = np.uintp(block + step * _STRIDE % _BLOCK)
            if edge < len(edges):
                one, other = edges[edge, 0], edges[edge, 1]
                wanted = flows[edge] + _RELAXATION * (excess[one] - excess[other])
                flow = min(max(wanted, -weights[edge]), weights[edge])
                excess[one] -= flow - flows[edge]
                excess[other] += flow - flows[edge]
                flows[edge] = flow


@allocating
def _residual(arcs: Arcs, forward_arcs: Any, weights: Any, flows: Any) -> Any:
    residual = np.empty(2 * len(flows))
    for edge in range(len(flows)):
        residual[forward_arcs[edge]] = weights[edge] - flows[edge]
        residual[arcs.sisters[forward_arcs[edge]]] = weights[edge] + flows[edge]
    return residual


@kernel
def _bound(costs: Any, arcs: Arcs, residual: Any) -> float:
    total = 0.0
    for node in range(costs.shape[1]):
        twice_outflow = 0.0
        for arc in range(arcs.first[node], arcs.first[node + 1]):
            twice_outflow += residual[arcs.sisters[arc]] - residual[arc]
        total += min(costs[0, node], costs[1, node] + twice_outflow / 2)
    return total


class GraphCut(Cut):
    """Two labels on a graph.

    `costs` is (2, nodes) and finite. `edges` is (edges, 2), and none joins a node to itself.
    """

    def __init__(
        self, costs: NDArray[np.float64], edges: NDArray[np.uint32], weights: NDArray[np.float64], progress: Progress
    ) -> None:
        self._costs = costs
        excess = costs[0] - costs[1]
        arcs, forward_arcs = _list_arcs(edges, len(excess))
        flows = np.zeros(len(edges))
        for _ in range(_LEVELLING_PASSES):
            progress(0)
            _level_excess(edges, weights, flows, excess)
        residual = _residual(arcs, forward_arcs, weights, flows)
        del flows, forward_arcs
        super().__init__(Network.of_graph(arcs, residual, excess))

    def labelling(self) -> NDArray[np.int32]:
        return self.source_side().astype(np.int32)

    def bound(self) -> float:
        return _bound(self._costs, self.network.arcs, self.network.residual[0])
