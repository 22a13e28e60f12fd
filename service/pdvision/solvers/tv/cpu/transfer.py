"""Kernels that carry a problem to a grid of half the size, and its solution back."""

from typing import Any

from pdvision.solvers.jit import inlined, kernel
from pdvision.solvers.simd import LANES, clip, interleaved, load, store
from pdvision.solvers.tv.cpu.sweeps import X_BAR, Y_LANE, Y_ROW, Y_SLAB, F, Layout, X, locate


@inlined
def _line(layout: Layout, slab: int, row: int, channel: int) -> int:
    return (
        (min(slab, layout.slabs - 1) * layout.rows + min(row, layout.rows - 1)) * layout.channels + channel
    ) * layout.width


@kernel
def restrict_image(fine: Any, layout: Layout, width: int, coarse: Any, half: Layout) -> None:
    """Block means; an odd side repeats its last pixel."""
    rows = min(layout.rows, 2)
    share = 0.25 / rows
    for slab in range(half.slabs):
        for row in range(half.rows):
            for channel in range(half.channels):
                target = coarse[F * half.plane + _line(half, slab, row, channel) :]
                for part in range(2 * rows):
                    source = fine[F * layout.plane + _line(layout, 2 * slab + part % 2, 2 * row + part // 2, channel) :]
                    for lane in range(width // 2):
                        target[lane] += share * (source[2 * lane] + source[2 * lane + 1])
                    if width % 2:
                        target[width // 2] += 2 * share * source[width - 1]


@kernel
def restrict_weights(fine: Any, layout: Layout, width: int, coarse: Any, half: Layout) -> None:
    """A cut takes the cheaper of two edges in a row; edges side by side add up; all are then halved."""
    rows = min(layout.rows, 2)
    for slab in range(half.slabs):
        for row in range(half.rows):
            for y in range(Y_SLAB, Y_LANE + min(half.rows, 2)):
                plane = y - Y_SLAB
                target = coarse[plane * half.weight_plane + (slab * half.rows + row) * half.weight_line :]
                for part in range(2 * rows):
                    s, r = 2 * slab + part % 2, 2 * row + part // 2
                    s2, r2 = min(s ^ (y == Y_SLAB), layout.slabs - 1), min(r ^ (y == Y_ROW), layout.rows - 1)
                    s, r = min(s, layout.slabs - 1), min(r, layout.rows - 1)
                    one = fine[plane * layout.weight_plane + (s * layout.rows + r) * layout.weight_line :]
                    two = fine[plane * layout.weight_plane + (s2 * layout.rows + r2) * layout.weight_line :]
                    for lane in range((width + 1) // 2):
                        left, right = 2 * lane, min(2 * lane + 1, width - 1)
                        if y == Y_LANE:
                            pair = 2 * min(one[left], one[right])
                        else:
                            pair = min(one[left], two[left]) + min(one[right], two[right])
                        target[lane] += pair * 0.125 / rows


@kernel
def prolong(
    coarse: Any, half: Layout, fine: Any, weights: Any, layout: Layout, width: int, first: int, last: int
) -> None:
    """A flow is doubled, and interpolated along its own axis: that keeps its divergence.

    x is repeated, in the first `width` lanes.
    """
    size = half.channels * half.width
    for slab in range(first, last):
        for row in range(layout.rows):
            _, weighed, next_slab, next_row = locate(layout, slab, row)
            for channel in range(layout.channels):
                at, source = _line(layout, slab, row, channel), _line(half, slab // 2, row // 2, channel)
                for lane in range(0, layout.width, LANES):
                    flow = load(coarse, Y_LANE * half.plane + source + lane // 2)
                    before = load(coarse, Y_LANE * half.plane + source + lane // 2 - 1)
                    weight = load(weights, layout.weight_plane + weighed + lane)
                    store(
                        fine, Y_LANE * layout.plane + at + lane, clip(interleaved(flow + before, flow + flow), weight)
                    )

                for y, index, inner, stride in (
                    (Y_SLAB, slab, next_slab, half.rows * size),
                    (Y_ROW, row, next_row * (half.rows > 1), size),
                ):
                    back, share = stride if index % 2 == 0 and index else 0, 1 if index else 0.5
                    for lane in range(0, layout.width if inner else 0, LANES):
                        place = y * half.plane + source + lane // 2
                        flow = share * (load(coarse, place) + load(coarse, place - back))
                        weight = load(weights, (y - Y_SLAB) * layout.weight_plane + weighed + lane)
                        store(fine, y * layout.plane + at + lane, clip(interleaved(flow, flow), weight))

                for lane in range(width):
                    x = coarse[X * half.plane + source + lane // 2]
                    fine[X * layout.plane + at + lane] = fine[X_BAR * layout.plane + at + lane] = x
