import dataclasses
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from pdvision.arrays import Floats, placeholder
from pdvision.devices import Device
from pdvision.errors import InputError, TooLargeError
from pdvision.formats import Raster
from pdvision.limits import Limits
from pdvision.runtime.features import FeatureModel
from pdvision.runtime.model import Model
from pdvision.runtime.store import ModelStore
from pdvision.solvers import stereo
from pdvision.solvers.simd import whole_vectors
from pdvision.taskkit.images import Image
from pdvision.taskkit.labelling import solver_memory, solver_report
from pdvision.taskkit.options import NUMBER, LearnedOptions, Options, Positive, check_method
from pdvision.taskkit.pictures import coloured_disparity
from pdvision.taskkit.report import Answer, Report, with_model
from pdvision.taskkit.task import Context, Input, Inputs, Job, Output, Task

Disparity = Annotated[int, Field(ge=-(10**6), le=10**6), NUMBER]
_PNG_SCALE = 256


class _MatchingOptions(Options):
    min_disparity: Disparity = Field(0, description="The least disparity to try. It may be negative.")
    max_disparity: Disparity = Field(127, description="The greatest disparity to try.")
    method: Literal["auto", "crf", "solver", "network"] = Field(
        "auto", description="The learned CRF, the NCC energy with its bound, or the 3D network."
    )
    quality: Literal["best", "fast"] = Field("best", description="fast works at half the size.")
    weight: Annotated[float, Field(ge=0, le=1e6), NUMBER] = Field(1.0, description="A factor on the smoothness.")
    focal_length: Positive | None = Field(None, description="In pixels, for depth.")
    baseline: Positive | None = Field(None, description="The distance between the cameras, in depth's unit.")
    disparity_offset: Annotated[float, NUMBER] = Field(0.0, description="Added to the disparity, for depth.")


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


def _disparities(options: StereoOptions, width: int) -> range:
    """Those that leave some pixel a match."""
    if options.max_disparity < options.min_disparity:
        raise InputError("invalid_option", "It is below min_disparity, so the range is empty.", "max_disparity")
    if possible := range(max(options.min_disparity, 1 - width), min(options.max_disparity, width - 1) + 1):
        return possible
    raise InputError("invalid_option", f"The whole range lies beyond the views' width of {width}.", "min_disparity")


def _check_size(space: tuple[int, ...], labels: int, scale: int, sweeps: bool, limits: Limits) -> None:
    """In the pair's own pixels and labels. For the sweeps, a pixel's descriptors count as some labels."""
    beside, most = (256 * scale, limits.max_stereo_costs) if sweeps else (16 * scale, limits.max_costs)
    pixels, most = space[0] * space[1], most * scale**3
    if pixels * (labels + beside) > most:
        fitting = most // pixels - beside
        narrower = f"{fitting:,} disparities at this size, or " if fitting > 1 else ""
        smaller = f"{most // (labels + beside):,} pixels with this range"
        roomier = "" if scale == 2 else " So would more with quality=fast" + ("." if sweeps else " or method=crf.")
        detail = f"The cost volume is past the limit. What would fit: {narrower}{smaller}.{roomier}"
        raise TooLargeError("too_large", detail, "max_disparity")


def _lifted(space: tuple[int, int], labels: int) -> tuple[int, int, int]:
    return labels // 2 + 2, space[0] // 2 + 1, space[1] // 2 + 1


def _memory(
    space: tuple[int, int], labels: int, model: Model | FeatureModel | None, sweeps: bool, options: StereoOptions
) -> int:
    pixels = space[0] * space[1]
    if sweeps and model:
        return pixels * (2 * whole_vectors(labels) + 220) + model.memory((3, *space))
    solver = solver_memory(labels, space, cuts=(options.max_iterations or 0) > 100 or pixels * labels <= 4_000_000)
    if isinstance(model, Model):
        network = 8 * pixels * labels + model.memory(_lifted(space, labels))
        solver = max(network, 0 if options.tolerance is None else solver)
    return pixels * (4 * labels + 250) + solver


def _gpu_memory(space: tuple[int, int], labels: int, model: Model | FeatureModel | None, sweeps: bool) -> int | None:
    if not isinstance(model, FeatureModel):
        return model.gpu_memory(_lifted(space, labels)) if model else None
    if sweeps:
        return model.gpu_memory((3, *space)) + stereo.gpu_memory(space[0] * space[1], labels)
    return model.memory((3 + labels, *space))


def _match(pair: stereo.Pair, model: Model | FeatureModel | None, sweeps: bool) -> tuple[stereo.Finished, Report]:
    if isinstance(model, FeatureModel):
        method, (finished, solved) = "crf", pair.by_matcher(model, sweeps) if model.is_matcher else pair.by_potts(model)
    else:
        method, (finished, solved) = "network", pair.by_network(model) if model else pair.by_solver()
    report = solver_report(solved) if solved else Report(method=method, iterations=1 if sweeps else None)
    if pair.tolerance is None:  # Stopping at the cap is then the rule, and worth no warning.
        report = dataclasses.replace(report, warnings=[])
    return finished, with_model(report, method, model)


def _depth(disparity: Floats, options: StereoOptions) -> Floats:
    assert options.focal_length
    assert options.baseline
    shifted = disparity.astype(float) + options.disparity_offset
    with np.errstate(all="ignore"):
        return np.where(shifted > 0, options.focal_length * options.baseline / shifted, np.nan).astype(np.float32)


def _expected(space: tuple[int, ...], source: Raster, options: StereoOptions) -> dict[str, Raster]:
    def blank(dtype: type, *channels: int) -> Raster:
        return source.derived(placeholder((*space, *channels), dtype), exact=dtype is bool)

    fits_png = options.min_disparity >= 0 and options.max_disparity < 2**16 // _PNG_SCALE
    return {
        "disparity": dataclasses.replace(blank(np.float32), png_scale=_PNG_SCALE if fits_png else 0),
        "confidence": blank(np.float32),
        "occluded": blank(bool),
        "preview": blank(np.uint8, 3),
    } | ({"depth": blank(np.float32)} if options.baseline else {})


def _plan(inputs: Inputs, options: StereoOptions, context: Context) -> Job:
    images = [Image.of(inputs[name], name, context.limits) for name in ("left", "right")]
    space = images[0].space
    if images[1].space != space:
        detail = (
            f"Its height and width are {images[1].space}, and the left view's are {space}. Rectify them to one size."
        )
        raise InputError("shape_mismatch", detail, "right")
    if (options.focal_length is None) != (options.baseline is None):
        missing = "baseline" if options.baseline is None else "focal_length"
        raise InputError("missing_field", "focal_length and baseline go together: give both, or neither.", missing)
    model, disparities = _model(options, context.store), _disparities(options, space[1])
    scale = 2 if options.quality == "fast" else 1
    sweeps = (
        isinstance(model, FeatureModel) and model.is_matcher and options.tolerance is options.max_iterations is None
    )
    context.limits.check_labels(len(disparities), "max_disparity")
    _check_size(space, len(disparities), scale, sweeps, context.limits)
    labels = range(disparities[0] // scale, disparities[-1] // scale + 1)
    expected = _expected(space, inputs["left"], options)

    def compute(device: Device) -> Answer:
        views = stereo.standardised_pair(images[0].values, images[1].values, scale)
        warnings = stereo.pair_warnings(*views, disparities, scale)
        stops = options.tolerance, options.max_iterations
        finished, report = _match(
            stereo.Pair(views, scale, labels, options.weight, *stops, device, context.progress), model, sweeps
        )
        disparity, confidence, occluded = finished.doubled(space) if scale == 2 else finished
        disparity = disparity.clip(disparities[0], disparities[-1])
        values: dict[str, Any] = {
            "disparity": disparity,
            "confidence": confidence,
            "occluded": occluded,
            "preview": coloured_disparity(disparity, options.min_disparity, options.max_disparity),
            "depth": options.baseline and _depth(disparity, options),
        }
        outputs = {name: dataclasses.replace(blank, values=values[name]) for name, blank in expected.items()}
        return Answer(outputs, dataclasses.replace(report, warnings=warnings + report.warnings))

    working = (-(-space[0] // scale), -(-space[1] // scale))
    memory = 80 * space[0] * space[1] + _memory(working, len(labels), model, sweeps, options)
    return Job(expected, compute, memory, _gpu_memory(working, len(labels), model, sweeps))


STEREO = Task(
    name="stereo",
    summary="The left view's dense disparity, from a rectified pair, with confidence, occlusions and depth.",
    inputs=(
        Input("left", "The left view: a picture file, or an array of (height, width) or (height, width, channels)."),
        Input("right", "The right view, of the same size. Left (x, y) matches right (x - disparity, y)."),
    ),
    options=StereoOptions,
    returns=(
        Output("disparity", "The left view's, in pixels, as float32."),
        Output("confidence", "From 0 to 1."),
        Output("occluded", "Where the right view does not see the pixel."),
        Output("depth", "In the baseline's unit.", needs="focal_length and baseline"),
        Output("preview", "The disparity in colours."),
    ),
    plan=_plan,
    example=(
        "scene := np.random.default_rng(0).random((40, 90)), np.roll(scene, -5, 1), max_disparity=15",
        "round(result.disparity[20, 45])",
    ),
    prints="5",
    warm_ups=(stereo.compile_kernels,),
)
