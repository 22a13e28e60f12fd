"""Tells from the frames themselves which setup is theirs: the one under which their rows line up."""

from typing import NamedTuple

import cv2
import numpy as np

from pdvision.arrays import Floats
from pdvision.solvers.stereo.checks import LEAST_MATCHES
from pdvision.solvers.stereo.patches import patch_matches
from pdvision.solvers.stereo.views import standardised
from pdvision.tasks.stereo.geometry import Turn
from pdvision.tasks.stereo.setups import Setup
from pdvision.tasks.stereo.views import View

_WIDEST = 1400  # Wider views are shrunk: their patches would show too little, and their rows never quite line up.
_ROW_TOLERANCE = 0.4  # Pixels: the width of the Gaussian by which a match counts less, the further it is off its row.
_HORIZON_SLACK = 1  # By so many pixels a match may seem to lie beyond the horizon.
_LEAD = 1.25  # The factor by which a less likely setup's score must lead.
_CLEAR_SHARE = 0.25  # Of the patches. A setup that aligns so many does not have the cameras in the wrong order.


class _Trial(NamedTuple):
    """A setup with its rectified views, and about how many of the `sought` patches it aligns."""

    setup: Setup
    views: tuple[View, View]
    score: float
    sought: int


def _grey(view: View, turn: Turn, shrink: int) -> Floats:
    grey = turn.apply(standardised(view.values).mean(0))
    if shrink > 1:
        grey = cv2.resize(grey, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
    return np.ascontiguousarray(grey)


def _trial(setup: Setup, left: View, right: View) -> _Trial:
    """Rectify the frames, and count the patches that match in their own row and in front of the cameras."""
    views = setup.rectified(left, right)
    height, width = setup.turn.space(setup.space)
    shrink = min(-(-width // _WIDEST), height)
    matches = patch_matches(*(_grey(view, setup.turn, shrink) for view in views))
    offset = setup.geometry.offset if setup.geometry else 0
    is_in_front = matches.disparities + offset / shrink >= -_HORIZON_SLACK
    weights = np.exp(-0.5 * np.square(matches.rows_down[is_in_front] / _ROW_TOLERANCE))
    return _Trial(setup, views, float(weights.sum()), matches.sought)


def best_setup(setups: list[Setup], left: View, right: View) -> tuple[Setup, tuple[View, View]]:
    """Return the first setup, unless another aligns the frames clearly better, and its rectified views."""
    if len(setups) == 1:
        return setups[0], setups[0].rectified(left, right)
    best = _trial(setups[0], left, right)
    for setup in setups[1:]:
        if setup.is_swapped and not best.setup.is_swapped and best.score > _CLEAR_SHARE * best.sought:
            break
        rival = _trial(setup, left, right)
        if rival.score > max(_LEAD * best.score, best.score + LEAST_MATCHES):
            best = rival
    return best.setup, best.views
