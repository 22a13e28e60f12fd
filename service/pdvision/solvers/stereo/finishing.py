"""From the two views' estimates to a dense disparity, by fixed rules."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import Floats
from pdvision.devices import DeviceArray, device_of
from pdvision.solvers.jit import allocating, inlined, kernel
from pdvision.solvers.sets import root
from pdvision.solvers.simd import LANES, absolute, load, maximum, minimum, splat, store, where_less
from pdvision.solvers.stereo.views import Estimate, doubled
from pdvision.threads import run_in_spans

AGREEMENT = 1.5  # Disparities this close are of one surface.
# The log odds of a disparity being right within 2 pixels: a logistic regression on the validation scenes.
CONFIRMED_ODDS = np.float32(0.4)
SUPPORT_ODDS = np.float32(0.65)
MARGIN_ODDS = np.float32(2.35)  # on the logarithm of the margin
EVEN_ODDS = np.float32(4.3)  # The sum at which the chances are even.
_OWN_SHARE = 1 / 3  # A pixel's own odds count so much, beside their mean around it.
_USUAL_MARGIN = np.float32(14)  # For the methods that know none.
LARGEST_MARGIN = 30.0
_STEEPEST = 3  # A plane's two neighbours may differ by so many times the most bend.
_MEDIAN_REACH = 2


class Windows(NamedTuple):
    """The sizes that the rules work with, in pixels."""

    speckle: int  # the least area of a surface
    spacing: int  # between the neighbours that are tried for a pixel's plane
    bend: float  # how far two opposite ones may be off it
    box: int  # half the side over which the odds are averaged

    @classmethod
    def at(cls, scale: int) -> "Windows":
        """Return them for views of which a pixel stands for `scale` of the given pair's."""
        return cls(speckle=40 // scale**2, spacing=4 - scale, bend=3 / scale, box=8 // scale)


class Filled(NamedTuple):
    """The left view's disparity with its gaps filled, and what the checks found."""

    disparity: DeviceArray
    support: DeviceArray  # the share of a pixel's neighbours that lie on its plane
    confirmed: DeviceArray  # whether its match in the right view agrees
    seen: DeviceArray  # whether any pixel of the right view lands on it

    @property
    def occluded(self) -> DeviceArray:
        """Where the right view does not see the pixel."""
        return ~(self.seen | self.confirmed)


class Finished(NamedTuple):
    """A dense disparity, on any device."""

    disparity: DeviceArray
    confidence: DeviceArray
    occluded: DeviceArray

    @classmethod
    def from_network(cls, outputs: dict[str, Any], scale: int, occluded: DeviceArray) -> "Finished":
        """Return the finishing network's answer, without its padding. It has a confidence for each scale."""
        height, width = occluded.shape
        return cls(outputs["disparity"][0, :height, :width], outputs["chances"][scale - 1, :height, :width], occluded)

    def doubled(self, space: tuple[int, ...]) -> "Finished":
        """Return the maps at twice the size, cropped to `space`."""

        def repeated(values: DeviceArray) -> DeviceArray:
            return values.repeat(2, 1)[:, : space[1]].repeat(2, 0)[: space[0]]

        return Finished(doubled(self.disparity, space), repeated(self.confidence), repeated(self.occluded))

    def downloaded(self) -> "Finished":
        """Return the maps on the host."""
        return Finished._make(device_of(values).download(values) for values in self)


@allocating
def _cross_check(left: Any, right: Any, confirmed: Any, seen: Any) -> None:
    """Find which left pixels their match agrees with, and which any right pixel lands on or beside."""
    height, width = left.shape
    for y in range(height):
        for x in range(width):
            match = int(np.floor(x - left[y, x] + 0.5))
            landing = int(np.floor(x + right[y, x] + 0.5))
            confirmed[y, x] = 0 <= match < width and abs(left[y, x] - right[y, match]) <= AGREEMENT
            for beside in range(max(landing - 1, 0), min(landing + 2, width)):
                seen[y, beside] = True


@inlined
def _are_one_surface(disparity: Any, confirmed: Any, one: int, other: int) -> bool:
    return confirmed[one] and confirmed[other] and abs(disparity[one] - disparity[other]) <= 1


@allocating
def _drop_speckles(disparity: Any, confirmed: Any, width: int, least: int) -> None:
    """Take the confirmation from each surface of fewer than `least` pixels. The arrays are flat."""
    parent = np.arange(len(disparity)).astype(np.int32)
    for start in range(0, len(disparity), width):
        for at in range(start + 1, start + width):
            if _are_one_surface(disparity, confirmed, at, at - 1):
                parent[at] = parent[at - 1]
        if start == 0:
            continue
        for at in range(start, start + width):
            if parent[at] != parent[at - width] and _are_one_surface(disparity, confirmed, at, at - width):
                one, other = root(parent, at), root(parent, at - width)
                parent[max(one, other)] = min(one, other)
    sizes = np.zeros(len(disparity), np.int32)
    for at in range(len(parent)):
        parent[at] = parent[parent[at]]  # Parents precede their children, so this is the root.
        sizes[parent[at]] += 1
    for at in range(len(parent)):
        confirmed[at] &= sizes[parent[at]] >= least


@inlined
def _median_of_five(a: Any, b: Any, c: Any, d: Any, e: Any) -> Any:
    # The middle two of the first four, in either order.
    one = maximum(minimum(a, b), minimum(c, d))
    other = minimum(maximum(a, b), maximum(c, d))
    return maximum(minimum(one, other), minimum(maximum(one, other), e))


@inlined
def _fill_gap(disparity: Any, seen: Any, above: Any, below: Any, start: int, end: int, filled: Any) -> None:
    """Fill a run of unconfirmed pixels in a row. `above` and `below` are the nearest confirmed disparities."""
    before = disparity[start - 1 if start else end]
    after = disparity[end if end < len(disparity) else start - 1]
    further, nearer = min(before, after), max(before, after)
    for x in range(start, end):
        if seen[x]:  # A mismatch takes the median of itself and the four around it.
            one = max(further, min(above[x], below[x]))
            other = min(nearer, max(above[x], below[x]))
            filled[x] = min(max(disparity[x], min(one, other)), max(one, other))
        else:  # A hidden pixel belongs to the further surface beside it.
            filled[x] = further


@allocating
def _fill_gaps(disparity: Any, confirmed: Any, seen: Any) -> Any:
    height, width = disparity.shape
    below = disparity.copy()
    for y in range(height - 2, -1, -1):
        for x in range(width):
            below[y, x] = disparity[y, x] if confirmed[y, x] else below[y + 1, x]
    above = disparity[0].copy()
    filled = disparity.copy()
    for y in range(height):
        start = 0
        for x in range(width):
            if confirmed[y, x]:
                if start < x:
                    _fill_gap(disparity[y], seen[y], above, below[y], start, x, filled[y])
                above[x] = disparity[y, x]
                start = x + 1
        if 0 < start < width:  # A row without any confirmed pixel stays as it is.
            _fill_gap(disparity[y], seen[y], above, below[y], start, width, filled[y])
    return filled


@kernel
def _median_pass(values: Any, step: int, out: Any) -> None:
    """Write the median of five values `step` apart, of flat arrays."""
    for at in range(2 * step, len(values) - 2 * step - LANES, LANES):
        median = _median_of_five(
            load(values, at - 2 * step),
            load(values, at - step),
            load(values, at),
            load(values, at + step),
            load(values, at + 2 * step),
        )
        store(out, at, median)


@kernel
def _level(values: Any, offsets: Any, most_bend: float, first: int, end: int, levelled: Any, support: Any) -> None:
    """Write the mean of the pairs of opposite neighbours that lie on one plane with the pixel, and their share."""
    for at in range(first * LANES, end * LANES, LANES):
        middle = total = load(values, at)
        count = splat(1, values)
        for offset in offsets:
            one, other = load(values, at - offset), load(values, at + offset)
            bend = absolute(one + other - 2 * middle)
            slope = absolute(one - other)
            is_planar = where_less(maximum(bend, slope * (1 / _STEEPEST)), most_bend, 1, 0)
            total = total + is_planar * (one + other)
            count = count + 2 * is_planar
        store(levelled, at, total / count)
        store(support, at, count / (1 + 2 * len(offsets)))


def _smoothed(disparity: Floats, windows: Windows) -> tuple[Floats, Floats]:
    """Return the disparity and its support, after a median and a mean that levels stairs but keeps edges."""
    height, width = disparity.shape
    side_margin = 2 * windows.spacing + 2 * _MEDIAN_REACH
    top_margin = side_margin + LANES // 4  # Whole vectors may reach so many rows further, where rows are short.
    padded = np.pad(disparity, ((top_margin, top_margin), (side_margin, side_margin)), "edge")
    stride = padded.shape[1]
    values = padded.ravel()
    along_rows = values.copy()
    _median_pass(values, 1, along_rows)
    _median_pass(along_rows, stride, values)

    # One of each two opposite neighbours in a 5 x 5 pattern.
    offsets = windows.spacing * np.array([y * stride + x for y in range(3) for x in range(-2, 3) if (y, x) > (0, 0)])
    levelled, support = np.empty_like(padded), np.empty_like(padded)
    first = top_margin * stride // LANES

    def level(span: range) -> None:
        _level(values, offsets, windows.bend, first + span.start, first + span.stop, levelled, support)

    run_in_spans(level, height * stride // LANES + 2)
    inside = np.s_[top_margin : top_margin + height, side_margin : side_margin + width]
    return np.ascontiguousarray(levelled[inside]), support[inside]


def _even_box_mean(values: NDArray[Any], half_side: int) -> Floats:
    """Return the mean over a box around each pixel, whose side is a power of two."""
    sums = np.pad(values, (half_side, half_side - 1), "edge")
    for step in 2 ** np.arange(half_side.bit_length()):
        sums = sums[step:] + sums[:-step]
        sums = sums[:, step:] + sums[:, :-step]
    return sums / (2 * half_side) ** 2


def fill(left: Estimate, right: Estimate, scale: int = 1) -> Filled:
    """Check the left view's disparity against the right's, fill what fails, and smooth it.

    `scale` is how many of the given pair's pixels one of these stands for.
    """
    windows = Windows.at(scale)
    confirmed = np.empty(left.disparity.shape, bool)
    seen = np.zeros(left.disparity.shape, bool)
    _cross_check(left.disparity, right.disparity, confirmed, seen)
    _drop_speckles(left.disparity.ravel(), confirmed.ravel(), left.disparity.shape[1], windows.speckle)
    disparity, support = _smoothed(_fill_gaps(left.disparity, confirmed, seen), windows)
    return Filled(disparity, support, confirmed, seen)


def finish(left: Estimate, right: Estimate, scale: int = 1) -> Finished:
    """Return the filled disparity with a confidence, for the methods and models that have no finishing network."""
    filled = fill(left, right, scale)
    margin = np.minimum(_USUAL_MARGIN if left.margin is None else left.margin, LARGEST_MARGIN)
    own_odds = CONFIRMED_ODDS * filled.confirmed + SUPPORT_ODDS * filled.support
    own_odds += MARGIN_ODDS * np.log1p(margin, dtype=np.float32)
    odds = _even_box_mean(own_odds, Windows.at(scale).box) + _OWN_SHARE * own_odds - EVEN_ODDS
    return Finished(filled.disparity, 1 / (1 + np.exp(-odds)), filled.occluded)
