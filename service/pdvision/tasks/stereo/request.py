"""A checked stereo request, and the steps from its frames to its outputs."""

import dataclasses
import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import Floats
from pdvision.devices import Device
from pdvision.errors import InputError
from pdvision.formats import Raster
from pdvision.pipeline.pictures import as_colours, coloured_disparity
from pdvision.pipeline.report import Answer, Report, with_warnings
from pdvision.pipeline.task import Context
from pdvision.runtime.features import FeatureModel
from pdvision.runtime.store import ModelStore
from pdvision.solvers import stereo
from pdvision.tasks.stereo.alignment import best_setup
from pdvision.tasks.stereo.borders import without_border
from pdvision.tasks.stereo.geometry import Geometry
from pdvision.tasks.stereo.matching import Method
from pdvision.tasks.stereo.options import USUAL_MOST, StereoOptions
from pdvision.tasks.stereo.setups import Setup
from pdvision.tasks.stereo.views import View, matched_to

Ends = tuple[int, int]  # the least disparity and the greatest
Arrays = dict[str, NDArray[Any]]  # outputs by name
_DISPARITY_PNG_SCALE = 256  # as in KITTI's files
_BYTES_PER_PIXEL, _BYTES_PER_PIXEL_WITH_RIG = 100, 180  # Of the views and outputs. A rig adds depth and points.
_NO_RANGE = "Too little matches surely to find the range. Give min_disparity and max_disparity."


def disparities_between(ends: Ends, width: int) -> range:
    """Return the disparities between the ends that leave some pixel a match."""
    least, most = ends
    if most < least:
        raise InputError("invalid_option", "It is below min_disparity, so the range is empty.", "max_disparity")
    possible = range(max(least, 1 - width), min(most, width - 1) + 1)
    if not possible:
        raise InputError("invalid_option", f"The whole range lies beyond the views' width of {width}.", "min_disparity")
    return possible


@functools.cache
def _shipped_matcher() -> FeatureModel:
    return ModelStore().find_features("stereo", "stereo")


def disparity_png_scale(least: float, most: float) -> int:
    """Return the factor by which a 16-bit PNG holds these disparities, or 0 if it cannot."""
    return 0 if least < 0 or most >= 2**16 // _DISPARITY_PNG_SCALE else _DISPARITY_PNG_SCALE


def _without_unseen(match: stereo.Finished, left: View, right: View) -> stereo.Finished:
    """Return the match with no confidence where a pixel or its match shows nothing."""
    confidence = np.ascontiguousarray(match.confidence)
    occluded = match.occluded
    if left.unseen is not None:
        confidence[left.unseen] = 0
    if right.unseen is not None:
        unmatched = matched_to(right.unseen, match.disparity)
        confidence[unmatched] = 0
        occluded = occluded | unmatched
    return stereo.Finished(match.disparity, confidence, occluded)


@dataclasses.dataclass(frozen=True)
class Request:
    """A checked request. With max_disparity=auto, `asked` is the narrowest range, until the true one is found."""

    left: View
    right: View
    setups: list[Setup]  # The frames themselves decide among these.
    is_calibrated: bool
    method: Method
    asked: Ends
    expected: dict[str, Raster]
    options: StereoOptions
    context: Context

    @property
    def finds_range(self) -> bool:
        return self.options.max_disparity == "auto"

    @property
    def picture_memory(self) -> int:
        """The bytes of the views and the outputs."""
        has_rig = self.setups[0].geometry is not None
        return math.prod(self.method.space) * (_BYTES_PER_PIXEL_WITH_RIG if has_rig else _BYTES_PER_PIXEL)

    def compute(self, device: Device) -> Answer:
        """Rectify the frames, match them, and derive each output from the match."""
        setup, (picture, other_picture) = best_setup(self.setups, self.left, self.right)
        left, right = without_border(picture), without_border(other_picture)
        match, ends, report = self._match(left.turned(setup.turn), right.turned(setup.turn), device)
        arrays = {name: setup.turn.undo(values) for name, values in match._asdict().items()}
        if self.context.wants("preview"):
            arrays["preview"] = coloured_disparity(arrays["disparity"], *ends)
        is_doubtful = arrays["confidence"] < self.options.min_confidence
        if setup.geometry:
            depth = setup.geometry.depth(arrays["disparity"])
            depth[is_doubtful if left.unseen is None else is_doubtful | left.unseen] = np.nan
            arrays |= self._geometric(depth, picture, setup.geometry)
        elif self.options.min_confidence:
            arrays["disparity"][is_doubtful] = np.nan
            if "preview" in arrays:
                arrays["preview"][is_doubtful] = 0
        if self.is_calibrated:
            report = dataclasses.replace(report, depth_unit=setup.unit, views="raw" if setup.warps else "rectified")
        return Answer(self._rasters(arrays), with_warnings(report, setup.warnings))

    def _match(self, left: View, right: View, device: Device) -> tuple[stereo.Finished, Ends, Report]:
        """Return the match of two rectified views, the range that was tried, and the report."""
        options, method, scale = self.options, self.method, self.method.scale
        full_size = stereo.standardised_pair(left.values, right.values)
        views = (stereo.halved(full_size[0]), stereo.halved(full_size[1])) if scale == 2 else full_size

        ends, warnings = self._find_range(views) if self.finds_range else (self.asked, [])
        disparities = disparities_between(ends, method.space[1])
        least, most = disparities[0], disparities[-1]

        labels = range(least // scale, most // scale + 1)
        stops = options.tolerance, options.max_iterations
        pair = stereo.Pair(views, scale, labels, options.weight, *stops, device, self.context.progress)
        match, report = method.match(pair)
        match = pair.at_full_size(match, full_size)
        match = _without_unseen(match._replace(disparity=match.disparity.clip(least, most)), left, right)

        is_guessed = self.finds_range and not options.min_disparity
        check = stereo.PairCheck(disparities, scale, is_guessed, self.is_calibrated)
        warnings += check.warnings(*views, match, left.unseen)
        report = dataclasses.replace(report, disparity_range=[least, most])
        return match, (least, most), with_warnings(report, warnings)

    def _find_range(self, views: tuple[Floats, Floats]) -> tuple[Ends, list[str]]:
        """Return the views' range with any warning, and claim its memory. A min_disparity other than 0 stays."""
        method, limits = self.method, self.context.limits
        matcher = method.model if isinstance(method.model, FeatureModel) and method.sweeps else _shipped_matcher()
        found = stereo.disparity_range(views, matcher, lambda _: self.context.progress(0))
        lowest, highest = (method.scale * end for end in found) if found else (0, USUAL_MOST)
        least = self.options.min_disparity or math.floor(lowest)
        ends = least, max(math.ceil(highest), least + 1)

        count = len(disparities_between(ends, method.space[1]))
        method.check_size(count, limits)
        encoding_memory = self.picture_memory
        limits.claim(self.picture_memory + encoding_memory + method.memory(count))
        return ends, [] if found else [_NO_RANGE]

    def _geometric(self, depth: Floats, view: View, geometry: Geometry) -> Arrays:
        """Return the depth, and the outputs that show the rectified left view."""
        picture = view.values
        if view.unseen is not None:
            picture = np.where(view.unseen[..., None], picture.dtype.type(0), picture)
        arrays: Arrays = {"depth": depth}
        if self.context.wants("points"):
            arrays["points"] = geometry.points(depth, as_colours(picture))
        if self.is_calibrated:
            arrays["rectified"] = picture.reshape(self.expected["rectified"].values.shape)
        return arrays

    def _rasters(self, arrays: Arrays) -> dict[str, Raster]:
        rasters = {name: dataclasses.replace(self.expected[name], values=values) for name, values in arrays.items()}
        if self.finds_range:  # Only now is it known whether a PNG can hold the disparities.
            least, most = np.fmin.reduce(arrays["disparity"], None), np.fmax.reduce(arrays["disparity"], None)
            png_scale = disparity_png_scale(least, most)
            rasters["disparity"] = dataclasses.replace(rasters["disparity"], png_scale=png_scale)
        return rasters
