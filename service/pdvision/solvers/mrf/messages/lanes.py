"""The arithmetic of messages in vector lanes, which the grid and chain kernels share.

The functions work on `count` vectors, one a label, that lie in turn in a `scratch` array from `start`.
`is_first` says whether the node at hand is its edge's first, and so picks the matrix's row.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pdvision.solvers.jit import inlined
from pdvision.solvers.mrf.pairwise import Pairwise
from pdvision.solvers.simd import LANES, absolute, load, minimum, splat, store, where_less

ROUND_DOWN = 1 - 2.0**-23  # Rounding to float32 cannot raise a number after this factor.
_LEAST_EXPONENT = -1000  # The inverse of a smaller scale would overflow.


def cost_scale(typical_cost: float, dtype: DTypeLike) -> tuple[float, float]:
    """Return a power of two near that cost, and the factor that brings costs into its units and into `dtype`.

    The factor rounds down, so that a bound for the scaled costs is one for the true ones.
    """
    _, exponent = math.frexp(typical_cost)
    scale = 2.0 ** max(exponent, _LEAST_EXPONENT)
    return scale, (1 - float(np.finfo(dtype).eps)) / scale


@inlined
def _entry(pairwise: Pairwise, is_first: int, own: int, other: int) -> float:
    row, column = (own, other) if is_first else (other, own)
    return pairwise.matrix[np.uintp(row), np.uintp(column)]


@inlined
def _spread_linearly(scratch: Any, start: int, count: int, step: Any) -> None:
    """Lower each label's cost to that of any other label plus `step` for each label between them."""
    reached = load(scratch, start)
    for at in range(start + LANES, start + count * LANES, LANES):
        reached = minimum(reached + step, load(scratch, at))
        store(scratch, at, reached)
    for at in range(start + (count - 2) * LANES, start - LANES, -LANES):
        reached = minimum(reached + step, load(scratch, at))
        store(scratch, at, reached)


@inlined
def distance_transform(
    scratch: Any, start: int, count: int, least: Any, pairwise: Pairwise, is_first: int, weight: Any
) -> Any:
    """For each label of a neighbour, minimise the node's costs plus the edge's. `least` is the least of the node's.

    Return where the result starts, its least, and the ceiling that is still to be put on it.
    The next `count` vectors may be overwritten.
    """
    ceiling = least + weight * pairwise.ceiling
    if not pairwise.matrix.size:
        if pairwise.ceiling > pairwise.slope:
            _spread_linearly(scratch, start, count, weight * pairwise.slope)
        return start, least, ceiling
    least = ceiling
    # Four labels at a time: they share their loads, and none waits for another's minimum.
    for one in range(0, count, 4):
        others = one, min(one + 1, count - 1), min(one + 2, count - 1), min(one + 3, count - 1)
        a = b = c = d = ceiling
        for own in range(max(one - pairwise.band, 0), min(others[3] + pairwise.band + 1, count)):
            cost = load(scratch, start + own * LANES)
            a = minimum(a, cost + weight * _entry(pairwise, is_first, own, others[0]))
            b = minimum(b, cost + weight * _entry(pairwise, is_first, own, others[1]))
            c = minimum(c, cost + weight * _entry(pairwise, is_first, own, others[2]))
            d = minimum(d, cost + weight * _entry(pairwise, is_first, own, others[3]))
        for index, best in enumerate((a, b, c, d)):
            store(scratch, start + (count + others[index]) * LANES, best)
            least = minimum(least, best)
    return start + count * LANES, least, ceiling


@inlined
def add_edge(scratch: Any, start: int, count: int, pairwise: Pairwise, is_first: int, weight: Any, chosen: Any) -> None:
    """Add what each label costs on the edge to a neighbour that has `chosen` its label."""
    if pairwise.matrix.size:
        spare = start + count * LANES
        store(scratch, spare, chosen)
        store(scratch, spare + LANES, weight)
        for lane in range(LANES):
            other = int(scratch[spare + lane])
            factor = scratch[spare + LANES + lane]
            for own in range(count):
                scratch[start + own * LANES + lane] += factor * _entry(pairwise, is_first, own, other)
        return
    for own in range(count):
        cost = minimum(absolute(chosen - own) * pairwise.slope, pairwise.ceiling)
        store(scratch, start + own * LANES, load(scratch, start + own * LANES) + weight * cost)


@inlined
def cheapest(scratch: Any, start: int, count: int) -> Any:
    """Return each lane's cheapest label."""
    least = load(scratch, start)
    best = splat(0, scratch)
    for label in range(1, count):
        best = where_less(load(scratch, start + label * LANES), least, label, best)
        least = minimum(load(scratch, start + label * LANES), least)
    return best
