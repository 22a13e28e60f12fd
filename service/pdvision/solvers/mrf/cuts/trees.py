"""The max-flow algorithm of Boykov and Kolmogorov (2004).

Two search trees grow from the source and from the sink. Where they meet, flow is pushed from terminal to terminal.
The nodes that this cuts off from their tree are orphans, and look for a new parent.
"""

from typing import Any, NamedTuple

import numpy as np

from pdvision.solvers.jit import inlined, kernel
from pdvision.solvers.mrf.cuts.network import SINK, SOURCE, Network, arcs_of, head, room, send, sister

_FREE = 0  # The side of a node that is in neither tree.
_TERMINAL = -1  # The parent of a root.
_ORPHAN = -2  # The parent of an orphan.
_NO_ARC = -1
_UNREACHABLE = 2**30
_QUEUE_START, _QUEUE_END, _CLOCK, _STEPS = range(4)  # Places in `Trees.counters`.
_MEASURED_AT, _DISTANCE = range(2)  # Columns of `Trees.depth`.


class Trees(NamedTuple):
    """The state of the search, with an entry for each node."""

    side: Any
    parent: Any  # the arc that leads to it
    depth: Any  # the distance to the terminal, and the clock when that was last known to be right
    is_queued: Any
    queue: Any  # a ring of the nodes from which a tree may grow
    orphans: Any  # a ring too
    counters: Any

    @classmethod
    def for_network(cls, network: Network) -> "Trees":
        """Return the room for a search, which `plant` starts."""
        nodes = len(network.excess)
        return cls(
            side=np.empty(nodes, np.int8),
            parent=np.empty(nodes, np.int32 if network.listed else np.int8),
            depth=np.empty((nodes, 2), np.int32),
            is_queued=np.empty(nodes, np.int8),
            queue=np.empty(nodes + 1, np.int32),
            orphans=np.empty(nodes + 1, np.int32),
            counters=np.empty(4, np.int64),
        )


@inlined
def _next_in(ring: Any, position: int) -> int:
    return position + 1 if position + 1 < len(ring) else 0


@inlined
def _enqueue(trees: Trees, node: int) -> None:
    if not trees.is_queued[node]:
        trees.is_queued[node] = 1
        trees.queue[trees.counters[_QUEUE_END]] = node
        trees.counters[_QUEUE_END] = _next_in(trees.queue, trees.counters[_QUEUE_END])


@inlined
def _set_depth(trees: Trees, node: int, clock: int, distance: int) -> None:
    trees.depth[node, _MEASURED_AT] = clock
    trees.depth[node, _DISTANCE] = distance


@inlined
def _bottleneck(network: Network, trees: Trees, side: int, node: int) -> float:
    """Return the most that can flow between a node and its tree's terminal."""
    most = np.inf
    length = 0
    while trees.parent[node] != _TERMINAL:
        arc = trees.parent[node]
        node = head(network, node, arc)
        most = min(most, room(network, side, node, sister(network, arc)))
        length += 1
    trees.counters[_STEPS] += length
    return min(most, side * network.excess[node])


@inlined
def _push(network: Network, trees: Trees, side: int, node: int, flow: float, orphans: int) -> int:
    """Push flow between a node and its tree's terminal, and return the new number of orphans."""
    while trees.parent[node] != _TERMINAL:
        arc = trees.parent[node]
        above = head(network, node, arc)
        send(network, node, arc, -side * flow)
        if room(network, side, above, sister(network, arc)) == 0:
            trees.parent[node] = _ORPHAN
            trees.orphans[orphans] = node
            orphans += 1
        node = above
    network.excess[node] -= side * flow
    if network.excess[node] == 0:
        trees.parent[node] = _ORPHAN
        trees.orphans[orphans] = node
        orphans += 1
    return orphans


@inlined
def _distance_to_terminal(network: Network, trees: Trees, start: int, clock: int) -> int:
    """Return a node's distance, or `_UNREACHABLE` below an orphan. The nodes on the way remember theirs."""
    node = start
    walked = 0
    while trees.depth[node, _MEASURED_AT] != clock:
        if trees.parent[node] == _ORPHAN:
            trees.counters[_STEPS] += walked
            return _UNREACHABLE
        if trees.parent[node] == _TERMINAL:
            _set_depth(trees, node, clock, 1)
            break
        node = head(network, node, trees.parent[node])
        walked += 1
    trees.counters[_STEPS] += walked
    distance = walked + trees.depth[node, _DISTANCE]

    node = start
    for step in range(walked):
        _set_depth(trees, node, clock, distance - step)
        node = head(network, node, trees.parent[node])
    return distance


@inlined
def _find_parent(network: Network, trees: Trees, node: int, clock: int) -> bool:
    """Give an orphan the parent that is nearest to the terminal, and return whether there is one."""
    side = trees.side[node]
    nearest = _UNREACHABLE
    best = _NO_ARC
    for arc in arcs_of(network, node):
        other = head(network, node, arc)
        if trees.side[other] == side and room(network, side, other, sister(network, arc)) > 0:
            distance = _distance_to_terminal(network, trees, other, clock)
            if distance < nearest:
                nearest = distance
                best = arc
    if best == _NO_ARC:
        return False
    trees.parent[node] = best
    _set_depth(trees, node, clock, nearest + 1)
    return True


@inlined
def _adopt(network: Network, trees: Trees, orphans: int, clock: int) -> None:
    """Find each orphan a parent, or else free it, which orphans its children."""
    start = 0
    end = orphans
    while start != end:
        node = trees.orphans[start]
        start = _next_in(trees.orphans, start)
        trees.counters[_STEPS] += 1
        if _find_parent(network, trees, node, clock):
            continue
        side = trees.side[node]
        trees.side[node] = _FREE
        for arc in arcs_of(network, node):
            other = head(network, node, arc)
            if trees.side[other] != side:
                continue
            if room(network, side, other, sister(network, arc)) > 0:
                _enqueue(trees, other)
            if trees.parent[other] == sister(network, arc):
                trees.parent[other] = _ORPHAN
                trees.orphans[end] = other
                end = _next_in(trees.orphans, end)


@inlined
def _is_shortcut(trees: Trees, node: int, other: int) -> bool:
    """Return whether `other` would be nearer to the terminal with `node` as its parent."""
    is_as_recent = trees.depth[node, _MEASURED_AT] >= trees.depth[other, _MEASURED_AT]
    return is_as_recent and trees.depth[node, _DISTANCE] < trees.depth[other, _DISTANCE]


@inlined
def _grow(network: Network, trees: Trees, node: int) -> int:
    """Take a node's free neighbours into its tree. Return an arc that leads to the other tree, or `_NO_ARC`."""
    side = trees.side[node]
    if side == _FREE:
        return _NO_ARC
    for arc in arcs_of(network, node):
        if room(network, side, node, arc) <= 0:
            continue
        other = head(network, node, arc)
        if trees.side[other] == -side:
            return arc
        if trees.side[other] == _FREE:
            trees.side[other] = side
            _enqueue(trees, other)
        elif not _is_shortcut(trees, node, other):
            continue
        trees.parent[other] = sister(network, arc)
        _set_depth(trees, other, trees.depth[node, _MEASURED_AT], trees.depth[node, _DISTANCE] + 1)
    return _NO_ARC


@inlined
def _augment(network: Network, trees: Trees, node: int, arc: int) -> None:
    """Push as much as possible from terminal to terminal, through an arc from the source's tree to the sink's."""
    other = head(network, node, arc)
    from_source = _bottleneck(network, trees, SOURCE, node)
    to_sink = _bottleneck(network, trees, SINK, other)
    flow = min(room(network, SOURCE, node, arc), from_source, to_sink)
    send(network, node, arc, flow)
    orphans = _push(network, trees, SOURCE, node, flow, 0)
    orphans = _push(network, trees, SINK, other, flow, orphans)
    trees.counters[_CLOCK] += 1
    _adopt(network, trees, orphans, trees.counters[_CLOCK])


@inlined
def _mark_grid_frontier(network: Network, sides: Any, marks: Any) -> None:
    """Mark the roots that can reach beyond their own tree. These loops have no branches, and so vectorise."""
    for arc in range(len(network.steps)):
        first_tail = max(-network.steps[arc], 0)
        first_head = max(network.steps[arc], 0)
        tails = sides[first_tail : len(sides) - first_head]
        heads = sides[first_head:]
        residual = network.residual[arc, first_tail:]
        tail_marks = marks[first_tail:]
        head_marks = marks[first_head:]
        for node in range(len(tails)):
            tail_marks[node] |= (residual[node] > 0) & (tails[node] == SOURCE) & (heads[node] != SOURCE)
        for node in range(len(tails)):
            head_marks[node] |= (residual[node] > 0) & (heads[node] == SINK) & (tails[node] != SINK)


@inlined
def _mark_listed_frontier(network: Network, sides: Any, marks: Any) -> None:
    for node in range(len(sides)):
        side = sides[node]
        if side != _FREE:
            for arc in arcs_of(network, node):
                marks[node] |= sides[head(network, node, arc)] != side and room(network, side, node, arc) > 0


@kernel
def plant(network: Network, trees: Trees) -> None:
    """Start the search afresh: each node with an excess is a root."""
    for counter in range(len(trees.counters)):
        trees.counters[counter] = 0
    for node in range(len(trees.side)):
        trees.side[node] = (network.excess[node] > 0) - (network.excess[node] < 0)
        trees.parent[node] = _TERMINAL
        trees.is_queued[node] = 0
        _set_depth(trees, node, 0, 1)
    if len(network.listed):
        _mark_listed_frontier(network, trees.side, trees.is_queued)
    else:
        _mark_grid_frontier(network, trees.side, trees.is_queued)
    for node in range(len(trees.side)):
        if trees.is_queued[node]:
            trees.queue[trees.counters[_QUEUE_END]] = node
            trees.counters[_QUEUE_END] += 1


@kernel
def grow_and_augment(network: Network, trees: Trees, steps: int) -> bool:
    """Search for about so many steps from node to node, and return whether the flow is then maximal."""
    counters = trees.counters
    counters[_STEPS] = 0
    while counters[_QUEUE_START] != counters[_QUEUE_END] and counters[_STEPS] < steps:
        node = trees.queue[counters[_QUEUE_START]]
        arc = _grow(network, trees, node)
        counters[_STEPS] += 1
        if arc == _NO_ARC:
            trees.is_queued[node] = 0
            counters[_QUEUE_START] = _next_in(trees.queue, counters[_QUEUE_START])
        elif trees.side[node] == SOURCE:
            _augment(network, trees, node, arc)
        else:
            _augment(network, trees, head(network, node, arc), sister(network, arc))
    return counters[_QUEUE_START] == counters[_QUEUE_END]
