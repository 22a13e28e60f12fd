"""Makes the plateaus of an iterate exactly flat.

An iterate ripples where the minimiser is flat, and the ripples are most of its duality gap.
Without them a tolerance is proven in a fraction of the iterations.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.solvers.jit import inlined, kernel
from pdvision.solvers.sets import root
from pdvision.solvers.tv.cpu.sweeps import Y_SLAB, Layout, X
from pdvision.threads import run_in_spans

_FIRST_FACTOR, _LATER_FACTORS = 0.03, (0.2, 1.0, 5.0)  # One round each: the surest joins come first.
_BAND = 32  # Slabs that one thread joins in the first round. A fixed number keeps the result the same for any threads.
_CLIFF = 0.01  # A full edge across a larger jump stays between two plateaus.


@inlined
def _join(plateaus: Any, a: int, b: int, flow: float, weight: float, factor: float) -> int:
    """Of two roots, if their edge, taken `factor` times, has room for the flow that would level them.

    Returns the new root, -1 if they may yet be joined, or -2.
    """
    parent, sizes, levels = plateaus
    jump, size = levels[b] - levels[a], sizes[a] + sizes[b]
    room = weight - flow if jump > 0 else weight + flow
    if abs(jump) * sizes[a] * sizes[b] > factor * room * size:
        return -2 if room <= 0 and abs(jump) > _CLIFF else -1
    first = min(a, b)
    levels[first] = levels[a] + jump * sizes[b] / size
    parent[max(a, b)], sizes[first] = first, size
    return first


@kernel
def _spare_share(state: Any, weights: Any, layout: Layout, index: int, lane: int) -> float:
    """How far within its ellipsoid the isotropic dual of a pixel lies."""
    square = 0.0
    for axis in range(2 + (layout.rows > 1)):
        weight = weights[axis * layout.weight_plane + index * layout.weight_line + lane]
        for line in range(index * layout.channels, (index + 1) * layout.channels if weight else 0):
            square += (state[(Y_SLAB + axis) * layout.plane + line * layout.width + lane] / weight) ** 2
    return float(1 - np.sqrt(square))


@inlined
def _edge(state: Any, weights: Any, layout: Layout, axis: int, index: int, lane: int, at: int) -> tuple[Any, Any]:
    """The flow and the weight of the edge that leaves the value `at`."""
    weight = weights[np.uintp(axis * layout.weight_plane + index * layout.weight_line + lane)]
    if layout.isotropic:
        return state.dtype.type(0), state.dtype.type(weight * _spare_share(state, weights, layout, index, lane))
    return state[np.uintp((Y_SLAB + axis) * layout.plane + at)], weight


@inlined
def _step(layout: Layout, axis: int) -> int:
    row = layout.channels * layout.width
    return (layout.rows * row, 1, row)[axis]


@kernel
def _first_round(state: Any, weights: Any, layout: Layout, width: int, band: int, plateaus: Any, pending: Any) -> int:
    """Joins each value to those before it in the band. Lists the edges that are left, and returns their number."""
    parent, sizes, levels = plateaus
    first, count, factor = band * _BAND * layout.rows, 0, state.dtype.type(_FIRST_FACTOR)
    for index in range(first, min(first + _BAND * layout.rows, layout.slabs * layout.rows)):
        for line in range(index * layout.channels, (index + 1) * layout.channels):
            own = start = line * layout.width
            for at in range(start, start + layout.width):
                parent[at], sizes[at], levels[at] = at, 1, state[X * layout.plane + at]
            for lane in range(width):
                before, own = own, start + lane
                for axis, back, exists in (
                    (1, 0, lane > 0),
                    (0, layout.rows, index >= layout.rows),
                    (2, 1, index % layout.rows > 0),
                ):
                    if not exists:
                        continue
                    at, joined = start + lane - _step(layout, axis), -1
                    if index - back >= first:
                        other = before if axis == 1 else root(parent, at)
                        if other == own:
                            continue
                        flow, weight = _edge(state, weights, layout, axis, index - back, lane - (axis == 1), at)
                        joined = _join(plateaus, other, own, flow, weight, factor)
                    pending[count], count = 3 * np.uint32(at) + axis, count + (joined == -1)
                    own = joined if joined >= 0 else own
    return count


@kernel
def _later_round(state: Any, weights: Any, layout: Layout, plateaus: Any, pending: Any, factor: float) -> int:
    parent, kept, row = plateaus[0], 0, np.uint32(layout.channels * layout.width)
    for edge in pending:
        at, axis = np.int64(edge // 3), np.int64(edge % 3)
        a, b = root(parent, at), root(parent, at + _step(layout, axis))
        if a != b:
            index, lane = np.int64(np.uint32(at) // row), np.int64(np.uint32(at) % np.uint32(layout.width))
            flow, weight = _edge(state, weights, layout, axis, index, lane, at)
            pending[kept], kept = edge, kept + (_join(plateaus, a, b, flow, weight, state.dtype.type(factor)) == -1)
    return kept


@kernel
def _level(parent: Any, levels: Any) -> None:
    for at in range(len(parent)):  # Parents precede their children.
        levels[at] = levels[np.uintp(parent[at])]


def flatten(state: NDArray[Any], weights: NDArray[Any], layout: Layout, width: int) -> NDArray[Any]:
    """x averaged over its plateaus."""
    slab_size = layout.rows * layout.channels * layout.width
    size, bands, axes = layout.slabs * slab_size, -(-layout.slabs // _BAND), 2 + (layout.rows > 1)
    plateaus = np.empty(size, np.int32), np.empty(size, state.dtype), np.empty(layout.plane, state.dtype)
    plateaus[2][size:] = 0
    pending = list(np.empty((bands, axes * min(_BAND, layout.slabs) * slab_size), np.uint32))

    def first_round(span: range) -> None:
        for band in span:
            pending[band] = pending[band][: _first_round(state, weights, layout, width, band, plateaus, pending[band])]

    run_in_spans(first_round, bands)
    for factor in _LATER_FACTORS:
        pending = [edges[: _later_round(state, weights, layout, plateaus, edges, factor)] for edges in pending]
    _level(plateaus[0], plateaus[2])
    return plateaus[2]
