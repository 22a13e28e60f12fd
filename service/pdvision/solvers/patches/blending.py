"""Copies a hole's pixels, and blends them in the gradient domain (Pérez, Gangnet and Blake, 2003)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.progress import Progress
from pdvision.solvers.patches.poisson import HoleGraph
from pdvision.solvers.patches.window import Floats, Offsets, Window, lengths

Integers = NDArray[np.intp]

_OUTLINE_STEP = 0.05  # of the picture's range. A larger step that uneven light does not explain is an outline.
# These two are shares of the hole's side, which is that of a square of its area.
_STRETCH = 0.15  # The length of seam over which the steps are averaged, so that those of the texture cancel.
_OUTLINE_REACH = 0.04  # The distance over which an outline is softened.
_LIGHT_ROUNDS = 8  # of reweighted least squares
_LIGHT_PRECISION = 0.01  # of the picture's range
_LIGHT_RIDGE = 10.0  # It keeps the fit definite where few offsets touch the rim.


class _Crossings(NamedTuple):
    """Each step from a pixel of the hole to a neighbour across a seam.

    A shift leads from a pixel to its source in the flattened window. Known pixels have the shift 0, so the hole's rim
    is a seam too.
    """

    numbers: Integers  # of the pixels, in the hole
    other_numbers: Integers  # of the neighbours, or -1 for known ones
    midpoints: NDArray[np.float64]  # (crossings, 2): rows and columns
    own_shifts: Integers
    other_shifts: Integers
    steps: Floats  # (crossings, channels): what copying adds to the step that the sources have there

    @classmethod
    def of(cls, window: Window, graph: HoleGraph, shifts: Integers) -> "_Crossings":
        values = window.values.reshape(window.hole.size, -1)
        is_inner = graph.neighbours >= 0
        neighbours_shifts = np.where(is_inner, shifts[graph.neighbours], 0)
        sides, numbers = np.nonzero(graph.on_rim | (is_inner & (neighbours_shifts != shifts)))
        own, other = shifts[numbers], neighbours_shifts[sides, numbers]
        pixels = graph.pixels[numbers]
        neighbours = pixels + np.take(graph.steps, sides)
        at_neighbours = values[neighbours + other] - values[neighbours + own]
        at_pixels = values[pixels + other] - values[pixels + own]
        steps = np.where(other[:, None] == 0, at_neighbours, (at_neighbours + at_pixels) / 2)
        midpoints = np.mean([np.unravel_index(places, window.hole.shape) for places in (pixels, neighbours)], 0).T
        other_numbers = graph.neighbours[sides, numbers].astype(np.intp)
        return cls(numbers, other_numbers, midpoints, own, other, steps)


def interpolated(window: Window, progress: Progress) -> Floats:
    """Return the (pixels, channels) values of a membrane that spans the hole."""
    window = window.framed(1)
    graph = HoleGraph(window)
    values = window.values.reshape(window.hole.size, -1)
    right_side = np.zeros((len(graph.pixels), values.shape[1]), np.float32)
    for step, on_rim in zip(graph.steps, graph.on_rim, strict=True):
        right_side[on_rim] += values[graph.pixels[on_rim] + step]
    return graph.solve(right_side, progress)


def blended(window: Window, offsets: Offsets, progress: Progress) -> Floats:
    """Return the hole's (pixels, channels) values, each copied from its own offset and corrected so that no seam shows.

    A difference in tone is spread over the whole hole. Where two different things meet at a seam, that would tint each
    with the other's colour, so such an outline is only softened near the seam.
    """
    window = window.framed(1)
    graph = HoleGraph(window)
    shifts = offsets @ (window.hole.shape[1], 1)
    result = window.values.reshape(window.hole.size, -1)[graph.pixels + shifts]
    crossings = _Crossings.of(window, graph, shifts)
    if not len(crossings.numbers):
        return result
    side = len(shifts) ** 0.5
    outlines = _outlines(crossings, offsets, side)
    result += graph.solve(_sums(crossings.steps - outlines, crossings.numbers, len(shifts)), progress)
    if outlines.any():
        pull = 1 / (_OUTLINE_REACH * side) ** 2
        result += graph.solve(_sums(outlines, crossings.numbers, len(shifts)), progress, pull)
    return result


def _outlines(crossings: _Crossings, offsets: Offsets, side: float) -> Floats:
    """Return the part of each step that is the outline between two things, and no difference in tone."""
    cells = (crossings.midpoints // (_STRETCH * side)).astype(np.intp).T
    keys = np.array([crossings.own_shifts, crossings.other_shifts, *cells])
    _, stretches, counts = np.unique(keys, axis=1, return_inverse=True, return_counts=True)
    steps = crossings.steps - _steps_of_uneven_light(crossings, offsets / side)
    means = (_sums(steps, stretches.ravel(), len(counts)) / counts[:, None]).astype(np.float32)
    shares = 1 - np.square(_OUTLINE_STEP / np.maximum(_sizes(means), _OUTLINE_STEP))
    return (means * shares[:, None])[stretches.ravel()]


def _steps_of_uneven_light(crossings: _Crossings, offsets: NDArray[np.float64]) -> Floats:
    """Return the steps that a gradient of light would cause, where a source's tone is linear in its offset.

    The gradient is fitted to the rim by least absolute deviations, so an object on the rim does not sway it.
    """
    is_rim = crossings.other_shifts == 0
    own = np.column_stack([np.ones(len(is_rim)), offsets[crossings.numbers]])
    other = np.column_stack([np.ones(len(is_rim)), offsets[crossings.other_numbers]]) * ~is_rim[:, None]
    terms, steps = own[is_rim], crossings.steps[is_rim]
    left = steps
    for _ in range(_LIGHT_ROUNDS):
        weighted = terms.T / np.maximum(_sizes(left), _LIGHT_PRECISION)
        gradient = np.linalg.solve(weighted @ terms + _LIGHT_RIDGE * np.eye(3), weighted @ steps)
        left = steps - terms @ gradient
    return ((own - other) @ gradient).astype(np.float32)


def _sums(steps: Floats, groups: Integers, count: int) -> Floats:
    """Return the (count, channels) sums of the steps in each group."""
    return np.stack([np.bincount(groups, channel, count) for channel in steps.T], 1).astype(np.float32)


def _sizes(steps: Floats) -> Floats:
    """Return each step's root mean square over the channels."""
    return lengths(steps) / np.float32(steps.shape[1] ** 0.5)
