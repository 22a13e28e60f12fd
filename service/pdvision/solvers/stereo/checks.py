"""Whether a pair suits its request: warnings of views that look identical, unrectified, swapped or out of range."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import Floats
from pdvision.solvers.stereo.finishing import Finished
from pdvision.solvers.stereo.patches import NEAR_ROWS, Matches, patch_matches
from pdvision.solvers.stereo.views import halved

LEAST_MATCHES = 8  # Fewer show nothing.
_LEAST_PATCHES = 3 * LEAST_MATCHES
_FAR_ROWS = 32  # How far up and down the patches are sought if few of them match nearby.
_FEW_MATCHED = 0.2  # of the patches
# Shares of the matches:
_HARDLY_ANY = 0.02
_SOME = 0.12
_MOST = 0.6
_NEARLY_ALL = 0.8
_FEWEST_BEYOND = 5  # matches
_MAP_STEP = 8  # The finished map is read at every so many rows and columns.
_LIKELY = 0.5  # A confidence.
_IDENTICAL = "The two views look identical, so they show no depth. Check that you sent both cameras' frames."


def _matches(left: Floats, right: Floats, unseen: NDArray[np.bool_] | None, scale: int) -> Matches:
    """Return the patches' matches: in nearly the same rows or, if that finds little, further up and down.

    The mask `unseen` is `scale` times as large as the views.
    """
    left, right = left.mean(0), right.mean(0)
    unseen = None if unseen is None else unseen[::scale, ::scale]
    near = patch_matches(left, right, unseen)
    count = len(near.disparities)
    if near.sought < _LEAST_PATCHES:
        return near
    if count >= _FEW_MATCHED * near.sought and abs(np.median(near.rows_down)) < NEAR_ROWS:
        return near
    far = patch_matches(left, right, unseen, _FAR_ROWS)
    return far if len(far.disparities) > count else near


@dataclass(frozen=True)
class PairCheck:
    """What the request says of its pair. The views that were matched are `scale` times smaller than the pair."""

    disparities: range
    scale: int = 1
    guessed: bool = False  # A range that was found, not given, is no sign that the caller expects negative disparities.
    calibrated: bool = False

    def warnings(self, left: Floats, right: Floats, finished: Finished, unseen: NDArray[np.bool_] | None) -> list[str]:
        """Return the warnings for these standardised views, and for the full-size map and its `unseen` pixels."""
        if np.array_equal(left, right):
            return [_IDENTICAL]
        scale = self.scale
        matches = _matches(left, right, unseen, scale)
        has_texture = matches.sought >= _LEAST_PATCHES
        if has_texture and len(matches.disparities) < LEAST_MATCHES:  # Noise and blur matter less at half the size.
            scale *= 2
            matches = _matches(halved(left), halved(right), unseen, scale)
        sampled = np.s_[::_MAP_STEP, ::_MAP_STEP]
        swapped = self._swap_warning(finished.disparity[sampled][finished.confidence[sampled] > _LIKELY], scale)
        if not has_texture:
            warnings = [swapped]
        elif len(matches.disparities) < LEAST_MATCHES:
            warnings = [swapped or f"Hardly any patch has one clear match. Check that {self._condition}."]
        else:
            offsets = scale * np.rint(matches.rows_down)
            found = scale * matches.disparities
            warnings = [
                _IDENTICAL if np.mean([offsets != 0, found != 0]) < _HARDLY_ANY else None,
                self._row_warning(offsets),
                swapped or self._swap_warning(found, scale) or self._range_warning(found, scale),
            ]
        return [warning for warning in warnings if warning]

    @property
    def _condition(self) -> str:
        if self.calibrated:
            return "the calibration is that of these cameras, and that the frames were not cropped"
        return "the views are rectified, and show one scene"

    def _row_warning(self, offsets: Floats) -> str | None:
        """Return a warning if most matches lie in other rows."""
        if np.mean(offsets != 0) <= _MOST:
            return None
        offset = round(float(np.median(offsets)))
        if self.calibrated:
            return f"The views look unrectified even with the calibration. Check that {self._condition}."
        advice = "Rectify it, or give its calibration."
        if not offset:
            return f"The pair looks unrectified: rows do not line up. {advice}"
        direction = "lower" if offset > 0 else "higher"
        return f"The pair looks unrectified: the right view lies {abs(offset)} px {direction}. {advice}"

    def _swap_warning(self, found: Floats, scale: int) -> str | None:
        """Return a warning if these disparities are negative. Those of the far distance have no sign, and no say."""
        signed = found[np.abs(found) > scale]
        if len(signed) < max(LEAST_MATCHES, _SOME * len(found)):
            return None
        negative_share = np.mean(signed < 0)
        if self.disparities[0] >= 0 and negative_share > _MOST:
            return "The views look swapped: most disparities are negative. Swap them, or lower min_disparity."
        if self.guessed and negative_share > _NEARLY_ALL:
            return (
                "The views look swapped: nearly all disparities are negative. Swap them, unless the cameras converge."
            )
        return None

    def _range_warning(self, found: Floats, scale: int) -> str | None:
        """Return a warning if the disparities that were found lie outside the range."""
        is_beyond = (found < self.disparities[0] - scale) | (found > self.disparities[-1] + scale)
        if is_beyond.sum() < max(_FEWEST_BEYOND, _SOME * len(found)):
            return None
        least, most = np.percentile(found, [5, 95])
        advice = "Widen min_disparity and max_disparity" if self.guessed else "Widen it, or set max_disparity=auto"
        return (
            f"Parts of the scene lie beyond the range: most disparities are from {least:.0f} to {most:.0f}. {advice}."
        )
