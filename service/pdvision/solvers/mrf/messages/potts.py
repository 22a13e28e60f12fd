"""Potts costs on any graph: TRW-S with a node's labels in vector lanes, and expansion moves where it is unsure."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pdvision.progress import Progress
from pdvision.solvers.jit import allocating, inlined, kernel
from pdvision.solvers.mrf.cuts.graph import Cut
from pdvision.solvers.simd import LANES, aligned_zeros, convert, least_lane, load, minimum, splat, store, whole_vectors

_NO_LABEL = 1e30
_DOUBT = 1.0  # A label is tried where its belief is within so many of the node's heaviest edge of the present one's.


class _Links(NamedTuple):
    """Edges are numbered by their earlier node. A node's edges to later ones start at `onward`, and its entries
    of `arriving`, the edges from earlier ones, at `backward`."""

    onward: Any
    backward: Any
    arriving: Any
    ends: Any
    weights: Any


@allocating
def _linked(edges: Any, weights: Any, nodes: int) -> Any:
    onward, backward = np.zeros(nodes + 2, np.uint32), np.zeros(nodes + 2, np.uint32)
    for edge in range(len(edges)):
        onward[min(edges[edge, 0], edges[edge, 1]) + 2] += 1
        backward[max(edges[edge, 0], edges[edge, 1]) + 2] += 1
    for node in range(nodes):
        onward[node + 2] += onward[node + 1]
        backward[node + 2] += backward[node + 1]
    arriving, ends, sorted_weights = np.empty(len(edges), np.uint32), np.empty_like(edges), np.empty_like(weights)
    for edge in range(len(edges)):
        low, high = min(edges[edge, 0], edges[edge, 1]), max(edges[edge, 0], edges[edge, 1])
        at = onward[low + 1]
        ends[at, 0], ends[at, 1], sorted_weights[at], arriving[backward[high + 1]] = low, high, weights[edge], at
        onward[low + 1] += 1
        backward[high + 1] += 1
    return _Links(onward[:-1], backward[:-1], arriving, ends, sorted_weights)


@inlined
def _gather(costs: Any, messages: Any, links: _Links, node: int, scratch: Any, both: bool) -> Any:
    """The node's costs and the messages from later nodes or from `both` sides. Returns the least."""
    width, least = costs.shape[1], splat(np.inf, scratch)
    for at in range(0, width, LANES):
        belief = convert(load(costs, node * width + at), scratch)
        for edge in range(links.onward[node], links.onward[node + 1]):
            belief = belief + convert(load(messages, np.intp(edge) * width + at), scratch)
        for entry in range(links.backward[node], links.backward[node + both]):
            belief = belief + convert(load(messages, np.intp(links.arriving[entry]) * width + at), scratch)
        store(scratch, at, belief)
        least = minimum(least, belief)
    return least


@kernel
def _sweep(costs: Any, messages: Any, links: _Links, factor: float, backwards: bool, scratch: Any) -> float:
    """As `trws.sweep`. `factor` scales the weights."""
    count, width = costs.shape
    shrink, bound = 1 - 2.0**-23 if scratch.itemsize > messages.itemsize else 1.0, 0.0
    for step in range(count):
        node = count - 1 - step if backwards else step
        lowest = _gather(costs, messages, links, node, scratch, True)
        later, earlier = (
            np.intp(links.onward[node + 1] - links.onward[node]),
            np.intp(links.backward[node + 1] - links.backward[node]),
        )
        sending = earlier if backwards else later
        chains: Any = max(earlier, later, 1)
        if sending < chains:
            bound += least_lane(lowest) * (1 - sending / chains)
        share = splat(1 / chains, scratch)
        for entry in range(sending):
            edge = np.intp(links.arriving[links.backward[node] + entry]) if backwards else links.onward[node] + entry
            lowest = splat(np.inf, scratch)
            for at in range(0, width, LANES):
                offered = share * load(scratch, at) - convert(load(messages, edge * width + at), scratch)
                store(scratch, width + at, offered)
                lowest = minimum(lowest, offered)
            least, ceiling = least_lane(lowest), splat(factor * links.weights[np.uintp(edge)], scratch)
            for at in range(0, width, LANES):
                sent = minimum(load(scratch, width + at) - least, ceiling)
                store(messages, edge * width + at, convert(sent * shrink, messages))
            bound += least
    return bound


@kernel
def _decode(costs: Any, messages: Any, links: _Links, factor: float, scratch: Any, count: int, labels: Any) -> None:
    """After a backward pass: each node takes its best label, given those of the nodes before it."""
    for node in range(len(labels)):
        _gather(costs, messages, links, node, scratch, False)
        for edge in links.arriving[links.backward[node] : links.backward[node + 1]]:
            scratch[labels[links.ends[edge, 0]]] -= factor * links.weights[edge]
        best = 0
        for label in range(1, count):
            best = label if scratch[label] < scratch[best] else best
        labels[node] = best


@kernel
def _doubts(costs: Any, messages: Any, links: _Links, factor: float, scratch: Any, labels: Any, doubted: Any) -> None:
    """Which labels the last messages leave in question."""
    for node in range(len(labels)):
        _gather(costs, messages, links, node, scratch, True)
        heaviest = 0.0
        for edge in range(links.onward[node], links.onward[node + 1]):
            heaviest = max(heaviest, links.weights[edge])
        for edge in links.arriving[links.backward[node] : links.backward[node + 1]]:
            heaviest = max(heaviest, links.weights[edge])
        for label in range(len(doubted)):
            doubted[label, node] = scratch[label] <= scratch[labels[node]] + _DOUBT * factor * heaviest


@allocating
def _move(costs: Any, links: _Links, labels: Any, label: int, free: Any, numbers: Any) -> Any:
    """The cut whose label 1 gives a `free` node that label. `numbers` is -1 throughout, before and after."""
    own, most = np.empty((2, len(free))), 0
    for at, node in enumerate(free):
        numbers[node], own[0, at], own[1, at] = at, costs[labels[node], node], costs[label, node]
        most += links.onward[node + 1] - links.onward[node]
    edges, weights, count = np.empty((np.intp(most), 2), np.uint32), np.empty(np.intp(most)), 0
    for at, node in enumerate(free):
        later = np.intp(links.onward[node + 1] - links.onward[node])
        for entry in range(later + np.intp(links.backward[node + 1] - links.backward[node])):
            edge = links.onward[node] + entry if entry < later else links.arriving[links.backward[node] + entry - later]
            other, weight = links.ends[edge, int(entry < later)], links.weights[edge]
            apart = weight * (labels[node] != labels[other])
            if numbers[other] < 0:
                own[0, at] += apart
                own[1, at] += weight * (labels[other] != label)
                continue
            own[0, at] += apart / 2
            if entry < later:
                edges[count, 0], edges[count, 1], weights[count] = at, numbers[other], weight - apart / 2
                count += 1
    numbers[free] = -1
    return own, edges[:count], weights[:count]


class PottsMessages:
    """`costs` is (labels, nodes), finite and 0 or more. `energy`, that of any labelling, sets the scale."""

    def __init__(
        self, costs: NDArray[Any], edges: NDArray[Any], weights: NDArray[Any], dtype: DTypeLike, energy: float
    ) -> None:
        (self._count, nodes), width = costs.shape, whole_vectors(len(costs))
        self._exact_costs, self._scale = costs, 2.0 ** max(math.frexp(energy / nodes)[1], -1000)
        factor = (1 - float(np.finfo(dtype).eps)) / self._scale  # Rounded down, so that the bound holds.
        self._costs = aligned_zeros(nodes * width, dtype).reshape(nodes, width)
        self._costs[:, self._count :] = _NO_LABEL
        np.multiply(costs.T, factor, out=self._costs[:, : self._count], casting="same_kind")
        self._links = _linked(edges, weights, nodes)
        self._state = self._costs, aligned_zeros(len(edges) * width, dtype), self._links, factor
        self._scratch, self._precise = aligned_zeros(2 * width, dtype), aligned_zeros(2 * width, np.float64)

    def iterate(self, count: int) -> float:
        """Returns a lower bound. The last pass is computed in float64, which makes it a proof."""
        for left in reversed(range(count)):
            _sweep(*self._state, False, self._scratch)
            bound = _sweep(*self._state, True, self._scratch if left else self._precise)
        return bound * self._scale

    def labelling(self) -> NDArray[np.int32]:
        labels = np.empty(len(self._costs), np.int32)
        _decode(*self._state, self._scratch, self._count, labels)
        return labels

    def expanded(self, labels: NDArray[np.int32], progress: Progress) -> NDArray[np.int32]:
        """After one move for each label."""
        labels, numbers = labels.copy(), np.full(len(labels), -1, np.int32)
        doubted = np.empty((self._count, len(labels)), bool)
        _doubts(*self._state, self._scratch, labels, doubted)
        for label in range(self._count):
            if len(free := np.flatnonzero(doubted[label] & (labels != label))):
                cut = Cut(*_move(self._exact_costs, self._links, labels, label, free, numbers))
                while not cut.iterate():
                    progress(0)
                labels[free[cut.labelling() > 0]] = label
        return labels
