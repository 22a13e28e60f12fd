"""Deblurs one frame: chooses the weight and the result's limits, and runs the network or the solver."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from pdvision.devices import CPU, Device, DeviceArray
from pdvision.pipeline.planes import Frame, Index, Scale, Stack
from pdvision.pipeline.report import Report
from pdvision.progress import Progress
from pdvision.runtime.model import Model
from pdvision.solvers.blur.kernels import Blur, Kernel
from pdvision.solvers.filling import filled
from pdvision.solvers.primal_dual import Interval
from pdvision.solvers.restoration.artefacts import clipped_highlights, spikes
from pdvision.solvers.restoration.deblurring import Blurred, deblurring_problem, noise_for, weight_for
from pdvision.solvers.restoration.plug_and_play import Noise, deblur_by_denoiser
from pdvision.tasks.restore.exposure import Exposure, exposure_of
from pdvision.tasks.restore.restoring import RestoringOptions, SolverSpacing, denoising_with, solved

_LEAST_WEIGHT = 1e-7  # of the frame's range
_LEAST_NOISE = 1e-3  # of that range. No PSF is known better.
_UNREACHED = 1e6  # ranges. A limit so far away does nothing but cost the solver's bound its digits.
_MOST_MISFIT = 2  # noise levels
_POOR_FIT = (
    "The result does not fit the image, and may ring: the image seems sharper than this blur. Try a narrower one, "
    "or a higher weight."
)


class Choice(NamedTuple):
    """What was chosen for one frame, in the API's units."""

    weight: float
    sigma: float
    spike_count: int


class _Strength(NamedTuple):
    """How strongly a frame is regularised, in its scale's units: for the solver, and for the network."""

    weight: float
    noise: Noise


@dataclass(frozen=True, kw_only=True)
class Sharpening:
    """One request's deblurring. `choices` collects what was chosen for each frame that is not constant."""

    blurs: Mapping[Index, Blur | None]  # by the series' key. A series without a blur is left as it is.
    poisson: bool
    weight: float | None  # the request's
    model: Model | None
    options: RestoringOptions
    spacing: SolverSpacing
    stack: Stack
    is_grey: bool
    device: Device
    choices: list[Choice] = field(default_factory=list)

    def sharpen(self, frame: Frame, progress: Progress) -> tuple[DeviceArray, Report]:
        """Return the sharp frame, and its report."""
        blur = self.blurs[self.stack.series_of(frame.index).key]
        if blur is None:
            return frame.values.astype(np.float64), self._unchanged_report()
        on_host = frame if self.device is CPU else self.stack.frame(frame.index)
        exposure = exposure_of(frame, on_host, blur.kernel, self.poisson, self.is_grey)
        span = exposure.span or abs(exposure.mean) or self.stack.unit
        scale = Scale(0, span) if self.poisson else Scale(exposure.mean - span / 2, span)
        strength = self._strength(exposure, blur, scale)
        floor, ceiling = self._limits(frame)
        limits = _scaled_limits(floor, ceiling, scale)

        spike_count = 0
        if self.model:
            frame, spike_count = self._without_spikes(frame, blur.kernel, strength.noise.level * span)
            clipped = clipped_highlights(frame.values, strength.noise.level * span)
            if clipped.any():  # The sensor has lost that light already, and spreading what is left would add a halo.
                limits = Interval(limits.low)
            blurred = Blurred(scale.down(frame.values), frame.missing, blur.kernel, self.poisson, limits)
            denoise = denoising_with(self.model, self.device, denoise_chroma=True)
            sharp = deblur_by_denoiser(blurred, clipped, strength.noise, denoise, progress)
            report = Report(method="network", model=self.model.name)
        else:
            blurred = Blurred(scale.down(frame.values), frame.missing, blur.kernel, self.poisson, limits)
            sharp, report = self._by_solver(frame, blurred, scale, strength.weight, progress)

        if not report.warnings and blurred.misfit(sharp) > _MOST_MISFIT * strength.noise.level:
            report = replace(report, warnings=[_POOR_FIT])
        if exposure.span:
            weight = strength.weight * self._weight_unit(scale)
            self.choices.append(Choice(weight, exposure.noise / self.stack.unit, spike_count))
        return scale.up(sharp[blurred.window]).clip(floor, ceiling), report

    def _unchanged_report(self) -> Report:
        if self.model:
            return Report(method="network", model=self.model.name)
        return Report(method="solver", iterations=0)

    def _limits(self, frame: Frame) -> tuple[float, float]:
        """Return the range of the result. Light is not negative unless the data are, and integers have their ends."""
        dtype = self.stack.values.dtype
        floor, ceiling = -math.inf, math.inf
        if dtype.kind != "f" and not self.options.dtype:
            floor, ceiling = (0, 1) if dtype.kind == "b" else (float(np.iinfo(dtype).min), float(np.iinfo(dtype).max))
        if self.stack.series_of(frame.index).extremes[0] >= 0:
            floor = 0
        return floor, ceiling

    def _weight_unit(self, scale: Scale) -> float:
        """Return the solver's weight of 1 in the API's units."""
        return self.spacing.least if self.poisson else self.spacing.least * scale.span / self.stack.unit

    def _strength(self, exposure: Exposure, blur: Blur, scale: Scale) -> _Strength:
        channels = self.stack.channels
        # Poisson's data term is Gauss's over the light.
        light = (exposure.mean / scale.span or 1) if self.poisson else 1
        if self.weight is None:
            # A kernel that puts the light a little to one side errs in proportion to the image's slopes.
            level = max(exposure.noise / scale.span, blur.error * exposure.slope / scale.span, _LEAST_NOISE)
            return _Strength(weight_for(level, blur.kernel, channels) / light, Noise(level, light))
        weight = max(self.weight / self._weight_unit(scale), _LEAST_WEIGHT) if exposure.span else 1
        return _Strength(weight, Noise(noise_for(weight * light, blur.kernel, channels), light))

    def _without_spikes(self, frame: Frame, kernel: Kernel, sigma: float) -> tuple[Frame, int]:
        """Return the frame with its hot and dead pixels missing, and their number."""
        found = spikes(frame.values, kernel, sigma, self.poisson)
        if frame.missing is not None:
            found &= ~frame.missing
        if not found.any():
            return frame, 0
        missing = found if frame.missing is None else found | frame.missing
        return replace(frame, values=filled(frame.values, missing), missing=missing), int(found.sum())

    def _by_solver(
        self, frame: Frame, blurred: Blurred, scale: Scale, weight: float, progress: Progress
    ) -> tuple[DeviceArray, Report]:
        # This weight already allows for the spacing, by which `regulariser` divides.
        regulariser = self.spacing.regulariser(weight * self.spacing.least, self.options.ratio)
        if self.poisson:  # The solver subtracts each pixel's minimum from the energy, and `offset` adds it back.
            counts = frame.known_values / self.stack.unit
            factor = scale.span / self.stack.unit
            offset = float((counts - self.device.special.xlogy(counts, counts)).sum(dtype=float))
        else:
            factor = (scale.span / self.stack.unit) ** 2
            offset = 0.0
        problem = deblurring_problem(blurred, regulariser)
        image, report = solved(problem, self.options, self.device, progress, factor, offset)
        return blurred.on_grid(image), report


def _scaled_limits(floor: float, ceiling: float, scale: Scale) -> Interval:
    low, high = ((limit - scale.low) / scale.span for limit in (floor, ceiling))
    return Interval(low if low > -_UNREACHED else -math.inf, high if high < _UNREACHED else math.inf)
