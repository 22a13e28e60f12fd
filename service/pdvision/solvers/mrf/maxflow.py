"""The max-flow algorithm of Boykov and Kolmogorov (2004), on a grid: neighbours are fixed steps apart.

Direction d leads from node n to n + steps[d], and d ^ 1 leads back. Two search trees grow from the
source and the sink; where they meet, flow is pushed, and nodes cut off look for a new parent.
"""

from typing import Any, NamedTuple

import numpy as np

from pdvision.solvers.jit import inlined, kernel

SOURCE, FREE, SINK = 1, 0, -1
_TERMINAL, _ORPHAN = -1, -2
_HEAD, _TAIL, _CLOCK = range(3)
_FAR = 2**30


class Network(NamedTuple):
    """`residual[d, n]` is what may still flow in direction d; its last row, from the source or (< 0) to the sink.

    The first and last `max(steps)` nodes must be unconnected.
    """

    residual: Any
    steps: Any
    tree: Any
    parent: Any  # a direction
    depth: Any  # (when it was last known to be right, the distance to the terminal)
    waiting: Any
    queue: Any  # a ring of the nodes that may grow
    orphans: Any  # a ring too
    counters: Any

    @classmethod
    def empty(cls, nodes: int, steps: Any) -> "Network":
        tree, parent, waiting = np.zeros((3, nodes), np.int8)
        queue, orphans = np.empty((2, nodes), np.int32)
        residual, depth = np.zeros((len(steps) + 1, nodes)), np.zeros((nodes, 2), np.int32)
        return cls(residual, steps, tree, parent, depth, waiting, queue, orphans, np.zeros(3, np.int64))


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
def _outwards(net: Network, side: int, node: int, direction: int) -> float:
    """The room for a tree of that side to reach from `node` to its neighbour."""
    if side == SOURCE:
        return net.residual[direction, node]
    return net.residual[direction ^ 1, node + net.steps[direction]]


@inlined
def _bottleneck(net: Network, side: int, node: int) -> float:
    room = np.inf
    while net.parent[node] != _TERMINAL:
        direction = net.parent[node]
        node += net.steps[direction]
        room = min(room, _outwards(net, side, node, direction ^ 1))
    return min(room, side * net.residual[-1, node])


@inlined
def _push(net: Network, side: int, node: int, flow: float, orphans: int) -> int:
    """Along the path to the terminal. Returns the new number of orphans."""
    while True:
        direction = net.parent[node]
        if direction == _TERMINAL:
            net.residual[-1, node] -= side * flow
            above, room = -1, net.residual[-1, node]
        else:
            above = node + net.steps[direction]
            net.residual[direction, node] += side * flow
            net.residual[direction ^ 1, above] -= side * flow
            room = _outwards(net, side, above, direction ^ 1)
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
        node += net.steps[net.parent[node]]
        distance += 1
    distance += net.depth[node, 1]
    node, left = start, distance
    while net.depth[node, 0] != clock:
        net.depth[node, 0], net.depth[node, 1] = clock, left
        node += net.steps[net.parent[node]]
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
        for direction in range(len(net.steps)):
            other = node + net.steps[direction]
            if net.tree[other] == side and _outwards(net, side, other, direction ^ 1) > 0:
                distance = _distance(net, other, clock)
                if distance < nearest:
                    nearest, best = distance, direction
        if best != _ORPHAN:
            net.parent[node], net.depth[node, 0], net.depth[node, 1] = best, clock, nearest + 1
            continue
        net.tree[node] = FREE
        for direction in range(len(net.steps)):
            other = node + net.steps[direction]
            if net.tree[other] == side:
                if _outwards(net, side, other, direction ^ 1) > 0:
                    _wake(net, other)
                if net.parent[other] == direction ^ 1:
                    net.parent[other], net.orphans[tail] = _ORPHAN, other
                    tail = _following(net.orphans, tail)
    return handled


@inlined
def _grow(net: Network, node: int) -> int:
    """Takes free neighbours into the tree. Returns a direction that leads to the other tree, or -1."""
    side = net.tree[node]
    for direction in range(len(net.steps)):
        if _outwards(net, side, node, direction) > 0:
            other = node + net.steps[direction]
            if net.tree[other] == -side:
                return direction
            if net.tree[other] == FREE:
                net.tree[other] = side
                _wake(net, other)
            elif net.depth[other, 0] > net.depth[node, 0] or net.depth[other, 1] <= net.depth[node, 1]:
                continue
            net.parent[other] = direction ^ 1
            net.depth[other, 0], net.depth[other, 1] = net.depth[node, 0], net.depth[node, 1] + 1
    return -1


@kernel
def plant(net: Network) -> None:
    """Starts the trees at the nodes that a terminal reaches."""
    tree, excess, waiting = net.tree, net.residual[-1], net.waiting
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
        if waiting[node]:
            waiting[node] = 0
            _wake(net, node)


@kernel
def augment(net: Network, work: int) -> bool:
    """Handles about `work` nodes. Returns whether the flow is then maximal, and the source's tree a minimum cut."""
    while net.counters[_HEAD] != net.counters[_TAIL] and work > 0:
        node = net.queue[net.counters[_HEAD]]
        direction = -1 if net.tree[node] == FREE else _grow(net, node)
        work -= 1
        if direction < 0:
            net.counters[_HEAD], net.waiting[node] = _following(net.queue, net.counters[_HEAD]), 0
            continue
        if net.tree[node] == SINK:
            node, direction = node + net.steps[direction], direction ^ 1
        other = node + net.steps[direction]
        flow = min(net.residual[direction, node], _bottleneck(net, SOURCE, node), _bottleneck(net, SINK, other))
        net.residual[direction, node] -= flow
        net.residual[direction ^ 1, other] += flow
        net.counters[_CLOCK] += 1
        work -= _adopt(net, _push(net, SINK, other, flow, _push(net, SOURCE, node, flow, 0)), net.counters[_CLOCK])
    return net.counters[_HEAD] == net.counters[_TAIL]
