"""Kernels that carry a problem to a grid of half the size, and its solution back."""

from typing import Any

from pdvision.solvers.jit import inlined, kernel
from pdvision.solvers.simd import LANES, clip, interleaved, load, store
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
    locate,
)


@inlined
def _row_number(layout: Layout, slab: int, row: int) -> int:
    """Return a row's number among all rows. Past the border, the last slab or row repeats."""
    return min(slab, layout.slabs - 1) * layout.rows + min(row, layout.rows - 1)


@inlined
def _line_start(layout: Layout, slab: int, row: int, channel: int) -> int:
    return (_row_number(layout, slab, row) * layout.channels + channel) * layout.width


@inlined
def _weights_start(layout: Layout, axis: int, slab: int, row: int) -> int:
    return axis * layout.weight_plane + _row_number(layout, slab, row) * layout.weight_line


@inlined
def _add_pairs(target: Any, source: Any, width: int, share: float) -> None:
    for lane in range(width // 2):
        target[lane] += share * (source[2 * lane] + source[2 * lane + 1])
    if width % 2:
        target[width // 2] += 2 * share * source[width - 1]


@kernel
def restrict_image(fine: Any, layout: Layout, width: int, coarse: Any, half: Layout) -> None:
    """Give each coarse pixel the mean of its block. An odd side repeats its last pixel."""
    block_rows = min(layout.rows, 2)
    share = fine.dtype.type(0.25 / block_rows)
    for slab in range(half.slabs):
        for row in range(half.rows):
            for channel in range(half.channels):
                target = coarse[F * half.plane + _line_start(half, slab, row, channel) :]
                for fine_row in range(2 * row, 2 * row + block_rows):
                    for fine_slab in (2 * slab, 2 * slab + 1):
                        source = fine[F * layout.plane + _line_start(layout, fine_slab, fine_row, channel) :]
                        _add_pairs(target, source, width, share)


@inlined
def _add_cheaper_edges(target: Any, own: Any, twin: Any, axis: int, width: int, share: float) -> None:
    """Add a fine row's weights to a coarse row's. `twin` has the edges that follow on, or precede, its `own`."""
    for lane in range((width + 1) // 2):
        left, right = 2 * lane, min(2 * lane + 1, width - 1)
        if axis == ALONG_LANES:
            pair = 2 * min(own[left], own[right])
        else:
            pair = min(own[left], twin[left]) + min(own[right], twin[right])
        target[lane] += pair * share


@kernel
def restrict_weights(fine: Any, layout: Layout, width: int, coarse: Any, half: Layout) -> None:
    """Give each coarse edge half the mean weight in its block. Of two edges in a row, a cut takes the cheaper."""
    block_rows = min(layout.rows, 2)
    share = 0.125 / block_rows
    for slab in range(half.slabs):
        for row in range(half.rows):
            for axis in range(3 if half.rows > 1 else 2):
                target = coarse[_weights_start(half, axis, slab, row) :]
                for fine_row in range(2 * row, 2 * row + block_rows):
                    for fine_slab in (2 * slab, 2 * slab + 1):
                        twin_slab = fine_slab ^ 1 if axis == ACROSS_SLABS else fine_slab
                        twin_row = fine_row ^ 1 if axis == ACROSS_ROWS else fine_row
                        own = fine[_weights_start(layout, axis, fine_slab, fine_row) :]
                        twin = fine[_weights_start(layout, axis, twin_slab, twin_row) :]
                        _add_cheaper_edges(target, own, twin, axis, width, share)


@inlined
def _prolong_along(coarse: Any, fine: Any, weights: Any, width: int) -> None:
    """Prolong the flow along a line. `coarse` starts one value before the coarse line."""
    for lane in range(0, width, LANES):
        before = load(coarse, lane // 2)
        flow = load(coarse, lane // 2 + 1)
        store(fine, lane, clip(interleaved(flow + before, flow + flow), load(weights, lane)))


@inlined
def _prolong_across(coarse: Any, start: int, stride: int, index: int, fine: Any, weights: Any, width: int) -> None:
    """Prolong the flow from the fine line of that `index` along an axis, whose coarse lines lie `stride` apart."""
    for lane in range(0, width, LANES):
        flow = load(coarse, start + lane // 2)
        if index % 2:
            flow = flow + flow
        elif index > 0:
            flow = flow + load(coarse, start - stride + lane // 2)
        store(fine, lane, clip(interleaved(flow, flow), load(weights, lane)))


@kernel
def prolong(
    coarse: Any, half: Layout, fine: Any, weights: Any, layout: Layout, primal_width: int, first: int, last: int
) -> None:
    """Start the slabs from `first` to `last` from the coarse iterate.

    A flow is doubled, and interpolated along its own axis, which keeps its divergence. x is repeated, in the first
    `primal_width` lanes.
    """
    coarse_row = half.channels * half.width
    coarse_slab = half.rows * coarse_row
    for slab in range(first, last):
        for row in range(layout.rows):
            _, _, next_slab, next_row = locate(layout, slab, row)
            for channel in range(layout.channels):
                at = _line_start(layout, slab, row, channel)
                source = _line_start(half, slab // 2, row // 2, channel)

                flows = fine[Y_LANE * layout.plane + at :]
                limits = weights[_weights_start(layout, ALONG_LANES, slab, row) :]
                _prolong_along(coarse[Y_LANE * half.plane + source - 1 :], flows, limits, layout.width)
                if next_slab:
                    flows = fine[Y_SLAB * layout.plane + at :]
                    limits = weights[_weights_start(layout, ACROSS_SLABS, slab, row) :]
                    _prolong_across(
                        coarse, Y_SLAB * half.plane + source, coarse_slab, slab, flows, limits, layout.width
                    )
                if next_row and half.rows > 1:
                    flows = fine[Y_ROW * layout.plane + at :]
                    limits = weights[_weights_start(layout, ACROSS_ROWS, slab, row) :]
                    _prolong_across(coarse, Y_ROW * half.plane + source, coarse_row, row, flows, limits, layout.width)

                for lane in range(primal_width):
                    x = coarse[X * half.plane + source + lane // 2]
                    fine[X * layout.plane + at + lane] = x
                    fine[X_BAR * layout.plane + at + lane] = x
