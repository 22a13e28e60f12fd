"""A flow network, on a grid or on any graph, and how kernels walk its arcs.

On a grid, arc d leads from node n to n + steps[d], and arc d ^ 1 leads back. On any other graph, the arcs are listed.
"""

from typing import Any, NamedTuple

import numpy as np

from pdvision.solvers.jit import inlined

# The two sides of a cut. Each is also the sign of the excess that its terminal gives a node.
SOURCE = 1
SINK = -1


class Arcs(NamedTuple):
    """A graph's arcs, sorted by the node that they leave."""

    first: Any  # Node n's arcs are those from `first[n]` up to `first[n + 1]`.
    heads: Any  # the node that each arc leads to
    sisters: Any  # the arc that leads back


class Network(NamedTuple):
    """What may still flow along each arc, and between each node and a terminal."""

    residual: Any  # (arcs of a node, nodes) on a grid, and otherwise (1, arcs)
    excess: Any  # Positive: what the source may still send to the node. Negative: what the sink may still take.
    steps: Any
    arcs: Arcs
    # Empty on a grid. A tuple's length is part of its numba type, so each kind of network gets its own machine code.
    listed: tuple[int, ...]

    @classmethod
    def of_grid(cls, nodes: int, steps: Any) -> "Network":
        """Return a grid without any capacity yet. Its first and last `max(steps)` nodes must stay unconnected."""
        no_arcs = Arcs(*np.empty((3, 0), np.uint32))
        return cls(np.zeros((len(steps), nodes)), np.zeros(nodes), steps, no_arcs, listed=())

    @classmethod
    def of_graph(cls, arcs: Arcs, residual: Any, excess: Any) -> "Network":
        """Return the network of listed arcs."""
        return cls(residual[None], excess, np.empty(0, np.int64), arcs, listed=(0,))


@inlined
def arcs_of(network: Network, node: int) -> range:
    """Return the arcs that leave a node."""
    if len(network.listed):
        return range(np.intp(network.arcs.first[node]), np.intp(network.arcs.first[node + 1]))
    return range(len(network.steps))


@inlined
def head(network: Network, node: int, arc: int) -> Any:
    """Return the node that an arc leads to."""
    if len(network.listed):
        return np.intp(network.arcs.heads[np.uintp(arc)])
    return node + network.steps[arc]


@inlined
def sister(network: Network, arc: int) -> Any:
    """Return the arc that leads back."""
    if len(network.listed):
        return np.intp(network.arcs.sisters[np.uintp(arc)])
    return arc ^ 1


@inlined
def _index(network: Network, node: int, arc: int) -> Any:
    """Return an arc's place in `residual`. Unsigned indices spare numba its check for negative ones."""
    if len(network.listed):
        return np.uintp(0), np.uintp(arc)
    return np.uintp(arc), np.uintp(node)


@inlined
def send(network: Network, node: int, arc: int, flow: float) -> None:
    """Send flow along an arc, or against it if `flow` is negative."""
    network.residual[_index(network, node, arc)] -= flow
    network.residual[_index(network, head(network, node, arc), sister(network, arc))] += flow


@inlined
def room(network: Network, side: int, node: int, arc: int) -> float:
    """Return the capacity by which `side` reaches along an arc: the source with the flow, and the sink against it."""
    if side == SOURCE:
        return network.residual[_index(network, node, arc)]
    return network.residual[_index(network, head(network, node, arc), sister(network, arc))]
