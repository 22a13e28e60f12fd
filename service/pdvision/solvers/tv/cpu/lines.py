"""Anisotropic ROF on an image by lines: all columns, then all rows, with momentum (Chambolle and Pock 2015).

With the flow along the other axis held, each line is a 1D problem. So a flow crosses a whole plateau in one round, and
the number of rounds hardly grows with the weight. A line is not solved exactly, but takes one step of an active-set
method from the last round's flow: its full edges cut it into segments, and each segment is levelled. A flow that would
exceed its weight then makes a new cut, and a cut whose step points the wrong way is released.

That step has no branches, so a strip of `LANES` lines fills a vector. The two axes pass the image to each other in
square tiles, which each transposes for the other.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.progress import Progress
from pdvision.solvers.jit import inlined, kernel
from pdvision.solvers.phases import NO_TASK, Team, finish_task, items_of, run_phases, take_task
from pdvision.solvers.simd import LANES, absolute, clip, load, splat, store, where_less, whole_vectors
from pdvision.solvers.tv.cpu.layout import ACROSS_SLABS, ALONG_LANES, Y_LANE, Y_SLAB, F, Layout, X, plane_stride
from pdvision.solvers.tv.cpu.tiles import TILE, transpose_tile
from pdvision.threads import THREADS

SHORTEST_SIDE = 32  # On a narrower image, the tiles would be mostly padding.
_RELEASE_RATE = 0.5  # The flow that levels the two pixels at a cut, as a share of their step.
_HALF_MOMENTUM_AFTER = 2.5  # rounds
_VALUES_PER_THREAD = 20_000
_UPDATES_UNREPORTED = 100_000_000
_PATIENCE = 100  # A thread's, for each pixel of a strip's length: a few dozen times what a strip takes.
_CACHE_LINE = 64  # bytes

# The planes of `Strips.values`. Columns get the sum of the image and the tiles, and rows the tiles alone.
_IMAGE, _COLUMN_FLOWS, _ROW_FLOWS, _TILES = range(4)


class _Strips(NamedTuple):
    """An image cut into strips. Along a strip, one vector follows on another."""

    values: Any
    plane: int  # the distance between two planes of `values`
    tiles_down: int
    tiles_across: int
    column_weights: Any  # These two are of one strip, if all strips have the same.
    row_weights: Any


@inlined
def _find_levels(inputs: Any, flows: Any, weights: Any, levels: Any, length: int) -> None:
    """Write the level of each segment at its last pixel: the mean of its inputs and of the flows at its two ends."""
    total = count = splat(0, flows)
    for at in range(0, length, LANES):
        flow = load(flows, at)
        total = total + load(inputs, at)
        count = count + 1
        store(levels, at, (total + flow) / count)
        magnitude, weight = absolute(flow), load(weights, at)
        total = where_less(magnitude, weight, total, flow * -1)
        count = where_less(magnitude, weight, count, 0)


@inlined
def _update_flows(inputs: Any, flows: Any, weights: Any, levels: Any, length: int, momentum: Any) -> None:
    """Give each edge the flow that levels its segment, within its weight.

    `levels` then has the level of every pixel, and `inputs` the flows, extrapolated by `momentum`.
    """
    level_after = flow = splat(0, flows)
    for at in range(length - LANES, -1, -LANES):
        old, weight = load(flows, at), load(weights, at)
        magnitude = absolute(old)
        level = where_less(magnitude, weight, level_after, load(levels, at))
        flow = where_less(magnitude, weight, flow, old)
        new = clip(flow + _RELEASE_RATE * (level_after - level), weight)
        flow = flow - (level - load(inputs, at))
        level_after = level
        store(flows, at, new)
        store(levels, at, level)
        store(inputs, at, new + momentum * (new - old))


@inlined
def _weights_start(weights: Any, strip: int, length: int) -> int:
    return strip * length if len(weights) > length else 0


@inlined
def _solve_columns(
    state: Any, layout: Layout, strips: _Strips, item: int, momentum: float, is_first: bool, is_last: bool, scratch: Any
) -> None:
    """Solve a strip of columns. It comes from the state if `is_first`, and goes back there if `is_last`."""
    channel, strip = divmod(item, strips.tiles_across)
    length = strips.tiles_down * TILE
    image = strips.values[_IMAGE * strips.plane + item * length :]
    flows = strips.values[_COLUMN_FLOWS * strips.plane + item * length :]
    tiles = strips.values[_TILES * strips.plane + item * length :]
    weights = strips.column_weights[_weights_start(strips.column_weights, strip, length) :]
    inputs, levels = scratch[:length], scratch[length:]
    in_state = state[channel * layout.width + strip * LANES :]
    row_size = layout.channels * layout.width

    if is_first:
        for row in range(strips.tiles_down * LANES):
            at, row_flows_at = row * row_size, Y_LANE * layout.plane + row * row_size
            store(image, row * LANES, load(in_state, F * layout.plane + at))
            store(flows, row * LANES, load(in_state, Y_SLAB * layout.plane + at))
            store(tiles, row * LANES, load(in_state, row_flows_at) - load(in_state, row_flows_at - 1))
    for at in range(0, length, LANES):
        store(inputs, at, load(image, at) + load(tiles, at))
    _find_levels(inputs, flows, weights, levels, length)
    _update_flows(inputs, flows, weights, levels, length, splat(momentum, state))
    if is_last:
        for row in range(layout.slabs):
            store(in_state, X * layout.plane + row * row_size, load(levels, row * LANES))
            store(in_state, Y_SLAB * layout.plane + row * row_size, load(flows, row * LANES))
        return
    flow_before = splat(0, state)
    for at in range(0, length, LANES):
        flow = load(inputs, at)
        store(levels, at, load(image, at) + (flow - flow_before))
        flow_before = flow
    for at in range(0, length, TILE):
        transpose_tile(levels, at, LANES, tiles, at, LANES)


@inlined
def _solve_rows(
    state: Any, layout: Layout, strips: _Strips, item: int, is_first: bool, is_last: bool, scratch: Any
) -> None:
    """Solve a strip of rows. It comes from the state if `is_first`, and goes back there if `is_last`."""
    channel, strip = divmod(item, strips.tiles_down)
    length = strips.tiles_across * TILE
    flows = strips.values[_ROW_FLOWS * strips.plane + item * length :]
    tiles = strips.values[_TILES * strips.plane + channel * strips.tiles_down * length + strip * TILE :]
    tile_stride = strips.tiles_down * TILE
    weights = strips.row_weights[_weights_start(strips.row_weights, strip, length) :]
    inputs, levels = scratch[:length], scratch[length:]
    row_size = layout.channels * layout.width
    flows_in_state = Y_LANE * layout.plane + strip * LANES * row_size + channel * layout.width

    for tile in range(strips.tiles_across):
        if is_first:
            transpose_tile(state, flows_in_state + tile * LANES, row_size, flows, tile * TILE, LANES)
        for at in range(0, TILE, LANES):
            store(inputs, tile * TILE + at, load(tiles, tile * tile_stride + at))
    _find_levels(inputs, flows, weights, levels, length)
    _update_flows(inputs, flows, weights, levels, length, 0)
    flow_before = splat(0, state)
    for at in range(0, length, LANES):
        flow = load(flows, at)
        store(levels, at, flow - flow_before)
        flow_before = flow
    for tile in range(strips.tiles_across):
        transpose_tile(levels, tile * TILE, LANES, tiles, tile * tile_stride, LANES)
        if is_last:
            transpose_tile(flows, tile * TILE, LANES, state, flows_in_state + tile * LANES, row_size)


@kernel
def _solve_strips(
    state: Any, layout: Layout, strips: _Strips, momenta: Any, scratch: Any, team: Team, thread: int
) -> None:
    """Solve strips as long as there are tasks. Even phases solve the columns, each with one of the `momenta`."""
    while True:
        phase, task = take_task(team, thread)
        if task == NO_TASK:
            return
        number = phase // 2
        if phase % 2 == 0:
            first, last = items_of(team, task, layout.channels * strips.tiles_across)
            for item in range(first, last):
                is_last = number == len(momenta) - 1
                _solve_columns(state, layout, strips, item, momenta[number], number == 0, is_last, scratch)
        else:
            first, last = items_of(team, task, layout.channels * strips.tiles_down)
            for item in range(first, last):
                _solve_rows(state, layout, strips, item, number == 0, number == len(momenta) - 2, scratch)
        finish_task(team)


def _aligned_empty(count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Return an array that starts on a cache line. Zeros would draw all of it into this one thread's cache."""
    longer = np.empty(count + _CACHE_LINE, dtype)
    start = -longer.ctypes.data % _CACHE_LINE // dtype.itemsize
    return longer[start : start + count]


def _weights_in_strips(weights: NDArray[Any], length: int) -> NDArray[Any]:
    """Lay the weights (position, line) of lines of that length out in strips. A single line stands for all."""
    if weights.shape[1] == 1:
        weights = np.repeat(weights, LANES, axis=1)
    lines = weights.shape[1]
    padded = np.zeros((whole_vectors(length), whole_vectors(lines)), weights.dtype)
    padded[: length - 1, :lines] = weights[: length - 1]
    return padded.reshape(len(padded), -1, LANES).swapaxes(0, 1).ravel()


def solve_lines(
    state: NDArray[Any], weights: NDArray[Any], layout: Layout, width: int, first: int, count: int, progress: Progress
) -> None:
    """Take `count` rounds that follow on `first` earlier ones. `weights` is (axis, row, column), or of a single row.

    The planes of the state must have room for whole tiles.
    """
    tiles_down, tiles_across = math.ceil(layout.slabs / LANES), layout.width // LANES
    values = layout.channels * tiles_down * tiles_across * TILE
    plane = plane_stride(values)
    down = weights[ACROSS_SLABS] if layout.weight_line else weights[ACROSS_SLABS, :, :1].repeat(layout.slabs, axis=0)
    column_weights = _weights_in_strips(down, layout.slabs)
    row_weights = _weights_in_strips(weights[ALONG_LANES].T, width)
    strips = _Strips(
        _aligned_empty(4 * plane, state.dtype), plane, tiles_down, tiles_across, column_weights, row_weights
    )
    numbers = np.arange(first, first + count + 1)
    momenta = numbers / (numbers + _HALF_MOMENTUM_AFTER)

    def work(team: Team, thread: int) -> None:
        scratch = _aligned_empty(2 * max(tiles_down, tiles_across) * TILE, state.dtype)
        _solve_strips(state, layout, strips, momenta, scratch, team, thread)

    threads = max(min(THREADS, values // _VALUES_PER_THREAD, layout.channels * min(tiles_down, tiles_across) // 2), 1)
    items = layout.channels * max(tiles_down, tiles_across)
    patience = _PATIENCE * max(layout.slabs, width)
    phases = range(2 * count + 1)
    unreported = max(_UPDATES_UNREPORTED // values, 1)
    for start in phases[::unreported]:
        progress(0)
        run_phases(work, phases[start : start + unreported], items, threads, patience)
