"""Matching costs from the cosine of two pixels' descriptors: learned ones, or patches, which give NCC.

They are computed in 16-bit integers, a row at a time, with a pixel's labels in the lanes of a few vectors.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import Floats
from pdvision.progress import Progress, silent
from pdvision.solvers.jit import inlined, kernel
from pdvision.solvers.simd import LANES, aligned_zeros, load, splat, store, whole_vectors
from pdvision.solvers.stereo.integer_lanes import add_product, shifted_right
from pdvision.threads import run_in_spans

FAINTNESS = 0.01  # Added to a descriptor's squared length, so that a faint one matches nothing strongly.
_UNIT_LENGTH = 2**15 - 1  # Of a normalised descriptor.
_COSINE_BITS = 14  # So a cosine of 1 is 2**14 in the upper halves of their products.
LEVEL_BITS = 7  # The sweeps round a cost to so many bits for each `Matching.scale`, to leave room for its sums.
_HALF_LEVEL = 2 ** (_COSINE_BITS - LEVEL_BITS - 1)  # Every cost carries this, so that cutting off bits rounds it.
_BLOCK = 4 * LANES  # So many labels are summed at once: they share the pixel's own values.


class Matching(NamedTuple):
    """Two views' descriptors, and the disparities to try.

    Own pixel x with label l matches the other view's x - first - l, or x + first + l if `direction` is -1.
    That costs scale * (1 - cosine), where the cosine is `outside` beyond the other view.
    Descriptors are (channels, at least height, at least width).
    """

    own: Floats
    other: Floats
    height: int
    width: int
    first: int
    labels: int
    scale: float
    outside: float
    direction: int = 1


class CostRow(NamedTuple):
    """One row's costs, and the room to compute them in."""

    costs: NDArray[np.uint16]  # flat (width, labels in whole vectors), and a spare block
    own: NDArray[np.int16]  # unit descriptors, negated
    other: NDArray[np.int16]  # unit descriptors in the order of the labels, between margins that stand for the outside
    base: NDArray[np.uint16]  # what a match with each place of `other` costs before the products are added
    factors: Floats

    @classmethod
    def for_matching(cls, matching: Matching) -> "CostRow":
        """Return the room for any row of that matching."""
        channels = len(matching.own)
        labels = whole_vectors(matching.labels)
        margin = labels + _BLOCK
        one = 2**_COSINE_BITS
        base = np.full(matching.width + 2 * margin, round(one * (1 - matching.outside)) + _HALF_LEVEL, np.uint16)
        base[margin:-margin] = one + _HALF_LEVEL + channels // 2  # Each product is rounded down.
        return cls(
            costs=aligned_zeros(matching.width * labels + _BLOCK, np.uint16),
            own=np.zeros((channels, matching.width), np.int16),
            other=np.zeros((channels, len(base)), np.int16),
            base=base,
            factors=np.zeros(matching.width, np.float32),
        )


@kernel
def _normalise(descriptors: Any, y: int, length: float, backwards: bool, factors: Any, out: Any, start: int) -> None:
    """Write a row's descriptors at that length into `out` (channels, places), from place `start` on."""
    width = len(factors)
    factors[:] = FAINTNESS
    for channel in range(len(descriptors)):
        values = descriptors[channel, y]
        for x in range(width):
            factors[x] += values[x] * values[x]
    for x in range(width):
        factors[x] = np.float32(length) / np.sqrt(factors[x])
    for channel in range(len(descriptors)):
        values = descriptors[channel, y]
        target = out[channel, start:]
        if backwards:
            for x in range(width):
                target[np.uintp(width - 1 - x)] = np.int32(values[x] * factors[x])
        else:
            for x in range(width):
                target[x] = np.int32(values[x] * factors[x])


@inlined
def _block_costs(row: CostRow, x: int, place: int) -> tuple[Any, Any, Any, Any]:
    """Return the costs of matching pixel x with a block of the other view's places."""
    a = load(row.base, place)
    b = load(row.base, place + LANES)
    c = load(row.base, place + 2 * LANES)
    d = load(row.base, place + 3 * LANES)
    for channel in range(len(row.own)):
        own = splat(row.own[np.uintp(channel), np.uintp(x)], row.own)
        at = channel * len(row.base) + place
        a = add_product(a, own, load(row.other, at))
        b = add_product(b, own, load(row.other, at + LANES))
        c = add_product(c, own, load(row.other, at + 2 * LANES))
        d = add_product(d, own, load(row.other, at + 3 * LANES))
    return a, b, c, d


@kernel
def compute_row(matching: Matching, y: int, row: CostRow, in_levels: bool) -> None:
    """Fill `row.costs` for row y: with all their bits, or `in_levels` for the sweeps."""
    width = matching.width
    margin = (len(row.base) - width) // 2
    stride = (len(row.costs) - _BLOCK) // width
    is_left = matching.direction > 0
    _normalise(matching.own, y, -_UNIT_LENGTH, False, row.factors, row.own, 0)
    _normalise(matching.other, y, _UNIT_LENGTH, is_left, row.factors, row.other, margin)
    dropped_bits = splat(_COSINE_BITS - LEVEL_BITS if in_levels else 0, row.costs)
    for x in range(width):
        first_place = margin + matching.first + (width - 1 - x if is_left else x)
        for label in range(0, matching.labels, _BLOCK):
            place = min(max(first_place + label, 0), len(row.base) - _BLOCK)
            for index, costs in enumerate(_block_costs(row, x, place)):
                store(row.costs, x * stride + label + index * LANES, shifted_right(costs, dropped_bits))


def cost_volume(matching: Matching, progress: Progress = silent) -> Floats:
    """Return all costs, as (labels, height, width)."""
    volume = np.empty((matching.labels, matching.height, matching.width), np.float32)

    def fill(rows: range) -> None:
        row = CostRow.for_matching(matching)
        by_label = row.costs[:-_BLOCK].reshape(matching.width, -1)[:, : matching.labels].T
        for y in rows:
            compute_row(matching, y, row, False)
            volume[:, y] = (by_label - np.float32(_HALF_LEVEL)) * np.float32(matching.scale / 2**_COSINE_BITS)

    run_in_spans(fill, matching.height, matching.width * whole_vectors(matching.labels), progress)
    return volume


def at_parabola_minimum(labels: Any, costs: Floats) -> Floats:
    """Return each label moved by up to a half, towards the lowest point of the parabola through the costs around it."""
    last = len(costs) - 1

    def costs_at(step: int) -> Floats:
        return np.take_along_axis(costs, (labels[None].astype(int) + step).clip(0, last), 0)[0]

    below, own, above = costs_at(-1), costs_at(0), costs_at(1)
    curvature = below + above - 2 * own
    has_minimum = (curvature > 0) & (labels > 0) & (labels < last)
    shift = np.divide(below - above, 2 * curvature, out=np.zeros_like(own), where=has_minimum)
    return labels.astype(np.float32) + shift.clip(-0.5, 0.5)
