"""The task `stereo`: disparity, depth and points from two views."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import placeholder
from pdvision.errors import InputError
from pdvision.formats import Raster
from pdvision.formats.calibrations import Wanted, read_rig
from pdvision.pipeline.options import check_method
from pdvision.pipeline.task import Context, Input, Inputs, Job, Output, Task
from pdvision.runtime.features import FeatureModel
from pdvision.runtime.model import Model
from pdvision.runtime.store import ModelStore
from pdvision.solvers import stereo
from pdvision.tasks.stereo.geometry import Geometry
from pdvision.tasks.stereo.matching import Method
from pdvision.tasks.stereo.options import StereoOptions
from pdvision.tasks.stereo.request import Ends, Request, disparities_between, disparity_png_scale
from pdvision.tasks.stereo.setups import Setup, possible_setups
from pdvision.tasks.stereo.views import View, read_views

_DEPTH_PNG_SCALE = 1000  # millimetres, for a baseline in metres
_LIKELY_RANGE = 0.25  # Of the width: what auto is expected to find, for the GPU's budget.
_GEOMETRY = "calibration or (focal_length and baseline)"


def _model(options: StereoOptions, store: ModelStore) -> Model | FeatureModel | None:
    """Return the CRF or the 3D network that the request asks for, or None for the NCC energy."""
    method, name = options.method, options.model
    check_method(method, name)
    if method == "solver" or (method == "auto" and not name and options.tolerance is not None):
        return None
    if method == "network" or (method == "auto" and isinstance(store.models.get(name or ""), Model)):
        return store.find("mrf", name or "stereo-network")
    return store.find_features("stereo", name or "stereo")


def _calibrated_setups(files: dict[str, bytes], options: StereoOptions, left: View, right: View) -> list[Setup]:
    """Return the ways in which the frames may belong to the calibration's rig."""
    if "calibration" not in files:
        raise InputError("missing_field", "second_calibration completes it, so give it too.", "calibration")
    for name in ("focal_length", "baseline", "disparity_offset"):
        if getattr(options, name):
            raise InputError("conflicting_options", "It comes from calibration. Leave one of the two out.", name)
    rig = read_rig(files, Wanted(left.space, colour=left.values.shape[2] > 2, cameras=options.cameras))
    try:
        return possible_setups(rig, (left.space, right.space), options.views, is_ordered=bool(options.cameras))
    except InputError as error:
        raise error.about(error.field or "calibration") from None


def _uncalibrated_setup(options: StereoOptions, left: View) -> Setup:
    """Return the setup of a rectified pair, with the geometry that the options give, if any."""
    if options.cameras or options.views == "raw":
        option = "cameras" if options.cameras else "views=raw"
        raise InputError("missing_field", f"It is required with {option}.", "calibration")
    if options.focal_length and options.baseline:
        height, width = left.space
        centre = (width - 1) / 2, (height - 1) / 2
        geometry = Geometry((options.focal_length,) * 2, centre, options.baseline, options.disparity_offset)
        return Setup(left.space, geometry)
    if options.focal_length or options.baseline:
        missing = "baseline" if options.baseline is None else "focal_length"
        raise InputError("missing_field", "focal_length and baseline go together: give both, or neither.", missing)
    return Setup(left.space)


def _expected(inputs: Inputs, frame: NDArray[Any], setup: Setup, ends: Ends) -> dict[str, Raster]:
    source = inputs["left"]
    space = setup.space

    def blank(dtype: Any, *channels: int, **fields: Any) -> Raster:
        return source.derived(placeholder((*space, *channels), dtype), **fields)

    expected = {
        "disparity": blank(np.float32, png_scale=disparity_png_scale(*ends)),
        "confidence": blank(np.float32),
        "occluded": blank(bool, exact=True),
        "preview": blank(np.uint8, 3),
    }
    if setup.geometry:
        expected["depth"] = blank(np.float32, png_scale=_DEPTH_PNG_SCALE)
        expected["points"] = Raster(placeholder((math.prod(space), 6), np.float32), cloud=True)
    if "calibration" in inputs.texts:
        expected["rectified"] = blank(frame.dtype, *source.values.shape[2:], colour_profile=source.colour_profile)
    return expected


def _plan(inputs: Inputs, options: StereoOptions, context: Context) -> Job:
    left, right = read_views(inputs, options.layout == "side-by-side", context.limits)
    is_calibrated = bool(inputs.texts)
    setups = (
        _calibrated_setups(inputs.texts, options, left, right)
        if is_calibrated
        else [_uncalibrated_setup(options, left)]
    )
    space = setups[0].turn.space(setups[0].space)
    scale = 2 if options.quality == "fast" else 1
    method = Method(_model(options, context.store), space, scale, options.tolerance, options.max_iterations)

    least = options.min_disparity
    asked = (least, least + 1) if options.max_disparity == "auto" else (least, options.max_disparity)
    count = len(disparities_between(asked, space[1]))
    method.check_size(count, context.limits)
    expected = _expected(inputs, left.values, setups[0], asked)
    request = Request(left, right, setups, is_calibrated, method, asked, expected, options, context)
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
            "A file from Kalibr, EuRoC, ZED, ROS, OpenCV, KITTI or Middlebury. Raw frames are rectified with it.",
            required=False,
            kind="text",
            second="second_calibration",
        ),
        Input(
            "second_calibration",
            "The other file of a calibration that comes as two, such as ROS's right.yaml or OpenCV's extrinsics.yml.",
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
        Output("depth", "In the baseline's unit, which the report's depth_unit names if it is known.", needs=_GEOMETRY),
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
