"""The task `deblur`: its options, its checks and its report. `sharpening.py` has the work on one frame."""

import math
import statistics
from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import Field

from pdvision.arrays import placeholder
from pdvision.devices import Device
from pdvision.errors import InputError
from pdvision.formats import Raster
from pdvision.formats.metadata import Metadata
from pdvision.pipeline.executor import gpu_memory, host_memory, run_frames
from pdvision.pipeline.images import STACK
from pdvision.pipeline.options import NonNegative, Options
from pdvision.pipeline.planes import ImageWriter, Index, Stack
from pdvision.pipeline.report import Answer, Report, with_warnings
from pdvision.pipeline.task import Context, Input, Inputs, Job, Output, Task
from pdvision.progress import Progress
from pdvision.runtime.model import Model
from pdvision.solvers.blur.estimation import kernel_side
from pdvision.solvers.blur.kernels import Blur, resized, width_of
from pdvision.solvers.primal_dual import compile_kernels
from pdvision.tasks.denoise import is_grey
from pdvision.tasks.restore.restoring import RestoringOptions, SolverSpacing, check_weight, solver_memory
from pdvision.tasks.restore.sharpening import Sharpening
from pdvision.tasks.restore.stated_blur import StatedBlurOptions, stated_blur
from pdvision.tasks.restore.unknown_blur import estimated_blur, width_warnings

_DATA_STEP_BYTES = 130  # for each value
_FIXED_BYTES = 20_000_000
_PNG_WHITE = 65535

Blurs = dict[Index, Blur | None]  # by the series' key


class _NoiseOptions(Options):
    weight: NonNegative | None = Field(None, description="More is smoother. Without it, it is chosen from the noise.")
    noise: Literal["gaussian", "poisson"] = Field("gaussian", description="poisson suits counts of photons.")


class DeblurOptions(RestoringOptions, _NoiseOptions, StatedBlurOptions):
    pass


def _check_values(stack: Stack, options: DeblurOptions, spacing: SolverSpacing) -> None:
    low, high = stack.extremes
    poisson = options.noise == "poisson"
    if poisson and low < 0:
        detail = f"It holds negative counts, down to {low:.3g}. Clip them to 0, or use noise=gaussian."
        raise InputError("out_of_range", detail, "image")
    if options.weight and high > low:
        weight = options.weight / spacing.least
        check_weight(weight if poisson else weight * stack.unit / (high - low))


def _weight_warnings(used: list[float], asked: float | None) -> list[str]:
    """Tell of weights that differ from frame to frame, or from the request's."""
    least, most = min(used), max(used)
    ends = f"{least:.3g}" if least == most else f"{least:.3g} to {most:.3g}"
    if asked is None and least < most:
        return [f"Each frame got the weight that suits its noise: {ends}."]
    if asked is not None and most >= 1.001 * asked:
        return [f"So low a weight leaves the answer undetermined. It was raised to {ends}."]
    return []


def _with_choices(report: Report, sharpening: Sharpening, asked_weight: float | None) -> Report:
    """Return the report with the frames' median weight and noise, and with what was mended."""
    choices = sharpening.choices
    if not choices:
        return replace(report, weight=asked_weight)
    weights = [choice.weight for choice in choices]
    warnings = _weight_warnings(weights, asked_weight) + report.warnings
    spike_count = sum(choice.spike_count for choice in choices)
    if spike_count:
        warnings.append(
            f"{spike_count:,} pixels are too sharp for this blur, and were replaced as hot or dead. "
            "If they are real, the PSF is too wide."
        )
    sigma = float(np.median([choice.sigma for choice in choices])) if asked_weight is None else None
    return replace(report, weight=float(np.median(weights)), sigma=sigma, warnings=warnings)


def _blurs(stack: Stack, stated: Blur | None, options: DeblurOptions, progress: Progress) -> tuple[Blurs, list[str]]:
    """Return each series' blur, and what the image says against a stated one or about an estimated one."""
    if stated:
        warnings = width_warnings(stack, options.blur) if options.blur else []
        return {series.key: stated for series in stack.series}, warnings
    blurs: Blurs = {}
    warnings = []
    for series in stack.series:
        progress(0)
        blurs[series.key], own_warnings = estimated_blur(stack, series, lambda _: progress(0))
        warnings += own_warnings
    return blurs, warnings


def _expected_psf(stack: Stack, stated: Blur | None) -> Raster:
    """Return the output `psf` with values that take no memory. It has a kernel for each of the stack's series."""
    side = kernel_side(stack.space)
    kernel_shape = stated.kernel.shape if stated else (1, side, side)[-len(stack.space) :]
    axes = stack.layout.series_axes + stack.layout.space_axes
    values = placeholder(stack.outer[: len(stack.layout.series_axes)] + kernel_shape, np.float32)
    metadata = Metadata(voxel_size=stack.source.voxel_size, in_micrometres=stack.source.metadata.in_micrometres)
    return Raster(values, stack.source.origin, axes=axes, pages=len(axes) > 2, metadata=metadata, png_scale=1)


def _psf_output(expected: Raster, blurs: Blurs) -> Raster:
    values = np.empty(expected.values.shape, np.float32)
    for key, blur in blurs.items():
        shape = values[key].shape
        values[key] = resized(blur.kernel if blur else np.ones((1,) * len(shape)), shape)
    return replace(expected, values=values, png_scale=max(int(_PNG_WHITE / values.max()), 1))


def _frame_memory(
    stack: Stack, kernel_shape: tuple[int, ...], model: Model | None, options: DeblurOptions
) -> tuple[int, int]:
    """Return the most bytes that one frame takes on the host, and on a GPU."""
    space = tuple(side + margin for side, margin in zip(stack.space, kernel_shape, strict=True))
    values = math.prod(space) * stack.channels
    if model:
        data_step = _DATA_STEP_BYTES * values + _FIXED_BYTES
        return data_step + model.memory(space), data_step + model.gpu_memory(space, stack.channels)
    memory = solver_memory(values, len(space), second_order=options.ratio is not None)
    return memory, memory


def _plan(inputs: Inputs, options: DeblurOptions, context: Context) -> Job:
    stack = options.stack(inputs, context)
    poisson = options.noise == "poisson"
    stated, psf_warnings = stated_blur(inputs, options, stack, poisson)
    spacing = SolverSpacing.of(stack, options)
    _check_values(stack, options, spacing)
    model = options.denoiser(stack, context.store)
    expected = {"image": ImageWriter.expected(stack, options.dtype), "psf": _expected_psf(stack, stated)}

    def compute(device: Device) -> Answer:
        blurs, blur_warnings = _blurs(stack, stated, options, context.progress)
        sharpening = Sharpening(
            blurs=blurs,
            poisson=poisson,
            weight=options.weight,
            model=model,
            options=options,
            spacing=spacing,
            stack=stack,
            is_grey=stack.channels > 1 and is_grey(stack, context.progress),
            device=device,
        )
        writer = ImageWriter(stack, options.dtype)
        report = run_frames(stack, sharpening.sharpen, writer, device, context.progress)
        report = _with_choices(report, sharpening, options.weight)
        report = replace(
            report, blur=statistics.median(width_of(blur.kernel) if blur else 0 for blur in blurs.values())
        )
        outputs = {"image": writer.raster, "psf": _psf_output(expected["psf"], blurs)}
        return Answer(outputs, with_warnings(report, stack.warnings + psf_warnings + blur_warnings))

    on_host, on_gpu = _frame_memory(stack, expected["psf"].values.shape[-len(stack.space) :], model, options)
    memory = sum(raster.values.nbytes for raster in expected.values()) + host_memory(stack, on_host)
    return Job(expected, compute, memory, gpu_memory(stack, on_gpu))


DEBLUR = Task(
    name="deblur",
    summary="Undoes softness, defocus or camera shake. The blur is estimated from the image unless it is given.",
    inputs=(STACK, Input("psf", "The point spread function, centred at size // 2. It is normalised.", required=False)),
    options=DeblurOptions,
    returns=(
        Output("image", "The sharp image, in the input's type and shape."),
        Output("psf", "The kernel that was used, as float32 with the sum 1. A PNG shows its peak as white."),
    ),
    plan=_plan,
    example=('[[0, 0, 1, 3, 4, 4]], [[1, 2, 1]], regulariser="tv", weight=0.001', "abs(result.image).round().tolist()"),
    prints="[[0.0, 0.0, 0.0, 4.0, 4.0, 4.0]]",
    warm_ups=(compile_kernels,),
)
