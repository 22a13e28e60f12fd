"""Over-relaxed coordinate ascent on the dual of anisotropic ROF, on a `Grid`'s arrays.

With x = f + div y, the best flow along one edge levels its two pixels, as far as its weight allows. A phase
overshoots that on every other edge of each axis; those share no pixel.
"""

from typing import Any

from pdvision.solvers.jit import inlined, kernel
from pdvision.solvers.simd import LANES, clip, delayed, load, splat, store
from pdvision.solvers.tv.cpu.sweeps import Y_LANE, Y_ROW, Y_SLAB, F, Layout, X, divergence, locate, unchanged


@kernel
def schedule(phases: Any, first: int, side: int) -> None:
    """A rate for each lane: half the over-relaxation on the even or on the odd ones, in turns, and 0 on the others.

    The over-relaxation rises towards 2, as far as the grid's side allows, and falls to 1 at the end, which calms the
    ripples. The constants were tuned on BSDS training photos.
    """
    count = len(phases)
    calming = 0.6 + 0.035 * count
    for t in range(count):
        damping = max(1.5 / (first + t + 1.5), calming / (count - 1 - t + calming), min(8 / side, 0.5))
        for lane in range(t % 2, LANES, 2):
            phases[t, lane] = 1 - damping / 2


@kernel
def follow_dual(state: Any, layout: Layout, first: int, last: int) -> None:
    """x = f + div y."""
    for slab in range(first, last):
        for row in range(layout.rows):
            start = locate(layout, slab, row)[0]
            for at in range(start, start + layout.channels * layout.width, LANES):
                flow = divergence(state, layout, slab, row, at, unchanged)
                store(state, X * layout.plane + at, load(state, F * layout.plane + at) + flow)


@inlined
def _push(state: Any, y: int, slope: Any, rate: Any, weight: Any) -> Any:
    """Returns the flow that it added."""
    old = load(state, y)
    new = clip(old + rate * slope, weight)
    store(state, y, new)
    return new - old


@inlined
def _along(state: Any, plane: int, at: int, rates: Any, weight: Any, before: Any) -> tuple[Any, Any]:
    """x after the edges within a vector, and the flow added. `rates` is 0 on the edges that rest."""
    x = load(state, X * plane + at)
    pushed = _push(state, Y_LANE * plane + at, load(state, X * plane + at + 1) - x, rates, weight)
    return x + (pushed - delayed(before, pushed)), pushed


@inlined
def _relax_line(state: Any, weights: Any, layout: Layout, start: int, weighed: int, rates: Any) -> None:
    pushed = splat(0, state)
    for lane in range(0, layout.width, LANES):
        weight = load(weights, layout.weight_plane + weighed + lane)
        x, pushed = _along(state, layout.plane, start + lane, rates, weight, pushed)
        store(state, X * layout.plane + start + lane, x)


@inlined
def _across(state: Any, plane: int, y: int, at: int, step: int, x: Any, beyond: Any, rate: Any, weight: Any) -> None:
    pushed = _push(state, y * plane + at, beyond - x, rate, weight)
    store(state, X * plane + at, x + pushed)
    store(state, X * plane + at + step, beyond - pushed)


@inlined
def _relax_two_lines(
    state: Any, weights: Any, layout: Layout, start: int, weighed: int, step: int, rate: Any, rates: Any
) -> None:
    """Along a line and its twin in the next slab, and then between them, in one pass."""
    plane, here = layout.plane, layout.weight_plane + weighed
    there = here + layout.rows * layout.weight_line
    pushed = pushed_beyond = splat(0, state)
    for lane in range(0, layout.width, LANES):
        at = start + lane
        x, pushed = _along(state, plane, at, rates, load(weights, here + lane), pushed)
        beyond, pushed_beyond = _along(state, plane, at + step, rates, load(weights, there + lane), pushed_beyond)
        _across(state, plane, Y_SLAB, at, step, x, beyond, rate, load(weights, weighed + lane))


@inlined
def _relax_rows(state: Any, weights: Any, layout: Layout, slab: int, parity: int, rate: Any) -> None:
    plane = layout.plane
    for row in range(parity, layout.rows - 1, 2):
        start, weighed, _, step = locate(layout, slab, row)
        for line in range(start, start + step, layout.width):
            for lane in range(0, layout.width, LANES):
                at, weight = line + lane, load(weights, 2 * layout.weight_plane + weighed + lane)
                x, beyond = load(state, X * plane + at), load(state, X * plane + at + step)
                _across(state, plane, Y_ROW, at, step, x, beyond, rate, weight)


@inlined
def _relax_pair(state: Any, weights: Any, layout: Layout, slab: int, phases: Any, t: int) -> None:
    """`slab` and the next. At the borders, one of them lies outside the grid."""
    rates, rate = load(phases, t * LANES), splat(phases[t, slab & 1], state)
    first, last = max(slab, 0), min(slab + 1, layout.slabs - 1)
    for row in range(layout.rows):
        start, weighed, step, _ = locate(layout, first, row)
        for line in range(start, start + layout.channels * layout.width, layout.width):
            if first < last:
                _relax_two_lines(state, weights, layout, line, weighed, step, rate, rates)
            else:
                _relax_line(state, weights, layout, line, weighed, rates)
    if layout.rows > 1:
        for each in range(first, last + 1):
            _relax_rows(state, weights, layout, each, slab & 1, rate)


@kernel
def relax(state: Any, weights: Any, layout: Layout, phases: Any, first: int, last: int, growth: int) -> None:
    """One phase for each row of `phases`, as a wavefront over bands and wedges like `sweeps.iterate`."""
    count = len(phases)
    reach = count if growth > 0 else 0
    for front in range(max(first - reach - 1, -1), min(last + reach, layout.slabs) + count):
        if phases[0, front & 1] == 0:
            continue
        for t in range(count):
            slab = front - t
            if (
                max(first - growth * t - (growth >= 0), -1)
                <= slab
                < min(last + growth * t - (growth < 0), layout.slabs)
            ):
                _relax_pair(state, weights, layout, slab, phases, t)
