"""The `edge_weights` input and the `spacing` option."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import used_edges
from pdvision.errors import InputError
from pdvision.formats import Raster
from pdvision.pipeline.images import check_finite
from pdvision.pipeline.task import Input
from pdvision.units import unit_of

EDGE_WEIGHTS = Input(
    "edge_weights",
    "(axes, height, width): the weight of each pixel's edge to the next along each axis. One map serves every axis. "
    "With edges: one for each.",
    required=False,
)


def axis_weights(weight: float, spacing: tuple[float, ...] | None, axes: int) -> tuple[float, ...]:
    if spacing and len(spacing) != axes:
        raise InputError("invalid_option", f"It needs {axes} numbers, one for each axis.", "spacing")
    return tuple(weight / distance for distance in spacing or (1,) * axes)


def largest_edge(edges: NDArray[Any] | None) -> float:
    """At least 1: a weight is too large in itself, even where its edges are faint."""
    return 1 if edges is None else max(float(along.max(initial=1)) for along in used_edges(edges))


def read_edge_weights(raster: Raster, space: tuple[int, ...]) -> tuple[NDArray[Any], float]:
    """The weights as (axes, *space), and the value among them that counts as 1."""
    values, field = raster.values, EDGE_WEIGHTS.name
    if raster.is_picture and values.ndim > 2 + raster.pages:
        if (values != values[..., :1]).any():
            raise InputError("invalid_shape", "It is a colour picture. Send a grey one, or use it as the guide.", field)
        values = values[..., 0]
    full = (len(space), *space)
    if values.shape not in (space, full):
        raise InputError("shape_mismatch", f"Its shape is {values.shape}, and must be {space} or {full}.", field)
    edges = np.broadcast_to(values, full)
    for along in used_edges(edges):
        check_finite(along, field)
        if along.min(initial=0) < 0:
            raise InputError("negative_weight", "It holds negative values. Weights are 0 or more.", field)
    return edges, unit_of(values.dtype) if raster.is_picture else 1.0
