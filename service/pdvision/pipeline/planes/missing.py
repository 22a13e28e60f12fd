"""Which values mark a pixel as missing, and which no task can take."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import first_place
from pdvision.errors import InputError

Mask = NDArray[np.bool_]
LARGEST_VALUE = 1e100  # Energies are sums of squares, and must not overflow.
_FLOAT32_END = 1e38  # Nobody types all the digits of the least float32, so every value beyond this means it.
_CUSTOMARY_MARKERS = {-99999, -32768, -32767, -9999, -999}
_MARKERS_OR_SATURATED = {9999, 32767, 99999}
_HUGE = 1e9
_DROWNS_THE_REST = 1e6  # In float32, which the networks and most solving use.


def check_finite(values: NDArray[Any], field: str) -> None:
    """Refuse an input that holds NaN, infinity, or values too large to square."""
    if values.dtype.kind != "f" or not values.size:
        return
    largest = max(-float(values.min()), float(values.max()))
    if not np.isfinite(largest):
        faulty = ~np.isfinite(values)
        first = first_place(faulty)
        detail = f"It holds NaN or infinity in {faulty.sum():,} of its values, the first at {first}. Replace them."
        raise InputError("not_finite", detail, field)
    if largest > LARGEST_VALUE:
        raise InputError("out_of_range", f"It holds values beyond {LARGEST_VALUE:g}. Scale it down.", field)


def is_nodata(values: NDArray[Any], nodata: float) -> Mask:
    """Return where the values are the marker `nodata`."""
    if values.dtype.kind == "f" and abs(nodata) > _FLOAT32_END:
        limit = np.float64(_FLOAT32_END)
        return values > limit if nodata > 0 else values < -limit
    with np.errstate(over="ignore"):
        return values == nodata


def marked_pixels(values: NDArray[Any], nodata: float | None) -> Mask | None:
    """Return where any channel of (*space, channels) is NaN or `nodata`, or None if that is nowhere."""
    marked = None
    if values.dtype.kind == "f" and np.isnan(values.min()):
        marked = np.isnan(values)
    if nodata is not None:
        marked = union(marked, is_nodata(values, nodata))
    if marked is None or not marked.any():
        return None
    return marked.any(-1)


def union(first: Mask | None, second: Mask | None) -> Mask | None:
    """Return the pixels of either mask. None is a mask of no pixels."""
    if first is None:
        return second
    return first if second is None else first | second


class Outlier(NamedTuple):
    """An extreme that looks like a marker, and lies further from all other values than they do from each other."""

    value: float
    distance: float  # from the nearest other value, in units of the others' range

    @property
    def is_marker(self) -> bool:
        """Whether programs write this value for missing pixels, and no sensor does."""
        return self.value in _CUSTOMARY_MARKERS or _FLOAT32_END < abs(self.value) <= float(np.finfo(np.float32).max)

    def warning(self, field: str) -> str:
        """Return the warning of an outlier that counts as a value, or refuse one that would drown the others."""
        text = f"The value {self.value:.9g} lies far from all others. If it marks missing pixels, give it as nodata."
        if self.distance > _DROWNS_THE_REST:
            raise InputError("out_of_range", f"{text} Beside it, the others' digits would be lost.", field)
        return text


def find_outlier(parts: Callable[[], Iterable[NDArray[Any]]], low: float, high: float) -> Outlier | None:
    """Return an extreme that may mark missing pixels. `parts` yields the known values, which span `low` to `high`."""
    for extreme, opposite in ((low, high), (high, low)):
        suspect = extreme in _CUSTOMARY_MARKERS | _MARKERS_OR_SATURATED or abs(extreme) >= _HUGE
        if extreme == opposite or not suspect:
            continue
        nearest = opposite
        for part in parts():
            others = part[part != extreme]
            if others.size:
                nearest = min(nearest, float(others.min())) if extreme == low else max(nearest, float(others.max()))
        gap = abs(nearest - extreme)
        range_of_others = abs(nearest - opposite)
        if 0 < range_of_others < gap:
            return Outlier(extreme, gap / range_of_others)
    return None
