"""Potts costs on any graph: TRW-S with a node's labels in vector lanes, and expansion moves where it is unsure."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pdvision.progress import Progress
from pdvision.solvers.jit import allocating, inlined, kernel
from pdvision.solvers.mrf.cuts.graph import GraphCut
from pdvision.solvers.mrf.messages.lanes import ROUND_DOWN, cost_scale
from pdvision.solvers.simd import LANES, aligned_zeros, convert, least_lane, load, minimum, splat, store, whole_vectors

_NO_LABEL = 1e30  # The cost of the lanes that pad the labels to whole vectors.
_FIXED = -1  # The number of a node that an expansion move leaves alone.
_VALUES_PER_CHUNK = 100_000_000  # About a tenth of a second between two calls of `progress`.


class _Links(NamedTuple):
    """The edges, numbered in the order of their earlier node."""

    first_onward: Any  # Node n's edges to later nodes are those from `first_onward[n]` up to `first_onward[n + 1]`.
    first_arriving: Any  # Likewise for its entries of `arriving`.
    arriving: Any  # the edges, in the order of their later node
    ends: Any  # each edge's earlier and later node
    weights: Any


class _State(NamedTuple):
    costs: Any  # (nodes, labels padded to whole vectors)
    messages: Any  # the one last sent along each edge
    links: _Links
    factor: float  # brings the weights into the units of the costs


@allocating
def _link(edges: Any, weights: Any, nodes: int) -> Any:
    """Return the `_Links`, by two counting sorts."""
    # Shifted by two while counting, and by one while placing. That leaves each node's start in its own entry.
    first_onward = np.zeros(nodes + 2, np.uint32)
    first_arriving = np.zeros(nodes + 2, np.uint32)
    for edge in range(len(edges)):
        first_onward[min(edges[edge, 0], edges[edge, 1]) + 2] += 1
        first_arriving[max(edges[edge, 0], edges[edge, 1]) + 2] += 1
    for node in range(nodes):
        first_onward[node + 2] += first_onward[node + 1]
        first_arriving[node + 2] += first_arriving[node + 1]
    arriving = np.empty(len(edges), np.uint32)
    ends = np.empty_like(edges)
    sorted_weights = np.empty_like(weights)
    for edge in range(len(edges)):
        earlier = min(edges[edge, 0], edges[edge, 1])
        later = max(edges[edge, 0], edges[edge, 1])
        number = first_onward[earlier + 1]
        ends[number, 0], ends[number, 1] = earlier, later
        sorted_weights[number] = weights[edge]
        arriving[first_arriving[later + 1]] = number
        first_onward[earlier + 1] += 1
        first_arriving[later + 1] += 1
    return _Links(first_onward[:-1], first_arriving[:-1], arriving, ends, sorted_weights)


@inlined
def _onward_edges(links: _Links, node: int) -> range:
    return range(np.intp(links.first_onward[node]), np.intp(links.first_onward[node + 1]))


@inlined
def _arriving_entries(links: _Links, node: int) -> range:
    return range(np.intp(links.first_arriving[node]), np.intp(links.first_arriving[node + 1]))


@inlined
def _gather(state: _State, node: int, only_later: bool, belief: Any) -> Any:
    """Sum the node's costs and the messages on its edges, and return the least of each lane."""
    width = state.costs.shape[1]
    least = splat(np.inf, belief)
    for at in range(0, width, LANES):
        total = convert(load(state.costs, node * width + at), belief)
        for edge in _onward_edges(state.links, node):
            total = total + convert(load(state.messages, edge * width + at), belief)
        if not only_later:
            for entry in _arriving_entries(state.links, node):
                edge = np.intp(state.links.arriving[np.uintp(entry)])
                total = total + convert(load(state.messages, edge * width + at), belief)
        store(belief, at, total)
        least = minimum(least, total)
    return least


@inlined
def _send(state: _State, edge: int, share: Any, scratch: Any) -> float:
    """Send a share of the node's belief along an edge, and return the constant that the message leaves to the bound."""
    width = state.costs.shape[1]
    lowest = splat(np.inf, scratch)
    for at in range(0, width, LANES):
        offered = share * load(scratch, at) - convert(load(state.messages, edge * width + at), scratch)
        store(scratch, width + at, offered)
        lowest = minimum(lowest, offered)
    least = least_lane(lowest)
    ceiling = splat(state.factor * state.links.weights[np.uintp(edge)], scratch)
    shrink = ROUND_DOWN if scratch.itemsize > state.messages.itemsize else 1.0
    for at in range(0, width, LANES):
        sent = minimum(load(scratch, width + at) - least, ceiling)
        store(state.messages, edge * width + at, convert(sent * shrink, state.messages))
    return least


@kernel
def _sweep(state: _State, first: int, end: int, backwards: bool, scratch: Any) -> float:
    """Pass messages from those nodes, and return their part of the lower bound, as `trws.sweep` does on a grid."""
    bound = 0.0
    for visit in range(end - first):
        node = end - 1 - visit if backwards else first + visit
        lowest = _gather(state, node, False, scratch)
        onward = _onward_edges(state.links, node)
        arriving = _arriving_entries(state.links, node)
        sending = len(arriving) if backwards else len(onward)
        chains = max(len(arriving), len(onward), 1)
        if sending < chains:  # Some chains end here, and keep their share of the belief.
            bound += least_lane(lowest) * (1 - sending / chains)
        share = splat(1 / chains, scratch)
        for index in range(sending):
            edge = np.intp(state.links.arriving[arriving.start + index]) if backwards else onward.start + index
            bound += _send(state, edge, share, scratch)
    return bound


@kernel
def _decode(state: _State, first: int, end: int, scratch: Any, count: int, labels: Any) -> None:
    """After a backward pass, give each node its best label, given those of the nodes before it."""
    links = state.links
    for node in range(first, end):
        _gather(state, node, True, scratch)
        for entry in _arriving_entries(links, node):
            edge = np.intp(links.arriving[np.uintp(entry)])
            scratch[labels[links.ends[edge, 0]]] -= state.factor * links.weights[edge]
        best = 0
        for label in range(1, count):
            best = label if scratch[label] < scratch[best] else best
        labels[node] = best


@kernel
def _mark_candidates(state: _State, first: int, end: int, scratch: Any, labels: Any, is_candidate: Any) -> None:
    """Mark the labels whose belief is within the node's heaviest edge of its present label's."""
    links = state.links
    for node in range(first, end):
        _gather(state, node, False, scratch)
        heaviest = 0.0
        for edge in _onward_edges(links, node):
            heaviest = max(heaviest, links.weights[edge])
        for entry in _arriving_entries(links, node):
            edge = np.intp(links.arriving[np.uintp(entry)])
            heaviest = max(heaviest, links.weights[edge])
        for label in range(len(is_candidate)):
            is_candidate[label, node] = scratch[label] <= scratch[labels[node]] + state.factor * heaviest


@allocating
def _expansion_move(costs: Any, links: _Links, labels: Any, label: int, free: Any, numbers: Any) -> Any:
    """Return the costs, edges and weights of the cut whose label 1 gives a `free` node that label.

    `numbers` is scratch for each node's number in the cut. It is `_FIXED` throughout, before and after.
    """
    move_costs = np.empty((2, len(free)))
    most_edges = 0
    for number, node in enumerate(free):
        numbers[node] = number
        move_costs[0, number] = costs[labels[node], node]
        move_costs[1, number] = costs[label, node]
        most_edges += len(_onward_edges(links, node))
    edges = np.empty((most_edges, 2), np.uint32)
    weights = np.empty(most_edges)
    count = 0
    for number, node in enumerate(free):
        onward = _onward_edges(links, node)
        arriving = _arriving_entries(links, node)
        for index in range(len(onward) + len(arriving)):
            is_onward = index < len(onward)
            edge = onward.start + index if is_onward else np.intp(links.arriving[arriving.start + index - len(onward)])
            other = links.ends[edge, 1 if is_onward else 0]
            weight = links.weights[edge]
            present_cost = weight * (labels[node] != labels[other])
            if numbers[other] == _FIXED:
                move_costs[0, number] += present_cost
                move_costs[1, number] += weight * (labels[other] != label)
                continue
            move_costs[0, number] += present_cost / 2
            if is_onward:
                edges[count, 0], edges[count, 1] = number, numbers[other]
                weights[count] = weight - present_cost / 2
                count += 1
    numbers[free] = _FIXED
    return move_costs, edges[:count], weights[:count]


class PottsMessages:
    """The messages of a Potts graph.

    `costs` is (labels, nodes), finite and 0 or more. `energy`, that of any labelling, sets the scale.
    """

    def __init__(
        self,
        costs: NDArray[Any],
        edges: NDArray[Any],
        weights: NDArray[Any],
        dtype: DTypeLike,
        energy: float,
        progress: Progress,
    ) -> None:
        self._costs = costs
        self._progress = progress
        self._count, self._nodes = costs.shape
        self._scale, factor = cost_scale(energy / self._nodes, dtype)
        width = whole_vectors(self._count)
        padded = aligned_zeros(self._nodes * width, dtype).reshape(self._nodes, width)
        padded[:, self._count :] = _NO_LABEL
        np.multiply(costs.T, factor, out=padded[:, : self._count], casting="same_kind")
        progress(0)
        messages = aligned_zeros(len(edges) * width, dtype)
        self._state = _State(padded, messages, _link(edges, weights, self._nodes), factor)
        self._scratch = aligned_zeros(2 * width, dtype)
        self._precise_scratch = aligned_zeros(2 * width, np.float64)
        self._chunk = max(_VALUES_PER_CHUNK * self._nodes // (padded.size + messages.size), 1)

    def _chunks(self, backwards: bool = False) -> Iterator[tuple[int, int]]:
        """Yield the first node and the end of each chunk, and let the work be cancelled in between."""
        starts = range(0, self._nodes, self._chunk)
        for first in reversed(starts) if backwards else starts:
            self._progress(0)
            yield first, min(first + self._chunk, self._nodes)

    def _pass(self, backwards: bool, scratch: NDArray[Any]) -> float:
        return sum(_sweep(self._state, first, end, backwards, scratch) for first, end in self._chunks(backwards))

    def iterate(self, count: int) -> float:
        """Take so many iterations, and return a lower bound. The last pass is in float64, which makes it a proof."""
        for _ in range(count - 1):
            self._pass(False, self._scratch)
            self._pass(True, self._scratch)
        self._pass(False, self._scratch)
        return self._pass(True, self._precise_scratch) * self._scale

    def labelling(self) -> NDArray[np.int32]:
        """Return the labels that the messages suggest."""
        labels = np.empty(self._nodes, np.int32)
        for first, end in self._chunks():
            _decode(self._state, first, end, self._scratch, self._count, labels)
        return labels

    def expanded(self, labels: NDArray[np.int32]) -> NDArray[np.int32]:
        """Return the labels after one expansion move for each label, among the nodes that might take it."""
        labels = labels.copy()
        is_candidate = np.empty((self._count, self._nodes), bool)
        for first, end in self._chunks():
            _mark_candidates(self._state, first, end, self._scratch, labels, is_candidate)
        numbers = np.full(self._nodes, _FIXED, np.int32)
        for label in range(self._count):
            free = np.flatnonzero(is_candidate[label] & (labels != label))
            if not len(free):
                continue
            costs, edges, weights = _expansion_move(self._costs, self._state.links, labels, label, free, numbers)
            cut = GraphCut(costs, edges, weights, self._progress)
            while not cut.iterate(self._progress):
                pass
            labels[free[cut.source_side()]] = label
        return labels
