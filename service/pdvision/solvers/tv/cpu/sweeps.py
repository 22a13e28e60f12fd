"""The primal-dual iteration of Chambolle and Pock, and its certificate, on a `Grid`'s arrays.

A line is one channel of one row. `Layout` says where lines lie; see `grid.py`.
"""

from typing import Any, NamedTuple

from pdvision.solvers.jit import inlined, kernel
from pdvision.solvers.simd import LANES, absolute, clip, delayed, load, maximum, splat, sqrt, store, total, widen

# The planes of the state. Y_LANE precedes Y_ROW, which only a volume has.
F, X, X_BAR, Y_SLAB, Y_LANE, Y_ROW = range(6)
_TINY = 1e-30


class Layout(NamedTuple):
    slabs: int
    rows: int
    channels: int
    width: int  # padded to whole vectors
    plane: int  # the distance between two planes of the state
    weight_plane: int
    weight_line: int  # the distance between the weights of two rows; 0 when all rows share them
    isotropic: bool
    l1: bool


@inlined
def locate(layout: Layout, slab: int, row: int) -> tuple[int, int, int, int]:
    """Where a row and its weights start, and how far the next slab and row are (0 at the border)."""
    index = slab * layout.rows + row
    size = layout.channels * layout.width
    next_slab = layout.rows * size if slab + 1 < layout.slabs else 0
    next_row = size if row + 1 < layout.rows else 0
    return index * size, index * layout.weight_line, next_slab, next_row


@inlined
def _slope(state: Any, at: int, step: int) -> Any:
    return load(state, at + step) - load(state, at)


@inlined
def _ascend_edges(state: Any, y: int, x: int, step: int, sigma: Any, weight: Any) -> Any:
    moved = clip(load(state, y) + sigma * _slope(state, x, step), weight)
    store(state, y, moved)
    return moved


@inlined
def _ascend_anisotropic(state: Any, weights: Any, layout: Layout, slab: int, row: int, sigma: Any) -> None:
    start, weighed, next_slab, next_row = locate(layout, slab, row)
    plane, weight_plane = layout.plane, layout.weight_plane
    for channel in range(layout.channels):
        for lane in range(0, layout.width, LANES):
            at, w = start + channel * layout.width + lane, weighed + lane
            x = X_BAR * plane + at
            _ascend_edges(state, Y_SLAB * plane + at, x, next_slab, sigma, load(weights, w))
            _ascend_edges(state, Y_LANE * plane + at, x, 1, sigma, load(weights, weight_plane + w))
            if next_row:
                _ascend_edges(state, Y_ROW * plane + at, x, next_row, sigma, load(weights, 2 * weight_plane + w))


@inlined
def _ascend_in_ball(state: Any, y: int, x: int, step: int, rate: Any, weight: Any) -> Any:
    """Stores the unprojected dual, and returns its square in units of the weight."""
    moved = load(state, y) / maximum(weight, _TINY) + rate * _slope(state, x, step)
    store(state, y, moved * weight)
    return moved * moved


@inlined
def _ascend_isotropic(state: Any, weights: Any, layout: Layout, slab: int, row: int, sigma: Any) -> None:
    """The dual of a pixel lies in an ellipsoid whose radii are the weights; divided by them, in a ball."""
    start, weighed, next_slab, next_row = locate(layout, slab, row)
    plane, weight_plane = layout.plane, layout.weight_plane
    for lane in range(0, layout.width, LANES):
        a, b = load(weights, weighed + lane), load(weights, weight_plane + weighed + lane)
        c = load(weights, 2 * weight_plane + weighed + lane) if next_row else splat(0, state)
        inverse = 1 / maximum(maximum(a, b), maximum(c, _TINY))
        rate = inverse * sigma
        length = splat(0, state)
        for channel in range(layout.channels):
            at = start + channel * layout.width + lane
            x = X_BAR * plane + at
            length = length + _ascend_in_ball(state, Y_SLAB * plane + at, x, next_slab, a * inverse * rate, a)
            length = length + _ascend_in_ball(state, Y_LANE * plane + at, x, 1, b * inverse * rate, b)
            if next_row:
                length = length + _ascend_in_ball(state, Y_ROW * plane + at, x, next_row, c * inverse * rate, c)
        shrink = 1 / sqrt(maximum(length, 1))
        for channel in range(layout.channels):
            at = start + channel * layout.width + lane
            store(state, Y_SLAB * plane + at, load(state, Y_SLAB * plane + at) * shrink)
            store(state, Y_LANE * plane + at, load(state, Y_LANE * plane + at) * shrink)
            if next_row:
                store(state, Y_ROW * plane + at, load(state, Y_ROW * plane + at) * shrink)


@inlined
def divergence(state: Any, layout: Layout, slab: int, row: int, at: int, convert: Any) -> Any:
    """The dual is 0 on every edge that leaves the grid, so only the first slab needs a test."""
    plane, size = layout.plane, layout.channels * layout.width
    flow = convert(load(state, Y_LANE * plane + at)) - convert(load(state, Y_LANE * plane + at - 1))
    across = convert(load(state, Y_SLAB * plane + at))
    if slab:
        across = across - convert(load(state, Y_SLAB * plane + at - layout.rows * size))
    if layout.rows > 1:
        across = across + convert(load(state, Y_ROW * plane + at))
        if row:
            across = across - convert(load(state, Y_ROW * plane + at - size))
    return flow + across


@inlined
def unchanged(value: Any) -> Any:
    return value


@inlined
def _widened(value: Any) -> Any:
    return widen(value)


@inlined
def _move(state: Any, plane: int, at: int, flow: Any, l1: bool, step: Any, momentum: Any) -> None:
    x, f = load(state, X * plane + at), load(state, F * plane + at)
    if l1:
        away = x + step * flow - f
        new = f + (away - clip(away, step))
    else:
        new = x + step * (f - x + flow)
    store(state, X * plane + at, new)
    store(state, X_BAR * plane + at, new + momentum * (new - x))


@inlined
def _descend(state: Any, layout: Layout, slab: int, row: int, step: Any, momentum: Any) -> None:
    start = locate(layout, slab, row)[0]
    for at in range(start, start + layout.channels * layout.width, LANES):
        _move(state, layout.plane, at, divergence(state, layout, slab, row, at, unchanged), layout.l1, step, momentum)


@inlined
def _ascend_and_descend(state: Any, weights: Any, layout: Layout, slab: int, rates: Any, l1: bool) -> None:
    """Both in one pass, with the same result, for an inner row of an image with the anisotropic norm."""
    sigma, step, momentum = rates
    plane, size, weighed = layout.plane, layout.channels * layout.width, slab * layout.weight_line
    for channel in range(layout.channels):
        before = splat(0, state)
        for lane in range(0, layout.width, LANES):
            at, w = slab * size + channel * layout.width + lane, weighed + lane
            x = X_BAR * plane + at
            down = _ascend_edges(state, Y_SLAB * plane + at, x, size, sigma, load(weights, w))
            along = _ascend_edges(state, Y_LANE * plane + at, x, 1, sigma, load(weights, layout.weight_plane + w))
            flow = (along - delayed(before, along)) + (down - load(state, Y_SLAB * plane + at - size))
            _move(state, plane, at, flow, l1, step, momentum)
            before = along


@kernel
def _update(
    state: Any, weights: Any, layout: Layout, slab: int, steps: Any, t: int, ascends: bool, descends: bool
) -> None:
    """Not inlined: setting up its many loops would slow down every row of the fused pass."""
    sigma, step, momentum = _rates(state, steps, t)
    for row in range(layout.rows):
        if ascends and layout.isotropic:
            _ascend_isotropic(state, weights, layout, slab, row, sigma)
        elif ascends:
            _ascend_anisotropic(state, weights, layout, slab, row, sigma)
        if descends:
            _descend(state, layout, slab, row, step, momentum)


@inlined
def _rates(state: Any, steps: Any, t: int) -> tuple[Any, Any, Any]:
    return splat(steps[t, 0], state), splat(steps[t, 1], state), splat(steps[t, 2], state)


@kernel
def iterate(state: Any, weights: Any, layout: Layout, steps: Any, first: int, last: int, growth: int) -> None:
    """One iteration for each row of `steps`, as a wavefront that stays in the cache.

    Iteration t covers the slabs from `first - growth * t` to `last + growth * t`. Bands that shrink
    (growth -1) are independent of each other, and so are the wedges (growth 1) left between them.
    """
    count, fusable = len(steps), layout.rows == 1 and not layout.isotropic
    reach = count if growth > 0 else 0
    for front in range(max(first - reach - 1, 0), min(last + reach + 1, layout.slabs) + count):
        for t in range(count):
            slab = front - t
            low, high = first - growth * t, last + growth * t
            if not 0 <= slab < layout.slabs:
                continue
            ascends = low - (growth > 0) <= slab < high - (growth < 0)
            descends = low - growth <= slab < high + growth
            if fusable and ascends and descends and 0 < slab < layout.slabs - 1:
                if layout.l1:
                    _ascend_and_descend(state, weights, layout, slab, _rates(state, steps, t), True)
                else:
                    _ascend_and_descend(state, weights, layout, slab, _rates(state, steps, t), False)
            elif ascends or descends:
                _update(state, weights, layout, slab, steps, t, ascends, descends)


@kernel
def measure(state: Any, weights: Any, layout: Layout, primal: Any, first: int, last: int, sums: Any) -> None:
    """Per slab, in float64: the energy of `primal`, the dual value, and the sum of |div y|.

    The l1 dual takes x within [-1, 1], which holds f and so a minimiser: it is then finite for any y.
    """
    plane = layout.plane
    for slab in range(first, last):
        energy = dual = flux = splat(0, sums)
        for row in range(layout.rows):
            start, weighed, next_slab, next_row = locate(layout, slab, row)
            for lane in range(0, layout.width, LANES):
                squares = splat(0, sums)
                for channel in range(layout.channels):
                    at = start + channel * layout.width + lane
                    x, f = widen(load(primal, at)), widen(load(state, F * plane + at))
                    for y, step in ((Y_SLAB, next_slab), (Y_LANE, 1), (Y_ROW, next_row)):
                        if step:
                            weight = widen(load(weights, (y - Y_SLAB) * layout.weight_plane + weighed + lane))
                            cost = weight * (widen(load(primal, at + step)) - x)
                            if layout.isotropic:
                                squares = squares + cost * cost
                            else:
                                energy = energy + absolute(cost)
                    flow = divergence(state, layout, slab, row, at, _widened)
                    flux = flux + absolute(flow)
                    if layout.l1:
                        energy = energy + absolute(x - f)
                        excess = flow - clip(flow, splat(1, flow))
                        dual = dual - f * (flow - excess) - absolute(excess)
                    else:
                        energy = energy + 0.5 * (x - f) * (x - f)
                        dual = dual - flow * (f + 0.5 * flow)
                if layout.isotropic:
                    energy = energy + sqrt(squares)
        sums[slab, 0], sums[slab, 1], sums[slab, 2] = total(energy), total(dual), total(flux)
