"""Makes the plateaus of an iterate exactly flat.

An iterate ripples where the minimiser is flat, and the ripples are most of its duality gap. Without them a tolerance is
proven in a fraction of the iterations. Nothing here needs to be exact, since the result's energy is measured.

Plateaus begin as runs of nearly equal values across the slabs. Two plateaus join if the border between them has room
for the flow that would level them. If it has not, they get what flow it has room for, which brings their levels closer.
"""

import math
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from pdvision.progress import Progress
from pdvision.solvers.jit import inlined, kernel
from pdvision.solvers.simd import (
    LANES,
    absolute,
    bits_where_less,
    load,
    maximum,
    minimum,
    splat,
    sqrt,
    store,
    where_less,
)
from pdvision.solvers.tv.cpu.layout import ACROSS_ROWS, ACROSS_SLABS, ALONG_LANES, Y_SLAB, Layout, X, locate
from pdvision.threads import run_in_spans

# Each round joins the plateaus that need at most this share of their border's room, so the surest joins come first.
# Pushes add up the rooms of a border's parts. Without them, a share above 1 stands in for the other parts.
_SHARES_WITH_PUSHES = (0.001, 0.01, 0.1, 1, 1)
_SHARES_WITHOUT_PUSHES = (0.03, 0.2, 1, 5)
_ROUNDS_WITHIN_BANDS = 2
# A band is the work of one thread. Its size does not depend on the number of threads, and so the result does not.
_BAND_SLABS = 32
_FEWEST_BAND_VALUES, _MOST_BAND_VALUES = 16_384, 1_000_000
_FEWEST_BAND_SLABS = 4
_UPDATES_PER_VALUE = 20  # What a value costs, in the units of `run_in_spans`.
_CLIFF = 0.01  # A full border across a larger jump stays between two plateaus.
_TINY = 1e-30

# Two values, and how much the flow between their plateaus can rise and fall.
_BORDER = np.dtype([("near", np.uint32), ("far", np.uint32), ("rise", np.float32), ("fall", np.float32)])


@inlined
def _slab_size(layout: Layout) -> int:
    return layout.rows * layout.channels * layout.width


@kernel
def _find_runs(state: Any, weights: Any, layout: Layout, plateaus: Any, first: int, last: int, ripple: float) -> None:
    """Make a plateau of each run of values that step by less than `ripple` from slab to slab. Its last is its root."""
    parents, sizes, levels = plateaus
    step = _slab_size(layout)
    x_plane = X * layout.plane
    for at in range(first * step, (first + 1) * step, LANES):
        store(sizes, at, splat(1, sizes))
        store(levels, at, load(state, x_plane + at))
    for slab in range(first, last - 1):
        for row in range(layout.rows):
            start, weights_at, _, _ = locate(layout, slab, row)
            for channel in range(layout.channels):
                for lane in range(0, layout.width, LANES):
                    at = start + channel * layout.width + lane
                    below = load(state, x_plane + at + step)
                    allowed = minimum(load(weights, weights_at + lane), ripple)  # No run crosses a weight of 0.
                    size_above = where_less(absolute(below - load(state, x_plane + at)), allowed, load(sizes, at), 0)
                    store(sizes, at + step, size_above + 1)
                    store(levels, at + step, below + (load(levels, at) - below) * size_above / (size_above + 1))

    for at in range((last - 1) * step, last * step):
        parents[np.uintp(at)] = at
    for slab in range(last - 2, first - 1, -1):
        here = parents[slab * step : (slab + 1) * step]
        parents_below = parents[(slab + 1) * step :]
        sizes_below = sizes[(slab + 1) * step :]
        for place in range(step):
            parent_below = parents_below[place]
            here[place] = parent_below if sizes_below[place] > 1 else np.uint32(slab * step + place)


@inlined
def _rooms(state: Any, weights: Any, layout: Layout, axis: int, row_at: int, weights_at: int, at: int) -> Any:
    """Return how much the flow can rise and fall along the edges that leave `at`. Its first channel is `row_at`."""
    weight = load(weights, axis * layout.weight_plane + weights_at)
    if not layout.isotropic:
        flow = load(state, (Y_SLAB + axis) * layout.plane + at)
        return weight - flow, weight + flow
    # A pixel's flows share one ellipsoid. Each gets the share of its weight that is left to the surface.
    squares = splat(0, state)
    for other in range(3 if layout.rows > 1 else 2):
        radius = maximum(load(weights, other * layout.weight_plane + weights_at), _TINY)
        for channel in range(layout.channels):
            share = load(state, (Y_SLAB + other) * layout.plane + row_at + channel * layout.width) / radius
            squares = squares + share * share
    room = weight * maximum(1 - sqrt(squares), 0)
    return room, room


@inlined
def _are_doubtful(state: Any, layout: Layout, at: int, step: int, rise: Any, fall: Any) -> int:
    """Return a bit for each edge from the vector at `at` that may yet lie within a plateau."""
    jump = absolute(load(state, X * layout.plane + at + step) - load(state, X * layout.plane + at))
    is_weighted = bits_where_less(splat(0, state), rise + fall)
    has_room = bits_where_less(splat(0, state), minimum(rise, fall))
    return has_room | (is_weighted & bits_where_less(jump, _CLIFF))


@inlined
def _append(borders: Any, count: int, chosen: int, at: int, step: int, sums: Any, sums_at: int) -> int:
    """List the edges whose bits are `chosen`. `sums` has their rises at `sums_at`, and their falls a vector later."""
    while chosen:
        lane = trailing_zeros(chosen)
        chosen &= chosen - 1
        border = borders[np.uintp(count)]
        border.near = at + lane
        border.far = at + lane + step
        border.rise = sums[np.uintp(sums_at + lane)]
        border.fall = sums[np.uintp(sums_at + LANES + lane)]
        count += 1
    return count


@kernel
def _list_borders(
    state: Any, weights: Any, layout: Layout, sizes: Any, axis: int, first: int, last: int, sums: Any, borders: Any
) -> int:
    """List the borders between runs along one axis, in the slabs from `first` to `last`, and return their number.

    The edges between two runs that lie side by side make one border. `sums` adds up their rooms, and must be zero.
    Without `sizes`, every value is taken to begin a run.
    """
    count = 0
    for slab in range(last - 1, first - 1, -1):
        for row in range(layout.rows):
            start, weights_at, next_slab, next_row = locate(layout, slab, row)
            step = (next_slab, 1, next_row)[axis]
            if step == 0:
                continue
            for channel in range(layout.channels):
                for lane in range(0, layout.width, LANES):
                    at = start + channel * layout.width + lane
                    sums_at = 2 * (at - slab * _slab_size(layout))
                    rise, fall = _rooms(state, weights, layout, axis, start + lane, weights_at + lane, at)
                    # A size of 1 marks the first value of a run, where the border ends.
                    shorter = load(sizes, at + step) if len(sizes) else splat(1, state)
                    if axis != ACROSS_SLABS:
                        shorter = minimum(shorter, load(sizes, at))
                        rise = rise + load(sums, sums_at)
                        fall = fall + load(sums, sums_at + LANES)
                    store(sums, sums_at, rise)
                    store(sums, sums_at + LANES, fall)
                    chosen = bits_where_less(shorter, 2) & _are_doubtful(state, layout, at, step, rise, fall)
                    count = _append(borders, count, chosen, at, step, sums, sums_at)
                    store(sums, sums_at, where_less(shorter, 2, 0, rise))
                    store(sums, sums_at + LANES, where_less(shorter, 2, 0, fall))
    return count


@inlined
def _root(parents: Any, member: Any) -> Any:
    """Return the root of a value's plateau. It is seldom over two steps away, so those are taken without a test."""
    member = parents[parents[member]]
    while parents[member] != member:
        parents[member] = parents[parents[member]]
        member = parents[member]
    return member


@kernel
def _join_round(plateaus: Any, borders: Any, share: Any, pushes: bool) -> int:
    """Join the plateaus that need at most `share` of their border's room, and let the others use it if `pushes`.

    The borders that are still in doubt move to the front. Return their number.
    """
    parents, sizes, levels = plateaus
    kept = 0
    for number in range(len(borders)):
        border = borders[number]
        near, far = _root(parents, border.near), _root(parents, border.far)
        if near == far:
            continue
        jump = levels[far] - levels[near]
        rise, fall = border.rise, border.fall
        room = rise if jump > 0 else fall
        if room > 0:
            near_size, far_size = sizes[near], sizes[far]
            size = near_size + far_size
            moment = jump * (near_size * far_size)  # Over `size`, it is the flow that levels the two.
            if abs(moment) <= room * (share * size):
                joined = max(near, far)
                levels[joined] = levels[near] + jump * (far_size / size)
                sizes[joined] = size
                parents[min(near, far)] = joined
                continue
            if pushes:
                flow = min(max(moment / size, -fall), rise)
                levels[near] += flow / near_size
                levels[far] -= flow / far_size
                rise -= flow
                fall += flow
        elif abs(jump) > _CLIFF:
            continue
        moved = borders[np.uintp(kept)]
        moved.near, moved.far, moved.rise, moved.fall = near, far, rise, fall
        kept += 1
    return kept


@kernel
def _spread_levels(parents: Any, levels: Any) -> None:
    for at in range(len(parents) - 1, -1, -1):  # Parents follow their children.
        levels[np.uintp(at)] = levels[parents[np.uintp(at)]]


class _Flattening:
    """The plateaus of one iterate, as disjoint sets. `sizes` and `levels` count only at their roots."""

    def __init__(self, state: NDArray[Any], weights: NDArray[Any], layout: Layout, pushes: bool) -> None:
        self._grid = (state, weights, layout)
        self._pushes = pushes
        self.shares = _SHARES_WITH_PUSHES if pushes else _SHARES_WITHOUT_PUSHES
        self.slab_size = layout.rows * layout.channels * layout.width
        size = layout.slabs * self.slab_size
        self.parents = np.empty(size, np.uint32)
        self.sizes = np.empty(layout.plane, state.dtype)
        self.levels = np.empty(layout.plane, state.dtype)
        self.levels[size:] = 0

    def join(self, borders: NDArray[Any], share: float) -> NDArray[Any]:
        """Take one round, and return the borders that are still in doubt."""
        kept = _join_round((self.parents, self.sizes, self.levels), borders, np.float32(share), self._pushes)
        return borders[:kept]

    def join_band(self, first: int, last: int, ripple: float) -> NDArray[Any]:
        """Take the first rounds within a band. Return its borders that are in doubt, and those to the next band."""
        state, _, layout = self._grid
        _find_runs(*self._grid, (self.parents, self.sizes, self.levels), first, last, ripple)
        lateral_axes = (ALONG_LANES, ACROSS_ROWS) if layout.rows > 1 else (ALONG_LANES,)
        values = (last - first) * self.slab_size
        borders = np.empty((1 + len(lateral_axes)) * values, _BORDER)
        sums = np.zeros(2 * self.slab_size, state.dtype)
        count = 0
        for axis in lateral_axes:
            count += _list_borders(*self._grid, self.sizes, axis, first, last, sums, borders[count:])
        count += _list_borders(*self._grid, self.sizes, ACROSS_SLABS, first, last - 1, sums, borders[count:])
        for share in self.shares[:_ROUNDS_WITHIN_BANDS]:
            count = len(self.join(borders[:count], share))
        count = min(count, values)  # Photos stay far below this limit on the memory.
        count += _list_borders(*self._grid, self.sizes[:0], ACROSS_SLABS, last - 1, last, sums, borders[count:])
        return borders[:count].copy()


def flatten(
    state: NDArray[Any], weights: NDArray[Any], layout: Layout, ripple: float, pushes: bool, progress: Progress
) -> NDArray[Any]:
    """Return a plane that holds x with flat plateaus. Steps below `ripple` are surely within one.

    `pushes` suits an x that is f + div y, whose levels follow the flow.
    """
    flattening = _Flattening(state, weights, layout, pushes)
    band_values = min(max(_BAND_SLABS * flattening.slab_size, _FEWEST_BAND_VALUES), _MOST_BAND_VALUES)
    band_slabs = max(band_values // flattening.slab_size, _FEWEST_BAND_SLABS)
    bands = math.ceil(layout.slabs / band_slabs)
    borders_of_bands = [np.empty(0, _BORDER)] * bands

    def join_bands(span: range) -> None:
        for band in span:
            last = min((band + 1) * band_slabs, layout.slabs)
            borders_of_bands[band] = flattening.join_band(band * band_slabs, last, ripple)

    run_in_spans(join_bands, bands, _UPDATES_PER_VALUE * band_slabs * flattening.slab_size, progress)
    for share in flattening.shares[_ROUNDS_WITHIN_BANDS:]:
        for band, borders in enumerate(borders_of_bands):
            progress(0)
            borders_of_bands[band] = flattening.join(borders, share)
    _spread_levels(flattening.parents, flattening.levels)
    return flattening.levels
