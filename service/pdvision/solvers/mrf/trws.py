"""Sequential tree-reweighted message passing (Kolmogorov, 2006) on the vector nodes of `Strips`.

Each edge stores one message, the one last sent along it. A node's links come in pairs: for each
axis, the edge to the pixel before and the edge to the pixel after.
"""

from typing import Any, NamedTuple

import numpy as np

from pdvision.solvers.mrf.pairwise import Pairwise
from pdvision.solvers.simd import (
    LANES,
    absolute,
    convert,
    inlined,
    kernel,
    load,
    minimum,
    prefetch,
    splat,
    store,
    total,
    where_less,
    widen,
)


class Link(NamedTuple):
    order: Any  # 1 if the neighbour is visited later, -1 if earlier, 0 if there is none
    message: Any
    stride: Any  # from one label of the message to the next
    weight: Any
    neighbour: Any  # where an earlier neighbour's label is


_ORDER, _MESSAGE, _STRIDE, _WEIGHT, _NEIGHBOUR = range(5)
_PREFETCH_NODES = 3


@inlined
def _entry(pairwise: Pairwise, link: int, own: int, other: int) -> float:
    return pairwise.matrix[own, other] if link % 2 else pairwise.matrix[other, own]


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


@inlined
def _spread_linearly(scratch: Any, start: int, count: int, step: Any) -> None:
    reached = load(scratch, start)
    for at in range(start + LANES, start + count * LANES, LANES):
        reached = minimum(reached + step, load(scratch, at))
        store(scratch, at, reached)
    for at in range(start + (count - 2) * LANES, start - LANES, -LANES):
        reached = minimum(reached + step, load(scratch, at))
        store(scratch, at, reached)


@inlined
def _spread_by_matrix(scratch: Any, start: int, count: int, pairwise: Pairwise, link: int, weight: Any) -> Any:
    """Into the next `count` vectors; returns their minimum."""
    least = splat(np.inf, scratch)
    for other in range(count):
        best = splat(np.inf, scratch)
        for own in range(count):
            best = minimum(best, load(scratch, start + own * LANES) + weight * _entry(pairwise, link, own, other))
        store(scratch, start + (count + other) * LANES, best)
        least = minimum(least, best)
    return least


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
            ceiling = weight * pairwise.ceiling
            if pairwise.matrix.size:
                least = _spread_by_matrix(scratch, start, count, pairwise, link, weight)
                start, ceiling = 2 * start, splat(np.inf, scratch)
            elif pairwise.ceiling > pairwise.slope:
                _spread_linearly(scratch, start, count, weight * pairwise.slope)
            for label in range(count):
                sent = minimum(load(scratch, start + label * LANES) - least, ceiling)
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
    count = len(scratch) // LANES
    for node in range(first, end):
        _gather(state, links, node, count, scratch, 1, 1)
        for link in range(links.shape[1]):
            if links[node, link, _ORDER] >= 0:
                continue
            weight, chosen = load(weights, links[node, link, _WEIGHT]), load(labels, links[node, link, _NEIGHBOUR])
            for own in range(count):
                cost = minimum(absolute(chosen - own) * pairwise.slope, pairwise.ceiling)
                for other in range(len(pairwise.matrix)):
                    cost = where_less(chosen, other, cost, _entry(pairwise, link, own, other))
                store(scratch, own * LANES, load(scratch, own * LANES) + weight * cost)
        least, best = load(scratch, 0), splat(0, scratch)
        for label in range(1, count):
            best = where_less(load(scratch, label * LANES), least, label, best)
            least = minimum(load(scratch, label * LANES), least)
        store(labels, places[node], best)
