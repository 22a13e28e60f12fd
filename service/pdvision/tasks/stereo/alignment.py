"""Tells from the frames themselves which setup is theirs: the one under which their rows line up."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from pdvision.arrays import Floats
from pdvision.solvers.stereo.checks import LEAST_MATCHES
from pdvision.solvers.stereo.patches import patch_matches
from pdvision.solvers.stereo.views import standardised
from pdvision.tasks.stereo.borders import without_border
from pdvision.tasks.stereo.setups import Setup
from pdvision.tasks.stereo.views import View

_WIDEST = 1400  # Wider views are shrunk: their patches would show too little, and their rows never quite line up.
_ROW_TOLERANCE = 0.4  # Pixels: the width of the Gaussian by which a match counts less, the further it is off its row.
_MOST_DRIFT = 1  # By so many pixels a rig that has been knocked or warmed since its calibration may shift all rows.
_HORIZON_SLACK = 1  # By so many pixels a match may seem to lie beyond the horizon.
# A less likely setup must align more patches by this factor, and by this number.
_LEAD_FACTOR = 1.25
_LEAD_PATCHES = 4
_CLEAR_SHARE = 0.25  # Of the patches. A setup that aligns so many does not have the cameras in the wrong order.
_PERHAPS_RECTIFIED = (
    "The frames were rectified, but their rows lined up better before. Either the calibration has drifted a little, "
    "or they came rectified. Say which, with views=raw or views=rectified."
)


class _Trial(NamedTuple):
    """A setup with its rectified views, and about how many of the `sought` patches it aligns."""

    setup: Setup
    views: tuple[View, View]
    aligned: float  # once a drift of all rows is taken off
    exactly_aligned: float
    sought: int


def _shrunk(grey: Floats, factor: int) -> Floats:
    size = [math.ceil(side / factor) for side in grey.shape[::-1]]
    return np.asarray(cv2.resize(grey, size, interpolation=cv2.INTER_AREA), np.float32)


def _aligned(rows_down: Floats) -> float:
    return float(np.exp(-0.5 * np.square(rows_down / _ROW_TOLERANCE)).sum())


def _trial(setup: Setup, left: View, right: View, factor: int) -> _Trial:
    """Rectify the frames, shrink them, and count the patches that match in their row and in front of the cameras."""
    views = setup.rectified(left, right)
    first, second = (_shrunk(setup.turn.apply(standardised(view.values).mean(0)), factor) for view in views)
    unseen = without_border(views[0]).unseen
    if unseen is not None:
        unseen = _shrunk(setup.turn.apply(unseen).astype(np.float32), factor) > 0
    matches = patch_matches(first, second, unseen)
    offset = setup.geometry.offset if setup.geometry else 0
    rows_down = matches.rows_down[matches.disparities + offset / factor >= -_HORIZON_SLACK]
    drift = np.median(rows_down).clip(-_MOST_DRIFT, _MOST_DRIFT) if len(rows_down) else 0
    return _Trial(setup, views, _aligned(rows_down - drift), _aligned(rows_down), matches.sought)


def _leads(rival: float, best: float) -> bool:
    return rival > max(_LEAD_FACTOR * best, best + _LEAD_PATCHES)


def _best_trial(setups: list[Setup], left: View, right: View, factor: int) -> _Trial:
    best = _trial(setups[0], left, right, factor)
    for setup in setups[1:]:
        has_same_order = setup.is_swapped == best.setup.is_swapped
        if not has_same_order and best.aligned > _CLEAR_SHARE * best.sought:
            break
        rival = _trial(setup, left, right, factor)
        if _leads(rival.aligned, best.aligned):
            best = rival
        elif has_same_order and _leads(rival.exactly_aligned, best.exactly_aligned):
            best = best._replace(setup=best.setup.warned(_PERHAPS_RECTIFIED))
    return best


def best_setup(setups: list[Setup], left: View, right: View) -> tuple[Setup, tuple[View, View]]:
    """Return the first setup, unless another aligns the frames clearly better, and its rectified views."""
    first = setups[0]
    if len(setups) == 1:
        return first, first.rectified(left, right)
    factor = math.ceil(first.turn.space(first.space)[1] / _WIDEST)
    best = _best_trial(setups, left, right, factor)
    if best.aligned < LEAST_MATCHES:  # Noise and blur matter less at half the size.
        best = max(best, _best_trial(setups, left, right, 2 * factor), key=lambda trial: trial.aligned)
    return best.setup, best.views
