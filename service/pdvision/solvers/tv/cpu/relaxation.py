"""Over-relaxed coordinate ascent on the dual of anisotropic ROF.

With x = f + div y, the best flow along one edge levels its two pixels, as far as its weight allows. A phase overshoots
that on every other edge of each axis, since those share no pixel, and the next phase takes the other edges.

The phases work on a split copy of the grid, in which a line holds its even pixels first and its odd ones after them.
The two ends of a phase's edges then lie in two vectors, and every lane has work.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.progress import Progress
from pdvision.solvers.jit import inlined, kernel
from pdvision.solvers.simd import (
    LANES,
    aligned_zeros,
    clip,
    even_lanes,
    interleaved,
    load,
    odd_lanes,
    splat,
    store,
    whole_vectors,
)
from pdvision.solvers.tv.cpu.layout import (
    ACROSS_ROWS,
    ACROSS_SLABS,
    ALONG_LANES,
    Y_SLAB,
    F,
    Layout,
    X,
    divergence,
    locate,
    plane_stride,
    unchanged,
)
from pdvision.solvers.wavefronts import Wavefronts, fronts, has_edge

_FLOWS = 1  # The split state holds x, and from this plane on the flow along each axis.
# The damping, 2 less the over-relaxation, was tuned on BSDS training photos. It halves in so many phases at the
# start, and again in so many before the end.
_HALVING_AT_START = 1.5
_HALVING_AT_END, _HALVING_PER_PHASE = 0.6, 0.035
_LEAST_DAMPING_TIMES_SIDE = 8


def _phases(first: int, count: int, side: int) -> NDArray[np.float64]:
    """Return a row for each phase of `count` iterations: half its over-relaxation, and whether it takes the odd edges.

    The over-relaxation rises towards 2, as far as the grid's side allows, and falls to 1 at the end, which calms the
    ripples.
    """
    phase = np.arange(2 * count)
    at_start = _HALVING_AT_START / (2 * first + phase + _HALVING_AT_START)
    halving = _HALVING_AT_END + _HALVING_PER_PHASE * len(phase)
    at_end = halving / (phase[::-1] + halving)
    least = min(_LEAST_DAMPING_TIMES_SIDE / side, 0.5)
    damping = np.maximum(np.maximum(at_start, at_end), least)
    return np.stack([1 - damping / 2, phase % 2], axis=1)


@inlined
def _split_line(source: Any, start: int, width: int, target: Any, target_start: int, half: int) -> None:
    """Copy a line of `width` values into one of twice `half`, which must be zero."""
    for lane in range(0, width, 2 * LANES):
        first = load(source, start + lane)
        second = load(source, start + lane + LANES) if lane + LANES < width else splat(0, source)
        store(target, target_start + lane // 2, even_lanes(first, second))
        store(target, target_start + half + lane // 2, odd_lanes(first, second))


@inlined
def _join_line(source: Any, start: int, half: int, target: Any, target_start: int, width: int) -> None:
    """Undo `_split_line`."""
    for lane in range(0, width, LANES):
        even = load(source, start + lane // 2)
        odd = load(source, start + half + lane // 2)
        store(target, target_start + lane, interleaved(even, odd))


@kernel
def _split_weights(weights: Any, width: int, split_weights: Any, split_width: int) -> None:
    for line in range(len(weights) // width):
        _split_line(weights, line * width, width, split_weights, line * split_width, split_width // 2)


@kernel
def _split(state: Any, layout: Layout, split_state: Any, split: Layout, first: int, last: int) -> None:
    """Set x to f + div y, and copy it and the flows, in the slabs from `first` to `last`."""
    axes = 3 if layout.rows > 1 else 2
    half = split.width // 2
    for slab in range(first, last):
        for row in range(layout.rows):
            for channel in range(layout.channels):
                start = locate(layout, slab, row)[0] + channel * layout.width
                split_start = locate(split, slab, row)[0] + channel * split.width
                for at in range(start, start + layout.width, LANES):
                    x = load(state, F * layout.plane + at) + divergence(state, layout, slab, row, at, unchanged)
                    store(state, X * layout.plane + at, x)
                _split_line(state, X * layout.plane + start, layout.width, split_state, split_start, half)
                for axis in range(axes):
                    flows = (Y_SLAB + axis) * layout.plane + start
                    split_flows = (_FLOWS + axis) * split.plane + split_start
                    _split_line(state, flows, layout.width, split_state, split_flows, half)


@kernel
def _join(state: Any, layout: Layout, split_state: Any, split: Layout, first: int, last: int) -> None:
    """Copy x and the flows back, in the slabs from `first` to `last`."""
    axes = 3 if layout.rows > 1 else 2
    half = split.width // 2
    lines = layout.rows * layout.channels
    for line in range(first * lines, last * lines):
        start, split_start = line * layout.width, line * split.width
        _join_line(split_state, split_start, half, state, X * layout.plane + start, layout.width)
        for axis in range(axes):
            flows = (Y_SLAB + axis) * layout.plane + start
            split_flows = (_FLOWS + axis) * split.plane + split_start
            _join_line(split_state, split_flows, half, state, flows, layout.width)


@inlined
def _push(state: Any, flow_at: int, near: Any, far: Any, rate: Any, weight: Any) -> tuple[Any, Any]:
    """Change the flow along the edges from the values `near` to `far`, and return their new values."""
    old = load(state, flow_at)
    new = clip(old + rate * (far - near), weight)
    store(state, flow_at, new)
    pushed = new - old
    return near + pushed, far - pushed


@inlined
def _relax_edges(state: Any, flow_at: int, near_at: int, far_at: int, rate: Any, weight: Any) -> None:
    near, far = _push(state, flow_at, load(state, near_at), load(state, far_at), rate, weight)
    store(state, near_at, near)
    store(state, far_at, far)


@inlined
def _ends(split: Layout, is_odd: bool) -> tuple[int, int]:
    """Return where in a line the left and the right ends of a phase's edges start.

    Odd edges lead from an odd pixel to the next even one. Pixel 0 is paired with the padding before the odd pixels.
    """
    half = split.width // 2
    if is_odd:
        return half - 1, 0
    return 0, half


@inlined
def _relax_line(state: Any, weights: Any, split: Layout, start: int, weights_at: int, is_odd: bool, rate: Any) -> None:
    left, right = _ends(split, is_odd)
    flows = (_FLOWS + ALONG_LANES) * split.plane
    for lane in range(0, split.width // 2, LANES):
        weight = load(weights, ALONG_LANES * split.weight_plane + weights_at + left + lane)
        at = start + lane
        _relax_edges(state, flows + at + left, at + left, at + right, rate, weight)


@inlined
def _relax_two_lines(
    state: Any, weights: Any, split: Layout, start: int, weights_at: int, is_odd: bool, rate: Any
) -> None:
    """Relax the edges along a line and along its twin in the next slab, and then those between the two."""
    left, right = _ends(split, is_odd)
    below = split.rows * split.channels * split.width
    along = (_FLOWS + ALONG_LANES) * split.plane
    across = (_FLOWS + ACROSS_SLABS) * split.plane
    upper_weights = ALONG_LANES * split.weight_plane + weights_at + left
    lower_weights = upper_weights + split.rows * split.weight_line
    for lane in range(0, split.width // 2, LANES):
        # A square of four pixels in each lane: a and b above, c and d below.
        a_at, b_at = start + left + lane, start + right + lane
        c_at, d_at = a_at + below, b_at + below
        a, b = _push(
            state, along + a_at, load(state, a_at), load(state, b_at), rate, load(weights, upper_weights + lane)
        )
        c, d = _push(
            state, along + c_at, load(state, c_at), load(state, d_at), rate, load(weights, lower_weights + lane)
        )
        a, c = _push(state, across + a_at, a, c, rate, load(weights, weights_at + left + lane))
        store(state, a_at, a)
        store(state, c_at, c)
        b, d = _push(state, across + b_at, b, d, rate, load(weights, weights_at + right + lane))
        store(state, b_at, b)
        store(state, d_at, d)


@inlined
def _relax_across_rows(state: Any, weights: Any, split: Layout, slab: int, is_odd: bool, rate: Any) -> None:
    flows = (_FLOWS + ACROSS_ROWS) * split.plane
    for row in range(int(is_odd), split.rows - 1, 2):
        start, weights_at, _, next_row = locate(split, slab, row)
        for line in range(start, start + next_row, split.width):
            for lane in range(0, split.width, LANES):
                weight = load(weights, ACROSS_ROWS * split.weight_plane + weights_at + lane)
                at = line + lane
                _relax_edges(state, flows + at, at, at + next_row, rate, weight)


@inlined
def _relax_two_slabs(state: Any, weights: Any, split: Layout, slab: int, rate: Any) -> None:
    """Take a phase in `slab` and the next. At the grid's borders only one of them exists."""
    is_odd = slab & 1 == 1
    upper, lower = max(slab, 0), min(slab + 1, split.slabs - 1)
    for row in range(split.rows):
        start, weights_at, _, _ = locate(split, upper, row)
        for channel in range(split.channels):
            line = start + channel * split.width
            if upper < lower:
                _relax_two_lines(state, weights, split, line, weights_at, is_odd, rate)
            else:
                _relax_line(state, weights, split, line, weights_at, is_odd, rate)
    if split.rows > 1:
        for each in range(upper, lower + 1):
            _relax_across_rows(state, weights, split, each, is_odd, rate)


@kernel
def _relax(state: Any, weights: Any, split: Layout, phases: Any, first: int, last: int, growth: int) -> None:
    """Take the phases as a wavefront. An odd phase pairs each odd slab with the next."""
    first_front, last_front = fronts(split.slabs, len(phases), first, last, growth)
    for front in range(first_front, last_front):
        if front & 1 != phases[0, 1]:
            continue
        for phase in range(len(phases)):
            slab = front - phase
            if -1 <= slab < split.slabs and has_edge(slab, phase, first, last, growth):
                _relax_two_slabs(state, weights, split, slab, splat(phases[phase, 0], state))


def relax(
    state: NDArray[Any], weights: NDArray[Any], layout: Layout, width: int, first: int, count: int, progress: Progress
) -> None:
    """Take `count` iterations that follow on `first` earlier ones, in a grid whose lines hold `width` pixels.

    They end calmly, so a few long calls do more than many short ones.
    """
    split_width = 2 * whole_vectors((width + 1) // 2 + 1)  # Each half ends in padding.
    lines = layout.slabs * layout.rows * layout.channels
    split = layout._replace(
        width=split_width,
        plane=plane_stride(lines * split_width),
        weight_plane=layout.weight_plane // layout.width * split_width,
        weight_line=split_width if layout.weight_line else 0,
    )
    axes = len(weights) // layout.weight_plane
    split_state = aligned_zeros((_FLOWS + axes) * split.plane, state.dtype)
    split_weights = aligned_zeros(axes * split.weight_plane, state.dtype)
    _split_weights(weights, layout.width, split_weights, split.width)

    wavefronts = Wavefronts(layout.slabs, lines * width // 2, split_state.nbytes, progress)
    wavefronts.in_bands(partial(_split, state, layout, split_state, split))
    phases = _phases(first, count, max(layout.slabs, layout.rows, width))
    wavefronts.run(partial(_relax, split_state, split_weights, split), phases)
    wavefronts.in_bands(partial(_join, state, layout, split_state, split))
