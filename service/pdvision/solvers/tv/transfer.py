"""Kernels that carry a problem to a grid of half the size, and its solution back."""

from typing import Any

from pdvision.solvers.simd import inlined, kernel
from pdvision.solvers.tv.sweeps import X_BAR, Y_LANE, Y_ROW, Y_SLAB, F, Layout, X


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
def prolong(coarse: Any, half: Layout, fine: Any, layout: Layout, width: int, first: int, last: int) -> None:
    """x is repeated. A flow is doubled, and interpolated along its own axis: that keeps its divergence."""
    for slab in range(first, last):
        for row in range(layout.rows):
            for channel in range(layout.channels):
                at, source = _line(layout, slab, row, channel), _line(half, slab // 2, row // 2, channel)
                x = coarse[X * half.plane + source :]
                for plane in (X, X_BAR):
                    target = fine[plane * layout.plane + at :]
                    for lane in range(width // 2):
                        target[2 * lane] = target[2 * lane + 1] = x[lane]
                    target[width - 1] = x[(width - 1) // 2]

                flow, target = coarse[Y_LANE * half.plane + source - 1 :], fine[Y_LANE * layout.plane + at :]
                for lane in range(width // 2):
                    target[2 * lane] = flow[lane] + flow[lane + 1]
                    target[2 * lane + 1] = flow[lane + 1] + flow[lane + 1]

                size = half.channels * half.width
                for y, index, count, stride in (
                    (Y_SLAB, slab, layout.slabs, half.rows * size),
                    (Y_ROW, row, layout.rows, size),
                ):
                    if index + 1 == count or (y == Y_ROW and half.rows == 1):
                        continue
                    flow, target = coarse[y * half.plane + source :], fine[y * layout.plane + at :]
                    before = coarse[y * half.plane + source - (stride if index % 2 == 0 and index else 0) :]
                    share = fine.dtype.type(1 if index else 0.5)
                    for lane in range(width // 2):
                        target[2 * lane] = target[2 * lane + 1] = share * (flow[lane] + before[lane])
                    target[width - 1] = share * (flow[(width - 1) // 2] + before[(width - 1) // 2])
