"""Fills the holes of one frame smoothly: first as a thin plate would, and from there by the network or the solver."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.devices import Device, device_of
from pdvision.pipeline.planes import Mask, Scale
from pdvision.pipeline.report import Report
from pdvision.progress import Progress
from pdvision.runtime.model import Model
from pdvision.solvers.filling import filled
from pdvision.solvers.noise import estimate_sigma
from pdvision.solvers.primal_dual import Array
from pdvision.solvers.restoration.holes import Holes, grown, thin_plate
from pdvision.solvers.restoration.inpainting import inpainting_problem, variation_outside
from pdvision.solvers.restoration.priors import Denoise, inpaint_by_denoiser, windows_on
from pdvision.tasks.restore.gaps import Gaps
from pdvision.tasks.restore.restoring import RestoringOptions, SolverSpacing, denoising_with, solved

_TV_REACH, _TGV_REACH = 2, 8  # How many pixels from a hole the known ones take part.


@dataclass(frozen=True)
class Mending:
    """One request's inpainting: by the model, or without one by the solver."""

    model: Model | None
    options: RestoringOptions
    spacing: SolverSpacing
    unit: float

    def region(self, gaps: Gaps) -> Mask:
        """Return the pixels that take part: the holes, and the known ones near them."""
        near = grown(gaps.holes, _TGV_REACH if self.options.ratio else _TV_REACH)
        return near if gaps.absent is None else near & ~gaps.absent

    def fill(self, image: NDArray[Any], gaps: Gaps, device: Device, progress: Progress) -> tuple[Array, Report]:
        """Return the (pixels, channels) values for the holes of a (*space, channels) image, and a report.

        The image is on the host, and only the surroundings of its holes go to the device.
        """
        region = self.region(gaps)
        if gaps.holes.any():
            values, report = self._fill_region(image, gaps, region, device, progress)
        else:
            values, report = np.empty((0, image.shape[-1])), self._report_of_no_work()
        if self.model or self.options.ratio:
            return values, report
        # TV's energy is reported for the whole image.
        regulariser = self.spacing.regulariser(1, None)
        rest = variation_outside(image, region, gaps.holes, gaps.absent, regulariser) / self.unit
        return values, replace(report, energy=report["energy"] + rest, lower_bound=report["lower_bound"] + rest)

    def _report_of_no_work(self) -> Report:
        if self.model:
            return Report(method="network", model=self.model.name)
        if self.options.ratio:
            return Report(method="solver", iterations=0, energy=0)
        return Report(method="solver", iterations=0, energy=0, lower_bound=0, converged=True)

    def _fill_region(
        self, image: NDArray[Any], gaps: Gaps, region: Mask, device: Device, progress: Progress
    ) -> tuple[Array, Report]:
        near = Holes.within(region, image, gaps.holes)
        known = near.values[..., ~near.unknown]
        scale = Scale(float(known.min()), float(np.ptp(known)) or 1)
        near = replace(near, values=scale.down(near.values) * ~near.unknown)
        is_tv = not (self.model or self.options.ratio)
        plate = thin_plate(near, self.spacing.relative, progress, rough=is_tv)

        if self.model:
            denoise = denoising_with(self.model, device, denoise_chroma=False)
            values = _by_network(image, gaps, device.upload(plate[0].T[near.unknown]), scale, denoise, progress)
            return scale.up(values), Report(method="network", model=self.model.name)
        start = device.upload(np.asarray(np.where(near.unknown, plate, near.values)))
        problem = inpainting_problem(near, start, self.spacing.regulariser(1, self.options.ratio))
        solution, report = solved(problem, self.options, device, progress, scale.span / self.unit)
        return scale.up(solution[0].T[device.upload(near.unknown)]), report


def _by_network(
    image: NDArray[Any], gaps: Gaps, start: Array, scale: Scale, denoise: Denoise, progress: Progress
) -> Array:
    """Return the holes' scaled values. The network sees a mosaic of windows on them, not the whole image."""
    places, own = windows_on(gaps.holes)  # Each mosaic pixel's flat place in the image.
    hole_numbers = np.where(gaps.holes.ravel()[places], np.searchsorted(np.flatnonzero(gaps.holes), places), -1)
    unknown = hole_numbers >= 0
    if gaps.absent is not None:
        unknown |= gaps.absent.ravel()[places]
    mosaic = image[np.unravel_index(places, gaps.holes.shape)]
    mosaic = scale.down(filled(mosaic, unknown)).astype(np.float32)
    noise_level = estimate_sigma([(mosaic, unknown)])
    upload = device_of(start).upload
    return inpaint_by_denoiser(upload(mosaic), upload(hole_numbers), upload(own), start, noise_level, denoise, progress)
