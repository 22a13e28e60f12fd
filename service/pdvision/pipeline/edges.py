"""The weights of the edges between neighbouring pixels: from `edge_weights`, a guide, `spacing` and missing pixels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import used_edges
from pdvision.devices import DeviceArray, namespace_of
from pdvision.errors import InputError
from pdvision.formats import Raster
from pdvision.pipeline.planes import Frame, check_finite
from pdvision.pipeline.task import Input
from pdvision.solvers import tv
from pdvision.units import unit_of

EDGE_WEIGHTS = Input(
    "edge_weights",
    "(axes, height, width): the weight of each pixel's edge to the next along each axis. One map serves every axis. "
    "With edges: one for each.",
    required=False,
)


def axis_weights(weight: float, spacing: tuple[float, ...] | None, axes: int) -> tuple[float, ...]:
    """Return the weight along each axis, which falls as the pixels lie further apart."""
    if spacing is None:
        return (weight,) * axes
    if len(spacing) != axes:
        raise InputError("invalid_option", f"It needs {axes} numbers, one for each axis.", "spacing")
    return tuple(weight / distance for distance in spacing)


def largest_edge(edges: NDArray[Any] | None) -> float:
    """Return the largest edge weight, but at least 1: a weight can be too large even where its edges are faint."""
    if edges is None:
        return 1
    return max(float(along.max(initial=1)) for along in used_edges(edges))


def read_edge_weights(raster: Raster, space: tuple[int, ...]) -> tuple[NDArray[Any], float]:
    """Return the input `edge_weights` as (axes, *space), and the value among them that counts as 1."""
    values, field = raster.values, EDGE_WEIGHTS.name
    if raster.is_picture and values.ndim > 2 + raster.pages:
        if (values != values[..., :1]).any():
            raise InputError("invalid_shape", "It is a colour picture. Send a grey one, or use it as the guide.", field)
        values = values[..., 0]
    full = (len(space), *space)
    if values.shape not in (space, full):
        raise InputError("shape_mismatch", f"Its shape is {values.shape}, and must be {space} or {full}.", field)
    if raster.alpha is not None:
        values = np.where(raster.alpha == 0, values.dtype.type(0), values)  # Nothing was drawn there.
    edges = np.broadcast_to(values, full)
    for along in used_edges(edges):
        check_finite(along, field)
        if along.min(initial=0) < 0:
            raise InputError("negative_weight", "It holds negative values. Weights are 0 or more.", field)
    return edges, unit_of(values.dtype) if raster.is_picture else 1.0


def guide_edges(guide: Frame, contrast: float) -> DeviceArray:
    """Return the (axes, *space) weights that keep a guide's edges. Where the guide is missing it shows no edge."""
    weights = tv.guide_weights(guide.values, contrast or 1)  # A constant guide has the range 0, and no steps.
    if guide.missing is not None:
        _set_edges_to(weights, guide.missing, 1)
    return weights


def without_edges_to(missing: DeviceArray, edges: DeviceArray | None) -> DeviceArray:
    """Return (axes, *space) edge weights that are 0 wherever an end is missing."""
    dtype = np.float32 if edges is None else np.result_type(edges.dtype, np.float32)
    weights = namespace_of(missing).empty((missing.ndim, *missing.shape), dtype)
    weights[:] = 1 if edges is None else edges
    _set_edges_to(weights, missing, 0)
    return weights


def _set_edges_to(weights: DeviceArray, pixels: DeviceArray, value: float) -> None:
    """Set the weight of every edge that has one of these pixels at an end."""
    for axis, along in enumerate(weights):
        along[pixels | np.roll(pixels, -1, axis)] = value
