"""The max-flow algorithm of Boykov and Kolmogorov (2004), on a grid or on any graph.

Two search trees grow from the source and the sink; where they meet, flow is pushed, and nodes cut off look for a
new parent. On a grid, arc d leads from node n to n + steps[d], and d ^ 1 leads back.
"""

from typing import Any, NamedTuple

import numpy as np

from pdvision.solvers.jit import inlined, kernel

SOURCE, FREE, SINK = 1, 0, -1
_TERMINAL, _ORPHAN = -1, -2
_HEAD, _TAIL, _CLOCK = range(3)
_FAR = 2**30


class Arcs(NamedTuple):
    """Node n's are those from `first[n]` to `first[n + 1]`. An arc's sister leads back."""

    first: Any
    heads: Any
    sisters: Any


class Network(NamedTuple):
    """`residual` is what may still flow along each arc, and `excess` from the source or (< 0) to the sink.

    On a grid the first and last `max(steps)` nodes must be unconnected.
    """

    residual: Any  # (arcs, nodes) on a grid, and otherwise (1, arcs)
    excess: Any
    steps: Any
    arcs: Arcs
    listed: tuple[int, ...]  # Empty on a grid. Its length is part of the type, so each kind gets its own code.
    tree: Any
    parent: Any  # an arc
    depth: Any  # (when it was last known to be right, the distance to the terminal)
    waiting: Any
    queue: Any  # a ring of the nodes that may grow
    orphans: Any  # a ring too
    counters: Any

    @classmethod
    def _unplanted(cls, residual: Any, excess: Any, steps: Any, arcs: Arcs, listed: tuple[int, ...]) -> "Network":
        nodes = len(excess)
        (tree, waiting), parent = np.zeros((2, nodes), np.int8), np.zeros(nodes, np.int32 if listed else np.int8)
        (queue, orphans), depth = np.empty((2, nodes + 1), np.int32), np.zeros((nodes, 2), np.int32)
        state = tree, parent, depth, waiting, queue, orphans, np.zeros(3, np.int64)
        return cls(residual, excess, steps, arcs, listed, *state)

    @classmethod
    def empty(cls, nodes: int, steps: Any) -> "Network":
        residual, excess = np.zeros((len(steps), nodes)), np.zeros(nodes)
        return cls._unplanted(residual, excess, steps, Arcs(*np.empty((3, 0), np.uint32)), ())

    @classmethod
    def of_graph(cls, arcs: Arcs, residual: Any, excess: Any) -> "Network":
        return cls._unplanted(residual[None], excess, np.empty(0, np.int64), arcs, (0,))


@inlined
def _arcs(net: Network, node: int) -> range:
    if len(net.listed):
        return range(np.intp(net.arcs.first[node]), np.intp(net.arcs.first[node + 1]))
    return range(len(net.steps))


@inlined
def _head(net: Network, node: int, arc: int) -> Any:
    return np.intp(net.arcs.heads[np.uintp(arc)]) if len(net.listed) else node + net.steps[arc]


@inlined
def _sister(net: Network, arc: int) -> Any:
    return np.intp(net.arcs.sisters[np.uintp(arc)]) if len(net.listed) else arc ^ 1


@inlined
def _place(net: Network, node: int, arc: int) -> Any:
    return (np.uintp(0), np.uintp(arc)) if len(net.listed) else (np.uintp(arc), np.uintp(node))


@inlined
def _send(net: Network, node: int, arc: int, flow: float) -> None:
    net.residual[_place(net, node, arc)] -= flow
    net.residual[_place(net, _head(net, node, arc), _sister(net, arc))] += flow


@inlined
def _following(ring: Any, position: int) -> int:
    return position + 1 if position + 1 < len(ring) else 0


@inlined
def _wake(net: Network, node: int) -> None:
    if not net.waiting[node]:
        net.waiting[node] = 1
        net.queue[net.counters[_TAIL]] = node
        net.counters[_TAIL] = _following(net.queue, net.counters[_TAIL])


@inlined
def _outwards(net: Network, side: int, node: int, arc: int) -> float:
    """The room for a tree of that side to reach from `node` to its neighbour."""
    if side == SOURCE:
        return net.residual[_place(net, node, arc)]
    return net.residual[_place(net, _head(net, node, arc), _sister(net, arc))]


@inlined
def _bottleneck(net: Network, side: int, node: int) -> float:
    room = np.inf
    while net.parent[node] != _TERMINAL:
        arc = net.parent[node]
        node = _head(net, node, arc)
        room = min(room, _outwards(net, side, node, _sister(net, arc)))
    return min(room, side * net.excess[node])


@inlined
def _push(net: Network, side: int, node: int, flow: float, orphans: int) -> int:
    """Along the path to the terminal. Returns the new number of orphans."""
    while True:
        arc = net.parent[node]
        if arc == _TERMINAL:
            net.excess[node] -= side * flow
            above, room = -1, net.excess[node]
        else:
            above = _head(net, node, arc)
            _send(net, node, arc, -side * flow)
            room = _outwards(net, side, above, _sister(net, arc))
        if room == 0:
            net.parent[node], net.orphans[orphans] = _ORPHAN, node
            orphans += 1
        if above < 0:
            return orphans
        node = above


@inlined
def _distance(net: Network, start: int, clock: int) -> int:
    """To the terminal, remembered along the way; `_FAR` below an orphan."""
    node, distance = start, 0
    while net.depth[node, 0] != clock:
        if net.parent[node] == _ORPHAN:
            return _FAR
        if net.parent[node] == _TERMINAL:
            net.depth[node, 0], net.depth[node, 1] = clock, 1
            break
        node = _head(net, node, net.parent[node])
        distance += 1
    distance += net.depth[node, 1]
    node, left = start, distance
    while net.depth[node, 0] != clock:
        net.depth[node, 0], net.depth[node, 1] = clock, left
        node = _head(net, node, net.parent[node])
        left -= 1
    return distance


@inlined
def _adopt(net: Network, orphans: int, clock: int) -> int:
    """Returns how many nodes it handled."""
    head, tail, handled = 0, orphans, 0
    while head != tail:
        node = net.orphans[head]
        head, handled = _following(net.orphans, head), handled + 1
        side, nearest = net.tree[node], _FAR
        best = _ORPHAN
        for arc in _arcs(net, node):
            other = _head(net, node, arc)
            if net.tree[other] == side and _outwards(net, side, other, _sister(net, arc)) > 0:
                distance = _distance(net, other, clock)
                if distance < nearest:
                    nearest, best = distance, arc
        if best != _ORPHAN:
            net.parent[node], net.depth[node, 0], net.depth[node, 1] = best, clock, nearest + 1
            continue
        net.tree[node] = FREE
        for arc in _arcs(net, node):
            other = _head(net, node, arc)
            if net.tree[other] == side:
                if _outwards(net, side, other, _sister(net, arc)) > 0:
                    _wake(net, other)
                if net.parent[other] == _sister(net, arc):
                    net.parent[other], net.orphans[tail] = _ORPHAN, other
                    tail = _following(net.orphans, tail)
    return handled


@inlined
def _grow(net: Network, node: int) -> int:
    """Takes free neighbours into the tree. Returns an arc that leads to the other tree, or -1."""
    side = net.tree[node]
    for arc in _arcs(net, node):
        if _outwards(net, side, node, arc) > 0:
            other = _head(net, node, arc)
            if net.tree[other] == -side:
                return arc
            if net.tree[other] == FREE:
                net.tree[other] = side
                _wake(net, other)
            elif net.depth[other, 0] > net.depth[node, 0] or net.depth[other, 1] <= net.depth[node, 1]:
                continue
            net.parent[other] = _sister(net, arc)
            net.depth[other, 0], net.depth[other, 1] = net.depth[node, 0], net.depth[node, 1] + 1
    return -1


@kernel
def plant(net: Network) -> None:
    """Starts the trees at the nodes that a terminal reaches."""
    tree, excess, waiting = net.tree, net.excess, net.waiting
    for node in range(len(tree)):
        tree[node], net.parent[node], net.depth[node, 1] = (excess[node] > 0) - (excess[node] < 0), _TERMINAL, 1
    for direction in range(len(net.steps)):
        low, high = max(-net.steps[direction], 0), max(net.steps[direction], 0)
        tails, heads, room = tree[low : len(tree) - high], tree[high:], net.residual[direction, low:]
        tail_waits, head_waits = waiting[low:], waiting[high:]
        for node in range(len(tails)):
            tail_waits[node] |= (room[node] > 0) & (tails[node] == SOURCE) & (heads[node] != SOURCE)
        for node in range(len(tails)):
            head_waits[node] |= (room[node] > 0) & (heads[node] == SINK) & (tails[node] != SINK)
    for node in range(len(tree)):
        if len(net.listed) and tree[node] != FREE:
            for arc in _arcs(net, node):
                waiting[node] |= tree[_head(net, node, arc)] != tree[node] and _outwards(net, tree[node], node, arc) > 0
        if waiting[node]:
            waiting[node] = 0
            _wake(net, node)


@kernel
def augment(net: Network, work: int) -> bool:
    """Handles about `work` nodes. Returns whether the flow is then maximal, and the source's tree a minimum cut."""
    while net.counters[_HEAD] != net.counters[_TAIL] and work > 0:
        node = net.queue[net.counters[_HEAD]]
        arc = -1 if net.tree[node] == FREE else _grow(net, node)
        work -= 1
        if arc < 0:
            net.counters[_HEAD], net.waiting[node] = _following(net.queue, net.counters[_HEAD]), 0
            continue
        if net.tree[node] == SINK:
            node, arc = _head(net, node, arc), _sister(net, arc)
        other = _head(net, node, arc)
        flow = min(net.residual[_place(net, node, arc)], _bottleneck(net, SOURCE, node), _bottleneck(net, SINK, other))
        _send(net, node, arc, flow)
        net.counters[_CLOCK] += 1
        work -= _adopt(net, _push(net, SINK, other, flow, _push(net, SOURCE, node, flow, 0)), net.counters[_CLOCK])
    return net.counters[_HEAD] == net.counters[_TAIL]
