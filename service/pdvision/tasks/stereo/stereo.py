"""The task `stereo`: disparity, depth and points from two views."""

import dataclasses
import functools
import math
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pdvision.arrays import Floats, placeholder
from pdvision.devices import Device
from pdvision.errors import InputError
from pdvision.formats import Raster
from pdvision.pipeline.options import NUMBER, LearnedOptions, Options, Positive, check_method
from pdvision.pipeline.pictures import as_colours, coloured_disparity
from pdvision.pipeline.report import Answer, with_warnings
from pdvision.pipeline.task import Context, Input, Inputs, Job, Output, Task
from pdvision.runtime.features import FeatureModel
from pdvision.runtime.model import Model
from pdvision.runtime.store import ModelStore
from pdvision.solvers import stereo
from pdvision.solvers.stereo.rig import Geometry, Rig
from pdvision.tasks.stereo.matching import Method
from pdvision.tasks.stereo.rigs import read_rig
from pdvision.tasks.stereo.views import View, matched_to, read_views, rectified

Disparity = Annotated[int, Field(ge=-(10**6), le=10**6), NUMBER]
Ends = tuple[int, int]  # the least disparity and the greatest
_USUAL_MOST = 127
_DISPARITY_PNG_SCALE = 256  # as in KITTI's files
_DEPTH_PNG_SCALE = 1000  # millimetres, for a baseline in metres
_BYTES_PER_PIXEL, _BYTES_PER_PIXEL_WITH_RIG = 100, 180  # Of the views and outputs. A rig adds depth and points.
_LIKELY_RANGE = 0.25  # Of the width: what auto is expected to find, for the GPU's budget.
_NO_RANGE = "Too little matches surely to find the range. Give min_disparity and max_disparity."
_GEOMETRY = "calibration or (focal_length and baseline)"


class _MatchingOptions(Options):
    min_disparity: Disparity = Field(
        0,
        description="The least disparity to try. It may be negative. With max_disparity=auto, 0 lets it be found.",
    )
    max_disparity: Disparity | Literal["auto"] = Field(
        _USUAL_MOST, description="The greatest disparity to try. auto finds both ends."
    )
    method: Literal["auto", "crf", "solver", "network"] = Field(
        "auto",
        description="The learned CRF, the NCC energy with its bound, or the 3D network. auto is the CRF, but with a "
        "tolerance and no model it is the NCC energy.",
    )
    quality: Literal["best", "fast"] = Field("best", description="fast works at half the size.")
    weight: Annotated[float, Field(ge=0, le=1e6), NUMBER] = Field(1.0, description="A factor on the smoothness.")
    focal_length: Positive | None = Field(None, description="In pixels, for depth.")
    baseline: Positive | None = Field(None, description="The distance between the cameras, in depth's unit.")
    disparity_offset: Annotated[float, NUMBER] = Field(0.0, description="Added to the disparity, for depth.")
    min_confidence: Annotated[float, Field(ge=0, le=1), NUMBER] = Field(
        0.0, description="Below it, depth is NaN and there is no point."
    )
    layout: Literal["separate", "side-by-side"] = Field(
        "separate", description="With side-by-side, left holds both views."
    )


class StereoOptions(LearnedOptions, _MatchingOptions):
    pass


def _model(options: StereoOptions, store: ModelStore) -> Model | FeatureModel | None:
    """Return the CRF or the 3D network that the request asks for, or None for the NCC energy."""
    method, name = options.method, options.model
    check_method(method, name)
    if method == "solver" or (method == "auto" and not name and options.tolerance is not None):
        return None
    if method == "network" or (method == "auto" and isinstance(store.models.get(name or ""), Model)):
        return store.find("mrf", name or "stereo-network")
    return store.find_features("stereo", name or "stereo")


def _disparities(ends: Ends, width: int) -> range:
    """Return the disparities between the ends that leave some pixel a match."""
    least, most = ends
    if most < least:
        raise InputError("invalid_option", "It is below min_disparity, so the range is empty.", "max_disparity")
    possible = range(max(least, 1 - width), min(most, width - 1) + 1)
    if not possible:
        raise InputError("invalid_option", f"The whole range lies beyond the views' width of {width}.", "min_disparity")
    return possible


def _rig(inputs: Inputs, options: StereoOptions, frame: NDArray[Any]) -> Rig | None:
    """Return the cameras of the calibration or of the options, or None if the request describes none."""
    height, width, channels = frame.shape
    if "calibration" in inputs.texts:
        for name in ("focal_length", "baseline", "disparity_offset"):
            if getattr(options, name):
                raise InputError("conflicting_options", "It comes from calibration. Leave one of the two out.", name)
        return read_rig(inputs.texts["calibration"], (height, width), channels > 2)
    if options.focal_length and options.baseline:
        centre = (width - 1) / 2, (height - 1) / 2
        geometry = Geometry((options.focal_length,) * 2, centre, options.baseline, options.disparity_offset)
        return Rig(geometry, (height, width))
    if options.focal_length or options.baseline:
        missing = "baseline" if options.baseline is None else "focal_length"
        raise InputError("missing_field", "focal_length and baseline go together: give both, or neither.", missing)
    return None


@functools.cache
def _shipped_matcher() -> FeatureModel:
    return ModelStore().find_features("stereo", "stereo")


def _png_scale(least: int, most: int) -> int:
    """Return the factor by which a 16-bit PNG holds these disparities, or 0 if it cannot."""
    return _DISPARITY_PNG_SCALE if least >= 0 and most < 2**16 // _DISPARITY_PNG_SCALE else 0


def _expected(inputs: Inputs, frame: NDArray[Any], rig: Rig | None, ends: Ends) -> dict[str, Raster]:
    source = inputs["left"]
    space = rig.space if rig else frame.shape[:2]

    def blank(dtype: Any, *channels: int, **fields: Any) -> Raster:
        return source.derived(placeholder((*space, *channels), dtype), **fields)

    expected = {
        "disparity": blank(np.float32, png_scale=_png_scale(*ends)),
        "confidence": blank(np.float32),
        "occluded": blank(bool, exact=True),
        "preview": blank(np.uint8, 3),
    }
    if rig:
        expected["depth"] = blank(np.float32, png_scale=_DEPTH_PNG_SCALE)
        expected["points"] = Raster(placeholder((math.prod(space), 6), np.float32), cloud=True)
    if "calibration" in inputs.texts:
        expected["rectified"] = blank(frame.dtype, *source.values.shape[2:], colour_profile=source.colour_profile)
    return expected


@dataclasses.dataclass(frozen=True)
class _Request:
    """A checked request. With max_disparity=auto, `asked` is the narrowest range, until the true one is found."""

    left: View
    right: View
    rig: Rig | None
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
        return math.prod(self.method.space) * (_BYTES_PER_PIXEL_WITH_RIG if self.rig else _BYTES_PER_PIXEL)

    def compute(self, device: Device) -> Answer:
        """Rectify the views, choose the range, match them, and derive each output from the match."""
        options, method, scale = self.options, self.method, self.method.scale
        left, right = rectified(self.left, self.right, self.rig)
        full_size = stereo.standardised_pair(left.values, right.values)
        views = (stereo.halved(full_size[0]), stereo.halved(full_size[1])) if scale == 2 else full_size

        ends, warnings = self._find_range(views) if self.finds_range else (self.asked, [])
        disparities = _disparities(ends, method.space[1])
        least, most = disparities[0], disparities[-1]
        warnings += self.rig.warnings if self.rig else ()
        warnings += stereo.pair_warnings(*views, disparities, scale, self.finds_range and not options.min_disparity)

        labels = range(least // scale, most // scale + 1)
        stops = options.tolerance, options.max_iterations
        pair = stereo.Pair(views, scale, labels, options.weight, *stops, device, self.context.progress)
        match, report = method.match(pair)
        match = pair.at_full_size(match, full_size)

        arrays = _without_unseen(match.disparity.clip(least, most), match.confidence, match.occluded, left, right)
        arrays |= self._derived(arrays, left, (least, most))
        report = dataclasses.replace(report, disparity_range=[least, most])
        return Answer(self._rasters(arrays), with_warnings(report, warnings))

    def _find_range(self, views: tuple[Floats, Floats]) -> tuple[Ends, list[str]]:
        """Return the views' range with any warning, and claim its memory. A min_disparity other than 0 stays."""
        method, limits = self.method, self.context.limits
        matcher = method.model if isinstance(method.model, FeatureModel) and method.sweeps else _shipped_matcher()
        found = stereo.disparity_range(views, matcher, lambda _: self.context.progress(0))
        lowest, highest = (method.scale * end for end in found) if found else (0, _USUAL_MOST)
        least = self.options.min_disparity or math.floor(lowest)
        ends = least, max(math.ceil(highest), least + 1)

        count = len(_disparities(ends, method.space[1]))
        method.check_size(count, limits)
        encoding_memory = self.picture_memory
        limits.claim(self.picture_memory + encoding_memory + method.memory(count))
        return ends, [] if found else [_NO_RANGE]

    def _derived(self, match: dict[str, NDArray[Any]], left: View, ends: Ends) -> dict[str, NDArray[Any]]:
        """Return the outputs that follow from the disparity and its confidence."""
        arrays: dict[str, NDArray[Any]] = {}
        if self.context.wants("preview"):
            arrays["preview"] = coloured_disparity(match["disparity"], *ends)
        if not self.rig:
            return arrays
        picture = left.values
        depth = self.rig.geometry.depth(match["disparity"])
        depth[match["confidence"] < self.options.min_confidence] = np.nan
        if left.unseen is not None:
            depth[left.unseen] = np.nan
            picture = np.where(left.unseen[..., None], picture.dtype.type(0), picture)
        arrays["depth"] = depth
        if self.context.wants("points"):
            arrays["points"] = self.rig.geometry.points(depth, as_colours(picture))
        if "rectified" in self.expected:
            arrays["rectified"] = picture.reshape(self.expected["rectified"].values.shape)
        return arrays

    def _rasters(self, arrays: dict[str, NDArray[Any]]) -> dict[str, Raster]:
        rasters = {name: dataclasses.replace(self.expected[name], values=values) for name, values in arrays.items()}
        if self.finds_range:  # Only now is it known whether a PNG can hold the disparities.
            png_scale = _png_scale(math.floor(arrays["disparity"].min()), math.floor(arrays["disparity"].max()))
            rasters["disparity"] = dataclasses.replace(rasters["disparity"], png_scale=png_scale)
        return rasters


def _without_unseen(
    disparity: Floats, confidence: Floats, occluded: NDArray[np.bool_], left: View, right: View
) -> dict[str, NDArray[Any]]:
    """Return the match by its outputs' names, with no confidence where a pixel or its match is missing."""
    confidence = np.ascontiguousarray(confidence)
    if left.unseen is not None:
        confidence[left.unseen] = 0
    if right.unseen is not None:
        unmatched = matched_to(right.unseen, disparity)
        confidence[unmatched] = 0
        occluded = occluded | unmatched
    return {"disparity": disparity, "confidence": confidence, "occluded": occluded}


def _plan(inputs: Inputs, options: StereoOptions, context: Context) -> Job:
    left, right = read_views(inputs, options.layout == "side-by-side", context.limits)
    rig = _rig(inputs, options, left.values)
    space = rig.space if rig else left.values.shape[:2]
    scale = 2 if options.quality == "fast" else 1
    method = Method(_model(options, context.store), space, scale, options.tolerance, options.max_iterations)

    least = options.min_disparity
    asked = (least, least + 1) if options.max_disparity == "auto" else (least, options.max_disparity)
    count = len(_disparities(asked, space[1]))
    method.check_size(count, context.limits)
    expected = _expected(inputs, left.values, rig, asked)
    request = _Request(left, right, rig, method, asked, expected, options, context)
    likely_count = int(_LIKELY_RANGE * space[1]) + 1 if request.finds_range else count
    memory = request.picture_memory + method.memory(count)
    return Job(expected, request.compute, memory, method.gpu_memory(likely_count), may_grow=request.finds_range)


STEREO = Task(
    name="stereo",
    summary="The left view's dense disparity, with confidence, occlusions, depth and a point cloud.",
    inputs=(
        Input(
            "left",
            "The left view: a picture file, or an array of (height, width) or (height, width, channels).",
            may_have_holes=True,
        ),
        Input(
            "right",
            "The right view, of the same size. Once rectified, left (x, y) matches right (x - disparity, y).",
            required=False,
            follows="layout",
            may_have_holes=True,
        ),
        Input(
            "calibration",
            "OpenCV's, ROS's, Middlebury's or KITTI's file. Raw views are rectified with it.",
            required=False,
            kind="text",
        ),
    ),
    options=StereoOptions,
    returns=(
        Output("disparity", "The left view's, in pixels, as float32."),
        Output(
            "confidence", "The chance of being within 2 pixels. Without the finishing network it only ranks pixels."
        ),
        Output("occluded", "Where the right view does not see the pixel."),
        Output("depth", "In the baseline's unit.", needs=_GEOMETRY),
        Output("preview", "The disparity in colours."),
        Output("rectified", "The left view that all outputs refer to.", needs="calibration"),
        Output("points", "A PLY file, or rows of x, y, z, red, green and blue.", needs=_GEOMETRY, on_request=True),
    ),
    plan=_plan,
    example=(
        "scene := np.random.default_rng(0).random((40, 90)), np.roll(scene, -5, 1), max_disparity=15",
        "round(result.disparity[20, 45])",
    ),
    prints="5",
    warm_ups=(stereo.compile_kernels,),
)
