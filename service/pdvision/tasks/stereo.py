import dataclasses
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pdvision.arrays import Floats, placeholder
from pdvision.errors import InputError, TooLargeError
from pdvision.formats import Raster
from pdvision.limits import Limits
from pdvision.runtime.crf import CrfModel
from pdvision.runtime.model import Model
from pdvision.runtime.store import ModelStore
from pdvision.solvers import stereo
from pdvision.solvers.stereo.views import doubled, halved, standardised
from pdvision.tasks.images import Image
from pdvision.tasks.options import NUMBER, LearnedOptions, Options, Positive, check_method
from pdvision.tasks.report import Answer
from pdvision.tasks.stereo_methods import Pair, pair_memory
from pdvision.tasks.task import Context, Input, Inputs, Job, Task

Disparity = Annotated[int, Field(ge=-(10**6), le=10**6), NUMBER]
_PNG_SCALE = 256
# From far to near.
_PREVIEW_COLOURS = np.array(
    [(24, 16, 90), (30, 100, 220), (30, 200, 190), (140, 225, 60), (255, 190, 30), (215, 35, 35)]
)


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


def _model(options: StereoOptions, store: ModelStore) -> Model | CrfModel | None:
    method, name = options.method, options.model
    check_method(method, name)
    if method == "solver" or (method == "auto" and not name and options.tolerance is not None):
        return None
    if method == "network" or (method == "auto" and isinstance(store.models.get(name or ""), Model)):
        return store.find("mrf", name or "stereo-network")
    return store.find_crf("stereo", name or "stereo")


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


def _views(images: list[Image], scale: int) -> tuple[Floats, Floats]:
    colour = all(image.values.shape[2] == 3 for image in images)
    left, right = (standardised(image.values) for image in images)
    if not colour:
        left, right = (view if len(view) == 1 else standardised(view.mean(0)[..., None]) for view in (left, right))
    return (halved(left), halved(right)) if scale == 2 else (left, right)


def _repeated(values: NDArray[Any], space: tuple[int, ...]) -> NDArray[Any]:
    return values.repeat(2, 1)[:, : space[1]].repeat(2, 0)[: space[0]]


def _preview(disparity: Floats, options: StereoOptions) -> NDArray[np.uint8]:
    places = np.linspace(0, len(_PREVIEW_COLOURS) - 1, 256)
    ramp = np.stack([np.interp(places, np.arange(len(values)), values) for values in _PREVIEW_COLOURS.T], 1)
    levels = (disparity - options.min_disparity) * (255 / max(options.max_disparity - options.min_disparity, 1)) + 0.5
    return ramp.round().astype(np.uint8).take(levels.astype(np.uint8), 0)


def _depth(disparity: Floats, options: StereoOptions) -> Floats:
    assert options.focal_length
    assert options.baseline
    shifted = disparity.astype(float) + options.disparity_offset
    with np.errstate(all="ignore"):
        return np.where(shifted > 0, options.focal_length * options.baseline / shifted, np.nan).astype(np.float32)


def _expected(space: tuple[int, ...], source: Raster, options: StereoOptions) -> dict[str, Raster]:
    def blank(dtype: type, *channels: int) -> Raster:
        return Raster(placeholder((*space, *channels), dtype), source.origin)

    fits_png = options.min_disparity >= 0 and options.max_disparity < 2**16 // _PNG_SCALE
    return {
        "disparity": dataclasses.replace(blank(np.float32), png_scale=_PNG_SCALE if fits_png else 0),
        "confidence": blank(np.float32),
        "occluded": blank(bool),
        "preview": blank(np.uint8, 3),
    } | ({"depth": blank(np.float32)} if options.baseline else {})


def _plan(inputs: Inputs, options: StereoOptions, context: Context) -> Job:
    images = [Image.of(inputs[name], name, None, context.limits) for name in ("left", "right")]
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
        isinstance(model, CrfModel)
        and bool(model.card.channels)
        and options.tolerance is options.max_iterations is None
    )
    context.limits.check_labels(len(disparities), "max_disparity")
    _check_size(space, len(disparities), scale, sweeps, context.limits)
    labels = range(disparities[0] // scale, disparities[-1] // scale + 1)
    expected = _expected(space, inputs["left"], options)

    def compute() -> Answer:
        views = _views(images, scale)
        warnings = stereo.pair_warnings(*views, disparities, scale)
        pair = Pair(views, labels, options.weight, options.tolerance, options.max_iterations, model, context.progress)
        left, report = pair.guess(0)
        context.progress(0.5)
        disparity, confidence, occluded = stereo.finish(left, pair.guess(1)[0], scale)
        if scale == 2:
            disparity = doubled(disparity, space)
            confidence, occluded = _repeated(confidence, space), _repeated(occluded, space)
        disparity = disparity.clip(disparities[0], disparities[-1])
        values: dict[str, Any] = {
            "disparity": disparity,
            "confidence": confidence,
            "occluded": occluded,
            "preview": _preview(disparity, options),
            "depth": options.baseline and _depth(disparity, options),
        }
        outputs = {name: dataclasses.replace(blank, values=values[name]) for name, blank in expected.items()}
        return Answer(outputs, dataclasses.replace(report, warnings=warnings + report.warnings))

    working = (-(-space[0] // scale), -(-space[1] // scale))
    return Job(
        expected,
        compute,
        80 * space[0] * space[1]
        + pair_memory(working, len(labels), model, sweeps, options.tolerance, options.max_iterations),
    )


STEREO = Task(
    name="stereo",
    summary="The left view's dense disparity, from a rectified pair, with confidence, occlusions and depth.",
    inputs=(
        Input("left", "The left view: a picture file, or an array of (height, width) or (height, width, channels)."),
        Input("right", "The right view, of the same size. Left (x, y) matches right (x - disparity, y)."),
    ),
    options=StereoOptions,
    outputs=("disparity", "confidence", "occluded", "depth", "preview"),
    plan=_plan,
    warm_up=stereo.compile_kernels,
    needs={"depth": "focal_length and baseline"},
)
