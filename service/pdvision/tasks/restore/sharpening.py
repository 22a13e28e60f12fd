"""Deblurs one frame: judges its noise, chooses the weight, and runs the network or the solver."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import moments
from pdvision.devices import CPU, Device, DeviceArray
from pdvision.pipeline.planes import Frame, Scale, Stack
from pdvision.pipeline.report import Report
from pdvision.progress import Progress
from pdvision.runtime.model import Model
from pdvision.solvers.filling import filled
from pdvision.solvers.noise import estimate_sigma
from pdvision.solvers.restoration.artefacts import blocking_noise, clipped_highlights, rings, spikes
from pdvision.solvers.restoration.deblurring import Blurred, deblurring_problem, leak, noise_for, weight_for
from pdvision.solvers.restoration.priors import deblur_by_denoiser
from pdvision.tasks.restore.restoring import RestoringOptions, SolverSpacing, denoising_with, solved

_RANGE_IN_DEVIATIONS = 5  # As in the photos on which the weight's formula was fitted.
_LEAST_WEIGHT = 1e-7  # of that range
_LEAST_NOISE = 1e-3  # of that range. No PSF is known better.
_BLOCKING_AS_NOISE = 1.5  # Chosen on training photos. No estimate of white noise sees a JPEG's error.
_PLANES_JUDGED = 8
_SHAKE_LEAK = 0.05  # A PSF that lets more fine detail pass is a shake, not a defocus.
_RINGS = (
    "The result seems to ring: the image may be sharper than this blur. Try a narrower one, a higher weight or, "
    "for points of light on a dark ground, noise=poisson."
)


class Choice(NamedTuple):
    """What was chosen for one frame, in the API's units."""

    weight: float
    sigma: float
    spike_count: int


class _Strength(NamedTuple):
    """How strongly a frame is regularised, in its scale's units: for the solver, and for the network."""

    weight: float
    noise_level: float


@dataclass(frozen=True, kw_only=True)
class Sharpening:
    """One request's deblurring. `choices` collects what was chosen for each frame that is not constant."""

    psf: NDArray[Any]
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
        mean, deviation = moments(frame.known_values if frame.known_size else frame.values)
        span = _RANGE_IN_DEVIATIONS * deviation or abs(mean) or self.stack.unit
        scale = Scale(0, span) if self.poisson else Scale(mean - span / 2, span)
        strength = self._strength(frame, scale, mean, is_constant=not deviation)

        spike_count = 0
        if self.model:
            mended, spike_count = self._without_spikes(frame, strength.noise_level * span)
            blurred = Blurred(scale.down(mended.values), mended.missing, self.psf, self.poisson)
            clipped = clipped_highlights(mended.values, strength.noise_level * span)
            denoise = denoising_with(self.model, self.device, denoise_chroma=True)
            sharp = deblur_by_denoiser(blurred, clipped, strength.noise_level, denoise, progress)
            report = Report(method="network", model=self.model.name)
        else:
            blurred = Blurred(scale.down(frame.values), frame.missing, self.psf, self.poisson)
            sharp, report = self._by_solver(frame, blurred, scale, strength.weight, progress)

        if rings(sharp, blurred.values[blurred.window]):
            report = replace(report, warnings=[*report.warnings, _RINGS])
        if deviation:
            sigma = strength.noise_level * span / self.stack.unit
            self.choices.append(Choice(strength.weight * self._weight_unit(scale), sigma, spike_count))
        return scale.up(sharp.clip(0) if self.poisson else sharp), report

    def _weight_unit(self, scale: Scale) -> float:
        """Return the solver's weight of 1 in the API's units."""
        return self.spacing.least if self.poisson else self.spacing.least * scale.span / self.stack.unit

    def _noise_of(self, frame: Frame) -> float:
        if self.poisson:
            return _photon_noise(frame)
        # It is judged from a few blocks, which the host has at hand.
        on_host = frame if self.device is CPU else self.stack.frame(frame.index)
        return _gaussian_noise(on_host, self.psf, self.is_grey)

    def _strength(self, frame: Frame, scale: Scale, mean: float, is_constant: bool) -> _Strength:
        channels = frame.values.shape[-1]
        # Poisson's data term is Gauss's over the brightness.
        brightness = (mean / scale.span or 1) if self.poisson else 1
        if self.weight is None:
            noise_level = max(self._noise_of(frame) / scale.span, _LEAST_NOISE)
            return _Strength(weight_for(noise_level, self.psf, channels) / brightness, noise_level)
        weight = 1 if is_constant else max(self.weight / self._weight_unit(scale), _LEAST_WEIGHT)
        return _Strength(weight, noise_for(weight * brightness, self.psf, channels))

    def _without_spikes(self, frame: Frame, sigma: float) -> tuple[Frame, int]:
        """Return the frame with its hot and dead pixels missing, and their number."""
        found = spikes(frame.values, self.psf, sigma, self.poisson)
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
        return blurred.framed(image), report


def _photon_noise(frame: Frame) -> float:
    """Return the noise at the mean value. `estimate_sigma` favours the quietest parts, which here are the darkest."""
    bends = frame.values.astype(float)
    if frame.missing is not None:
        bends[frame.missing] = np.nan
    axes = [axis for axis, side in enumerate(bends.shape[:-1]) if side > 2]
    for axis in axes:
        bends = np.diff(bends, 2, axis) / math.sqrt(6)  # White noise keeps its level.
    known = bends[np.isfinite(bends)]
    return math.sqrt(np.square(known).mean()) if axes and known.size else 0


def _gaussian_noise(frame: Frame, psf: NDArray[Any], is_grey: bool) -> float:
    """Return the noise of a few of the frame's planes, with the error of a JPEG's blocks."""
    values = frame.values.reshape(-1, *frame.values.shape[-3:])
    if is_grey:
        values = values[..., :1]
    holes = [None] * len(values) if frame.missing is None else frame.missing.reshape(values.shape[:-1])
    step = math.ceil(len(values) / _PLANES_JUDGED)
    planes = list(zip(values, holes, strict=True))[::step]
    # Detail that a shake lets pass would be taken for correlated noise.
    sigma = estimate_sigma(planes, white_only=leak(psf) > _SHAKE_LEAK)
    return math.hypot(sigma, _BLOCKING_AS_NOISE * blocking_noise(planes[0]))
