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
from pdvision.limits import Limits
from pdvision.pipeline.images import Image
from pdvision.pipeline.options import NUMBER, LearnedOptions, Options, Positive, check_method
from pdvision.pipeline.pictures import as_colours, coloured_disparity
from pdvision.pipeline.report import Answer
from pdvision.pipeline.task import Context, Input, Inputs, Job, Output, Task
from pdvision.runtime.features import FeatureModel
from pdvision.runtime.model import Model
from pdvision.runtime.store import ModelStore
from pdvision.solvers import stereo
from pdvision.solvers.stereo.rig import Geometry, Rig
from pdvision.tasks.stereo.matching import Method
from pdvision.tasks.stereo.rigs import read_rig

Disparity = Annotated[int, Field(ge=-(10**6), le=10**6), NUMBER]
_PNG_SCALE, _USUAL_MOST = 256, 127
_GEOMETRY = "calibration or (focal_length and baseline)"


class _MatchingOptions(Options):
    min_disparity: Disparity = Field(0, description="The least disparity to try. It may be negative.")
    max_disparity: Disparity | Literal["auto"] = Field(
        _USUAL_MOST, description="The greatest disparity to try. auto finds both ends."
    )
    method: Literal["auto", "crf", "solver", "network"] = Field(
        "auto", description="The learned CRF, the NCC energy with its bound, or the 3D network."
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
    method, name = options.method, options.model
    check_method(method, name)
    if method == "solver" or (method == "auto" and not name and options.tolerance is not None):
        return None
    if method == "network" or (method == "auto" and isinstance(store.models.get(name or ""), Model)):
        return store.find("mrf", name or "stereo-network")
    return store.find_features("stereo", name or "stereo")


def _disparities(least: int, most: int, width: int) -> range:
    """Those that leave some pixel a match."""
    if most < least:
        raise InputError("invalid_option", "It is below min_disparity, so the range is empty.", "max_disparity")
    if possible := range(max(least, 1 - width), min(most, width - 1) + 1):
        return possible
    raise InputError("invalid_option", f"The whole range lies beyond the views' width of {width}.", "min_disparity")


def _frames(inputs: Inputs, options: StereoOptions, limits: Limits) -> list[NDArray[Any]]:
    left = Image.of(inputs["left"], "left", limits)
    if options.layout == "side-by-side":
        if "right" in inputs:
            raise InputError("conflicting_options", "With layout=side-by-side, left holds both views.", "right")
        if left.space[1] % 2:
            raise InputError("invalid_shape", f"Its width of {left.space[1]} does not split into two views.", "left")
        return np.split(left.values, 2, 1)
    if "right" not in inputs:
        raise InputError("missing_field", "It is required, unless left holds both: layout=side-by-side.", "right")
    right = Image.of(inputs["right"], "right", limits)
    if right.space != left.space:
        detail = f"Its height and width are {right.space}, and the left view's are {left.space}. Give them one size."
        raise InputError("shape_mismatch", detail, "right")
    return [left.values, right.values]


def _rig(inputs: Inputs, options: StereoOptions, frame: NDArray[Any]) -> Rig | None:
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


def _found_ends(
    views: tuple[Floats, Floats], method: Method, options: StereoOptions, context: Context
) -> tuple[tuple[int, int], list[str]]:
    """With warnings. A min_disparity that was given stays."""
    matcher = method.model if isinstance(method.model, FeatureModel) and method.sweeps else _shipped_matcher()
    found = stereo.disparity_range(views, matcher, lambda _: context.progress(0))
    least, most = (method.scale * end for end in found) if found else (0, _USUAL_MOST)
    least = options.min_disparity or math.floor(least)
    warnings = [] if found else ["Too little matches surely to find the range. Give min_disparity and max_disparity."]
    return (least, max(math.ceil(most), least + 1)), warnings


@functools.cache
def _shipped_matcher() -> FeatureModel:
    return ModelStore().find_features("stereo", "stereo")


def _png_scale(least: int, most: int) -> int:
    return _PNG_SCALE if least >= 0 and most < 2**16 // _PNG_SCALE else 0


def _expected(inputs: Inputs, frame: NDArray[Any], rig: Rig | None, ends: tuple[int, int]) -> dict[str, Raster]:
    source, space = inputs["left"], rig.space if rig else frame.shape[:2]

    def blank(dtype: Any, *channels: int, **fields: Any) -> Raster:
        return source.derived(placeholder((*space, *channels), dtype), exact=dtype is bool, **fields)

    expected = {
        "disparity": blank(np.float32, png_scale=_png_scale(*ends)),
        "confidence": blank(np.float32),
        "occluded": blank(bool),
        "preview": blank(np.uint8, 3),
    }
    if rig:
        expected["depth"] = blank(np.float32, png_scale=1000)
        expected["points"] = Raster(placeholder((math.prod(space), 6), np.float32), cloud=True)
    if "calibration" in inputs.texts:
        expected["rectified"] = blank(frame.dtype, *source.values.shape[2:], colour_profile=source.colour_profile)
    return expected


def _plan(inputs: Inputs, options: StereoOptions, context: Context) -> Job:
    frames = _frames(inputs, options, context.limits)
    rig, scale = _rig(inputs, options, frames[0]), 2 if options.quality == "fast" else 1
    space, stops = rig.space if rig else frames[0].shape[:2], (options.tolerance, options.max_iterations)
    method = Method(_model(options, context.store), space, scale, *stops)
    least, most = options.min_disparity, options.max_disparity
    asked = least, least + 1 if most == "auto" else most
    count = len(_disparities(*asked, space[1]))
    method.check_size(count, context.limits)
    expected = _expected(inputs, frames[0], rig, asked)
    around = math.prod(space) * (180 if rig else 100)  # The views and the outputs.

    def compute(device: Device) -> Answer:
        (left, unseen), (right, _) = rig.views(frames) if rig else ((frame, None) for frame in frames)
        whole = stereo.standardised_pair(left, right)
        views = (stereo.halved(whole[0]), stereo.halved(whole[1])) if scale == 2 else whole
        ends, warnings = _found_ends(views, method, options, context) if most == "auto" else (asked, [])
        disparities = _disparities(*ends, space[1])
        if most == "auto":
            method.check_size(len(disparities), context.limits)
            context.limits.claim(2 * around + method.memory(len(disparities)))
        warnings += [
            *(rig.warnings if rig else ()),
            *stereo.pair_warnings(*views, disparities, scale, most == "auto" and not least),
        ]
        labels = range(disparities[0] // scale, disparities[-1] // scale + 1)
        finished, report = method.match(
            stereo.Pair(views, scale, labels, options.weight, *stops, device, context.progress)
        )
        disparity = finished.disparity
        if method.measures_fractions:
            disparity = stereo.with_measured_fractions(whole, disparity, finished.occluded)
        disparity = disparity.clip(disparities[0], disparities[-1])
        confidence = np.ascontiguousarray(finished.confidence)
        if unseen is not None:
            confidence[unseen] = left[unseen] = 0
        values = {"disparity": disparity, "confidence": confidence, "occluded": finished.occluded}
        if context.wants("preview"):
            values["preview"] = coloured_disparity(disparity, *ends)
        if rig:
            values["depth"] = depth = rig.geometry.depth(disparity)
            depth[(confidence < options.min_confidence) | (False if unseen is None else unseen)] = np.nan
            if context.wants("points"):
                values["points"] = rig.geometry.points(depth, as_colours(left))
        if "rectified" in expected:
            values["rectified"] = left.reshape(expected["rectified"].values.shape)
        outputs = {name: dataclasses.replace(expected[name], values=values[name]) for name in values}
        held = (math.floor(disparity.min()), math.floor(disparity.max())) if most == "auto" else ends
        outputs["disparity"] = dataclasses.replace(outputs["disparity"], png_scale=_png_scale(*held))
        told = [disparities[0], disparities[-1]]
        return Answer(outputs, dataclasses.replace(report, warnings=warnings + report.warnings, disparity_range=told))

    likely = space[1] // 4 + 1 if most == "auto" else count
    return Job(expected, compute, around + method.memory(count), method.gpu_memory(likely))


STEREO = Task(
    name="stereo",
    summary="The left view's dense disparity, with confidence, occlusions, depth and a point cloud.",
    inputs=(
        Input("left", "The left view: a picture file, or an array of (height, width) or (height, width, channels)."),
        Input(
            "right",
            "The right view, of the same size. Once rectified, left (x, y) matches right (x - disparity, y).",
            required=False,
            follows="layout",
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
        Output("confidence", "The chance of being within 2 pixels."),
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
