"""Copies a hole's pixels, and blends them in the gradient domain (Pérez, Gangnet and Blake, 2003)."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median

from pdvision.progress import Progress
from pdvision.solvers.patches.poisson import HoleGraph
from pdvision.solvers.patches.window import Floats, Offsets, Window, lengths

Integers = NDArray[np.intp]

# Where the step across a seam departs from that seam's median by more than the larger of these, an object ends.
_OUTLINE_STEP = 0.1  # of the window's range
_OUTLINE_STEP_IN_MEDIANS = 2  # of those departures along all seams
_OUTLINE_REACH = (
    0.07  # The distance over which an outline fades, as a share of the side of a square of the hole's area.
)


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

    A difference in tone is spread over the whole hole. Where an object ends at a seam, that would tint the hole with
    the object's colour, so such a step is only softened near the seam.
    """
    window = window.framed(1)
    graph = HoleGraph(window)
    values = window.values.reshape(window.hole.size, -1)
    shifts = offsets @ (window.hole.shape[1], 1)
    numbers, steps, seams = _steps_across_seams(values, graph, shifts)
    outlines = _outlines(steps, seams)

    def sum_at_each_pixel(parts: Floats) -> Floats:
        return np.stack([np.bincount(numbers, channel, len(shifts)) for channel in parts.T], 1).astype(np.float32)

    result = values[graph.pixels + shifts] + graph.solve(sum_at_each_pixel(steps - outlines), progress)
    if outlines.any():
        pull = 1 / (_OUTLINE_REACH**2 * len(shifts))
        result += graph.solve(sum_at_each_pixel(outlines), progress, pull)
    return result


def _steps_across_seams(values: Floats, graph: HoleGraph, shifts: Integers) -> tuple[Integers, Floats, Integers]:
    """Return each pixel beside a seam, the step that copying adds across it, and the number of that side of the seam.

    `shifts` lead from each pixel to its source in the flattened window. The hole's rim is a seam with the shift 0.
    """
    numbers, steps, other_shifts = [], [], []
    for step, neighbours, on_rim in zip(graph.steps, graph.neighbours, graph.on_rim, strict=True):
        outside = graph.pixels[on_rim] + step
        numbers.append(np.flatnonzero(on_rim))
        other_shifts.append(np.zeros_like(outside))
        steps.append(values[outside] - values[outside + shifts[on_rim]])

        on_seam = (neighbours >= 0) & (shifts[neighbours] != shifts)
        numbers.append(np.flatnonzero(on_seam))
        other_shifts.append(shifts[neighbours[on_seam]])
        own = graph.pixels[on_seam] + shifts[on_seam]
        other = graph.pixels[on_seam] + other_shifts[-1]
        steps.append((values[other] - values[own] + values[other + step] - values[own + step]) / 2)
    pixels = np.concatenate(numbers)
    seams = np.unique([shifts[pixels], np.concatenate(other_shifts)], axis=1, return_inverse=True)[1]
    return pixels, np.concatenate(steps), seams.ravel()


def _outlines(steps: Floats, seams: Integers) -> Floats:
    """Return the part of each step that is the outline of an object, and no difference in tone."""
    if not len(steps):
        return steps
    tones = np.stack([median(channel, seams, np.arange(seams.max() + 1)) for channel in steps.T], 1)
    departures = steps - tones[seams].astype(np.float32)
    sizes = lengths(departures) / steps.shape[1] ** 0.5
    limit = max(_OUTLINE_STEP, _OUTLINE_STEP_IN_MEDIANS * float(np.median(sizes)))
    return departures * (1 - limit / np.maximum(sizes, limit))[:, None]
