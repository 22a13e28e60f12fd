"""The `guide` of `graph-cut` and `mrf`: an image or a graph's features, along whose steps labels may change."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.errors import InputError
from pdvision.formats import Raster
from pdvision.limits import Limits
from pdvision.pipeline.edges import guide_edges
from pdvision.pipeline.options import in_image_values
from pdvision.pipeline.planes import MOST_CHANNELS, Stack
from pdvision.solvers import tv

_BYTES_PER_VALUE = 24


def guided_grid(raster: Raster, space: tuple[int, ...], contrast: float, limits: Limits) -> NDArray[Any]:
    """Return the (axes, *space) edge weights of an image or a volume."""
    _check_shape(raster, space)
    axes = ("ZYX"[-len(space) :] + "S")[: raster.values.ndim]
    guide = Stack(raster, "guide", axes, False, None, limits)
    limits.claim(_BYTES_PER_VALUE * guide.frame_size)
    frame = guide.frame(())
    return guide_edges(frame, in_image_values(contrast, frame.scale, guide.unit))


def guided_graph(
    raster: Raster, nodes: int, links: NDArray[np.uint32], contrast: float, limits: Limits
) -> NDArray[Any]:
    """Return a weight for each link, from the step between its nodes' features. A missing node shows no step."""
    _check_shape(raster, (nodes,))
    known = None if raster.known is None else raster.known.reshape(nodes, -1)
    table = dataclasses.replace(raster, values=raster.values.reshape(nodes, -1), known=known)
    guide = Stack(table, "guide", "YX", False, None, limits)  # As a grey image with a row for each node.
    limits.claim(_BYTES_PER_VALUE * links.size * guide.space[1])
    frame = guide.frame(())
    ends = frame.values[..., 0][links]  # (links, 2, features): an image whose rows are the links
    weights = tv.guide_weights(ends, in_image_values(contrast, frame.scale, guide.unit) or 1)[1, :, 0]
    if frame.missing is not None:
        weights[frame.missing.any(1)[links].any(1)] = 1
    return weights


def _check_shape(raster: Raster, space: tuple[int, ...]) -> None:
    shape = raster.values.shape
    if shape == space or (shape[:-1] == space and (len(space) == 1 or shape[-1] <= MOST_CHANNELS)):
        return
    detail = f"Its shape is {shape}, and its size must be that of the labels, {space}."
    if shape[1:2] == space[:1] != space[1:2]:
        detail += " If the labels lie on the last axis, set label_axis=-1."
    raise InputError("shape_mismatch", detail, "guide")
