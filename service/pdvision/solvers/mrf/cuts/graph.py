"""The minimum cut of any graph whose edges cost the same both ways."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.solvers.jit import allocating, kernel
from pdvision.solvers.mrf.cuts import maxflow

_LEVELLING_PASSES, _RELAXATION = 6, 0.8


@allocating
def listed_arcs(edges: Any, nodes: int) -> Any:
    """The `Arcs`, and each edge's arc from its first node."""
    first = np.zeros(nodes + 2, np.uint32)
    for node in edges.ravel():
        first[node + 2] += 1
    for node in range(nodes):
        first[node + 2] += first[node + 1]
    heads, sisters = np.empty(2 * len(edges), np.uint32), np.empty(2 * len(edges), np.uint32)
    forwards = np.empty(len(edges), np.uint32)
    for edge in range(len(edges)):
        one, other = edges[edge, 0], edges[edge, 1]
        there, back = first[one + 1], first[other + 1]
        first[one + 1], first[other + 1] = there + 1, back + 1
        heads[there], heads[back], sisters[there], sisters[back], forwards[edge] = other, one, back, there, there
    return maxflow.Arcs(first[:-1], heads, sisters), forwards


@allocating
def _levelled(edges: Any, weights: Any, arcs: Any, forwards: Any, excess: Any) -> Any:
    """Evens the excess out along the edges. That is ascent on ROF's dual, and leaves the search little to do."""
    flows, residual = np.zeros(len(edges)), np.empty(2 * len(edges))
    blocks = -(-len(edges) // 64)
    for _ in range(_LEVELLING_PASSES):
        for block in range(blocks):
            for step in range(64):  # Edges in a row share a node, and would wait for each other.
                edge: Any = np.uintp(64 * block + (step * 9 & 63))
                if edge < len(edges):
                    one, other = edges[edge, 0], edges[edge, 1]
                    wanted = flows[edge] + _RELAXATION * (excess[one] - excess[other])
                    flow = min(max(wanted, -weights[edge]), weights[edge])
                    excess[one] -= flow - flows[edge]
                    excess[other] += flow - flows[edge]
                    flows[edge] = flow
    for edge in range(len(edges)):
        residual[forwards[edge]] = weights[edge] - flows[edge]
        residual[arcs.sisters[forwards[edge]]] = weights[edge] + flows[edge]
    return residual


@kernel
def _bound(costs: Any, arcs: Any, residual: Any) -> float:
    total = 0.0
    for node in range(costs.shape[1]):
        outflow = 0.0
        for arc in range(arcs.first[node], arcs.first[node + 1]):
            outflow += residual[arcs.sisters[arc]] - residual[arc]
        total += min(costs[0, node], costs[1, node] + outflow / 2)
    return total


class Cut:
    """`costs` is (2, nodes) and finite. `edges` is (edges, 2) in uint32, and none joins a node to itself."""

    def __init__(self, costs: NDArray[np.float64], edges: NDArray[np.uint32], weights: NDArray[np.float64]) -> None:
        self._costs, excess = costs, costs[0] - costs[1]
        arcs, forwards = listed_arcs(edges, len(excess))
        self._net = maxflow.Network.of_graph(arcs, _levelled(edges, weights, arcs, forwards, excess), excess)
        maxflow.plant(self._net)

    def iterate(self) -> bool:
        """An iteration is about one visit to every node. Returns whether the cut is minimal."""
        return maxflow.augment(self._net, max(len(self._net.tree), 100_000))

    def labelling(self) -> NDArray[np.int32]:
        return (self._net.tree == maxflow.SOURCE).astype(np.int32)

    def bound(self) -> float:
        """Any flows within their capacities give one."""
        return _bound(self._costs, self._net.arcs, self._net.residual[0])
