import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import label

from pdvision.devices import Device
from pdvision.errors import InputError
from pdvision.formats import Raster
from pdvision.pipeline.images import STACK
from pdvision.pipeline.missing import Mask
from pdvision.pipeline.report import Answer, Report
from pdvision.pipeline.stacks import Index, Stack, StackResult
from pdvision.pipeline.task import Context, Input, Inputs, Job, Output, Task
from pdvision.progress import Progress
from pdvision.solvers.filling import filled
from pdvision.solvers.noise import estimate_sigma
from pdvision.solvers.primal_dual import Array, compile_kernels
from pdvision.solvers.restoration.holes import Holes, grown, thin_plate
from pdvision.solvers.restoration.inpainting import inpainting_problem, variation_outside
from pdvision.solvers.restoration.priors import Denoise, inpaint_by_denoiser, windows_on
from pdvision.tasks.restore.masks import read_mask
from pdvision.tasks.restore.restoring import (
    RestoringOptions,
    Scale,
    Spacing,
    denoising_with,
    frame_by_frame,
    solved,
    solver_memory,
)

_REACH, _TGV_REACH = 2, 8  # How far from a hole known pixels take part.
_MOSTLY = 0.9


class _Gaps(NamedTuple):
    """The pixels to fill, those that take no part, and how many were asked for but border on nothing known."""

    holes: Mask
    absent: Mask | None
    stranded: int

    @classmethod
    def of(cls, stack: Stack, mask: Mask | None, index: Index) -> "_Gaps":
        missing = stack.unseen(index)
        holes = mask[index] if mask is not None else np.zeros(stack.space, bool) if missing is None else missing
        if mask is None or missing is None:
            return cls(~holes, holes, holes.size) if holes.all() else cls(holes, None, 0)
        parts = label(holes)[0]
        reached = holes & np.isin(parts, np.unique(parts[grown(~(holes | missing), 1)]))
        return cls(reached, (holes | missing) & ~reached, int(np.count_nonzero(holes & ~reached)))

    def region(self, reach: int) -> Mask:
        return grown(self.holes, reach) if self.absent is None else grown(self.holes, reach) & ~self.absent


def _with_infinity_missing(image: Raster) -> Raster:
    """Disparity and depth maps mark their gaps so."""
    infinite = np.isinf(image.values) if image.values.dtype.kind == "f" and image.nodata is None else np.False_
    return replace(image, nodata=float(image.values.flat[infinite.argmax()])) if infinite.any() else image


def _by_network(
    image: NDArray[Any],
    holes: Mask,
    absent: Mask | None,
    start: Array,
    scale: Scale,
    denoise: Denoise,
    progress: Progress,
) -> Array:
    places, own = windows_on(holes)
    numbers = np.where(holes.ravel()[places], np.searchsorted(np.flatnonzero(holes), places), -1)
    unknown = numbers >= 0 if absent is None else (numbers >= 0) | absent.ravel()[places]
    windows = scale.down(filled(image[np.unravel_index(places, holes.shape)], unknown)).astype(np.float32)
    noise = estimate_sigma([(windows, unknown)])
    return inpaint_by_denoiser(windows, numbers, own, start, noise, denoise, progress)


def _plan(inputs: Inputs, options: RestoringOptions, context: Context) -> Job:
    stack = options.stack({"image": _with_infinity_missing(inputs["image"])}, context)
    mask = read_mask(inputs["mask"], stack) if "mask" in inputs else None
    clear = stack.source.alpha is not None and not stack.source.alpha.all()
    if mask is None and not (stack.has_holes or clear):
        raise InputError(
            "missing_field", "No pixel is NaN, nodata or transparent. Give a mask, or the value of nodata.", "mask"
        )
    model, spacing = options.denoiser(stack, context.store), Spacing.of(stack, options)
    reach, channels, regulariser = (
        _TGV_REACH if options.ratio else _REACH,
        stack.values.shape[-1],
        spacing.regulariser(1, options.ratio),
    )
    pixels, marked, stranded = 0, 0, 0
    shown: tuple[int, ...] = (1, 1)
    erased = clear  # All that is transparent is filled, and must then show.
    for index in stack.indices():
        context.limits.go_on()
        gaps = _Gaps.of(stack, mask, index)
        holes, pixels = gaps.holes, max(pixels, int(np.count_nonzero(gaps.region(reach))))
        marked, stranded = marked + int(np.count_nonzero(holes)), stranded + gaps.stranded
        erased = erased and ((hidden := stack.transparent(index)) is None or bool(holes[hidden].all()))
        shown = max(shown, windows_on(holes)[0].shape, key=math.prod) if model and holes.any() else shown
    if stranded and not marked:
        detail = "It covers everything, or borders on no known pixel, so there is nothing to fill from."
        raise InputError("nothing_known", f"{detail} Non-zero means fill.", "mask")
    doubts = {
        f"{stranded:,} pixels border on nothing known, and were left as they are.": stranded,
        "The mask marks no pixel, so nothing was filled. Non-zero means fill.": not marked,
        "The mask marks nearly everything. Non-zero means fill: is it inverted?": mask is not None
        and marked > _MOSTLY * mask.size,
    }

    def compute(device: Device) -> Answer:
        result = StackResult(stack, options.dtype)
        if erased:
            result.show_transparent()
        untouched = (
            Report(method="network", model=model.name)
            if model
            else Report(method="solver", iterations=0, energy=0, lower_bound=0, converged=True)
        )

        untouched = replace(untouched, lower_bound=None, converged=None) if options.ratio else untouched

        def restore(index: Index, progress: Progress) -> Report:
            image, gaps, values = stack.values[index], _Gaps.of(stack, mask, index), np.empty((0, channels))
            holes, absent, region, report = gaps.holes, gaps.absent, gaps.region(reach), untouched
            if holes.any():
                near = Holes.within(region, image, holes)
                known = near.values[..., ~near.unknown]
                scale = Scale(known.min(), float(np.ptp(known)) or 1)
                near = replace(near, values=scale.down(near.values) * ~near.unknown)
                start = thin_plate(near, spacing.relative, progress, rough=not (model or options.ratio))
                if model:
                    denoise = denoising_with(model, device, colours=False)
                    values = _by_network(image, holes, absent, start[0].T[near.unknown], scale, denoise, progress)
                else:
                    problem = inpainting_problem(near, np.where(near.unknown, start, near.values), regulariser)
                    whole, report = solved(problem, options, device, progress, scale.span / stack.unit)
                    values = whole[0].T[near.unknown]
                values = scale.up(values)
            result.patch(index, holes, values, absent)
            if model or options.ratio:
                return report
            rest = variation_outside(image, region, holes, absent, regulariser) / stack.unit
            return replace(report, energy=report["energy"] + rest, lower_bound=report["lower_bound"] + rest)

        warnings = [text for text, applies in doubts.items() if applies]
        return frame_by_frame(stack, result, restore, context.progress, spacing.warnings + warnings)

    expected, axes = stack.expected(options.dtype), len(stack.space)
    memory = solver_memory(pixels * channels, axes, options.ratio is not None) + 40 * axes * pixels
    on_gpu = memory // 2
    if model:
        memory = max(memory, 60 * pixels * channels + math.prod(shown) * (60 + 30 * channels)) + model.memory(shown)
        on_gpu = model.gpu_memory(shown, channels)
    return Job(
        {"image": expected},
        compute,
        memory
        + expected.values.nbytes
        + (8 + 16 * (stack.has_holes or clear)) * stack.frame_size // channels
        + 3 * stack.frame_size * stack.has_holes,
        on_gpu,
    )


INPAINT = Task(
    name="inpaint",
    summary="Fills holes and scratches from their surroundings. Known pixels stay exactly as they are.",
    inputs=(
        STACK,
        Input(
            "mask",
            "The image's size: non-zero is filled. Without it, the missing and transparent pixels are.",
            required=False,
        ),
    ),
    options=RestoringOptions,
    returns=(Output("image", "The filled image, in the input's type and shape."),),
    plan=_plan,
    example=('[[0, 1, np.nan, 3, 4]], regulariser="tgv"', "result.image.round(1).tolist()"),
    prints="[[0.0, 1.0, 2.0, 3.0, 4.0]]",
    warm_ups=(compile_kernels,),
)
