"""Sequential tree-reweighted message passing (Kolmogorov, 2006) on the vector nodes of `Strips`.

Each edge stores one message, the one last sent along it. A node's links come in pairs: for each
axis, the edge to the pixel before and the edge to the pixel after.
"""

from typing import Any, NamedTuple

import numpy as np

from pdvision.solvers.jit import inlined, kernel
from pdvision.solvers.mrf.messages.lanes import add_edge, cheapest, distance_transform
from pdvision.solvers.mrf.pairwise import Pairwise
from pdvision.solvers.simd import LANES, convert, load, minimum, prefetch, splat, store, total, widen


class Link(NamedTuple):
    order: Any  # 1 if the neighbour is visited later, -1 if earlier, 0 if there is none
    message: Any
    stride: Any  # from one label of the message to the next
    weight: Any
    neighbour: Any  # where an earlier neighbour's label is


_ORDER, _MESSAGE, _STRIDE, _WEIGHT, _NEIGHBOUR = range(5)
_PREFETCH_NODES = 3


@inlined
def _gather(state: Any, links: Any, node: int, count: int, scratch: Any, least_order: int, direction: int) -> None:
    """The node's costs plus the messages on its links of at least that order."""
    ahead = direction * _PREFETCH_NODES * count * LANES
    for at in range(0, count * LANES, LANES):
        prefetch(state, node * count * LANES + at + ahead)
        store(scratch, at, convert(load(state, node * count * LANES + at), scratch))
    for link in range(links.shape[1]):
        if links[node, link, _ORDER] and links[node, link, _ORDER] >= least_order:
            message, stride = links[node, link, _MESSAGE], links[node, link, _STRIDE]
            for label in range(count):
                prefetch(state, message + label * stride + ahead)
                arrived = convert(load(state, message + label * stride), scratch)
                store(scratch, label * LANES, load(scratch, label * LANES) + arrived)


@kernel
def sweep(
    state: Any, weights: Any, links: Any, pairwise: Pairwise, first: int, end: int, direction: int, scratch: Any
) -> float:
    """Passes messages along `direction`, and returns these nodes' part of the lower bound.

    Arithmetic is in the precision of `scratch`. Where that is finer than the state's, messages are
    rounded down, so that rounding cannot raise the bound.
    """
    count = len(scratch) // (3 * LANES)
    shrink = 1 - 2.0**-23 if scratch.itemsize > state.itemsize else 1.0
    bound = widen(splat(0, scratch))
    for node in range(first, end) if direction > 0 else range(end - 1, first - 1, -1):
        _gather(state, links, node, count, scratch, -1, direction)
        sending = receiving = 0
        for link in range(links.shape[1]):
            sending += links[node, link, _ORDER] == direction
            receiving += links[node, link, _ORDER] == -direction
        share = splat(1 / max(sending, receiving), scratch)
        if sending < receiving:
            least = load(scratch, 0)
            for at in range(LANES, count * LANES, LANES):
                least = minimum(least, load(scratch, at))
            bound = bound + widen(least) * (1 - sending / receiving)

        for link in range(links.shape[1]):
            if links[node, link, _ORDER] != direction:
                continue
            message, stride = links[node, link, _MESSAGE], links[node, link, _STRIDE]
            weight = convert(load(weights, links[node, link, _WEIGHT]), scratch)
            start, least = count * LANES, splat(np.inf, scratch)
            for label in range(count):
                offered = share * load(scratch, label * LANES) - convert(load(state, message + label * stride), scratch)
                store(scratch, start + label * LANES, offered)
                least = minimum(least, offered)
            start, least, ceiling = distance_transform(scratch, start, count, least, pairwise, link % 2, weight)
            for label in range(count):
                sent = minimum(load(scratch, start + label * LANES), ceiling) - least
                store(state, message + label * stride, convert(sent * shrink, state))
            bound = bound + widen(least)
    return total(bound)


@kernel
def decode(
    state: Any,
    weights: Any,
    links: Any,
    pairwise: Pairwise,
    first: int,
    end: int,
    scratch: Any,
    labels: Any,
    places: Any,
) -> None:
    """After a backward pass: each node takes its best label, given those of the nodes before it."""
    count = len(scratch) // (3 * LANES)
    for node in range(first, end):
        _gather(state, links, node, count, scratch, 1, 1)
        for link in range(links.shape[1]):
            if links[node, link, _ORDER] >= 0:
                continue
            weight, chosen = load(weights, links[node, link, _WEIGHT]), load(labels, links[node, link, _NEIGHBOUR])
            add_edge(scratch, 0, count, pairwise, link % 2, weight, chosen)
        store(labels, places[node], cheapest(scratch, 0, count))
