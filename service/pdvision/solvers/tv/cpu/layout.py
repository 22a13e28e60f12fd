"""Where the values of a TV problem lie in the flat arrays that the CPU's kernels take.

A grid is indexed (slab, row, channel, lane). An image's rows are its slabs, of one row each. A line is one channel of
one row, and is padded with zeros to whole vectors. Zero weights cut the padding off from the image.

The state holds one plane after another: the image f, the primal iterate x and its extrapolation, and the dual y, which
is a flow along the edges of each axis. The weights hold a plane for each axis, without channels.
"""

import math
from typing import Any, NamedTuple

from pdvision.solvers.jit import inlined
from pdvision.solvers.simd import LANES, load

ACROSS_SLABS, ALONG_LANES, ACROSS_ROWS = range(3)  # The axes. Only a volume has the last.
F, X, X_BAR, Y_SLAB, Y_LANE, Y_ROW = range(6)  # The planes of the state.
_PAGE_VALUES = 1024
_SPARE_VECTORS = 11


class Layout(NamedTuple):
    """The sizes and strides of a grid, and the kind of its energy."""

    slabs: int
    rows: int
    channels: int
    width: int  # padded to whole vectors
    plane: int  # the distance between two planes of the state
    weight_plane: int
    weight_line: int  # the distance between the weights of two rows; 0 when all rows share them
    isotropic: bool
    l1: bool


def plane_stride(values: int) -> int:
    """Return the distance between planes of that many values.

    The spare vectors absorb reads past the last line, and keep the planes in different sets of the cache.
    """
    return math.ceil(values / _PAGE_VALUES) * _PAGE_VALUES + _SPARE_VECTORS * LANES


@inlined
def locate(layout: Layout, slab: int, row: int) -> tuple[int, int, int, int]:
    """Return where a row and its weights start, and how far the next slab and the next row are: 0 at the border."""
    index = slab * layout.rows + row
    size = layout.channels * layout.width
    next_slab = layout.rows * size if slab + 1 < layout.slabs else 0
    next_row = size if row + 1 < layout.rows else 0
    return index * size, index * layout.weight_line, next_slab, next_row


@inlined
def divergence(state: Any, layout: Layout, slab: int, row: int, at: int, convert: Any) -> Any:
    """Return div y for the vector at `at`, in the precision that `convert` gives.

    The flow is 0 on every edge that leaves the grid, so the value before a line's first needs no test.
    """
    plane = layout.plane
    row_size = layout.channels * layout.width
    along = convert(load(state, Y_LANE * plane + at)) - convert(load(state, Y_LANE * plane + at - 1))
    across = convert(load(state, Y_SLAB * plane + at))
    if slab > 0:
        across = across - convert(load(state, Y_SLAB * plane + at - layout.rows * row_size))
    if layout.rows > 1:
        across = across + convert(load(state, Y_ROW * plane + at))
        if row > 0:
            across = across - convert(load(state, Y_ROW * plane + at - row_size))
    return along + across


@inlined
def unchanged(value: Any) -> Any:
    """The `convert` that keeps the state's precision."""
    return value
