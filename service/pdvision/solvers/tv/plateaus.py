"""Makes the plateaus of an iterate exactly flat.

An iterate ripples where the minimiser is flat, and the ripples are most of its duality gap.
Without them a tolerance is proven in a half to a quarter of the iterations.
"""

from typing import Any

import numpy as np

from pdvision.solvers.sets import root
from pdvision.solvers.simd import allocating, inlined
from pdvision.solvers.tv.sweeps import Y_LANE, Y_ROW, Y_SLAB, Layout, X


@inlined
def _is_flat(state: Any, plane: int, y: int, at: int, step: int, weight: float, slack: float) -> bool:
    """At the optimum an edge is flat wherever its dual is within the limit."""
    jump = abs(state[X * plane + at + step] - state[X * plane + at])
    return bool((abs(state[y * plane + at]) < weight) & (weight * jump <= slack))


@inlined
def _join(parent: Any, a: int, b: int) -> None:
    if parent[a] != parent[b]:
        a, b = root(parent, a), root(parent, b)
        parent[max(a, b)] = min(a, b)


@allocating
def flatten(state: Any, weights: Any, layout: Layout, width: int, slack: float) -> Any:
    """x averaged over each set of pixels that are joined by edges costing at most `slack`."""
    plane, row_size = layout.plane, layout.channels * layout.width
    slab_size = layout.rows * row_size
    size = layout.slabs * slab_size
    parent = np.arange(size, dtype=np.int32)
    for line in range(size // layout.width):
        index, start = line // layout.channels, line * layout.width
        w = index * layout.weight_line
        for lane in range(1, width):
            at = start + lane
            flat = _is_flat(state, plane, Y_LANE, at - 1, 1, weights[layout.weight_plane + w + lane - 1], slack)
            parent[at] = parent[at - 1] if flat else at
        for y, step, rows_back in ((Y_SLAB, slab_size, layout.rows), (Y_ROW, row_size, 1)):
            if (index // layout.rows if y == Y_SLAB else index % layout.rows) > 0:
                back = (y - Y_SLAB) * layout.weight_plane + w - rows_back * layout.weight_line
                for lane in range(width):
                    if _is_flat(state, plane, y, start + lane - step, step, weights[back + lane], slack):
                        _join(parent, start + lane - step, start + lane)

    # Parents precede their children, so one pass numbers the plateaus.
    plateaus = 0
    for at in range(size):
        if parent[at] == at:
            parent[at] = plateaus
            plateaus += 1
        else:
            parent[at] = parent[parent[at]]
    sums, counts = np.zeros(plateaus), np.zeros(plateaus, np.int32)
    for at in range(size):
        sums[parent[at]] += state[X * plane + at]
        counts[parent[at]] += 1
    sums /= counts
    result = np.zeros(plane, state.dtype)
    for at in range(size):
        result[at] = sums[parent[at]]
    return result
