"""Moves all the excess of one sign towards the nearest excess of the other, in one pass over a network.

Where strong edges join weak costs, a little excess lies on every node, and an augmenting path for each would cross
the whole image. A wave carries all of it at once: it is push-relabel's push along exact distances. Excess that meets
on the way stays together, so waves in alternate directions leave few nodes with any.
"""

from typing import Any

from pdvision.progress import Progress
from pdvision.solvers.jit import kernel
from pdvision.solvers.mrf.cuts.network import Network, arcs_of, head, room, send, sister

_UNREACHED = -1
_NODES_PER_CHUNK = 2_000_000  # Under a tenth of a second between two calls of `progress`.


@kernel
def _list_targets(network: Network, side: int, distances: Any, order: Any) -> int:
    """Start `order` with the nodes that have that side's excess, and return their number."""
    count = 0
    for node in range(len(network.excess)):
        is_target = side * network.excess[node] > 0
        distances[node] = 0 if is_target else _UNREACHED
        order[count] = node
        count += is_target
    return count


@kernel
def _search_breadth_first(network: Network, side: int, distances: Any, order: Any, start: int, count: int) -> int:
    """Visit a chunk of `order` from `start`, append the nodes that this reaches, and return its new length."""
    for position in range(start, start + _NODES_PER_CHUNK):
        if position == count:
            break
        node = order[position]
        for arc in arcs_of(network, node):
            other = head(network, node, arc)
            if distances[other] == _UNREACHED and room(network, side, node, arc) > 0:
                distances[other] = distances[node] + 1
                order[count] = other
                count += 1
    return count


@kernel
def _push_inwards(network: Network, side: int, distances: Any, nodes: Any) -> None:
    """Let each node, from the last to the first, hand its excess to neighbours that are nearer to a target."""
    excess = network.excess
    for position in range(len(nodes) - 1, -1, -1):
        node = nodes[position]
        for arc in arcs_of(network, node):
            if excess[node] == 0:
                break
            other = head(network, node, arc)
            if distances[other] == distances[node] - 1:
                flow = -side * min(abs(excess[node]), room(network, side, other, sister(network, arc)))
                send(network, node, arc, flow)
                excess[node] -= flow
                excess[other] += flow


def send_wave(network: Network, side: int, distances: Any, order: Any, progress: Progress) -> None:
    """Move the other side's excess towards that of `side`. The two arrays are scratch, with an entry a node."""
    targets = _list_targets(network, side, distances, order)
    reached = targets
    visited = 0
    while visited < reached:
        progress(0)
        reached = _search_breadth_first(network, side, distances, order, visited, reached)
        visited += _NODES_PER_CHUNK
    for end in range(reached, targets, -_NODES_PER_CHUNK):
        progress(0)
        _push_inwards(network, side, distances, order[max(end - _NODES_PER_CHUNK, targets) : end])
