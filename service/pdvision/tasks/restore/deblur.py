"""The task `deblur`: its options, its checks and its report. `sharpening.py` has the work on one frame."""

import math
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from pdvision.devices import Device
from pdvision.errors import InputError
from pdvision.pipeline.executor import gpu_memory, host_memory, run_frames
from pdvision.pipeline.images import STACK
from pdvision.pipeline.options import COMMAS, ONE_OR_MORE, NonNegative, Options
from pdvision.pipeline.planes import ImageWriter, Stack
from pdvision.pipeline.report import Answer, Report, with_warnings
from pdvision.pipeline.task import Context, Input, Inputs, Job, Output, Task
from pdvision.runtime.model import Model
from pdvision.solvers.primal_dual import compile_kernels
from pdvision.tasks.denoise import is_grey
from pdvision.tasks.restore.psfs import Psf, gaussian_psf, read_psf
from pdvision.tasks.restore.restoring import RestoringOptions, SolverSpacing, check_weight, solver_memory
from pdvision.tasks.restore.sharpening import Sharpening

_DATA_STEP_BYTES = 110  # for each value
_FIXED_BYTES = 20_000_000


class _BlurOptions(Options):
    blur: Annotated[tuple[NonNegative, ...], Field(min_length=1, max_length=3), COMMAS, ONE_OR_MORE] | None = Field(
        None, description="In place of psf: a Gaussian's standard deviation in pixels, one number or one for each axis."
    )
    weight: NonNegative | None = Field(None, description="More is smoother. Without it, it is chosen from the noise.")
    noise: Literal["gaussian", "poisson"] = Field("gaussian", description="poisson suits counts of photons.")


class DeblurOptions(RestoringOptions, _BlurOptions):
    pass


def _psf(inputs: Inputs, options: DeblurOptions, space: tuple[int, ...]) -> Psf:
    if "psf" in inputs and options.blur:
        raise InputError("conflicting_options", "Give a psf, or the width of a Gaussian as blur, not both.", "psf")
    if options.blur:
        return gaussian_psf(options.blur, space)
    if "psf" in inputs:
        return read_psf(inputs["psf"], space, options.noise == "poisson")
    raise InputError("missing_field", "Give a psf, or the width of a Gaussian as blur.", "psf")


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


def _frame_memory(stack: Stack, psf: Psf, model: Model | None, options: DeblurOptions) -> tuple[int, int]:
    """Return the most bytes that one frame takes on the host, and on a GPU."""
    space = tuple(side + margin for side, margin in zip(stack.space, psf.kernel.shape, strict=True))
    values = math.prod(space) * stack.channels
    if model:
        data_step = _DATA_STEP_BYTES * values + _FIXED_BYTES
        return data_step + model.memory(space), data_step + model.gpu_memory(space, stack.channels)
    memory = solver_memory(values, len(space), second_order=options.ratio is not None)
    return memory, memory


def _plan(inputs: Inputs, options: DeblurOptions, context: Context) -> Job:
    stack = options.stack(inputs, context)
    psf = _psf(inputs, options, stack.space)
    spacing = SolverSpacing.of(stack, options)
    _check_values(stack, options, spacing)
    model = options.denoiser(stack, context.store)

    def compute(device: Device) -> Answer:
        sharpening = Sharpening(
            psf=psf.kernel,
            poisson=options.noise == "poisson",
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
        return Answer({"image": writer.raster}, with_warnings(report, stack.warnings + psf.warnings))

    expected = ImageWriter.expected(stack, options.dtype)
    on_host, on_gpu = _frame_memory(stack, psf, model, options)
    memory = expected.values.nbytes + host_memory(stack, on_host)
    return Job({"image": expected}, compute, memory, gpu_memory(stack, on_gpu))


DEBLUR = Task(
    name="deblur",
    summary="Undoes a known blur, under Gaussian or Poisson noise.",
    inputs=(STACK, Input("psf", "The point spread function, centred at size // 2. It is normalised.", required=False)),
    options=DeblurOptions,
    returns=(Output("image", "The sharp image, in the input's type and shape."),),
    plan=_plan,
    example=('[[0, 0, 1, 3, 4, 4]], [[1, 2, 1]], regulariser="tv", weight=0.001', "abs(result.image).round().tolist()"),
    prints="[[0.0, 0.0, 0.0, 4.0, 4.0, 4.0]]",
    warm_ups=(compile_kernels,),
)
