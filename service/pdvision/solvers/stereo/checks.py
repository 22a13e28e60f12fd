"""Whether a pair suits its request, from a few patches that are sought without regard to the range."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pdvision.arrays import Floats
from pdvision.solvers.jit import kernel
from pdvision.solvers.simd import LANES, load, splat, sqrt, store, whole_vectors
from pdvision.threads import run_in_spans

_SIDE = 9  # Of a patch.
_CELLS = 10  # Along each side of the view. Each gives one patch,
_TRIES = 3  # the best of so many each way.
_FLAT = 1e-4  # A mean square of differences that is no texture.
_LEAST_MATCHES = 8
_NEAR_ROWS, _FAR_ROWS = 2, 32  # How far up and down a patch is sought: at first, and if that finds little.
# A clear match correlates well, and falls short of a perfect one by a share of what the best one elsewhere does.
_LEAST_CORRELATION = 0.8
_PERFECT = 1.01
_CLEAR_SHARE = 0.55
_PEAK_ROWS, _PEAK_COLUMNS = 2, 3  # Places this near to the best belong to the same match.
# Shares of the matches:
_HARDLY_ANY = 0.02
_SOME = 0.12
_MOST = 0.6
_NEARLY_ALL = 0.9
_FEWEST_BEYOND = 5  # matches
_IDENTICAL = "The two views look identical, so they show no depth. Check that you sent both cameras' frames."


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


def _textured_places(view: Floats) -> list[tuple[int, int]]:
    """Return the corner of one patch in each cell of a grid: the one that varies most along its duller axis."""
    windows = sliding_window_view(view, (_SIDE, _SIDE))
    rows, columns = (np.linspace(0, side - 1, _TRIES * _CELLS).astype(int) for side in windows.shape[:2])
    patches = windows[rows[:, None], columns]
    down, across = (np.square(np.diff(patches, axis=axis)).mean((2, 3)) for axis in (2, 3))
    by_cell = np.minimum(down, across).reshape(_CELLS, _TRIES, _CELLS, _TRIES).swapaxes(1, 2)
    textures = by_cell.reshape(_CELLS, _CELLS, -1)
    cell_rows, cell_columns = np.nonzero(textures.max(2) > _FLAT)
    best_rows, best_columns = np.divmod(textures.argmax(2)[cell_rows, cell_columns], _TRIES)
    corners = zip(rows[_TRIES * cell_rows + best_rows], columns[_TRIES * cell_columns + best_columns], strict=True)
    return sorted(set(corners))


def _clear_peak(scores: Floats) -> tuple[int, int] | None:
    """Return the place of the best score, if no other comes near. This changes the scores."""
    row, column = divmod(int(scores.argmax()), scores.shape[1])
    best = scores[row, column]
    top, start = max(row - _PEAK_ROWS, 0), max(column - _PEAK_COLUMNS, 0)
    scores[top : row + _PEAK_ROWS + 1, start : column + _PEAK_COLUMNS + 1] = -1
    is_clear = best > _LEAST_CORRELATION and _PERFECT - best < _CLEAR_SHARE * (_PERFECT - scores.max())
    return (row, column) if is_clear else None


def _matches(left: Floats, right: Floats, places: list[tuple[int, int]], reach: int) -> Floats:
    """Return (rows down, disparity) for each place that has one clear match within `reach` rows."""
    height, width = right.shape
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
    return found[~np.isnan(found[:, 0])]


def _row_warning(offsets: Floats) -> str | None:
    """Return a warning if most matches lie in other rows."""
    if np.mean(offsets != 0) <= _MOST:
        return None
    offset = round(float(np.median(offsets)))
    if not offset:
        return "The pair looks unrectified: rows do not line up. Rectify it."
    direction = "lower" if offset > 0 else "higher"
    return f"The pair looks unrectified: the right view lies {abs(offset)} px {direction}. Rectify it."


def _range_warning(found: Floats, disparities: range, scale: int, guessed: bool) -> str | None:
    """Return a warning if the disparities that were found lie outside the range."""
    negative_share = np.mean(found < -scale)
    if disparities[0] >= 0 and negative_share > _MOST:
        return "The views look swapped: most disparities are negative. Swap them, or lower min_disparity."
    if guessed and negative_share > _NEARLY_ALL:
        return "The views look swapped: nearly all disparities are negative. Swap them, unless the cameras converge."
    is_beyond = (found < disparities[0] - scale) | (found > disparities[-1] + scale)
    if is_beyond.sum() < max(_FEWEST_BEYOND, _SOME * len(found)):
        return None
    least, most = np.percentile(found, [5, 95])
    return (
        f"Parts of the scene lie beyond the range: most disparities are from {least:.0f} to {most:.0f}. "
        "Widen min_disparity and max_disparity."
    )


def pair_warnings(left: Floats, right: Floats, disparities: range, scale: int = 1, guessed: bool = False) -> list[str]:
    """Return warnings if the views look identical, unrectified, swapped or beyond the range.

    `disparities` are in the given pair's pixels, and these views are `scale` times smaller.
    A range that was `guessed` is no sign that the caller expects negative ones.
    """
    if np.array_equal(left, right):
        return [_IDENTICAL]
    if min(left.shape[1:]) < 3 * _SIDE:
        return []
    left_grey, right_grey = left.mean(0), right.mean(0)
    places = _textured_places(left_grey)
    if len(places) < 3 * _LEAST_MATCHES:
        return []
    matches = _matches(left_grey, right_grey, places, _NEAR_ROWS)
    if len(matches) < len(places) / 5 or np.abs(np.median(matches[:, 0])) == _NEAR_ROWS:
        matches = max(matches, _matches(left_grey, right_grey, places, _FAR_ROWS), key=len)
    if len(matches) < _LEAST_MATCHES:
        return ["Hardly any patch has one clear match. Check that the views are rectified, and show one scene."]

    offsets, found = scale * matches.T
    warnings = [
        _IDENTICAL if np.mean(matches != 0) < _HARDLY_ANY else None,
        _row_warning(offsets),
        _range_warning(found, disparities, scale, guessed),
    ]
    return [warning for warning in warnings if warning]
