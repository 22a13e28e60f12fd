"""The inputs of the finishing network: a few maps that say how each pixel was matched."""

from typing import Any

import numpy as np

from pdvision.arrays import Floats
from pdvision.solvers.jit import allocating, inlined
from pdvision.solvers.stereo.costs import FAINTNESS
from pdvision.solvers.stereo.finishing import Filled
from pdvision.solvers.stereo.learned import Features
from pdvision.solvers.stereo.views import Estimate
from pdvision.threads import run_in_spans

# `before` and `after` are the nearest confirmed disparities in the row, and `echo` the right view's at the match.
CUES = (
    *("red", "green", "blue", "margin", "confirmed", "seen", "support", "cosine", "weight_down", "weight_across"),
    *("filled", "swept", "before", "after", "echo"),
)
FINISH_ALIGNMENT = 32  # The network halves its input five times.
_COSINE, _BEFORE, _AFTER, _ECHO = map(CUES.index, ("cosine", "before", "after", "echo"))


@inlined
def _nearest_confirmed(filled: Any, confirmed: Any, before: Any, after: Any) -> None:
    """Find the confirmed disparity before each pixel of a row and after it. Where there is none, it is its own."""
    last = -1
    for x in range(len(filled)):
        last = x if confirmed[x] else last
        before[x] = filled[x if last < 0 else last]
    last = -1
    for x in range(len(filled) - 1, -1, -1):
        last = x if confirmed[x] else last
        after[x] = filled[x if last < 0 else last]


@allocating
def _row_cues(filled: Any, confirmed: Any, right: Any, own: Any, other: Any, first: int, end: int, out: Any) -> None:
    """Write the cues that look along a row, or at a pixel's match. `own` and `other` are the descriptors."""
    width = filled.shape[1]
    matches = np.empty(width, np.uint32)
    products = np.empty(width, np.float32)
    own_squares = np.empty(width, np.float32)
    other_squares = np.empty(width, np.float32)
    for y in range(first, end):
        _nearest_confirmed(filled[y], confirmed[y], out[_BEFORE, y], out[_AFTER, y])
        for x in range(width):
            matches[x] = min(max(int(np.floor(x - filled[y, x] + 0.5)), 0), width - 1)
            out[_ECHO, y, x] = right[y, matches[x]]
        products[:] = 0
        own_squares[:] = FAINTNESS
        other_squares[:] = FAINTNESS
        for channel in range(len(own)):
            own_row, other_row = own[channel, y], other[channel, y]
            for x in range(width):
                products[x] += own_row[x] * other_row[matches[x]]
            for x in range(width):
                own_squares[x] += own_row[x] * own_row[x]
            for x in range(width):
                other_squares[x] += other_row[x] * other_row[x]
        for x in range(width):
            out[_COSINE, y, x] = products[x] / np.sqrt(own_squares[x] * other_squares[matches[x]])


def aligned(space: tuple[int, ...]) -> tuple[int, ...]:
    """Return the size at which the finishing network takes a map."""
    return tuple(side + -side % FINISH_ALIGNMENT for side in space)


def gathered_cues(view: Floats, features: list[Features], left: Estimate, right: Estimate, filled: Filled) -> Floats:
    """Return (cues, height, width), with the border repeated up to multiples of `FINISH_ALIGNMENT`."""
    height, width = filled.disparity.shape
    cues = np.empty((len(CUES), *aligned((height, width))), np.float32)
    cues[:3, :height, :width] = view[:, :height, :width]
    down, across = features[0]["edge_weights"][:, :height, :width]
    maps = {
        "margin": left.margin,
        "confirmed": filled.confirmed,
        "seen": filled.seen,
        "support": filled.support,
        "weight_down": down,
        "weight_across": across,
        "filled": filled.disparity,
        "swept": left.disparity,
    }
    for name, values in maps.items():
        cues[CUES.index(name), :height, :width] = values
    own, other = (view_features["descriptors"] for view_features in features)

    def in_rows(rows: range) -> None:
        _row_cues(filled.disparity, filled.confirmed, right.disparity, own, other, rows.start, rows.stop, cues)

    run_in_spans(in_rows, height)
    cues[:, :height, width:] = cues[:, :height, width - 1 : width]
    cues[:, height:] = cues[:, height - 1 : height]
    return cues
