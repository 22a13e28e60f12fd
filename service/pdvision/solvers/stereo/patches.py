"""Sparse matches: a hundred patches of the left view, each sought over the whole width of the right one."""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from pdvision.arrays import Floats
from pdvision.solvers.jit import kernel
from pdvision.solvers.simd import LANES, load, splat, sqrt, store, whole_vectors
from pdvision.threads import run_in_spans

NEAR_ROWS = 2  # How far up and down a patch is sought in views that should be rectified.
_SIDE = 9  # Of a patch.
_CELLS = 10  # Along each side of the view. Each gives one patch,
_TRIES = 3  # the best of so many each way.
_FLAT = 1e-4  # A mean square of differences that is no texture.
# A clear match correlates well, and falls short of a perfect one by a share of what the best one elsewhere does.
_LEAST_CORRELATION = 0.8
_PERFECT = 1.01
_CLEAR_SHARE = 0.55
_PEAK_ROWS, _PEAK_COLUMNS = 2, 3  # Places this near to the best belong to the same match.


class Matches(NamedTuple):
    """The patches that have one clear match, out of the `sought` ones that have any texture."""

    rows_down: Floats  # How much lower each lies in the right view, to a fraction of a pixel.
    disparities: Floats
    sought: int


@kernel
def _correlate(patch: Any, view: Any, top: int, scores: Any) -> None:
    """Write the NCC of a normalised patch with the windows from row `top` down, as many as `scores` holds."""
    stride = view.shape[1]
    for row in range(len(scores)):
        for x in range(0, scores.shape[1], LANES):
            at = (top + row) * stride + x
            middle = load(view, at + _SIDE // 2 * (stride + 1))  # Taken off, so that the squares keep their digits.
            product = total = squares = splat(0, view)
            for down in range(_SIDE):
                for across in range(_SIDE):
                    value = load(view, at + down * stride + across) - middle
                    product = product + value * patch[down, across]
                    total = total + value
                    squares = squares + value * value
            variation = squares - total * total * (1 / _SIDE**2)
            store(scores, row * scores.shape[1] + x, product / sqrt(variation + _FLAT))


def _textured_places(view: Floats, unseen: NDArray[np.bool_] | None) -> list[tuple[int, int]]:
    """Return the corner of one patch in each cell of a grid: the one that varies most along its duller axis."""
    if min(view.shape) < 3 * _SIDE:
        return []
    windows = sliding_window_view(view, (_SIDE, _SIDE))
    rows, columns = (np.linspace(0, side - 1, _TRIES * _CELLS).astype(int) for side in windows.shape[:2])
    patches = windows[rows[:, None], columns]
    down, across = (np.square(np.diff(patches, axis=axis)).mean((2, 3)) for axis in (2, 3))
    variations = np.minimum(down, across)
    if unseen is not None:  # The edge of a black border would match its like in the other view.
        variations[sliding_window_view(unseen, (_SIDE, _SIDE))[rows[:, None], columns].any((2, 3))] = 0
    by_cell = variations.reshape(_CELLS, _TRIES, _CELLS, _TRIES).swapaxes(1, 2)
    textures = by_cell.reshape(_CELLS, _CELLS, -1)
    cell_rows, cell_columns = np.nonzero(textures.max(2) > _FLAT)
    best_rows, best_columns = np.divmod(textures.argmax(2)[cell_rows, cell_columns], _TRIES)
    corners = zip(rows[_TRIES * cell_rows + best_rows], columns[_TRIES * cell_columns + best_columns], strict=True)
    return sorted(set(corners))


def _row_fraction(scores: Floats, row: int, column: int) -> float:
    """Return how far below its row a peak lies, by a parabola.

    The rows above and below count with their best of three columns, so that a slanted edge does not pull the peak.
    """
    if not 0 < row < len(scores) - 1:
        return 0
    above, best, below = scores[row - 1 : row + 2, max(column - 1, 0) : column + 2].max(1).tolist()
    curvature = 2 * best - above - below
    return (below - above) / (2 * curvature) if curvature else 0


def _clear_peak(scores: Floats) -> tuple[float, int] | None:
    """Return the row and the column of the best score, if no other comes near. This changes the scores."""
    row, column = divmod(int(scores.argmax()), scores.shape[1])
    best = scores[row, column]
    if best <= _LEAST_CORRELATION:
        return None
    fraction = _row_fraction(scores, row, column)
    top, start = max(row - _PEAK_ROWS, 0), max(column - _PEAK_COLUMNS, 0)
    scores[top : row + _PEAK_ROWS + 1, start : column + _PEAK_COLUMNS + 1] = -1
    return (row + fraction, column) if _PERFECT - best < _CLEAR_SHARE * (_PERFECT - scores.max()) else None


def patch_matches(
    left: Floats, right: Floats, unseen: NDArray[np.bool_] | None = None, reach: int = NEAR_ROWS
) -> Matches:
    """Return the clear matches between two standardised grey views, within `reach` rows up and down.

    No patch covers an `unseen` pixel of the left view.
    """
    height, width = right.shape
    places = _textured_places(left, unseen)
    found = np.full((len(places), 2), np.nan, np.float32)
    windows = width - _SIDE + 1
    widened = np.pad(right, ((0, 0), (0, LANES)), "edge")

    def seek(span: range) -> None:
        for index in span:
            y, x = places[index]
            patch = left[y : y + _SIDE, x : x + _SIDE]
            patch = patch - patch.mean()
            top = max(y - reach, 0)
            bottom = min(y + reach, height - _SIDE)
            scores = np.empty((bottom + 1 - top, whole_vectors(windows)), np.float32)
            _correlate(patch / np.linalg.norm(patch), widened, top, scores)
            scores[:, windows:] = -1
            peak = _clear_peak(scores)
            if peak:
                found[index] = top + peak[0] - y, x - peak[1]

    run_in_spans(seek, len(places))
    rows_down, disparities = found[~np.isnan(found[:, 0])].T
    return Matches(rows_down, disparities, len(places))
