"""The primal-dual iteration for TGV on an image, the repair of its dual, and its certificate, as CPU kernels.

The state holds one plane after another. A plane is (row, channel, lane), its lines are padded with zeros to whole
vectors, and rows of zeros lie between the planes. The first axis leads down, and the second across.

A difference that would leave the image, or touch a missing pixel, has a mask of 0, which keeps its dual at 0.
"""

import math
from typing import Any, NamedTuple

from pdvision.solvers.jit import inlined, kernel
from pdvision.solvers.simd import LANES, least_lane, load, maximum, splat, sqrt, store, total, widen
from pdvision.solvers.wavefronts import fronts, has_edge, has_slab

# The first plane of each field. Slopes and flows have two: down and across. Moments have three: those, and the mixed.
IMAGE, X, SLOPES, FLOWS, MOMENTS, X_BAR, SLOPES_BAR = 0, 1, 2, 4, 6, 9, 10
ITERATION_PLANES = 12
REPAIRED, REPAIRED_BAR, EXCESS = 12, 15, 18
ALL_PLANES = 20
MASKS = 5  # Those of the flows, and then those of the moments.
_ROOT_HALF = math.sqrt(0.5)
_NEGLIGIBLE = 1e-8  # Adding it and taking it away rounds to 0 what would decay into denormal numbers, which are slow.


class Layout(NamedTuple):
    """The sizes and strides of a grid, and the numbers of its energy."""

    rows: int
    channels: int
    width: int  # padded to whole vectors
    plane: int  # the distance between two planes
    origin: int  # where the first row starts in a plane
    rate_down: float  # the inverse of the spacing
    rate_across: float
    weight: float
    second_weight: float


@inlined
def _unchanged(value: Any) -> Any:
    return value


@inlined
def _widened(value: Any) -> Any:
    return widen(value)


@inlined
def _row_size(layout: Layout) -> int:
    return layout.channels * layout.width


@inlined
def _gradient(state: Any, layout: Layout, at: int, convert: Any) -> tuple[Any, Any]:
    """Return the forward differences at `at`, in the precision that `convert` gives."""
    here = convert(load(state, at))
    down = convert(load(state, at + _row_size(layout))) - here
    across = convert(load(state, at + 1)) - here
    return down * layout.rate_down, across * layout.rate_across


@inlined
def _from_above(state: Any, layout: Layout, at: int, convert: Any) -> Any:
    return (convert(load(state, at)) - convert(load(state, at - _row_size(layout)))) * layout.rate_down


@inlined
def _from_left(state: Any, layout: Layout, at: int, convert: Any) -> Any:
    return (convert(load(state, at)) - convert(load(state, at - 1))) * layout.rate_across


@inlined
def _bending(state: Any, layout: Layout, slopes: int, at: int, convert: Any) -> tuple[Any, Any, Any]:
    """Return Ev of the field whose first plane is `slopes`."""
    first_down, first_across = _gradient(state, layout, slopes * layout.plane + at, convert)
    second_down, second_across = _gradient(state, layout, (slopes + 1) * layout.plane + at, convert)
    return first_down, second_across, (first_across + second_down) * _ROOT_HALF


@inlined
def _shear(state: Any, layout: Layout, moments: int, at: int, convert: Any) -> tuple[Any, Any]:
    """Return −Eᵀq, the divergence of the field whose first plane is `moments`."""
    down_at = moments * layout.plane + at
    across_at, mixed_at = down_at + layout.plane, down_at + 2 * layout.plane
    down = _from_above(state, layout, down_at, convert) + _from_left(state, layout, mixed_at, convert) * _ROOT_HALF
    across = _from_left(state, layout, across_at, convert) + _from_above(state, layout, mixed_at, convert) * _ROOT_HALF
    return down, across


@inlined
def _mask(masks: Any, layout: Layout, number: int, masks_at: int) -> Any:
    return load(masks, masks_at + number * layout.width)


@inlined
def _shrink_factor(squares: Any, limit: float) -> Any:
    """Return what cuts a vector of that squared length to the length `limit`."""
    return limit / maximum(sqrt(squares), limit)


@inlined
def _moved_flows(state: Any, masks: Any, layout: Layout, at: int, masks_at: int, sigma: Any) -> tuple[Any, Any]:
    """Return the flows after their step, before they are cut to their weight."""
    plane = layout.plane
    down, across = _gradient(state, layout, X_BAR * plane + at, _unchanged)
    down = (down - load(state, SLOPES_BAR * plane + at)) * _mask(masks, layout, 0, masks_at)
    across = (across - load(state, (SLOPES_BAR + 1) * plane + at)) * _mask(masks, layout, 1, masks_at)
    return load(state, FLOWS * plane + at) + sigma * down, load(state, (FLOWS + 1) * plane + at) + sigma * across


@inlined
def _moved_moments(
    state: Any, masks: Any, layout: Layout, moments: int, slopes: int, at: int, masks_at: int, sigma: Any
) -> tuple[Any, Any, Any]:
    """Return the field `moments` after a step along the bending of `slopes`, before it is cut to its weight."""
    down, across, mixed = _bending(state, layout, slopes, at, _unchanged)
    moments_at = moments * layout.plane + at
    return (
        load(state, moments_at) + sigma * (down * _mask(masks, layout, 2, masks_at)),
        load(state, moments_at + layout.plane) + sigma * (across * _mask(masks, layout, 3, masks_at)),
        load(state, moments_at + 2 * layout.plane) + sigma * (mixed * _mask(masks, layout, 4, masks_at)),
    )


@inlined
def _relax_dual(state: Any, at: int, new: Any, relaxation: Any) -> None:
    old = load(state, at)
    store(state, at, old + relaxation * (new - old))


@inlined
def _ascend_row(
    state: Any, masks: Any, layout: Layout, channels: int, start: int, masks_start: int, steps: Any, number: int
) -> None:
    """Take the dual step of one row. A pixel's channels share one length, so each step is found twice."""
    plane = layout.plane
    flow_step, moment_step = splat(steps[number, 2], state), splat(steps[number, 3], state)
    relaxation = splat(steps[number, 4], state)
    for lane in range(0, layout.width, LANES):
        squares = splat(0, state)
        for channel in range(channels):
            at = start + channel * layout.width + lane
            down, across = _moved_flows(state, masks, layout, at, masks_start + lane, flow_step)
            squares = squares + down * down + across * across
        factor = _shrink_factor(squares, layout.weight)
        for channel in range(channels):
            at = start + channel * layout.width + lane
            down, across = _moved_flows(state, masks, layout, at, masks_start + lane, flow_step)
            _relax_dual(state, FLOWS * plane + at, down * factor, relaxation)
            _relax_dual(state, (FLOWS + 1) * plane + at, across * factor, relaxation)
    for lane in range(0, layout.width, LANES):
        masks_at = masks_start + lane
        squares = splat(0, state)
        for channel in range(channels):
            at = start + channel * layout.width + lane
            down, across, mixed = _moved_moments(state, masks, layout, MOMENTS, SLOPES_BAR, at, masks_at, moment_step)
            squares = squares + down * down + across * across + mixed * mixed
        factor = _shrink_factor(squares, layout.second_weight)
        for channel in range(channels):
            at = start + channel * layout.width + lane
            down, across, mixed = _moved_moments(state, masks, layout, MOMENTS, SLOPES_BAR, at, masks_at, moment_step)
            _relax_dual(state, MOMENTS * plane + at, down * factor, relaxation)
            _relax_dual(state, (MOMENTS + 1) * plane + at, across * factor, relaxation)
            _relax_dual(state, (MOMENTS + 2) * plane + at, mixed * factor, relaxation)


@inlined
def _relax_primal(state: Any, at: int, bar_at: int, change: Any, relaxation: Any) -> None:
    old = load(state, at)
    store(state, bar_at, old + change * 2)
    store(state, at, old + relaxation * change + _NEGLIGIBLE - _NEGLIGIBLE)


@inlined
def _descend_row(state: Any, layout: Layout, start: int, steps: Any, number: int) -> None:
    """Take the primal step of one row."""
    plane = layout.plane
    image_step, slope_step = splat(steps[number, 0], state), splat(steps[number, 1], state)
    relaxation = splat(steps[number, 4], state)
    for at in range(start, start + _row_size(layout), LANES):
        inflow = _from_above(state, layout, FLOWS * plane + at, _unchanged)
        inflow = inflow + _from_left(state, layout, (FLOWS + 1) * plane + at, _unchanged)
        change = image_step * (load(state, IMAGE * plane + at) - load(state, X * plane + at) + inflow)
        _relax_primal(state, X * plane + at, X_BAR * plane + at, change, relaxation)
    for at in range(start, start + _row_size(layout), LANES):
        down, across = _shear(state, layout, MOMENTS, at, _unchanged)
        down = slope_step * (down + load(state, FLOWS * plane + at))
        across = slope_step * (across + load(state, (FLOWS + 1) * plane + at))
        _relax_primal(state, SLOPES * plane + at, SLOPES_BAR * plane + at, down, relaxation)
        _relax_primal(state, (SLOPES + 1) * plane + at, (SLOPES_BAR + 1) * plane + at, across, relaxation)


@kernel
def iterate(
    state: Any, masks: Any, masks_starts: Any, layout: Layout, steps: Any, first: int, last: int, growth: int
) -> None:
    """Take an iteration for each row of `steps`, as a wavefront over one span of rows.

    A row of `steps` has those of the image, the slopes, the flows and the moments, and the over-relaxation.
    """
    first_front, last_front = fronts(layout.rows, len(steps), first, last, growth)
    for front in range(first_front, last_front):
        for number in range(len(steps)):
            row = front - number
            if not 0 <= row < layout.rows:
                continue
            start = layout.origin + row * _row_size(layout)
            if has_edge(row, number, first, last, growth):
                if layout.channels == 1:  # Knowing that, the compiler finds each step only once.
                    _ascend_row(state, masks, layout, 1, start, masks_starts[row], steps, number)
                else:
                    _ascend_row(state, masks, layout, layout.channels, start, masks_starts[row], steps, number)
            if has_slab(row, number, first, last, growth):
                _descend_row(state, layout, start, steps, number)


@inlined
def _extrapolate_repair(state: Any, layout: Layout, component: int, at: int, new: Any, momentum: Any) -> None:
    repaired_at = (REPAIRED + component) * layout.plane + at
    store(state, (REPAIRED_BAR + component) * layout.plane + at, new + momentum * (new - load(state, repaired_at)))
    store(state, repaired_at, new)


@inlined
def _repair_row(state: Any, masks: Any, layout: Layout, start: int, masks_start: int, rate: Any, momentum: Any) -> None:
    """Move one row's moments against the gradient of the squared excess."""
    for lane in range(0, layout.width, LANES):
        masks_at = masks_start + lane
        squares = splat(0, state)
        for at in range(start + lane, start + _row_size(layout), layout.width):
            down, across, mixed = _moved_moments(state, masks, layout, REPAIRED_BAR, EXCESS, at, masks_at, rate)
            squares = squares + down * down + across * across + mixed * mixed
        factor = _shrink_factor(squares, layout.second_weight)
        for at in range(start + lane, start + _row_size(layout), layout.width):
            down, across, mixed = _moved_moments(state, masks, layout, REPAIRED_BAR, EXCESS, at, masks_at, rate)
            _extrapolate_repair(state, layout, 0, at, down * factor, momentum)
            _extrapolate_repair(state, layout, 1, at, across * factor, momentum)
            _extrapolate_repair(state, layout, 2, at, mixed * factor, momentum)


@inlined
def _find_excess(state: Any, layout: Layout, start: int) -> None:
    """Write the part of one row's shear that exceeds the weight."""
    for lane in range(0, layout.width, LANES):
        squares = splat(0, state)
        for at in range(start + lane, start + _row_size(layout), layout.width):
            down, across = _shear(state, layout, REPAIRED_BAR, at, _unchanged)
            squares = squares + down * down + across * across
        share = 1 - _shrink_factor(squares, layout.weight)
        for at in range(start + lane, start + _row_size(layout), layout.width):
            down, across = _shear(state, layout, REPAIRED_BAR, at, _unchanged)
            store(state, EXCESS * layout.plane + at, down * share)
            store(state, (EXCESS + 1) * layout.plane + at, across * share)


@kernel
def repair(
    state: Any, masks: Any, masks_starts: Any, layout: Layout, steps: Any, first: int, last: int, growth: int
) -> None:
    """Take a step of the repair for each rate and momentum in `steps`, as a wavefront over one span of rows."""
    first_front, last_front = fronts(layout.rows, len(steps), first, last, growth)
    for front in range(first_front, last_front):
        for number in range(len(steps)):
            row = front - number
            if not 0 <= row < layout.rows:
                continue
            start = layout.origin + row * _row_size(layout)
            if has_edge(row, number, first, last, growth):
                rate, momentum = splat(steps[number, 0], state), splat(steps[number, 1], state)
                _repair_row(state, masks, layout, start, masks_starts[row], rate, momentum)
            if has_slab(row, number, first, last, growth):
                _find_excess(state, layout, start)


@inlined
def _energy(state: Any, masks: Any, layout: Layout, image: Any, start: int, masks_at: int) -> Any:
    """Return the energy of the pixels of one vector."""
    misfit = first_order = second_order = splat(0, image)
    for at in range(start, start + _row_size(layout), layout.width):
        difference = widen(load(state, X * layout.plane + at)) - load(image, at)
        misfit = misfit + difference * difference
        down, across = _gradient(state, layout, X * layout.plane + at, _widened)
        down = (down - widen(load(state, SLOPES * layout.plane + at))) * widen(_mask(masks, layout, 0, masks_at))
        across = across - widen(load(state, (SLOPES + 1) * layout.plane + at))
        across = across * widen(_mask(masks, layout, 1, masks_at))
        first_order = first_order + down * down + across * across
        down, across, mixed = _bending(state, layout, SLOPES, at, _widened)
        down = down * widen(_mask(masks, layout, 2, masks_at))
        across = across * widen(_mask(masks, layout, 3, masks_at))
        mixed = mixed * widen(_mask(masks, layout, 4, masks_at))
        second_order = second_order + down * down + across * across + mixed * mixed
    return misfit * 0.5 + sqrt(first_order) * layout.weight + sqrt(second_order) * layout.second_weight


@kernel
def measure(
    state: Any, masks: Any, masks_starts: Any, layout: Layout, image: Any, sums: Any, first: int, last: int
) -> None:
    """Write four numbers for each row, in float64 like the plane `image`.

    They are the energy; for the flow p = Eᵀq of the repaired moments, Σ image · div p and Σ (div p)²; and the most by
    which a squared length of p or q exceeds its squared weight, as a factor.
    """
    for row in range(first, last):
        start = layout.origin + row * _row_size(layout)
        energy = products = squares = longest = splat(0, image)
        for lane in range(0, layout.width, LANES):
            energy = energy + _energy(state, masks, layout, image, start + lane, masks_starts[row] + lane)
            flow_squares = moment_squares = splat(0, image)
            for at in range(start + lane, start + _row_size(layout), layout.width):
                down, across = _shear(state, layout, REPAIRED, at, _widened)
                above = _shear(state, layout, REPAIRED, at - _row_size(layout), _widened)[0]
                left = _shear(state, layout, REPAIRED, at - 1, _widened)[1]
                inflow = (above - down) * layout.rate_down + (left - across) * layout.rate_across
                products = products + inflow * load(image, at)
                squares = squares + inflow * inflow
                flow_squares = flow_squares + down * down + across * across
                for component in range(3):
                    moment = widen(load(state, (REPAIRED + component) * layout.plane + at))
                    moment_squares = moment_squares + moment * moment
            longest = maximum(longest, flow_squares / layout.weight**2)
            longest = maximum(longest, moment_squares / layout.second_weight**2)
        sums[row, 0] = total(energy)
        sums[row, 1] = total(products)
        sums[row, 2] = total(squares)
        sums[row, 3] = -least_lane(longest * -1)
