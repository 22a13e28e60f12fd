"""Runs the chosen network on a plane, with the steps before and after it."""

import numpy as np

from pdvision.devices import DeviceArray, device_of
from pdvision.progress import Progress
from pdvision.solvers.denoising.cells import add_cells
from pdvision.solvers.denoising.guard import share_that_is_noise
from pdvision.solvers.denoising.means import restore_means, unclipped
from pdvision.solvers.denoising.tone import CELL_SIDE, tone_moments
from pdvision.tasks.denoise.frames import FrameReader
from pdvision.tasks.denoise.judging import Choice
from pdvision.tasks.denoise.request import Finding, Request

_TOO_LARGE = "sigma is over 1.5 times the image's standard deviation, and was lowered to that. Check its units."
_PUT_BACK = "Some of what was removed looked like detail, and was put back. Give sigma to remove it all the same."
_TONE_MODEL = "noise-tone"
# In standard deviations of the image. A larger level could mean nothing more, and no network has seen one.
_LARGEST_LEVEL = 1.5


def as_floats(plane: DeviceArray) -> DeviceArray:
    """Return a copy of the plane in the floats that hold its values."""
    return plane.astype(np.result_type(plane.dtype, np.float32))


def _extremes(plane: DeviceArray) -> tuple[float, float]:
    return float(plane.min()), float(plane.max())


class Denoiser:
    """Denoises frames that share one noise. All are normalised alike, so that nothing flickers."""

    def __init__(self, frames: FrameReader, choice: Choice, request: Request) -> None:
        self._model = choice.model
        self._request = request
        self._moments = frames.moments
        self._strength = request.strength * choice.share
        self._tone_share = choice.tone_share
        self.noise_level = min(choice.noise_level, _LARGEST_LEVEL * self._moments[1])
        self.is_idle = not self.noise_level or not self._strength
        self.expects_white_noise = not (self._model.card.blind or self._model.card.learned_from_pairs)
        # White noise shows in a spectrum beyond doubt, and a user's own model may be meant to remove a pattern.
        self._may_be_detail = self._model.card.blind and not request.has_own_model(frames.channels)

        models = (self._model.name, _TONE_MODEL) if self._tone_share and choice.share else (self._model.name,)
        request.findings.append(Finding(models, choice.noise_level if choice.share else 0, frames.count))
        if request.sigma is not None and 0 < self.noise_level < request.sigma:
            request.warnings.add(_TOO_LARGE)

    def prepared(self, plane: DeviceArray) -> DeviceArray:
        """Return what the network is to read. The models for white noise have seen none that was clipped."""
        return unclipped(plane, self.noise_level, _extremes(plane)) if self.expects_white_noise else plane

    def estimate(self, prepared: DeviceArray, progress: Progress, remaining_noise: float = 1) -> DeviceArray:
        """Return the network's result, for a plane in which that share of the frames' noise remains."""
        level = remaining_noise * self.noise_level
        return self._model.apply(
            prepared, (level,), moments=self._moments, device=self._request.device, progress=progress
        )

    def finished(self, estimate: DeviceArray, plane: DeviceArray) -> DeviceArray:
        """Return the answer for a plane, which is made of the network's estimate in place."""
        strength = self._strength
        # Pairs may have taught a model a change of brightness, which the user then wants.
        if not self._model.card.learned_from_pairs:
            self._keep_light(estimate, plane)
        if self._may_be_detail:
            kept = share_that_is_noise(estimate, plane, self.noise_level)
            strength *= kept
            if kept < 1:
                self._request.warnings.add(_PUT_BACK)
        if strength != 1:
            estimate -= plane
            estimate *= strength
            estimate += plane
        return estimate

    def _keep_light(self, estimate: DeviceArray, plane: DeviceArray) -> None:
        """Keep the estimate within the plane's range, and give each region the brightness that it should have."""
        extremes = _extremes(plane)
        estimate.clip(*extremes, out=estimate)
        if self._model.card.blind:
            restore_means(estimate, plane, self.noise_level)
            if self._tone_share:
                self._shift_tone(estimate, plane)
            estimate.clip(*extremes, out=estimate)

    def _shift_tone(self, estimate: DeviceArray, plane: DeviceArray) -> None:
        device = device_of(estimate)
        white = self._request.unit
        network = self._request.store.find_features(_TONE_MODEL, _TONE_MODEL)
        shift = network.run_in_tiles(tone_moments(plane, estimate, white), device)["shift"]
        add_cells(estimate, device.upload(np.moveaxis(self._tone_share * white * shift, 0, -1)), CELL_SIDE)

    def __call__(self, plane: DeviceArray, progress: Progress) -> DeviceArray:
        """Return the answer for a plane that has no neighbours."""
        if self.is_idle:
            return as_floats(plane)
        return self.finished(self.estimate(self.prepared(plane), progress), plane)
