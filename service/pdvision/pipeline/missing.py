"""Missing pixels: those that are marked, and values that look as if they were meant to be."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.errors import InputError

Mask = NDArray[np.bool_]
_CUSTOMARY = {-99999, -32768, -32767, -9999, -999, 9999, 32767, 99999}
_HUGE = 1e9
_DROWNS_THE_REST = 1e6  # In float32, which the networks and most solving use.


def missing_pixels(values: NDArray[Any], nodata: float | None) -> Mask | None:
    """Of (*space, channels): where any channel is NaN or `nodata`. None if nowhere."""
    floats = values.dtype.kind == "f"
    marked = np.isnan(values) if floats and np.isnan(values.min()) else None
    if nodata is not None:
        # Nobody types all the digits of a float's least value.
        largest = floats and abs(nodata) > 1e38
        with np.errstate(over="ignore"):
            equal = values * np.sign(nodata).astype(values.dtype) > 1e38 if largest else values == nodata
        marked = equal if marked is None else marked | equal
    return None if marked is None or not marked.any() else marked.any(-1)


def untagged_marker(values: NDArray[Any], extremes: tuple[float, float], field: str) -> str | None:
    """A warning, or a refusal, of an extreme that lies further from all other values than these do from each other."""
    for extreme, other in (extremes, extremes[::-1]):
        if extreme == other or not (extreme in _CUSTOMARY or abs(extreme) >= _HUGE):
            continue
        nearest = (np.min if extreme < other else np.max)(values, where=values != extreme, initial=other)
        gap, rest = abs(float(nearest) - extreme), abs(float(nearest) - other)
        text = f"The value {extreme:.9g} lies far from all others. If it marks missing pixels, give it as nodata."
        if 0 < _DROWNS_THE_REST * rest < gap:
            raise InputError("out_of_range", f"{text} Beside it, the others' digits would be lost.", field)
        if 0 < rest < gap:
            return text
    return None


def without_edges_to(missing: Mask, edges: NDArray[Any] | None) -> NDArray[np.floating]:
    """(axes, *space) edge weights, which are 0 wherever an end is missing."""
    weights = np.empty((missing.ndim, *missing.shape), np.float32 if edges is None else np.result_type(edges, "f"))
    weights[:] = 1 if edges is None else edges
    for axis, along in enumerate(weights):
        along[missing | np.roll(missing, -1, axis)] = 0
    return weights
