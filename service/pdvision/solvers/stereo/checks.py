"""Whether a pair suits its request, from a few patches that are sought without regard to the range."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pdvision.arrays import Floats
from pdvision.solvers.jit import kernel
from pdvision.solvers.simd import LANES, load, splat, sqrt, store, whole_vectors
from pdvision.threads import run_in_spans

_SIDE, _PROBES = 9, 10  # A patch's side, and the patches along each side of the view.
_LEAST_MATCHES = 8
_NEAR_ROWS, _FAR_ROWS = 2, 32
_IDENTICAL = "The two views look identical, so they show no depth. Check that you sent both cameras' frames."


@kernel
def _correlate(patch: Any, view: Any, top: int, scores: Any) -> None:
    """NCC of a normalised patch with the windows from row `top` down, as many as `scores` holds."""
    stride = view.shape[1]
    for row in range(len(scores)):
        for x in range(0, scores.shape[1], LANES):
            at = (top + row) * stride + x
            middle = load(view, at + _SIDE // 2 * (stride + 1))
            product = total = squares = splat(0, view)
            for down in range(_SIDE):
                for across in range(_SIDE):
                    value = load(view, at + down * stride + across) - middle
                    product, total, squares = (
                        product + value * patch[down, across],
                        total + value,
                        squares + value * value,
                    )
            store(scores, row * scores.shape[1] + x, product / sqrt(squares - total * total * (1 / _SIDE**2) + 1e-4))


def _textured_places(view: Floats) -> list[tuple[int, int]]:
    """In each cell of a grid, the best of a few windows: the one that varies most along its duller axis."""
    windows = sliding_window_view(view, (_SIDE, _SIDE))
    rows, columns = (np.linspace(0, side - 1, 3 * _PROBES).astype(int) for side in windows.shape[:2])
    patches = windows[rows[:, None], columns]
    texture = np.minimum(*(np.square(np.diff(patches, axis=axis)).mean((2, 3)) for axis in (2, 3)))
    cells = texture.reshape(_PROBES, 3, _PROBES, 3).swapaxes(1, 2).reshape(_PROBES, _PROBES, 9)
    best = cells.argmax(2)
    chosen = zip(*np.nonzero(cells.max(2) > 1e-4), strict=True)
    return sorted({(rows[3 * i + best[i, j] // 3], columns[3 * j + best[i, j] % 3]) for i, j in chosen})


def _matches(left: Floats, right: Floats, places: list[tuple[int, int]], reach: int) -> Floats:
    """(rows down, disparity) of each place that has one clear match."""
    (height, width), found = right.shape, np.full((len(places), 2), np.nan, np.float32)
    windows = width - _SIDE + 1
    widened = np.pad(right, ((0, 0), (0, LANES)), "edge")

    def seek(span: range) -> None:
        for index in span:
            y, x = places[index]
            patch = left[y : y + _SIDE, x : x + _SIDE] - left[y : y + _SIDE, x : x + _SIDE].mean()
            top, end = max(y - reach, 0), min(y + reach, height - _SIDE) + 1
            scores = np.empty((end - top, whole_vectors(windows)), np.float32)
            _correlate(patch / np.linalg.norm(patch), widened, top, scores)
            scores[:, windows:] = -1
            row, column = divmod(int(scores.argmax()), scores.shape[1])
            best = scores[row, column]
            scores[max(row - 2, 0) : row + 3, max(column - 3, 0) : column + 4] = -1
            if best > 0.8 and 1.01 - best < 0.55 * (1.01 - scores.max()):
                found[index] = top + row - y, x - column

    run_in_spans(seek, len(places))
    return found[~np.isnan(found[:, 0])]


def pair_warnings(left: Floats, right: Floats, disparities: range, scale: int = 1, guessed: bool = False) -> list[str]:
    """`disparities` are in the pair's pixels, and these views are `scale` times smaller.

    A range that was `guessed` is no sign that the caller expects negative ones.
    """
    if np.array_equal(left, right):
        return [_IDENTICAL]
    if min(left.shape[1:]) < 3 * _SIDE:
        return []
    ours, theirs = left.mean(0), right.mean(0)
    places = _textured_places(ours)
    if len(places) < 3 * _LEAST_MATCHES:
        return []
    matches = _matches(ours, theirs, places, _NEAR_ROWS)
    if len(matches) < len(places) / 5 or np.abs(np.median(matches[:, 0])) == _NEAR_ROWS:
        matches = max(matches, _matches(ours, theirs, places, _FAR_ROWS), key=len)
    if len(matches) < _LEAST_MATCHES:
        return ["Hardly any patch has one clear match. Check that the views are rectified, and show one scene."]

    rows, found = scale * matches.T
    warnings = [_IDENTICAL] if np.mean(matches != 0) < 0.02 else []
    if np.mean(rows != 0) > 0.6:
        offset = round(float(np.median(rows)))
        how = (
            f"the right view lies {abs(offset)} px {'lower' if offset > 0 else 'higher'}"
            if offset
            else "rows do not line up"
        )
        warnings.append(f"The pair looks unrectified: {how}. Rectify it.")
    low, high = disparities[0] - scale, disparities[-1] + scale
    beyond = (found < low) | (found > high)
    if disparities[0] >= 0 and np.mean(found < -scale) > 0.6:
        warnings.append("The views look swapped: most disparities are negative. Swap them, or lower min_disparity.")
    elif guessed and np.mean(found < -scale) > 0.9:
        warnings.append(
            "The views look swapped: nearly all disparities are negative. Swap them, unless the cameras converge."
        )
    elif beyond.sum() >= max(5, 0.12 * len(found)):
        least, most = np.percentile(found, [5, 95])
        warnings.append(
            f"Parts of the scene lie beyond the range: most disparities are from {least:.0f} to {most:.0f}. "
            "Widen min_disparity and max_disparity."
        )
    return warnings
