"""Sequential tree-reweighted message passing (Kolmogorov, 2006) on the vector nodes of a `Layout`.

Each edge stores one message, the one last sent along it. A node's links come in pairs: for each
axis, the edge to the pixel before and the edge to the pixel after.
"""

from typing import Any, NamedTuple

import numpy as np

from pdvision.solvers.jit import inlined, kernel
from pdvision.solvers.mrf.messages.lanes import ROUND_DOWN, add_edge, cheapest, distance_transform
from pdvision.solvers.mrf.messages.layout import EARLIER, LATER
from pdvision.solvers.mrf.pairwise import Pairwise
from pdvision.solvers.simd import LANES, convert, load, minimum, prefetch, splat, store, total, widen

FORWARDS = LATER
BACKWARDS = EARLIER
SCRATCH_VECTORS = 3  # For each label: the node's belief, what it offers an edge, and what `distance_transform` needs.
_PREFETCH_NODES = 3


class State(NamedTuple):
    """The problem and its messages.

    An edge lies in the place of its second node, and in the lane of its first. So the first row reads its seams one
    lane earlier. In lane 0 that is the edge below the last strip, or the spare node: both have no weight.
    """

    costs: Any  # (nodes, labels, lanes)
    messages: Any  # (axes, 1 + nodes, labels, lanes)
    weights: Any  # (axes, 1 + nodes, lanes)
    steps: Any  # from a node to the next along each axis
    orders: Any  # as in `Schedule`
    pairwise: Pairwise


@inlined
def _edge(state: State, node: int, link: int) -> tuple[int, int]:
    """Return where a link's message and its weight start."""
    nodes, count, _ = state.costs.shape
    axis = link >> 1
    lane = 0
    if link & 1:
        node += state.steps[axis]
        if node >= nodes:
            node -= nodes
    elif axis == 0 and node < state.steps[0]:
        lane = -1
    place = axis * (nodes + 1) + 1 + node
    return place * count * LANES + lane, place * LANES + lane


@inlined
def _gather(state: State, node: int, only_later: bool, direction: int, belief: Any) -> None:
    """Sum the node's costs and the messages on its links."""
    size = state.costs.shape[1] * LANES
    ahead = direction * _PREFETCH_NODES * size
    for at in range(0, size, LANES):
        prefetch(state.costs, node * size + at + ahead)
        store(belief, at, convert(load(state.costs, node * size + at), belief))
    for link in range(state.orders.shape[1]):
        order = state.orders[node, link]
        if order == LATER or (order == EARLIER and not only_later):
            message, _ = _edge(state, node, link)
            for at in range(0, size, LANES):
                prefetch(state.messages, message + at + ahead)
                store(belief, at, load(belief, at) + convert(load(state.messages, message + at), belief))


@inlined
def _send(state: State, node: int, link: int, share: Any, scratch: Any) -> Any:
    """Send a share of the node's belief along a link, and return the constant that the message leaves to the bound."""
    count = state.costs.shape[1]
    size = count * LANES
    message, weight_at = _edge(state, node, link)
    weight = convert(load(state.weights, weight_at), scratch)
    least = splat(np.inf, scratch)
    for at in range(0, size, LANES):
        offered = share * load(scratch, at) - convert(load(state.messages, message + at), scratch)
        store(scratch, size + at, offered)
        least = minimum(least, offered)
    start, least, ceiling = distance_transform(scratch, size, count, least, state.pairwise, link & 1, weight)
    shrink = ROUND_DOWN if scratch.itemsize > state.messages.itemsize else 1.0
    for at in range(0, size, LANES):
        sent = minimum(load(scratch, start + at), ceiling) - least
        store(state.messages, message + at, convert(sent * shrink, state.messages))
    return least


@kernel
def sweep(state: State, nodes: Any, direction: int, scratch: Any) -> float:
    """Pass messages from those nodes along `direction`, and return their part of the lower bound.

    Arithmetic is in the precision of `scratch`. Where that is finer than the state's, messages are
    rounded down, so that rounding cannot raise the bound.
    """
    links = state.orders.shape[1]
    bound = widen(splat(0, scratch))
    for visit in range(len(nodes)):
        node = np.intp(nodes[visit if direction == FORWARDS else len(nodes) - 1 - visit])
        _gather(state, node, False, direction, scratch)
        sending = receiving = 0
        for link in range(links):
            sending += state.orders[node, link] == direction
            receiving += state.orders[node, link] == -direction
        if sending < receiving:  # Some chains end here, and keep their share of the belief.
            least = load(scratch, 0)
            for label in range(1, state.costs.shape[1]):
                least = minimum(least, load(scratch, label * LANES))
            bound = bound + widen(least) * (1 - sending / receiving)
        share = splat(1 / max(sending, receiving), scratch)
        for link in range(links):
            if state.orders[node, link] == direction:
                bound = bound + widen(_send(state, node, link, share, scratch))
    return total(bound)


@inlined
def _neighbours_labels(state: State, node: int, link: int, labels: Any) -> Any:
    step = state.steps[link >> 1]
    if not link & 1:
        return load(labels, (node - step) * LANES)
    if node + step < len(state.costs):
        return load(labels, (node + step) * LANES)
    return load(labels, (node + step - len(state.costs)) * LANES + 1)  # The next strip's first row.


@kernel
def decode(state: State, nodes: Any, scratch: Any, labels: Any) -> None:
    """After a backward pass, give each node its best label, given those of the nodes before it."""
    count = state.costs.shape[1]
    for visit in range(len(nodes)):
        node = np.intp(nodes[visit])
        _gather(state, node, True, FORWARDS, scratch)
        for link in range(state.orders.shape[1]):
            if state.orders[node, link] == EARLIER:
                weight = load(state.weights, _edge(state, node, link)[1])
                chosen = _neighbours_labels(state, node, link, labels)
                add_edge(scratch, 0, count, state.pairwise, link & 1, weight, chosen)
        store(labels, node * LANES, cheapest(scratch, 0, count))
