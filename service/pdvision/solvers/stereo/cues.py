"""What the finishing network is told of each pixel."""

from typing import Any

import numpy as np

from pdvision.arrays import Floats
from pdvision.solvers.jit import allocating
from pdvision.solvers.stereo.costs import FAINTNESS
from pdvision.solvers.stereo.finishing import Filled
from pdvision.solvers.stereo.learned import Described
from pdvision.solvers.stereo.views import Estimate
from pdvision.threads import run_in_spans

# `before` and `after` are the nearest confirmed disparities in the row, and `echo` the right view's at the match.
CUES = (
    *("red", "green", "blue", "margin", "confirmed", "seen", "support", "cosine", "weight_down", "weight_across"),
    *("filled", "swept", "before", "after", "echo"),
)
FINISH_ALIGNMENT = 32  # The network halves its input five times.
_COSINE, _BEFORE, _AFTER, _ECHO = map(CUES.index, ("cosine", "before", "after", "echo"))


@allocating
def _at_matches(filled: Any, confirmed: Any, right: Any, own: Any, other: Any, first: int, end: int, out: Any) -> None:
    width = filled.shape[1]
    matches, sums = np.empty(width, np.uint32), np.empty((3, width), np.float32)
    for y in range(first, end):
        before = after = -1
        for x in range(width):
            back = width - 1 - x
            before, after = x if confirmed[y, x] else before, back if confirmed[y, back] else after
            out[_BEFORE, y, x] = filled[y, x if before < 0 else before]
            out[_AFTER, y, back] = filled[y, back if after < 0 else after]
            matches[x] = min(max(int(np.floor(x - filled[y, x] + 0.5)), 0), width - 1)
            out[_ECHO, y, x] = right[y, matches[x]]
        sums[0], sums[1:] = 0, FAINTNESS
        for channel in range(len(own)):
            ours, theirs = own[channel, y], other[channel, y]
            for x in range(width):
                sums[0, x] += ours[x] * theirs[matches[x]]
            for x in range(width):
                sums[1, x] += ours[x] * ours[x]
            for x in range(width):
                sums[2, x] += theirs[x] * theirs[x]
        for x in range(width):
            out[_COSINE, y, x] = sums[0, x] / np.sqrt(sums[1, x] * sums[2, matches[x]])


def aligned(space: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(side + -side % FINISH_ALIGNMENT for side in space)


def gathered_cues(view: Floats, described: list[Described], left: Estimate, right: Estimate, filled: Filled) -> Floats:
    """(cues, height, width), with the border repeated up to multiples of `FINISH_ALIGNMENT`."""
    height, width = filled.disparity.shape
    cues = np.empty((len(CUES), *aligned((height, width))), np.float32)
    cues[:3, :height, :width] = view[:, :height, :width]
    down, across = described[0]["edge_weights"][:, :height, :width]
    maps = {"margin": left.margin, "swept": left.disparity, "weight_down": down, "weight_across": across}
    maps |= {"confirmed": filled.confirmed, "seen": filled.seen, "support": filled.support, "filled": filled.disparity}
    for name, values in maps.items():
        cues[CUES.index(name), :height, :width] = values
    matched = filled.disparity, filled.confirmed, right.disparity, *(side["descriptors"] for side in described)
    run_in_spans(lambda rows: _at_matches(*matched, rows.start, rows.stop, cues), height)
    cues[:, :height, width:] = cues[:, :height, width - 1 : width]
    cues[:, height:] = cues[:, height - 1 : height]
    return cues
