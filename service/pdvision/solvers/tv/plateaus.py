"""Makes the plateaus of an iterate exactly flat.

An iterate ripples where the minimiser is flat, and the ripples are most of its duality gap.
Without them a tolerance is proven in a fraction of the iterations.
"""

from typing import Any

import numpy as np

from pdvision.solvers.sets import root
from pdvision.solvers.simd import allocating, inlined, kernel
from pdvision.solvers.tv.sweeps import Y_SLAB, Layout, X

_BOLDNESS = (0.03, 0.2, 1.0, 5.0)  # One round each: the surest joins come first.


@inlined
def _pool(plateaus: Any, a: int, b: int, flow: float, weight: float, boldness: float) -> bool:
    """Joins two plateaus if their edge, taken `boldness` times, has room for the flow that would level them.

    Returns whether they are still apart.
    """
    parent, sizes, levels = plateaus
    a, b = root(parent, a), root(parent, b)
    if a == b:
        return False
    jump, size = levels[b] - levels[a], sizes[a] + sizes[b]
    room = weight - flow if jump > 0 else weight + flow
    if abs(jump) * sizes[a] * sizes[b] > boldness * room * size:
        return True
    first = min(a, b)
    levels[first] = levels[a] + jump * sizes[b] / size
    parent[max(a, b)], sizes[first] = first, size
    return False


@kernel
def _spare_share(state: Any, weights: Any, layout: Layout, index: int, lane: int) -> float:
    """How far within its ellipsoid the isotropic dual of a pixel lies."""
    square = 0.0
    for axis in range(2 + (layout.rows > 1)):
        weight = weights[axis * layout.weight_plane + index * layout.weight_line + lane]
        for line in range(index * layout.channels, (index + 1) * layout.channels if weight else 0):
            square += (state[(Y_SLAB + axis) * layout.plane + line * layout.width + lane] / weight) ** 2
    return float(1 - np.sqrt(square))


@allocating
def flatten(state: Any, weights: Any, layout: Layout, width: int) -> Any:
    """x averaged over its plateaus."""
    plane, lines = layout.plane, layout.slabs * layout.rows * layout.channels
    row_size = layout.channels * layout.width
    levels = state[X * plane : (X + 1) * plane].copy()
    parent = np.arange(plane, dtype=np.int32)
    plateaus = parent, np.ones(plane, np.int32), levels
    # For each line and axis, the lanes whose edge still lies between two plateaus.
    axes = 2 + (layout.rows > 1)
    lanes, counts = np.empty(axes * lines * width, np.int32), np.empty((lines, axes), np.int32)
    for turn, boldness in enumerate(_BOLDNESS):
        read = kept = 0
        for line in range(lines):
            index, start = line // layout.channels, line * layout.width
            for axis in range(axes):
                step = (layout.rows * row_size, 1, row_size)[axis]
                if not turn:
                    last = (index // layout.rows + 1 == layout.slabs, False, (index + 1) % layout.rows == 0)[axis]
                    counts[line, axis] = 0 if last else width - (axis == 1)
                flows = state[(Y_SLAB + axis) * plane + start :]
                limits, before = weights[axis * layout.weight_plane + index * layout.weight_line :], kept
                for place in range(counts[line, axis]):
                    lane = lanes[read + place] if turn else place
                    flow, weight = flows[lane], limits[lane]
                    if layout.isotropic:
                        flow, weight = 0, weight * _spare_share(state, weights, layout, index, lane)
                    if _pool(plateaus, start + lane, start + lane + step, flow, weight, boldness):
                        lanes[kept] = lane
                        kept += 1
                read += counts[line, axis]
                counts[line, axis] = kept - before
    for at in range(plane):  # Parents precede their children.
        levels[at] = levels[parent[at]]
    return levels
