"""From the two views' estimates to a dense disparity, by fixed rules."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import Floats
from pdvision.solvers.jit import allocating, inlined, kernel
from pdvision.solvers.sets import root
from pdvision.solvers.simd import LANES, absolute, load, maximum, minimum, splat, store, where_less
from pdvision.solvers.stereo.views import Estimate, doubled
from pdvision.threads import run_in_spans

AGREEMENT = 1.5  # Disparities this close are of one surface.
# The log odds of a disparity being right within 2 pixels: a logistic regression on the validation scenes.
CONFIRMED, SUPPORTED, MARGIN, _USUAL_MARGIN, EVEN = np.array([0.4, 0.65, 2.35, 14, 4.3], np.float32)
LARGEST_MARGIN = 30.0


class Windows(NamedTuple):
    """In pixels: the least area of a surface, the spacing and the most bend of a plane's neighbours, and half a box."""

    speckle: int
    spacing: int
    bend: float
    box: int

    @classmethod
    def at(cls, scale: int) -> "Windows":
        return cls(40 // scale**2, 4 - scale, 3 / scale, 8 // scale)


class Filled(NamedTuple):
    """`support` is the share of a pixel's neighbours that lie on its plane. The right view lands on those `seen`."""

    disparity: Floats
    support: Floats
    confirmed: NDArray[np.bool_]
    seen: NDArray[np.bool_]

    @property
    def occluded(self) -> NDArray[np.bool_]:
        return ~(self.seen | self.confirmed)


class Finished(NamedTuple):
    disparity: Floats
    confidence: Floats
    occluded: NDArray[np.bool_]

    def doubled(self, space: tuple[int, ...]) -> "Finished":
        def repeated(values: NDArray[Any]) -> NDArray[Any]:
            return values.repeat(2, 1)[:, : space[1]].repeat(2, 0)[: space[0]]

        return Finished(doubled(self.disparity, space), repeated(self.confidence), repeated(self.occluded))


@allocating
def _cross_check(left: Any, right: Any, confirmed: Any, seen: Any) -> None:
    """Which left pixels their match agrees with, and which any right pixel lands on or beside."""
    height, width = left.shape
    for y in range(height):
        for x in range(width):
            match, landing = int(np.floor(x - left[y, x] + 0.5)), int(np.floor(x + right[y, x] + 0.5))
            confirmed[y, x] = 0 <= match < width and abs(left[y, x] - right[y, match]) <= AGREEMENT
            for beside in range(max(landing - 1, 0), min(landing + 2, width)):
                seen[y, beside] = True


@allocating
def _drop_speckles(disparity: Any, confirmed: Any, width: int, least: int) -> None:
    """The arrays are flat. A surface of fewer than `least` pixels loses its confirmation."""
    parent, sizes = np.arange(len(disparity)).astype(np.int32), np.zeros(len(disparity), np.int32)
    for start in range(0, len(disparity), width):
        for at in range(start + 1, start + width):
            if confirmed[at] and confirmed[at - 1] and abs(disparity[at] - disparity[at - 1]) <= 1:
                parent[at] = parent[at - 1]
        for at in range(start, start + width if start else 0):
            up = at - width
            if confirmed[at] and confirmed[up] and abs(disparity[at] - disparity[up]) <= 1 and parent[at] != parent[up]:
                a, b = root(parent, at), root(parent, up)
                parent[max(a, b)] = min(a, b)
    for at in range(len(parent)):
        parent[at] = parent[parent[at]]  # Parents precede their children.
        sizes[parent[at]] += 1
    for at in range(len(parent)):
        confirmed[at] &= sizes[parent[at]] >= least


@inlined
def _median(a: Any, b: Any, c: Any, d: Any, e: Any) -> Any:
    low, high = maximum(minimum(a, b), minimum(c, d)), minimum(maximum(a, b), maximum(c, d))
    return maximum(minimum(low, high), minimum(maximum(low, high), e))


@allocating
def _fill(disparity: Any, confirmed: Any, seen: Any) -> Any:
    """A hidden pixel belongs to the further surface beside it. A mismatched one takes the median of those around."""
    height, width = disparity.shape
    below, above, filled = disparity.copy(), disparity[0].copy(), disparity.copy()
    for y in range(height - 2, -1, -1):
        for x in range(width):
            below[y, x] = disparity[y, x] if confirmed[y, x] else below[y + 1, x]
    for y in range(height):
        end = 0
        before = after = np.float32(0)
        for x in range(width):
            if confirmed[y, x]:
                above[x] = disparity[y, x]
                continue
            if x >= end:
                end = x
                while end < width and not confirmed[y, end]:
                    end += 1
                if end - x == width:
                    break
                before, after = disparity[y, x - 1 if x else end], disparity[y, end if end < width else x - 1]
            if seen[y, x]:
                low = max(min(before, after), min(above[x], below[y, x]))
                high = min(max(before, after), max(above[x], below[y, x]))
                filled[y, x] = min(max(disparity[y, x], min(low, high)), max(low, high))
            else:
                filled[y, x] = min(before, after)
    return filled


@kernel
def _median_pass(padded: Any, step: int, out: Any) -> None:
    """Over five values `step` apart, of flat arrays."""
    for at in range(2 * step, len(padded) - 2 * step - LANES, LANES):
        near = load(padded, at - step), load(padded, at + step)
        store(
            out,
            at,
            _median(load(padded, at - 2 * step), near[0], load(padded, at), near[1], load(padded, at + 2 * step)),
        )


@kernel
def _level(padded: Any, offsets: Any, most: float, first: int, end: int, levelled: Any, support: Any) -> None:
    """The mean of the pairs of opposite neighbours that lie on one plane with the pixel, and their share."""
    for at in range(first * LANES, end * LANES, LANES):
        middle = total = load(padded, at)
        count = splat(1, padded)
        for offset in offsets:
            one, other = load(padded, at - offset), load(padded, at + offset)
            bend, slope = absolute(one + other - 2 * middle), absolute(one - other)
            planar = where_less(maximum(bend, slope * (1 / 3)), most, 1, 0)
            total, count = total + planar * (one + other), count + 2 * planar
        store(levelled, at, total / count)
        store(support, at, count / (1 + 2 * len(offsets)))


def _smoothed(disparity: Floats, spacing: int, bend: float) -> tuple[Floats, Floats]:
    """A median along the rows and then the columns, and a mean that levels the labels' stairs but keeps edges."""
    margin = 2 * spacing + 4
    padded = np.pad(disparity, ((margin + LANES // 4, margin + LANES // 4), (margin, margin)), "edge")
    stride, flat = padded.shape[1], padded.ravel()
    rows, support = flat.copy(), np.empty_like(flat)
    _median_pass(flat, 1, rows)
    _median_pass(rows, stride, flat)
    offsets = np.array([spacing * (y * stride + x) for y in range(3) for x in range(-2, 3) if (y, x) > (0, 0)])
    first = (margin + LANES // 4) * stride // LANES
    count = len(disparity) * stride // LANES + 2
    run_in_spans(lambda span: _level(flat, offsets, bend, first + span.start, first + span.stop, rows, support), count)
    inner = np.s_[margin + LANES // 4 :, margin:]
    levelled, share = (
        values.reshape(padded.shape)[inner][: len(disparity), : disparity.shape[1]] for values in (rows, support)
    )
    return levelled, share


def _box_mean(values: NDArray[Any], side: int) -> Floats:
    """Over about `side` pixels each way, which is a power of two."""
    sums = np.pad(values, (side, side - 1), "edge")
    for step in 2 ** np.arange(side.bit_length()):
        sums = sums[step:] + sums[:-step]
        sums = sums[:, step:] + sums[:, :-step]
    return sums / (2 * side) ** 2


def fill(left: Estimate, right: Estimate, scale: int = 1) -> Filled:
    """`scale` is how many of the pair's pixels one of these stands for."""
    confirmed, seen = np.empty(left.disparity.shape, bool), np.zeros(left.disparity.shape, bool)
    windows = Windows.at(scale)
    _cross_check(left.disparity, right.disparity, confirmed, seen)
    _drop_speckles(left.disparity.ravel(), confirmed.ravel(), len(confirmed[0]), windows.speckle)
    disparity, support = _smoothed(_fill(left.disparity, confirmed, seen), windows.spacing, windows.bend)
    return Filled(np.ascontiguousarray(disparity), support, confirmed, seen)


def finish(left: Estimate, right: Estimate, scale: int = 1) -> Finished:
    """For the methods and models that have no finishing network."""
    filled = fill(left, right, scale)
    margin = np.minimum(_USUAL_MARGIN if left.margin is None else left.margin, LARGEST_MARGIN)
    cues = CONFIRMED * filled.confirmed + SUPPORTED * filled.support + MARGIN * np.log1p(margin, dtype=np.float32)
    odds = _box_mean(cues, Windows.at(scale).box) + cues / 3 - EVEN
    return Finished(filled.disparity, 1 / (1 + np.exp(-odds)), filled.occluded)
