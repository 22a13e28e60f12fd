"""The primal-dual iteration of Chambolle and Pock, and its certificate, on the arrays of `layout.py`.

An iteration lets the dual y ascend along the slopes of x_bar, and then x descend along div y.
"""

from typing import Any

from pdvision.solvers.jit import inlined, kernel
from pdvision.solvers.simd import LANES, absolute, clip, delayed, load, maximum, splat, sqrt, store, total, widen
from pdvision.solvers.tv.cpu.layout import (
    ACROSS_ROWS,
    ACROSS_SLABS,
    ALONG_LANES,
    X_BAR,
    Y_LANE,
    Y_ROW,
    Y_SLAB,
    F,
    Layout,
    X,
    divergence,
    locate,
    unchanged,
)
from pdvision.solvers.wavefronts import fronts, has_edge, has_slab

_TINY = 1e-30


@inlined
def _weight(weights: Any, layout: Layout, axis: int, at: int) -> Any:
    return load(weights, axis * layout.weight_plane + at)


@inlined
def _slope(state: Any, at: int, step: int) -> Any:
    return load(state, at + step) - load(state, at)


@inlined
def _ascend_in_box(state: Any, y_at: int, x_at: int, step: int, sigma: Any, weight: Any) -> Any:
    """Move the flow along the edges from `x_at` to `step` further, within their weight, and return it."""
    moved = clip(load(state, y_at) + sigma * _slope(state, x_at, step), weight)
    store(state, y_at, moved)
    return moved


@inlined
def _ascend_anisotropic(state: Any, weights: Any, layout: Layout, slab: int, row: int, sigma: Any) -> None:
    start, weights_at, next_slab, next_row = locate(layout, slab, row)
    plane = layout.plane
    for channel in range(layout.channels):
        for lane in range(0, layout.width, LANES):
            at = start + channel * layout.width + lane
            x_at = X_BAR * plane + at
            weight = _weight(weights, layout, ACROSS_SLABS, weights_at + lane)
            _ascend_in_box(state, Y_SLAB * plane + at, x_at, next_slab, sigma, weight)
            weight = _weight(weights, layout, ALONG_LANES, weights_at + lane)
            _ascend_in_box(state, Y_LANE * plane + at, x_at, 1, sigma, weight)
            if next_row:
                weight = _weight(weights, layout, ACROSS_ROWS, weights_at + lane)
                _ascend_in_box(state, Y_ROW * plane + at, x_at, next_row, sigma, weight)


@inlined
def _ascend_freely(state: Any, y_at: int, x_at: int, step: int, rate: Any, weight: Any) -> Any:
    """Move the flow along the edges from `x_at` to `step` further, and return its square in units of the weight."""
    moved = load(state, y_at) / maximum(weight, _TINY) + rate * _slope(state, x_at, step)
    store(state, y_at, moved * weight)
    return moved * moved


@inlined
def _ascend_isotropic(state: Any, weights: Any, layout: Layout, slab: int, row: int, sigma: Any) -> None:
    """Move the flows of each pixel within an ellipsoid whose radii are its weights: divided by them, within a ball."""
    start, weights_at, next_slab, next_row = locate(layout, slab, row)
    plane = layout.plane
    for lane in range(0, layout.width, LANES):
        slab_weight = _weight(weights, layout, ACROSS_SLABS, weights_at + lane)
        lane_weight = _weight(weights, layout, ALONG_LANES, weights_at + lane)
        row_weight = _weight(weights, layout, ACROSS_ROWS, weights_at + lane) if next_row else splat(0, state)
        # The rates are sigma · weight / largest², in an order that does not overflow.
        inverse = 1 / maximum(maximum(slab_weight, lane_weight), maximum(row_weight, _TINY))
        rate = inverse * sigma
        slab_rate = slab_weight * inverse * rate
        lane_rate = lane_weight * inverse * rate
        row_rate = row_weight * inverse * rate
        squares = splat(0, state)
        for channel in range(layout.channels):
            at = start + channel * layout.width + lane
            x_at = X_BAR * plane + at
            squares = squares + _ascend_freely(state, Y_SLAB * plane + at, x_at, next_slab, slab_rate, slab_weight)
            squares = squares + _ascend_freely(state, Y_LANE * plane + at, x_at, 1, lane_rate, lane_weight)
            if next_row:
                squares = squares + _ascend_freely(state, Y_ROW * plane + at, x_at, next_row, row_rate, row_weight)
        shrink = 1 / sqrt(maximum(squares, 1))
        for channel in range(layout.channels):
            at = start + channel * layout.width + lane
            store(state, Y_SLAB * plane + at, load(state, Y_SLAB * plane + at) * shrink)
            store(state, Y_LANE * plane + at, load(state, Y_LANE * plane + at) * shrink)
            if next_row:
                store(state, Y_ROW * plane + at, load(state, Y_ROW * plane + at) * shrink)


@inlined
def _move_primal(state: Any, plane: int, at: int, inflow: Any, l1: bool, step: Any, theta: Any) -> None:
    """Take the data term's proximal step along `inflow`, which is div y, and extrapolate it into x_bar."""
    x = load(state, X * plane + at)
    f = load(state, F * plane + at)
    if l1:
        misfit = x + step * inflow - f
        new = f + (misfit - clip(misfit, step))
    else:
        new = x + step * (f - x + inflow)
    store(state, X * plane + at, new)
    store(state, X_BAR * plane + at, new + theta * (new - x))


@inlined
def _descend(state: Any, layout: Layout, slab: int, row: int, step: Any, theta: Any) -> None:
    start = locate(layout, slab, row)[0]
    for at in range(start, start + layout.channels * layout.width, LANES):
        inflow = divergence(state, layout, slab, row, at, unchanged)
        _move_primal(state, layout.plane, at, inflow, layout.l1, step, theta)


@inlined
def _ascend_and_descend(state: Any, weights: Any, layout: Layout, slab: int, rates: Any, l1: bool) -> None:
    """Take both steps in one pass, with the same result, for an inner row of an image with the anisotropic norm."""
    sigma, step, theta = rates
    plane = layout.plane
    row_size = layout.channels * layout.width
    weights_at = slab * layout.weight_line
    for channel in range(layout.channels):
        along_before = splat(0, state)
        for lane in range(0, layout.width, LANES):
            at = slab * row_size + channel * layout.width + lane
            x_at = X_BAR * plane + at
            weight = _weight(weights, layout, ACROSS_SLABS, weights_at + lane)
            down = _ascend_in_box(state, Y_SLAB * plane + at, x_at, row_size, sigma, weight)
            weight = _weight(weights, layout, ALONG_LANES, weights_at + lane)
            along = _ascend_in_box(state, Y_LANE * plane + at, x_at, 1, sigma, weight)
            inflow = (along - delayed(along_before, along)) + (down - load(state, Y_SLAB * plane + at - row_size))
            _move_primal(state, plane, at, inflow, l1, step, theta)
            along_before = along


@inlined
def _rates(state: Any, steps: Any, number: int) -> tuple[Any, Any, Any]:
    """Return an iteration's sigma, primal step and theta, as vectors."""
    return splat(steps[number, 0], state), splat(steps[number, 1], state), splat(steps[number, 2], state)


@kernel
def _update_slab(
    state: Any, weights: Any, layout: Layout, slab: int, steps: Any, number: int, ascends: bool, descends: bool
) -> None:
    """Take either step or both in any slab. Inlined, its many loops would slow down every row of the fused pass."""
    sigma, step, theta = _rates(state, steps, number)
    for row in range(layout.rows):
        if ascends and layout.isotropic:
            _ascend_isotropic(state, weights, layout, slab, row, sigma)
        elif ascends:
            _ascend_anisotropic(state, weights, layout, slab, row, sigma)
        if descends:
            _descend(state, layout, slab, row, step, theta)


@kernel
def iterate(state: Any, weights: Any, layout: Layout, steps: Any, first: int, last: int, growth: int) -> None:
    """Take an iteration for each row of `steps`, as a wavefront over one span of slabs."""
    can_fuse = layout.rows == 1 and not layout.isotropic
    first_front, last_front = fronts(layout.slabs, len(steps), first, last, growth)
    for front in range(first_front, last_front):
        for number in range(len(steps)):
            slab = front - number
            if not 0 <= slab < layout.slabs:
                continue
            ascends = has_edge(slab, number, first, last, growth)
            descends = has_slab(slab, number, first, last, growth)
            if can_fuse and ascends and descends and 0 < slab < layout.slabs - 1:
                # A constant `l1` lets the compiler take the test out of the loop.
                if layout.l1:
                    _ascend_and_descend(state, weights, layout, slab, _rates(state, steps, number), True)
                else:
                    _ascend_and_descend(state, weights, layout, slab, _rates(state, steps, number), False)
            elif ascends or descends:
                _update_slab(state, weights, layout, slab, steps, number, ascends, descends)


@inlined
def _widened(value: Any) -> Any:
    return widen(value)


@kernel
def measure(state: Any, weights: Any, layout: Layout, primal: Any, sums: Any, first: int, last: int) -> None:
    """Write for each slab, in float64: the energy of `primal`, the dual value, and the sum of |div y|.

    The l1 dual takes x within [-1, 1], which holds f and so a minimiser: it is then finite for any y.
    """
    for slab in range(first, last):
        energy = dual = flux = splat(0, sums)
        for row in range(layout.rows):
            start, weights_at, next_slab, next_row = locate(layout, slab, row)
            for lane in range(0, layout.width, LANES):
                squares = splat(0, sums)
                for channel in range(layout.channels):
                    at = start + channel * layout.width + lane
                    x = widen(load(primal, at))
                    f = widen(load(state, F * layout.plane + at))
                    for axis, step in ((ACROSS_SLABS, next_slab), (ALONG_LANES, 1), (ACROSS_ROWS, next_row)):
                        if step == 0:
                            continue
                        weight = widen(_weight(weights, layout, axis, weights_at + lane))
                        cost = weight * (widen(load(primal, at + step)) - x)
                        if layout.isotropic:
                            squares = squares + cost * cost
                        else:
                            energy = energy + absolute(cost)
                    inflow = divergence(state, layout, slab, row, at, _widened)
                    flux = flux + absolute(inflow)
                    if layout.l1:
                        energy = energy + absolute(x - f)
                        excess = inflow - clip(inflow, splat(1, inflow))
                        dual = dual - f * (inflow - excess) - absolute(excess)
                    else:
                        energy = energy + 0.5 * (x - f) * (x - f)
                        dual = dual - inflow * (f + 0.5 * inflow)
                if layout.isotropic:
                    energy = energy + sqrt(squares)
        sums[slab, 0] = total(energy)
        sums[slab, 1] = total(dual)
        sums[slab, 2] = total(flux)
