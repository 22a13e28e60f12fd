import math
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy.special import xlogy

from pdvision.arrays import moments
from pdvision.devices import Device
from pdvision.errors import InputError
from pdvision.pipeline.images import STACK
from pdvision.pipeline.options import COMMAS, ONE_OR_MORE, NonNegative, Options
from pdvision.pipeline.report import Answer, Report
from pdvision.pipeline.stacks import Frame, Index, StackResult
from pdvision.pipeline.task import Context, Input, Inputs, Job, Output, Task
from pdvision.progress import Progress
from pdvision.solvers.filling import filled
from pdvision.solvers.noise import estimate_sigma
from pdvision.solvers.primal_dual import compile_kernels
from pdvision.solvers.restoration.artefacts import blocking_noise, clipped_highlights, rings, spikes
from pdvision.solvers.restoration.deblurring import Blurred, deblurring_problem, leak, noise_for, weight_for
from pdvision.solvers.restoration.priors import deblur_by_denoiser
from pdvision.tasks.denoise import is_grey
from pdvision.tasks.restore import psfs
from pdvision.tasks.restore.restoring import (
    RestoringOptions,
    Scale,
    Spacing,
    check_weight,
    denoising_with,
    frame_by_frame,
    solved,
    solver_memory,
)

_RANGE_IN_DEVIATIONS = 5  # As in a photo. Unlike the extremes, it is not moved by a hot pixel.
_LEAST_WEIGHT, _LEAST_NOISE = 1e-7, 1e-3  # of that range. No PSF is known better than the latter.
_BLOCKING_AS_NOISE = 1.5  # Chosen on training photos. No estimate of white noise sees a JPEG's error.
_RINGS = (
    "The result seems to ring: the image may be sharper than this blur. Try a narrower one, a higher weight or, "
    "for points of light on a dark ground, noise=poisson."
)
_PLANES_JUDGED = 8


class _BlurOptions(Options):
    blur: Annotated[tuple[NonNegative, ...], Field(min_length=1, max_length=3), COMMAS, ONE_OR_MORE] | None = Field(
        None, description="In place of psf: a Gaussian's standard deviation in pixels, one number or one for each axis."
    )
    weight: NonNegative | None = Field(None, description="More is smoother. Without it, it is chosen from the noise.")
    noise: Literal["gaussian", "poisson"] = Field("gaussian", description="poisson suits counts of photons.")


class DeblurOptions(RestoringOptions, _BlurOptions):
    pass


def _psf(inputs: Inputs, options: DeblurOptions, space: tuple[int, ...]) -> NDArray[Any]:
    if ("psf" in inputs) == (options.blur is not None):
        code, detail = ("conflicting_options", ", not both") if options.blur else ("missing_field", "")
        raise InputError(code, f"Give a psf, or the width of a Gaussian as blur{detail}.", "psf")
    return (
        psfs.gaussian(options.blur, space)
        if options.blur
        else psfs.read_psf(inputs["psf"], space, options.noise == "poisson")
    )


def _photon_noise(frame: Frame) -> float:
    """At the mean value. `estimate_sigma` favours the quietest parts, which here are the darkest."""
    bends = frame.values.astype(float)
    if frame.missing is not None:
        bends[frame.missing] = np.nan
    for axis in np.flatnonzero(np.greater(bends.shape[:-1], 2)):
        bends = np.diff(bends, 2, axis) / math.sqrt(6)
    known = bends[np.isfinite(bends)]
    return math.sqrt(np.square(known).mean()) if known.size and bends.size < frame.values.size else 0


def _gaussian_noise(frame: Frame, psf: NDArray[Any], grey: bool) -> float:
    shape = (-1, *frame.values.shape[-3:])
    values = frame.values.reshape(shape)[..., : 1 if grey else None]
    holes = [None] * len(values) if frame.missing is None else frame.missing.reshape(shape[:-1])
    planes = list(zip(values, holes, strict=True))[:: -(-len(values) // _PLANES_JUDGED)]
    # Detail that a shake lets pass would be taken for correlated noise.
    return math.hypot(
        estimate_sigma(planes, white_only=leak(psf) > 0.05), _BLOCKING_AS_NOISE * blocking_noise(planes[0])
    )


def _without_spikes(frame: Frame, psf: NDArray[Any], noise: float, poisson: bool) -> tuple[Frame, int]:
    """They count as missing. With their number."""
    known = True if frame.missing is None else ~frame.missing
    found = spikes(frame.values, psf, noise, poisson) & known
    if not found.any():
        return frame, 0
    unseen = found | np.logical_not(known)
    return Frame(filled(frame.values, unseen), unseen), int(np.count_nonzero(found))


def _of_weights(used: list[float], asked: float | None) -> list[str]:
    if not used or (asked is None and max(used) == min(used)) or (asked and max(used) < 1.001 * asked):
        return []
    ends = f"{min(used):.3g}" + f" to {max(used):.3g}" * (max(used) > min(used))
    if asked is None:
        return [f"Each frame got the weight that suits its noise: {ends}. The energy and its bound are at those."]
    return [f"So low a weight leaves the answer undetermined. It was raised to {ends}."]


def _plan(inputs: Inputs, options: DeblurOptions, context: Context) -> Job:
    stack, poisson = options.stack(inputs, context), options.noise == "poisson"
    psf, spacing = _psf(inputs, options, stack.space), Spacing.of(stack, options)
    if poisson and stack.extremes[0] < 0:
        detail = f"It holds negative counts, down to {stack.extremes[0]:.3g}. Clip them to 0, or use noise=gaussian."
        raise InputError("out_of_range", detail, "image")
    model, channels = options.denoiser(stack, context.store), stack.values.shape[-1]
    if options.weight and stack.extremes[1] > stack.extremes[0]:
        check_weight(
            options.weight / spacing.least * (1 if poisson else stack.unit / (stack.extremes[1] - stack.extremes[0]))
        )

    def compute(device: Device) -> Answer:
        result, grey, weights = StackResult(stack, options.dtype), is_grey(stack), []
        spike_counts: list[int] = []
        doubts: set[str] = set()

        def restore(index: Index, progress: Progress) -> Report:
            frame = stack.visible_frame(index)
            mean, deviation = moments(frame.known if frame.known.size else frame.values)
            span = _RANGE_IN_DEVIATIONS * deviation or abs(mean) or stack.unit
            scale, light = (Scale(0, span), mean / span or 1) if poisson else (Scale(mean - span / 2, span), 1)
            unit = spacing.least * (1 if poisson else span / stack.unit)  # of the solver's weight, in the API's units
            if options.weight is None:
                level = _photon_noise(frame) if poisson else _gaussian_noise(frame, psf, grey)
                noise = max(level / span, _LEAST_NOISE)
                weight = weight_for(noise, psf, channels) / light
            else:
                weight = max(options.weight / unit, _LEAST_WEIGHT) if deviation else 1
                noise = noise_for(weight * light, psf, channels)
            if model:
                mended, count = _without_spikes(frame, psf, noise * span, poisson)
                spike_counts.append(count)
                blurred = Blurred(scale.down(mended.values), mended.missing, psf, poisson)
                clipped = clipped_highlights(mended.values, noise * span)
                image = deblur_by_denoiser(
                    blurred, clipped, noise, denoising_with(model, device, colours=True), progress
                )
                report = Report(method="network", model=model.name)
            else:
                blurred = Blurred(scale.down(frame.values), frame.missing, psf, poisson)
                problem = deblurring_problem(blurred, spacing.regulariser(weight * spacing.least, options.ratio))
                counts = frame.known / stack.unit if poisson else np.zeros(1)
                least = float((counts - xlogy(counts, counts)).sum(dtype=float))
                image, report = solved(problem, options, device, progress, (span / stack.unit) ** (2 - poisson), least)
                image = blurred.framed(image)
            doubts.update([_RINGS] * rings(image, blurred.values[blurred.window]))
            result.store(index, scale.up(np.maximum(image, 0) if poisson else image), frame.missing)
            if deviation:
                weights.append((weight * unit, noise * span / stack.unit))
            return report

        answer = frame_by_frame(stack, result, restore, context.progress, spacing.warnings + psfs.doubts(psf))
        weight, sigma = np.median(weights, 0).tolist() if weights else (options.weight, None)
        warnings = [*answer.report.warnings, *_of_weights([each for each, _ in weights], options.weight), *doubts]
        if count := sum(spike_counts):
            warnings.append(
                f"{count:,} pixels are too sharp for this blur, and were replaced as hot or dead. "
                "If they are real, the PSF is too wide."
            )
        sigma = sigma if options.weight is None else None
        return replace(answer, report=replace(answer.report, weight=weight, sigma=sigma, warnings=warnings))

    space = tuple(side + own for side, own in zip(stack.space, psf.shape, strict=True))
    values, expected = math.prod(space) * channels, stack.expected(options.dtype)
    if model:
        memory, on_gpu = 110 * values + model.memory(space) + 20_000_000, model.gpu_memory(space, channels)
    else:
        memory = solver_memory(values, len(space), options.ratio is not None)
        on_gpu = memory // 2
    return Job({"image": expected}, compute, memory + expected.values.nbytes, on_gpu)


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
